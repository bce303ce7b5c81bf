"""Faults in other forms than the recorded ones, beside the look-alikes that must stay silent."""

import numpy as np
import pytest

import batchviz
from tests.tokens.batches import EOS, alarms, finding, grpo, grpo_advantages, rows, without


@pytest.fixture
def batch():
    return grpo()


def rewards_of(batch):
    return batch["token_level_rewards"].sum(axis=1)


def with_advantages(batch, advantages):
    return batch | {"advantages": batch["response_mask"] * np.float32(advantages)[:, None]}


def set_ids(batch, response, tokens, ids):
    batch["responses"][response, tokens] = ids
    batch["input_ids"][:, 10:] = batch["responses"]


class TestAdvantages:
    def test_pieces_of_a_shuffled_batch_never_alarm(self, batch):
        rng = np.random.default_rng(0)
        binary = np.float32(rewards_of(batch) > 0.5)
        batch["token_level_rewards"] = (batch["responses"] == EOS) * binary[:, None]
        batch = with_advantages(batch, grpo_advantages(binary, 4))
        for size in (2, 4, 6, 8, 12) * 4:
            piece = rows(batch, rng.permutation(24)[:size])
            assert "group-advantage" not in alarms(piece)
            assert "group-advantage" not in alarms(without(piece, "token_level_rewards", "uid"))

    def test_response_lengths_alone_make_no_batch_of_slimes(self, batch):
        batch["rewards"], batch["advantages"] = rewards_of(batch), -batch["advantages"]
        batch["response_lengths"] = batch["response_mask"].sum(axis=1)
        assert alarms(without(batch, "token_level_rewards")) == ["group-advantage"]

    def test_a_baseline_of_another_kind(self, batch):
        baselines = np.arange(6).repeat(4) / 10
        assert alarms(with_advantages(batch, rewards_of(batch) - baselines)) == []

    def test_bfloat16(self, batch):
        bits = batch["advantages"].astype(np.float32).view(np.uint32) & 0xFFFF0000
        result = batchviz.check(batch | {"advantages": bits.view(np.float32)}).worst
        assert (result.is_healthy, result.schema.value("estimator")) == (True, "GRPO")

    def test_a_division_by_rounding_but_not_a_scaled_reward(self, batch):
        centred = rewards_of(batch) - rewards_of(batch).reshape(6, 4).mean(axis=1).repeat(4)
        assert alarms(with_advantages(batch, 20 * centred)) == []
        best = rewards_of(batch)[:4].argmax()
        centred[best] = 3750
        assert finding(with_advantages(batch, centred), "group-advantage").where.tolist() == [best]

    def test_a_flipped_sign(self, batch):
        batch["advantages"] *= -1
        assert "sign flipped" in finding(batch, "group-advantage").detail

    def test_groups_taken_across_the_repeats(self, batch):
        order = np.arange(24).reshape(4, 6).T.ravel()
        advantages = np.empty(24)
        advantages[order] = grpo_advantages(rewards_of(batch)[order], 4)
        assert "6 apart" in finding(with_advantages(batch, advantages), "group-advantage").detail

    def test_shuffled_advantages(self, batch):
        batch = with_advantages(
            batch, np.random.default_rng(0).permutation(batch["advantages"][:, 0])
        )
        assert finding(batch, "group-advantage").severity == "error"
        assert (
            finding(without(batch, "token_level_rewards"), "group-advantage").severity == "warning"
        )

    def test_unique_ids_are_harmless_if_the_advantages_went_by_prompt(self, batch):
        batch["uid"] = np.arange(24)
        assert alarms(batch) == []
        assert alarms(with_advantages(batch, np.zeros(24))) == ["singleton-groups"]

    def test_the_rows_of_a_session_copy_its_last_advantage(self, batch):
        earlier = grpo(seed=1) | {"uid": batch["uid"]}
        earlier = with_advantages(earlier, batch["advantages"][:, 0])
        earlier["token_level_rewards"] *= 0
        joined = {
            name: np.concatenate([column, earlier[name][:9]]) for name, column in batch.items()
        }
        assert alarms(joined) == []


class TestLogProbs:
    def test_top_p_is_a_note(self, batch):
        batch["old_log_probs"] -= 0.09 * batch["response_mask"]
        assert finding(batch, "log-prob-gap").severity == "note"

    def test_more_than_top_p_can_add_is_a_warning(self, batch):
        batch["old_log_probs"] -= 0.3 * batch["response_mask"]
        assert finding(batch, "log-prob-gap").severity == "warning"

    def test_a_copy_compares_nothing(self, batch):
        batch["old_log_probs"] = batch["rollout_log_probs"]
        assert "log-probabilities" in batchviz.check(batch).worst.coverage.blocked

    def test_the_reference_shows_which_column_is_shifted(self, batch):
        batch["ref_log_prob"] = batch["old_log_probs"] * 1.01
        batch["rollout_log_probs"] = np.roll(batch["rollout_log_probs"], 1, axis=1)
        title = finding(batch, "misaligned-column").title
        assert title == "`rollout_log_probs` is 1 token late against `old_log_probs`"

    def test_a_shift_that_leaves_no_gap_at_all(self, batch):
        batch["ref_log_prob"] = np.roll(batch["old_log_probs"], 1, axis=1)
        assert alarms(without(batch, "rollout_log_probs")) == ["misaligned-column"]

    def test_spikes_are_no_drift(self, batch):
        batch["old_log_probs"][5, 4] -= 30
        assert alarms(batch) == []

    def test_a_few_routing_flips_among_certain_tokens_are_no_drift(self):
        batch = grpo(groups=2, width=400)
        for name in ("old_log_probs", "rollout_log_probs"):
            batch[name] /= 100
        batch["rollout_log_probs"][3, [20, 24, 27, 33, 40]] = -2
        assert alarms(batch) == []

    def test_drift_at_the_end_of_a_long_response(self):
        batch = grpo(groups=2, width=2000)
        start = batch["response_mask"][3].sum() - 30
        engine = batch["rollout_log_probs"][3]
        engine[start + 1 : start + 30] = engine[start : start + 29].copy()
        engine[start] = -12
        drift = finding(batch, "retokenized")
        assert (drift.severity, drift.where[0], drift.tokens[0, 0]) == ("error", 3, start)

    def test_certain_tokens_are_no_tool_reply(self, batch):
        batch["rollout_log_probs"][2, 3:9] = 0
        assert alarms(batch) == ["tool-in-loss"]
        assert finding(without(batch, "old_log_probs"), "tool-in-loss").severity == "warning"
        batch["old_log_probs"][2, 3:9] = -1e-4
        assert alarms(batch) == []

    def test_a_token_that_no_version_sampled(self, batch):
        batch["versions"] = np.where(batch["response_mask"], 40, -1)
        assert alarms(batch) == []
        batch["versions"][7, 2] = -1
        assert finding(batch, "tool-in-loss").tokens.tolist() == [[2, 3]]

    def test_trl_tolerates_nan_from_the_engine(self, batch):
        batch["sampling_per_token_logps"] = batch.pop("rollout_log_probs")
        batch["sampling_per_token_logps"][1, 1] = np.nan
        assert alarms(batch) == []


class TestStops:
    def test_the_eos_is_found_in_the_data(self, batch):
        assert batchviz.check(batch).worst.schema.value("eos_id") == "2"

    def test_a_masked_eos_needs_no_option(self, batch):
        batch["response_mask"][batch["responses"] == EOS] = 0
        assert alarms(batch) == ["eos-masked"]

    def test_an_eos_from_the_template(self, batch):
        is_eos = batch["responses"] == EOS
        batch["response_mask"][is_eos] = batch["rollout_log_probs"][is_eos] = 0
        assert alarms(batch) == []

    def test_a_masked_line_break_after_the_eos(self, batch):
        ends = np.arange(24), batch["response_mask"].sum(axis=1)
        set_ids(batch, *ends, 198)
        batch["attention_mask"][:, 10:][ends] = 1
        result = batchviz.check(without(batch, "rollout_log_probs")).worst
        assert (result.findings, result.schema.value("eos_id")) == ((), "2")

    def test_padding_in_the_loss_needs_no_option(self, batch):
        batch["response_mask"][:] = batch["attention_mask"][:, 10:] = 1
        batch = without(batch, "position_ids", "advantages")
        assert alarms(batch) == ["trained-past-eos"]

    def test_a_response_may_end_in_the_padding_id(self, batch):
        length = batch["response_mask"][0].sum()
        set_ids(batch, 0, slice(length - 5, length), 0)
        assert alarms(batch, eos_id=EOS) == []

    def test_stop_strings_are_no_truncation(self, batch):
        assert finding(batch, "truncated-responses", eos_id=3).severity == "note"


class TestRewards:
    def test_a_group_estimator_sums_the_padding_too(self, batch):
        batch["token_level_rewards"] = np.roll(batch["token_level_rewards"], 1, axis=1)
        assert finding(batch, "reward-off-mask").severity == "note"
        assert alarms(without(batch, "advantages")) == ["reward-off-mask"]

    def test_trls_ppo_rewards_the_first_pad(self, batch):
        batch["token_level_rewards"] = np.roll(batch["token_level_rewards"], 1, axis=1)
        batch["values"] = np.float32(np.arange(24) <= batch["response_mask"].sum(axis=1)[:, None])
        assert alarms(without(batch, "advantages")) == []


class TestIds:
    def test_a_prompt_that_differs(self, batch):
        batch["input_ids"][5, 9] += 1
        assert finding(batch, "ids-disagree").where.tolist() == [5]

    def test_responses_in_another_order(self, batch):
        batch["responses"] = batch["responses"][::-1]
        assert "another order" in finding(batch, "ids-disagree").detail

    def test_positions_may_count_the_left_padding_throughout(self, batch):
        assert alarms(batch | {"position_ids": np.tile(np.arange(34), (24, 1))}) == []

    def test_short_likely_answers_are_no_duplicates(self, batch):
        batch = without(rows(batch, np.arange(0, 24, 4).repeat(4)), "advantages", "old_log_probs")
        assert alarms(batch) == ["duplicate-responses"]
        batch["rollout_log_probs"] /= 1000
        assert alarms(batch) == ["flat-groups"]
