"""One batch, stored in each way that trainers store one, is read as the same responses."""

from types import SimpleNamespace

import numpy as np
import pytest

import batchviz
from batchviz.model.places import place_of
from batchviz.model.tokens import block
from batchviz.model.tokens.groups import groups_of
from tests.tokens.batches import alarms, finding, grpo, rows, unpadded, without

TABLE = grpo()
RECORDS = unpadded(TABLE)
LENGTHS = TABLE["response_mask"].sum(axis=1)
REWARDS = TABLE["token_level_rewards"].sum(axis=1)
PER_TOKEN = ("response_mask", "rollout_log_probs", "old_log_probs", "advantages")


def whole_text(first=0):
    """Every column spans the prompt too, from its token `first` on."""
    table = {name: np.pad(TABLE[name], ((0, 0), (10 - first, 0))) for name in PER_TOKEN}
    texts = {name: TABLE[name] for name in ("input_ids", "attention_mask")}
    return {**texts, **table, "rewards": REWARDS}


def packed(shape=(1, -1), **lengths):
    is_attended = TABLE["attention_mask"] == 1
    table = without(whole_text(), "attention_mask", "rewards")
    table["position_ids"] = TABLE["position_ids"]
    table = {name: column[is_attended].reshape(shape) for name, column in table.items()}
    return {**table, "rewards": REWARDS, **lengths}


def as_slime(record):
    return {
        "tokens": record["input_ids"],
        "response_length": len(record["responses"]),
        "loss_mask": None,
        "rollout_log_probs": record["rollout_log_probs"],
        "reward": {"score": sum(record["token_level_rewards"]), "note": None},
    }


def as_nemo(record):
    prompt = [0] * len(record["prompts"])
    return {
        "token_ids": [record["input_ids"]],
        "token_loss_mask": [prompt + record["response_mask"]],
        "sample_loss_mask": [1.0],
        "generation_logprobs": [prompt + record["rollout_log_probs"]],
        "prev_logprobs": [prompt + record["old_log_probs"]],
        "rewards": [sum(record["token_level_rewards"])],
    }


WHOLE_LENGTHS = TABLE["attention_mask"].sum(axis=1)
WAYS = {
    "padded": TABLE,
    "no whole text": without(TABLE, "input_ids", "attention_mask", "position_ids"),
    "no responses": without(TABLE, "responses", "prompts"),
    "no loss mask": without(TABLE, "response_mask"),
    "prompts as input_ids": without(TABLE, "prompts", "position_ids")
    | {"input_ids": TABLE["prompts"], "attention_mask": TABLE["attention_mask"][:, :10]},
    "whole text": whole_text(),
    "predictions": whole_text(first=1),
    "records": RECORDS,
    "groups of records": [RECORDS[start : start + 4] for start in range(0, 24, 4)],
    "lists": {name: [record[name] for record in RECORDS] for name in TABLE},
    "packed by lengths": packed(seq_lens=WHOLE_LENGTHS),
    "packed by offsets": packed((-1,), cu_seqlens=np.cumsum([0, *WHOLE_LENGTHS])),
    "packed by positions": packed(),
    "slime": {"rollout_id": 3, "samples": list(map(as_slime, RECORDS))},
    "NeMo-RL": list(map(as_nemo, RECORDS)),
    "in a checkpoint": {"step": 3, "batch": TABLE},
}


@pytest.mark.parametrize("block_tokens", [64, block.BLOCK_TOKENS])
@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_storing(way, block_tokens, monkeypatch):
    monkeypatch.setattr(block, "BLOCK_TOKENS", block_tokens)
    (result,) = batchviz.check(WAYS[way]).results
    responses = result.batch.responses
    assert (result.is_healthy, result.findings) == (True, ())
    assert responses.lengths.tolist() == responses.trained_counts.tolist() == LENGTHS.tolist()
    assert responses.rewards == pytest.approx(REWARDS)
    assert groups_of(responses).of.tolist() == np.arange(6).repeat(4).tolist()
    engine = responses.per_token("log_prob:rollout").path
    assert result.batch[engine] == pytest.approx(
        TABLE["rollout_log_probs"][TABLE["response_mask"] == 1]
    )
    assert place_of(result.batch, int(LENGTHS[:6].sum()) + 3) == "response 6, token 3"


def test_a_list_of_batches_is_a_series():
    assert [batch.responses.count for batch in batchviz.load([TABLE, grpo(groups=2)])] == [24, 8]


def test_objects_are_read_by_their_attributes():
    experiences = [SimpleNamespace(**whole_text(first=1))] * 2
    assert [batch.responses.count for batch in batchviz.load(experiences)] == [24, 24]
    samples = [SimpleNamespace(**as_slime(record)) for record in RECORDS]
    assert [batch.responses.count for batch in batchviz.load(samples)] == [24]


def test_a_log_has_a_batch_for_each_step():
    lines = [
        {"input": f"q{row // 2}", "output": f"a{row}", "score": row % 2, "step": 7 + row // 4}
        for row in range(8)
    ]
    batches = batchviz.load(lines)
    assert [(b.context["step"], b.responses.count, b.reward_sum) for b in batches] == [
        (7, 4, 2),
        (8, 4, 2),
    ]


def test_a_removed_sample_is_out_of_the_loss():
    samples = [as_slime(record) | {"remove_sample": not row} for row, record in enumerate(RECORDS)]
    assert batchviz.check(samples).timesteps == LENGTHS[1:].sum()
    assert alarms(samples) == []


@pytest.mark.parametrize("name", ["old_log_probs", "uid", "response_mask", "prompts", "advantages"])
def test_a_column_that_lacks_responses(name):
    short = finding(TABLE | {name: TABLE[name][:20]}, "column-length")
    assert (short.title, short.where[0]) == (f"`{name}` is 4 responses short", 20)


def test_one_response():
    assert batchviz.check(rows(TABLE, slice(1))).timesteps == LENGTHS[0]
    assert batchviz.check(without(RECORDS[0], "position_ids")).timesteps == LENGTHS[0]


def test_a_table_of_steps_with_such_words_is_no_batch_of_tokens():
    table = {"tokens": np.arange(6), "actions": np.arange(6), "rewards": np.ones(6)}
    assert batchviz.load(table)[0].responses is None
