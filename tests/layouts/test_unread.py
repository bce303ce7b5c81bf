"""Data is either checked or named as unread, and what is no data is never named."""

import logging
import mmap
import pickle
import random
from types import SimpleNamespace

import numpy as np
import pytest

import batchviz
from batchviz import formats
from batchviz.layouts import batches_in
from tests.conftest import DATA

STEPS = 10
TABLE = {
    "obs": np.arange(2.0 * STEPS).reshape(STEPS, 2),
    "actions": np.arange(STEPS),
    "rewards": np.ones(STEPS),
}
EPISODE = {**TABLE, "dones": np.arange(STEPS) == STEPS - 1}
RIDDLE = {"__object__": "batchviz.unread.a riddle"}  # As a capture spells it.
ODD_NAMES = {"x": np.ones((12, 2)), "y": np.ones(12)}


def unread_of(tree):
    return sorted({phrase for batch in batches_in(tree) for phrase in batch.unread})


@pytest.mark.parametrize(
    ("value", "phrase"),
    [
        ({**TABLE, "obs": RIDDLE}, "`obs`, a riddle"),
        ({**TABLE, "obs": {"eye": RIDDLE}}, "`obs/eye`, a riddle"),
        ({**TABLE, "obs": [RIDDLE] * STEPS}, "`obs`, which holds a riddle"),
        ([{**EPISODE, "extra": RIDDLE}] * 2, "`extra`, a riddle"),
        ({**TABLE, "obs": bytes(80)}, "`obs`, which holds data in an unknown encoding"),
        (
            {**TABLE, "obs": [bytes(80)] * STEPS},
            "`obs`, whose cells are bytes in an unknown encoding",
        ),
        ({**TABLE, "obs": np.zeros(STEPS, "V1")}, "`obs`, an array of an unknown type"),
        ({**TABLE, "obs": [["0.5", "nan"]] * STEPS}, "`obs`, which holds text in place of numbers"),
        ({**TABLE, "rewards": ["1.0"] * STEPS}, "`rewards`, which holds text in place of numbers"),
        (
            {**TABLE, "obs": [[1.0, None]] * STEPS},
            "`obs`, whose cells hold numbers that make no array",
        ),
        (
            {**TABLE, "env_obs": [[0.5, None]] * STEPS},
            "`env_obs`, whose cells hold numbers that make no array",
        ),
        (
            {**TABLE, "test": {"x": np.ones(99), "y": np.ones(99)}},
            "`test`, a table of another length than the batch",
        ),
        ({"red": TABLE, "blue": ODD_NAMES}, "`blue`, whose arrays are part of no batch"),
        (
            {"episode_0": EPISODE, "episode_1": EPISODE, "costs": np.ones(2 * STEPS)},
            "`costs`, whose arrays are part of no batch",
        ),
        (
            [{"batch": TABLE}] * 3 + [SimpleNamespace(data=bytes(80))],
            "`item 3`, which holds data in an unknown encoding",
        ),
    ],
)
def test_what_reaches_no_check_is_named_also_in_the_copy(tmp_path, value, phrase):
    tree = formats.from_live(value)
    formats.write_copy(tree, tmp_path / "copy.h5")
    assert unread_of(tree) == unread_of(formats.read(tmp_path / "copy.h5")) == [phrase]


@pytest.mark.parametrize(
    ("value", "path"),
    [
        ({**TABLE, "extra": SimpleNamespace(costs=np.arange(STEPS))}, "extra/costs"),
        ({**TABLE, "obs": dict(enumerate(range(STEPS)))}, "obs"),
        ({**TABLE, "obs": [[{"x": float(step)}] for step in range(STEPS)]}, "obs/x"),
        ({"batch": TABLE, "costs": np.arange(STEPS)}, "costs"),
    ],
)
def test_what_has_a_row_for_each_step_is_a_column_wherever_it_lies(value, path):
    (batch,) = batches_in(formats.from_live(value))
    assert (batch[path].ravel().tolist(), batch.unread) == (list(range(STEPS)), ())


def test_records_beside_a_batch_are_a_batch_too():
    tree = {"red": TABLE, "blue": [(np.ones(2), 0, 1.0)] * 12}
    assert [(batch.policy, batch.steps) for batch in batches_in(tree)] == [
        ("red", 10),
        ("blue", 12),
    ]


def test_a_live_container_with_hidden_contents_is_named():
    with mmap.mmap(-1, 8) as hidden:
        tree = formats.from_live({**TABLE, "obs": hidden})
    assert unread_of(tree) == ["`obs`, a container of the class `mmap`"]


def test_csv_rows_above_the_header_are_named(tmp_path):
    (tmp_path / "steps.csv").write_text("0,nan\naction,reward\n1,1\n0,1\n")
    assert unread_of(formats.read(tmp_path / "steps.csv")) == ["`(above the header)`, 1 row"]


@pytest.mark.parametrize("wrap", [lambda others: TABLE | others, lambda o: {"batch": TABLE} | o])
def test_what_is_kept_beside_a_batch_is_not_unread(tmp_path, wrap):
    value = wrap(
        {
            "function": len,
            "generator": np.random.default_rng(0),
            "old_generator": random.Random(0),
            "log": logging.getLogger("trainer"),
            "env": SimpleNamespace(state=np.ones(STEPS)),
            "observation_space": SimpleNamespace(low=np.ones(STEPS), high=np.ones(STEPS)),
            "gamma": 0.99,
            "history": [{"loss": 0.5}] * 30,
            "digest": bytes(32),
            "infos": [{"seen": [{"x": 0.5}]}] * STEPS,
            "model": {"fc.weight": np.ones((STEPS, 2)), "fc.bias": np.ones(STEPS)},
            "messages": [[{"role": "user", "turn": 1}]] * STEPS,
        }
    )
    (tmp_path / "batch.pkl").write_bytes(pickle.dumps(value))
    assert unread_of(formats.from_live(value)) == []
    assert unread_of(formats.read(tmp_path / "batch.pkl")) == []


@pytest.mark.parametrize("folder", ["corpus", "faults", "classics"])
def test_nothing_that_the_real_libraries_wrote_is_unread(folder):
    sources = [s for s in formats.sources(DATA / folder) if s.path.name != "manifest.json"]
    assert [(s.name, phrase) for s in sources for phrase in unread_of(formats.read(s))] == []


def test_nan_is_found_among_agents_that_come_and_go():
    def step(t):
        cars = [f"car{t + ahead}" for ahead in range(2 + t % 2)]
        return {
            "obs": {car: [t, 1.0] for car in cars},
            "action": dict.fromkeys(cars, 0),
            "reward": dict.fromkeys(cars, 1.0),
        }

    steps = [step(t) for t in range(300)]
    assert batchviz.check(steps).reward_sum == 750
    steps[200]["reward"]["car201"] = np.nan
    found = [f.where.tolist() for f in batchviz.check(steps).findings if f.code == "non-finite"]
    assert found == [[200]]


@pytest.mark.parametrize(
    "name",
    [
        "dill.pkl",
        "sparse_coo.pt",
        "sparse_csr.pt",
        "sparse_csc.pt",
        "scipy.pkl",
        "plain.joblib",
        "zlib.joblib",
    ],
)
def test_other_libraries_arrays_are_read(name):
    (batch,) = batchviz.load(DATA / "containers" / name)
    assert not batch.unread
    for path in batch.columns.keys() - {"rewards"}:
        np.testing.assert_array_equal(batch[path], [[0, 1], [0, 0], [np.nan, 2]])
    assert len(batch.columns) > 1


def test_tensors_that_cannot_be_read_are_named():
    assert unread_of(formats.read(DATA / "containers/special_tensors.pt")) == [
        "`blocks`, a sparse tensor in blocks or batches",
        "`obs`, a meta tensor, which has no values",
    ]
