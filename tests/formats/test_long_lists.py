"""Long lists are read a field at a time, and must come out as they would one cell at a time."""

import collections
import io
import pickle
import types

import numpy as np
import pytest

import batchviz
from batchviz.formats import from_live, read, write_copy
from batchviz.formats.objects import long_lists
from batchviz.formats.pickles import series
from batchviz.model import stack_nested
from batchviz.model.like_cells import Records, Rows
from tests.formats.trees import assert_same

STEPS = 1500
Transition = collections.namedtuple("Transition", "obs action reward next_obs done")
OBS = np.random.default_rng(0).random((STEPS + 1, 3, 20), np.float32)


def steps():
    """Each step's next observation is the very observation of the next step."""
    obs = [each.copy() for each in OBS]
    return [(obs[t], t % 300, np.float32(t), obs[t + 1], t % 50 == 49) for t in range(STEPS)]


def dicts():
    return [dict(zip(Transition._fields, step, strict=True)) for step in steps()]


def changed(records, index, **fields):
    records[index].update(fields)
    return records


SPELLINGS = {
    "deque": lambda: collections.deque(steps()),
    "lists": lambda: list(map(list, steps())),
    "namedtuples": lambda: [Transition(*step) for step in steps()],
    "objects": lambda: [types.SimpleNamespace(**step) for step in dicts()],
    "ordered dicts": lambda: list(map(collections.OrderedDict, dicts())),
    "nested": lambda: [{"obs": {"a": s[0], "b": (s[1], s[3])}, "info": {}} for s in steps()],
    "episodes": lambda: (lambda all_: [all_[i : i + 3] for i in range(0, STEPS, 3)])(steps()),
    "odd shape": lambda: changed(dicts(), 700, obs=np.ones((20, 3), np.float32)),
    "odd dtype": lambda: changed(dicts(), 700, obs=np.ones((3, 20), np.int32)),
    "odd key": lambda: changed(dicts(), 700, episode={"r": np.float64(1)}),
    "missing": lambda: changed(dicts(), 0, next_obs=None),
    "Fortran order": lambda: list(map(np.asfortranarray, OBS)),
    "big-endian": lambda: [each.astype(">f4") for each in OBS],
    "text": lambda: [np.array([f"{t:060}"]) for t in range(STEPS)],
    "with a large array": lambda: [*steps(), np.arange(2100.0), *steps()],
    "with a pickle inside": lambda: [*(own := steps()), pickle.dumps(own[:20], 4), *steps()],
}


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("name", SPELLINGS)
def test_the_tree_is_that_of_one_cell_at_a_time(tmp_path, monkeypatch, name, protocol):
    (path := tmp_path / "steps.pkl").write_bytes(pickle.dumps(SPELLINGS[name](), protocol))
    found = read(path)
    write_copy(found, tmp_path / "copy.h5")
    monkeypatch.setattr(long_lists, "_LONG", 10**9)
    monkeypatch.setattr(series, "_FEWEST_BYTES", 10**9)
    expected = read(path)
    assert_same(found, expected)
    assert_same(read(tmp_path / "copy.h5"), expected)
    assert_same(stack_nested(found), stack_nested(expected))


@pytest.mark.parametrize("protocol", [4, 5])
def test_arrays_and_scalars_are_lifted_out_and_come_as_columns(tmp_path, protocol):
    (path := tmp_path / "steps.pkl").write_bytes(data := pickle.dumps(dicts(), protocol))
    code, found = series.lifted(data)
    assert len(found) == 2
    assert len(code) < len(data) / 5
    write_copy(read(path), tmp_path / "copy.h5")
    for tree in read(path), read(tmp_path / "copy.h5"), from_live(dicts()):
        assert isinstance(tree, Records)
        assert isinstance(tree.fields["next_obs"], Rows)
        assert_same(tree.fields["next_obs"].array, OBS[1:])
    (batch,) = batchviz.load(path)
    assert_same(batch.columns["reward"].data, np.arange(STEPS, dtype=np.float32))


def test_what_follows_a_series_is_read_too(tmp_path):
    (path := tmp_path / "two.pkl").write_bytes(pickle.dumps(steps()) * 2)
    assert_same(read(path), [steps(), steps()])
    np.save(file := io.BytesIO(), np.array(dicts()))
    np.save(file, OBS[0])
    (path := tmp_path / "two.npy").write_bytes(file.getvalue())
    assert_same(read(path), [np.array(dicts()), OBS[0]])


def test_records_that_hold_themselves_or_each_other_are_finite(tmp_path):
    records = [{"reward": 1.0} for _ in range(20)]
    for record in records:
        record.update(me=record, again=record, all=records)
    (path := tmp_path / "cycles.pkl").write_bytes(pickle.dumps(records))
    record = read(path)[0]
    assert record["all"] is None
    assert record["me"]["me"]["me"] is None


def test_each_of_many_episodes_gets_its_first_observation():
    walks = np.random.default_rng(0).random((21, 31, 3))
    rest = {"actions": np.arange(30), "rewards": np.ones(30), "dones": np.arange(30) == 29}
    (batch,) = batchviz.load([{"initial_obs": obs[0], "obs": obs[1:]} | rest for obs in walks])
    assert_same(batch["obs"], walks[:, :-1].reshape(-1, 3))


def test_many_short_episodes_of_one_length_are_not_steps_of_several_envs(tmp_path):
    episodes = [
        {
            "observations": obs,
            "actions": np.arange(2),
            "rewards": obs[1:, 0] * 2,
            "terminations": np.array([False, True]),
        }
        for obs in OBS
    ]
    (path := tmp_path / "episodes.pkl").write_bytes(pickle.dumps(episodes))
    (batch,) = batchviz.load(path)
    assert (batch.layout, batch.steps) == ("episodes", 2 * len(OBS))
    assert_same(batch["observations"], OBS[:, :2].reshape(-1, 20))
