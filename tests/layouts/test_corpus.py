"""Files written by the real libraries give the totals that those libraries computed."""

import json

import pytest

import batchviz
from tests.conftest import DATA

MANIFEST = json.loads((DATA / "corpus/manifest.json").read_text())
FAULTS = {
    "FAULT_llm_empty_response.pt": ("empty-sequence", [5]),
    "FAULT_ragged_obs.npz": ("shape-outlier", [96]),
    "rllib261_new_FAULT_episode_obs_198.pkl": ("shape-outlier", [96]),
}


@pytest.mark.parametrize("entry", MANIFEST, ids=lambda entry: entry["file"])
def test_totals_and_verdict(entry):
    diagnosis = batchviz.check(DATA / "corpus" / entry["file"])

    assert diagnosis.timesteps == entry["total_timesteps"]
    # The manifest gives none for a named tuple, but CartPole pays 1 a step.
    reward = 240 if entry["file"] == "jax_namedtuple.pkl" else entry["total_reward"]
    assert diagnosis.reward_sum == (None if reward is None else pytest.approx(reward, rel=1e-5))
    assert len({batch.index for batch in diagnosis.batches}) == entry["batches"]
    for policy, truth in entry["policies"].items():
        batches = [batch for batch in diagnosis.batches if batch.policy == policy]
        assert sum(batch.steps for batch in batches) == truth["timesteps"]
        if truth["seq_lens_sum"] is not None:
            assert sum(b.sequences.lengths.sum() for b in batches) == truth["seq_lens_sum"]
    alarms = [(f.code, f.where.tolist()) for f in diagnosis.findings if f.severity != "note"]
    if entry["file"].startswith("torch_tensors"):
        # They test the format. Their `log_probs` are noise, above 0 for discrete actions.
        assert diagnosis.batches[0]["log_probs"].max() > 0
        assert [code for code, _ in alarms] == ["log-prob-mismatch"]
    elif entry["healthy"]:
        assert {code for code, _ in alarms} == set(entry.get("may_raise", ()))
        repeated = sum(p.get("rows_repeated_across_batches", 0) for p in entry["policies"].values())
        assert sum(len(where) for _, where in alarms) == repeated
    else:
        assert alarms == [FAULTS[entry["file"]]]
    assert not any(result.failures for result in diagnosis.results)


def test_a_named_tuple_is_read_by_its_data():
    (batch,) = batchviz.load(DATA / "corpus/jax_namedtuple.pkl")
    roles = {role: batch.schema.value(role) for role in ("done", "reward", "observation")}
    assert roles == {"done": "0", "reward": "3", "observation": "4"}
