import numpy as np
import pytest

import batchviz


def discrete(likeliest, seed, column="log_probs"):
    rng = np.random.default_rng(seed)
    probabilities = np.array([likeliest, 1 - likeliest])
    actions = (rng.random(256) > likeliest).astype(int)
    stored = probabilities[actions] if column == "log_probs" else np.tile(probabilities, (256, 1))
    return {"obs": rng.normal(size=(256, 3)), "actions": actions, column: np.log(stored)}


def gaussian(deviation, seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(256, 2))
    log_probs = (-(noise**2) / 2 - np.log(deviation * np.sqrt(2 * np.pi))).sum(axis=1)
    return {"obs": rng.normal(size=(256, 3)), "actions": deviation * noise, "log_probs": log_probs}


def found(batches):
    results = enumerate(batchviz.check(batches).results)
    return [(i, f.severity) for i, r in results for f in r.findings if f.code == "collapsed-policy"]


@pytest.mark.parametrize("column", ["log_probs", "logits"])
def test_a_discrete_policy_that_collapses_is_named_once(column):
    batches = [discrete(p, seed, column) for seed, p in enumerate([0.5, 0.6, 0.9999, 0.9999])]
    assert found(batches) == [(2, "warning")]


@pytest.mark.parametrize("fall", [[0.993, 0.9999], [0.96, 0.9999]])
def test_a_collapse_in_two_updates_is_named_once(fall):
    batches = [
        discrete(p, seed, "logits") for seed, p in enumerate([0.7, 0.7, 0.75, *fall, 0.9999])
    ]
    assert [severity for _, severity in found(batches)] == ["warning"]


def test_a_gaussian_that_collapses_is_named():
    assert found([gaussian(s, seed) for seed, s in enumerate([1, 0.9, 0.01])]) == [(2, "warning")]


def test_a_slow_decline_is_no_fault():
    assert found([discrete(1 - 0.5 * 0.6**i, i) for i in range(16)]) == []
    assert found([gaussian(0.5**i, i) for i in range(10)]) == []


def test_one_deterministic_batch_is_a_note():
    assert found(discrete(0.9999, 0)) == [(0, "note")]


def test_a_fall_between_batches_far_apart_is_a_note(tmp_path):
    recorder = batchviz.Recorder(tmp_path)
    recorder.record(discrete(0.5, 0), step=256)
    recorder.record(discrete(0.9999, 1), step=100_000)
    assert found(tmp_path) == [(1, "note")]
