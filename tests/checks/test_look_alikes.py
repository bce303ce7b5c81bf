"""For each check, what must fire beside what must not."""

from dataclasses import replace

import numpy as np
import pytest

import batchviz
from batchviz.checks import CHECKS
from tests import synthetic
from tests.layouts.test_inference import stream
from tests.synthetic import GAMMA, LAMBDA, instance


def alarms(source, **settings):
    diagnosis = batchviz.check(source, **settings)
    assert not any(result.failures for result in diagnosis.results)
    return [finding for finding in diagnosis.findings if finding.severity != "note"]


def codes(source, **settings):
    return [finding.code for finding in alarms(source, **settings)]


def box(low, high, shape):
    return instance("Box", low=np.full(shape, low, float), high=np.full(shape, high, float))


@pytest.fixture
def table():
    return synthetic.flat(synthetic.rollout(1, envs=1, steps=120))


def test_every_check_explains_itself():
    assert all(len(check.explanation) >= 3 for check in CHECKS.values())


class TestShapes:
    def test_the_message(self, table):
        table["obs"] = [*table["obs"][:96], np.zeros(26, np.float32), *table["obs"][97:]]
        assert alarms(table)[0].message.startswith(
            "`obs` at step 96 has shape (26,), 21 more values than the others. "
            "The other 119 steps have (5,). It belongs to episode"
        )

    def test_outliers_on_resets_are_said_to_be(self, table):
        table["obs"] = [
            o[:3] if t == 0 else o for o, t in zip(table["obs"], table["t"], strict=True)
        ]
        assert "All of them fall on a reset" in alarms(table)[0].message

    def test_a_tie_blames_neither(self):
        (finding,) = alarms({"obs": [np.zeros(2)] * 3 + [np.zeros(4)] * 3, "reward": [0] * 6})
        assert "It is (2,) at steps 0–2 and (4,) at steps 3–5" in finding.message

    def test_the_declared_space_beats_the_majority(self):
        table = {"obs": [np.zeros(2)] + [np.zeros(4)] * 3, "observation_space": box(0, 1, 2)}
        assert alarms({**table, "reward": [0] * 4})[0].where.tolist() == [1, 2, 3]

    def test_each_agent_has_its_own_norm(self):
        table = {"obs": [np.zeros(2), np.zeros(3)] * 5, "agent_id": ["a", "b"] * 5}
        assert codes(table) == []
        table["obs"][4] = np.zeros(3)
        assert alarms(table)[0].where.tolist() == [4]

    def test_text_tokens_and_sequence_spaces_may_vary(self):
        lengths = [3, 3, 3, 5, 3, 8]
        table = {
            "obs": [np.zeros(n) for n in lengths],
            "observation_space": instance("Sequence"),
            "text": ["x" * n for n in lengths],
            "prompt_tokens": [[1] * (n + 1) for n in reversed(lengths)],
            "token_scores": [[0.5] * (n + 1) for n in reversed(lengths)],
            "reward": [0] * 6,
        }
        assert codes(table) == []

    def test_an_echo_in_next_obs_is_a_consequence(self, table):
        for name, step in (("obs", 50), ("new_obs", 49)):
            table[name] = [*table[name][:step], np.zeros(9, np.float32), *table[name][step + 1 :]]
        cause, echo = alarms(table)
        assert (cause.column, echo.column, echo.cause) == ("obs", "new_obs", cause)

    def test_an_extra_key_and_a_none(self):
        steps = [{"obs": {"a": 1.0}, "reward": 0} for _ in range(9)]
        steps[2]["obs"]["b"], steps[6]["obs"] = 2.0, None
        (finding,) = alarms(steps)
        assert (finding.code, finding.where.tolist()) == ("structure-outlier", [2, 6])

    def test_optional_keys_and_mixed_scalars(self):
        steps = [{"obs": [0, 1], "reward": r} for r in (1, 1.0, np.float32(1), True)]
        steps[-1] |= {"obs": [0.5, 1.0], "episode_return": 4}
        assert codes(steps) == []

    def test_a_final_observation_as_a_record(self):
        steps = [{"obs": [0], "action": 1, "reward": 1.0} for _ in range(6)]
        assert codes([*steps, {"obs": [0]}]) == []
        assert codes([*steps, {"obs": [0]}, *steps]) == ["structure-outlier"] * 2

    def test_a_list_among_arrays(self):
        table = {"obs": [np.zeros(2)] * 3 + [[0.0, 0.0]], "reward": [0] * 4}
        assert alarms(table)[0].title == "`obs` at step 3 is a Python list, not float64"

    def test_quoted_numbers(self):
        (finding,) = alarms([{"obs": [0], "reward": "1.5"}] * 3)
        assert finding.title == "`reward` holds text, not numbers"

    def test_drift_belongs_to_the_later_batch(self, table):
        wider = {**table, "obs": np.eye(120, 7), "eps_id": table["eps_id"] + 100}
        results = batchviz.check([table, wider]).results
        assert [[f.code for f in r.findings] for r in results] == [[], ["shape-drift"]]

    def test_drift_between_bare_tables(self):
        tables = [{"obs": np.zeros((8, width)), "actions": np.zeros(8)} for width in (3, 3, 4)]
        assert codes(tables) == ["shape-drift"]


class TestLengths:
    @pytest.mark.parametrize("name", ["actions", "rewards", "terminateds", "obs"])
    def test_one_row_short(self, table, name):
        (finding,) = alarms({**table, name: table[name][:-1]})
        assert (finding.code, finding.column) == ("column-length", name)

    def test_final_observations_and_metadata(self, table):
        del table["new_obs"]
        for extra in (1, len(set(table["eps_id"]))):
            longer = {
                **table,
                "obs": np.random.default_rng(0).normal(size=(120 + extra, 5)),
                "obs_mean": np.zeros(5),
            }
            assert codes(longer) == []

    def test_one_episode_breaks_the_rule(self):
        episodes = synthetic.episodes(synthetic.rollout(2))
        episodes[3]["observations"].pop()
        (finding,) = alarms(episodes)
        assert (finding.unit, finding.where.tolist()) == ("episode", [3])
        assert finding.title == "`observations` is 1 row short in episode 3"

    def test_a_column_short_in_time(self):
        table = synthetic.padded(synthetic.rollout(2))
        table["actions"] = table["actions"][:, :-1]
        assert [(f.code, f.column) for f in alarms(table)] == [("column-length", "actions")]

    @pytest.mark.parametrize(
        ("lengths", "claims", "is_wrong"),
        [
            ([4.0, 4.0], {}, False),
            ([4.5, 3.5], {}, True),
            ([9, -1], {}, True),
            ([4, 3], {}, True),
            ([3, 2], {"zero_padded": True, "max_seq_len": 4}, False),
            ([5, 3], {"zero_padded": True, "max_seq_len": 5}, True),
            ([3, 2], {"zero_padded": True, "max_seq_len": 3}, True),
        ],
    )
    def test_seq_lens(self, lengths, claims, is_wrong):
        table = {"obs": np.arange(16.0).reshape(8, 2), "rewards": np.ones(8), "seq_lens": lengths}
        assert codes({**table, **claims}) == ["seq-lens-mismatch"] * is_wrong

    def test_attention_memory_has_a_row_per_step(self):
        table = synthetic.sequences(synthetic.rollout(3))
        assert codes({**table, "state_in_0": np.zeros((120, 4, 2))}) == []

    def test_a_policy_may_sit_out(self, table):
        empty = instance("SampleBatch", {key: value[:0] for key, value in table.items()})
        both = {"a": instance("SampleBatch", table), "b": empty}
        assert codes(instance("MultiAgentBatch", policy_batches=both)) == []
        assert codes(instance("MultiAgentBatch", policy_batches={"b": empty})) == ["empty-batch"]

    def test_a_discount_switch_is_not_padding(self, table):
        assert batchviz.check({**table, "masks": 1.0 - table["terminateds"]}).timesteps == 120


class TestTokens:
    @pytest.fixture
    def tokens(self):
        mask = np.arange(6) < np.array([[6], [3], [4], [2]])
        return {
            "input_ids": np.arange(40).reshape(4, 10),
            "attention_mask": np.hstack([np.ones((4, 4), bool), mask]),
            "responses": np.ones((4, 6), int),
            "response_mask": mask,
            "token_level_rewards": np.eye(6)[[5, 2, 3, 1]],
        }

    def test_tool_output_and_overlong_responses(self, tokens):
        tokens["response_mask"][0, 2:4] = tokens["response_mask"][2] = False
        tokens["token_level_rewards"][2] = 0
        assert codes(tokens) == []
        tokens["token_level_rewards"][2, 3] = 1  # A rejected response keeps its reward.
        assert codes(tokens) == []
        tokens["attention_mask"][2, 4:] = False
        assert codes(tokens) == ["empty-sequence"]

    def test_response_only_columns_beside_a_whole_mask(self, tokens):
        mask = np.hstack([np.zeros((4, 4), bool), tokens["response_mask"]])
        table = {"input_ids": tokens["input_ids"], "loss_mask": mask, "advantages": np.ones((4, 6))}
        assert codes(table) == []

    def test_a_column_of_another_width(self, tokens):
        assert codes({**tokens, "advantages": np.ones((4, 5))}) == ["column-length"]

    def test_groups_by_prompt(self, tokens):
        assert codes(tokens) == []
        tokens["input_ids"][:, :4] = [[1], [1], [2], [2]]
        assert codes(tokens) == ["flat-groups"]
        assert codes({**tokens, "prompts": np.ones((4, 6), int)}) == ["flat-groups"]

    def test_lists_of_tokens(self):
        table = {"completion_ids": [[1, 2], [], [3, 4, 5]], "rewards": [1.0, 0.0, 2.0]}
        diagnosis = batchviz.check(table)
        assert (diagnosis.timesteps, diagnosis.reward_sum) == (5, 3)
        assert [(f.code, f.where.tolist()) for f in diagnosis.findings] == [("empty-sequence", [1])]


class TestEpisodes:
    @pytest.mark.parametrize("dropped", [(), ("t",), ("eps_id",), ("t", "eps_id")])
    @pytest.mark.parametrize(("shift", "told"), [(1, "1 row late"), (-1, "1 row early")])
    def test_shifted_flags(self, table, dropped, shift, told):
        table["terminateds"] = np.roll(table["terminateds"], shift)
        finding, *consequences = alarms({k: v for k, v in table.items() if k not in dropped})
        assert finding.code == "episode-boundary"
        assert all(other.caused_by == finding.code for other in consequences)
        assert told in finding.message

    def test_a_dropped_flag_and_id(self, table):
        end = np.flatnonzero(table["terminateds"])[0]
        table |= {"terminateds": table["terminateds"] & (np.arange(120) != end)}
        table["eps_id"][table["eps_id"] == 1] = 0
        del table["t"]
        assert alarms(table)[0].where.tolist() == [end]

    def test_n_step_returns(self, table):
        ends = np.append(np.flatnonzero(table["terminateds"]), 119)
        ahead = np.minimum(np.arange(120) + 2, ends[np.searchsorted(ends, np.arange(120))])
        assert codes({**table, **{k: table[k][ahead] for k in ("new_obs", "terminateds")}}) == []

    def test_auto_reset_rows(self, table):
        ends = np.flatnonzero(table["terminateds"][:-1])
        resets = {
            "obs": table["new_obs"][ends],
            "new_obs": table["obs"][ends + 1],
            "eps_id": table["eps_id"][ends],
            "t": table["t"][ends] + 1,
        }
        longer = {k: np.insert(v, ends + 1, resets.get(k, 0), axis=0) for k, v in table.items()}
        assert codes(longer) == ["autoreset-step"]

    @pytest.mark.parametrize("dropped", [(), ("t",), ("eps_id",), ("t", "eps_id")])
    def test_interleaved_envs(self, dropped):
        table = synthetic.flat(synthetic.by_time(synthetic.rollout(4)))
        assert codes({k: v for k, v in table.items() if k not in dropped}) == []

    def test_a_start_flag_resets_the_state(self, table):
        table |= {"seq_lens": [40] * 3, "state_in": np.zeros((3, 2))}
        assert codes(table) == ["sequence-crosses-episode"]
        assert codes({**table, "is_first": table["t"] == 0}) == []

    def test_repeats_and_continuations(self, table):
        def rows(start, stop):
            return instance("SampleBatch", {k: v[start:stop] for k, v in table.items()})

        assert codes([rows(0, 60), rows(60, 120)]) == []
        (finding,) = alarms([rows(0, 60), rows(55, 120)])
        assert (finding.code, finding.where.tolist()) == ("repeated-steps", [0, 1, 2, 3, 4])

    def test_replay_samples_may_repeat(self, table):
        draws = np.random.default_rng(0).integers(120, size=(4, 64))
        assert codes([{k: v[rows] for k, v in table.items()} for rows in draws]) == []

    def test_one_step_episodes_in_a_small_world(self):
        obs, after = np.random.default_rng(0).integers(30, size=(2, 300))
        assert codes({"obs": obs, "next_obs": after, "done": np.ones(300, bool)}) == []

    def test_one_step_episodes_are_not_aliased(self, table):
        table = {"obs": table["obs"], "next_obs": table["obs"], "done": np.ones(120, bool)}
        assert codes(table) == []


class TestValues:
    def test_the_earliest_in_time_leads(self):
        columns = synthetic.rollout(5)
        columns["obs"][0, 30, 1] = columns["obs"][2, 10, 1] = np.nan
        columns["advantages"][0, :30] = np.nan
        cause, *others = alarms(synthetic.by_time(columns))
        assert (cause.column, cause.where.tolist()) == ("obs", [90, 30])
        assert all(finding.cause is cause for finding in others)

    def test_out_of_space_names_dimension_and_excess(self):
        obs = np.random.default_rng(0).uniform(-1, 1, (50, 3))
        obs[3, 0], obs[7, 2] = 1 + 1e-7, 1.5
        (finding,) = alarms({"obs": obs, "observation_space": box(-1, 1, 3)})
        assert finding.where.tolist() == [7]
        assert "dimension 2 is 1.5: 0.5 above the bound of 1" in finding.message

    def test_normalised_observations_and_unclipped_samples(self):
        normal = np.random.default_rng(0).normal(size=(200, 3))
        assert codes({"obs": normal, "observation_space": box(0, 1, 3)}) == []
        actions = {"obs": normal, "actions": normal, "action_space": box(-1, 1, 3)}
        assert codes(actions) == ["out-of-space"]
        assert codes({**actions, "action_logp": np.zeros(200)}) == []

    def test_only_a_terminal_observation_may_leave_the_space(self):
        table = {"obs": np.zeros((2, 1)), "next_obs": np.array([[0.0], [2.0]])}
        table["observation_space"] = box(-1, 1, 1)
        assert codes({**table, "terminated": [False, True]}) == []
        assert codes({**table, "truncated": [False, True]}) == ["out-of-space"]

    def test_masks_inside_the_observation_and_one_hot_actions(self):
        mask = np.array([[1, 1, 0], [0, 1, 1], [0, 0, 0]])
        found = alarms({"obs": {"action_mask": mask}, "actions": np.eye(3)[[0, 0, 1]]})
        assert [(f.code, f.where.tolist()) for f in found] == [
            ("illegal-action", [1]),
            ("illegal-action", [2]),
        ]


class TestWithoutIds:
    @pytest.fixture
    def bare(self, table):
        return {key: value for key, value in table.items() if key not in ("t", "eps_id")}

    def test_a_stray_flag(self, bare):
        bare["terminateds"][0] = True
        assert alarms(bare)[0].where.tolist() == [0]

    def test_late_flags_in_padded_sequences(self):
        columns = synthetic.rollout(1, envs=1, steps=120)
        columns["terminateds"] = np.roll(columns["terminateds"], 1)
        table = {k: v for k, v in synthetic.padded(columns).items() if k not in ("t", "eps_id")}
        assert "1 row late" in alarms(table)[0].message

    def test_shuffled_advantages_cannot_be_checked(self, bare):
        rows = np.random.default_rng(0).permutation(120)
        result = batchviz.check({k: v[rows] for k, v in bare.items()}, gamma=0.9, lambda_=0.9).worst
        assert (result.findings, result.skipped["advantage-mismatch"]) == (
            (),
            "steps in time order",
        )

    def test_broadcast_advantages(self, bare):
        bare["advantages"] = bare["rewards"][:, None] - bare["vf_preds"]
        assert codes(bare) == ["advantage-mismatch"]

    def test_an_odd_first_record(self):
        steps = [{"obs": np.zeros(3), "action": 0, "reward": 1.0} for _ in range(9)]
        steps[0]["reward"] = np.ones(2)
        assert [(f.column, f.where.tolist()) for f in alarms(steps)] == [("reward", [0])]

    def test_a_buffer_is_held_to_its_own_size_and_space(self):
        buffer = synthetic.sb3_rollout(synthetic.rollout(0, width=4))
        buffer["attrs"]["observation_space"] = box(-9, 9, 2)
        buffer["attrs"]["rewards"] = buffer["attrs"]["rewards"][:-1]
        assert [(f.code, f.column) for f in alarms(buffer)] == [
            ("shape-outlier", "observations"),
            ("column-length", "rewards"),
        ]


class TestStories:
    def test_faults_far_apart_are_told_apart(self, table):
        table["terminateds"][0], table["rewards"][80], table["vf_preds"][20] = True, np.nan, np.nan
        assert batchviz.check(table).worst.verdict.startswith("3 errors")

    def test_a_check_that_breaks_withholds_health(self, table, monkeypatch):
        monkeypatch.setitem(
            CHECKS, "non-finite", replace(CHECKS["non-finite"], run=lambda _: 1 / 0)
        )
        text = repr(batchviz.check(table))
        assert "healthy" not in text
        assert "Broke: `non-finite`, with `ZeroDivisionError" in text

    def test_unknown_roles_in_one_batch_withhold_health(self, table):
        assert "healthy" not in batchviz.check([table, {"x": np.ones(3), "y": np.ones(3)}]).verdict

    def test_no_column_is_lost(self):
        nan = np.full(2, np.nan)
        assert codes({"obs/a": nan, "obs": {"a": np.ones(2)}}) == ["non-finite"]
        by_episode = {"obs": {"a": [nan, np.ones(3)]}, "rewards": [[1, 1], [1, 1, 1]]}
        assert codes(by_episode) == ["non-finite"]

    def test_equal_observations_are_compared_exactly(self):
        steps = {"eps_id": np.zeros(9), "t": np.arange(9)}
        assert codes({**steps, "obs": np.zeros(9), "next_obs": -np.zeros(9)}) == []
        obs = np.arange(9) + 2**31
        table = {**steps, "obs": obs, "next_obs": obs + 1 + (np.arange(9) == 4)}
        assert alarms(table)[0].where.tolist() == [4]

    def test_a_long_episode_keeps_its_step_number(self):
        episode = {"obs": [[0]] * 3 + [[0, 0]], "actions": [0] * 3, "t_started": 5000}
        capture = {"batchviz_capture": 1, "part": "steps", "batch": {"a": [episode]}}
        assert "(step 5,003 of its episode)" in alarms(capture)[0].title


class TestAdvantages:
    settings = (("gamma", GAMMA), ("lambda_", LAMBDA))

    def told(self, table, **settings):
        return " ".join(f.message for f in alarms(table, **dict(self.settings) | settings))

    def test_shift_and_scale(self, table):
        assert self.told({**table, "advantages": table["advantages"] * 0.3 - 2}) == ""

    @pytest.mark.parametrize("other", [{"gamma": 0.9}, {"lambda_": 0.8}])
    def test_other_settings(self, table, other):
        assert "differs from GAE" in self.told(table, **other)

    @pytest.mark.parametrize("scale", [1, 0.2])
    @pytest.mark.parametrize(
        ("cut", "slip"),
        [
            (lambda flags: flags & False, "no cut at episode ends"),
            (lambda flags: np.roll(flags, 1), "one row off"),
            (lambda flags: np.roll(flags, -1), "one row off"),
        ],
    )
    def test_slips(self, table, cut, slip, scale):
        wrong = synthetic.gae(table["rewards"], table["vf_preds"], cut(table["terminateds"]))
        assert slip in self.told({**table, "advantages": wrong * scale})

    def test_truncation(self, table):
        table |= {"truncateds": table["terminateds"], "terminateds": np.zeros(120, bool)}
        assert "Truncation is taken as termination" in self.told(table)
        bootstrapped = table["rewards"] + GAMMA * 0.7 * table["truncateds"]
        right = synthetic.gae(bootstrapped, table["vf_preds"], table["truncateds"])
        assert self.told({**table, "advantages": right}) == ""

    def test_value_targets_stand_in_for_values(self, table):
        table["value_targets"] = table["advantages"] + table.pop("vf_preds")
        table["advantages"] = table["advantages"] / 3 + 1
        assert self.told(table) == ""
        assert "`value_targets` differs" in self.told(table, gamma=0.9)


class TestSizeOfEachEpisode:
    def graphs(self, nodes):
        """Episodes of six steps, each on a graph with so many nodes."""
        rng, steps = np.random.default_rng(0), 6 * len(nodes)
        return {
            "obs": [rng.normal(size=(count, 2)) for count in np.repeat(nodes, 6)],
            "actions": rng.integers(3, size=steps),
            "rewards": rng.normal(size=steps),
            "dones": np.arange(steps) % 6 == 5,
        }

    def test_graphs_of_many_sizes_are_a_note(self):
        findings = batchviz.check(self.graphs([5, 8, 7, 8, 9])).findings
        assert [f.severity for f in findings if f.code == "shape-outlier"] == ["note"]

    def test_one_odd_episode_is_an_error(self):
        assert "shape-outlier" in codes(self.graphs([8, 8, 7, 8, 8]))

    def test_one_odd_step_is_an_error(self):
        table = self.graphs([5, 8, 7, 8, 9])
        table["obs"][3] = np.zeros((4, 2))
        assert "shape-outlier" in codes(table)


def test_a_second_flag_may_go_on_past_time_limits():
    table = stream(110)
    table = {"obs": table["s"], "next_obs": table["s2"], "actions": table["a"]} | {
        "rewards": table["r"] - 10 * table["d"],
        "not_dones": 1.0 - table["d"],
    }
    assert codes(table) == codes(table | {"success": np.zeros(110)}) == ["timeout-as-terminal"]
    assert codes(table | {"not_dones_no_max": np.ones(110)}) == []


class TestRewardsAtAnEnd:
    def drifting(self):
        """Episodes of 20 steps, in a world that moves by its actions."""
        rng = np.random.default_rng(0)
        actions = rng.normal(size=(30, 20, 2))
        obs = rng.normal(size=(30, 1, 2)) + 0.05 * (actions.cumsum(axis=1) - actions)
        return {
            "obs": obs.reshape(-1, 2),
            "actions": actions.reshape(-1, 2),
            "terminated": np.zeros(600, bool),
            "truncated": np.arange(600) % 20 == 19,
        }

    def test_they_may_run_smoothly_across_it(self):
        table = self.drifting()
        # They fit no observation around the ends, and are as near their own episode as the next.
        from_end = (np.arange(600) + 11) % 20 - 10
        table["rewards"] = 0.3 + 0.1 * np.exp(-0.375 * from_end**2)
        assert codes(table) == []

    def test_the_next_episodes_reward_is_early(self):
        table = self.drifting()
        table["rewards"] = np.roll(-(table["obs"] ** 2).sum(axis=1), -1)
        assert [finding.title for finding in alarms(table)] == ["`rewards` is one step early"]
