"""Steps as envs, sequences or episodes by time."""

import numpy as np
import pytest

import batchviz
from batchviz.model.tracks import track_kinds, track_name, tracks_of


def laid_out(batch, noun=""):
    """Each track's rewards, with `None` in a slot that holds no step."""
    tracks = tracks_of(batch, noun)
    slots = np.arange(tracks.count * tracks.width).reshape(tracks.count, -1)
    steps = tracks.steps_in(slots)
    assert (tracks.slots_of(steps[steps >= 0]) == slots[steps >= 0]).all()
    return [[batch["rewards"][step] if step >= 0 else None for step in row] for row in steps]


REWARDS = np.array([[0.0, 10], [1, 11], [2, 12], [3, 13]])
DONES = np.array([[0, 0], [1, 0], [0, 1], [0, 0]], bool)
FLAT = {"rewards": REWARDS.ravel(), "dones": DONES.ravel()}


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"rewards": REWARDS, "dones": DONES}, {"time_axis": 0}),
        ({"rewards": REWARDS.T, "dones": DONES.T}, {"time_axis": 1}),
        (FLAT, {"assume": {"envs": 2}}),
        (FLAT | {"env_id": np.tile([0, 1], 4)}, {}),
    ],
)
def test_envs_and_their_episodes_however_they_are_stored(columns, settings):
    (batch,) = batchviz.check(columns, **settings).batches
    assert track_kinds(batch) == ["env", "episode"]
    assert laid_out(batch) == [[0, 1, 2, 3], [10, 11, 12, 13]]
    assert track_name(batch, tracks_of(batch), 1) == "env 1"
    episodes = [[0, 1, None], [2, 3, None], [10, 11, 12], [13, None, None]]
    assert laid_out(batch, "episode") == episodes


def test_padded_sequences_keep_their_padding():
    (batch,) = batchviz.load({"rewards": np.arange(6.0), "seq_lens": np.array([2, 3])})
    assert laid_out(batch) == [[0, 1, None], [3, 4, 5]]
    assert tracks_of(batch).is_padded


def test_an_episode_in_pieces_is_put_together_in_time():
    columns = {"rewards": np.arange(4.0), "eps_id": [7, 3, 7, 3], "t": [1, 0, 0, 1]}
    assert laid_out(batchviz.load(columns)[0], "episode") == [[2, 0], [1, 3]]


def test_steps_with_no_structure_are_wrapped():
    (batch,) = batchviz.load({"rewards": np.arange(250.0)})
    tracks = tracks_of(batch)
    assert (tracks.count, tracks.width, tracks.place(249)) == (3, 100, (2, 49))
    assert track_name(batch, tracks, 2) == "from step 200"
