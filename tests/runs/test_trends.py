import math

import numpy as np
import pytest

import batchviz
from batchviz.runs.measuring import measure

ENVS, LENGTHS = 3, (25, 40, 70)


def rollouts(flag="dones", steps=32, count=10):
    """Time-major batches in which env i always lasts `LENGTHS[i]` steps, for a reward of 2 each."""
    for start in range(0, steps * count, steps):
        t = (start + np.arange(steps))[:, None] % np.array(LENGTHS)
        flags = t == 0 if flag == "episode_starts" else t == np.array(LENGTHS) - 1
        obs = np.stack([t, -t], axis=-1) + 1 + np.arange(ENVS)[:, None] / 10
        yield {"obs": obs, "actions": t % 2, "rewards": np.full(t.shape, 2.0), flag: flags}


def measured(sources):
    unfinished, lines = {}, []
    for source in sources:
        _, line, unfinished = measure(batchviz.load(source, time_axis=0), unfinished)
        lines.append(line[""])
    return lines


@pytest.mark.parametrize("flag", ["dones", "episode_starts"])
def test_episodes_are_followed_from_batch_to_batch(flag):
    lines = measured(rollouts(flag))
    # Steps 128–159 end episodes at 149 (25 steps), 139 (70) and 159 (40). A start flag tells of
    # the last one only in the next batch, in which another ends at 174 (25).
    expected = [45, 25] if flag == "dones" else [47.5, 32.5]
    assert [line["length"] for line in lines[4:6]] == expected
    assert [line["return"] for line in lines[4:6]] == [2 * length for length in expected]


def test_an_episode_whose_start_was_not_seen_does_not_count():
    lines = measured(list(rollouts(count=20))[::3])
    assert {line["length"] for line in lines if "length" in line} == {25}


def test_one_env_that_stops_on_a_flag_may_have_begun_in_mid_episode():
    dones = np.isin(np.arange(256), [55, 255])
    batch = {"obs": np.arange(256.0), "rewards": np.ones(256), "dones": dones}
    assert measure(batchviz.load(batch), {}).lines[""]["length"] == 200


def test_episodes_are_followed_by_their_ids():
    def batch(ids, t, ends):
        obs = np.array(t, float)[:, None]
        return {"obs": obs, "rewards": np.ones(len(t)), "eps_id": ids, "t": t, "dones": ends}

    first = batch([7, 7, 7, 8, 8], [0, 1, 2, 5, 6], [False] * 5)
    second = batch([8, 9, 9, 7, 7], [7, 0, 1, 3, 4], [True, False, True, False, True])
    _, _, unfinished = measure(batchviz.load(first), {})
    assert measure(batchviz.load(second), unfinished).lines[""]["length"] == (5 + 2) / 2


def test_a_constant_or_a_flag_is_no_varying_dimension():
    obs = np.stack([np.arange(20), np.zeros(20), np.arange(20) % 2, np.arange(20) % 3], axis=1)
    assert (
        measure(batchviz.load({"obs": obs, "rewards": np.ones(20)}), {}).lines[""]["varying"] == 2
    )


def test_negated_log_probabilities_give_the_entropy():
    batch = {"obs": np.arange(4.0), "actions": [0, 1, 1, 0], "neglogpacs": np.full(4, 0.5)}
    assert measure(batchviz.load(batch), {}).lines[""]["entropy"] == 0.5


def test_the_measures_of_one_batch():
    batch = {
        "obs": np.arange(8.0).reshape(4, 2),
        "actions": np.array([0, 1, 1, 0]),
        "rewards": np.array([1.0, 0, 0, 3]),
        "logits": np.zeros((4, 2)),
        "values": np.array([1.0, -1, 1, -1]),
        "returns": np.array([2.0, -2, 2, -2]),
    }
    context = {"step": 4096, "scalars": {"loss": 0.5, "note": "text"}}
    capture = {"batchviz_capture": 1, "batch": batch, "context": context}
    step, lines, _ = measure(batchviz.load(capture), {})
    assert step == 4096
    assert lines[""] == pytest.approx(
        {"reward": 1, "entropy": math.log(2), "explained": 0.75, "value": 1, "steps": 4}
        | {"scalar loss": 0.5}
    )
