"""The scoreboard's generator is seeded, and its truths agree with its data."""

from collections import deque
from enum import Enum

import numpy as np
import pandas as pd
import pytest

import scoreboard
from scoreboard.cases import Column, File, Truth, truth_of
from scoreboard.draw import Draw
from scoreboard.envs import ARRAY_ENVS, CartPole
from scoreboard.experience import Trainer
from scoreboard.faults import FAULTS
from scoreboard.judging import Result, misreadings
from scoreboard.rollout import gae

FAMILIES = list(scoreboard.all_families())


def cases(family, count=4):
    return [scoreboard.case(case_id) for case_id in scoreboard.case_ids(0, count, [family])]


def draw(seed):
    return Draw(np.random.default_rng(seed))


def leaves(data, path=()):
    """Yields each array or scalar in a case's data, with the keys that lead to it."""
    if hasattr(data, "_asdict"):
        data = data._asdict()
    elif isinstance(data, pd.DataFrame):
        data = data.to_dict("list")
    elif isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    elif getattr(data, "__slots__", ()):
        data = {name: getattr(data, name) for name in data.__slots__}
    elif hasattr(data, "__dict__") and not isinstance(data, Enum):
        data = vars(data)
    if isinstance(data, dict):
        for key, child in data.items():
            yield from leaves(child, (*path, key))
    elif isinstance(data, tuple | list | deque) or getattr(data, "dtype", None) == np.dtype("O"):
        for index, child in enumerate(data):
            yield from leaves(child, (*path, str(index)))
    elif data is not None and not isinstance(data, str):
        yield path, np.asarray(data)


def fingerprint(case):
    return [(path, leaf.shape, leaf.tobytes()) for path, leaf in leaves(case.data)], case.truth


def test_a_seed_fixes_the_ids():
    assert scoreboard.case_ids(1, 50) == scoreboard.case_ids(1, 50) != scoreboard.case_ids(2, 50)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_id_fixes_the_case(family):
    first, again, other = (scoreboard.case(f"{family}:{number}") for number in (1, 1, 2))
    assert fingerprint(first) == fingerprint(again) != fingerprint(other)


@pytest.mark.parametrize("family", [name for name in FAMILIES if not name.endswith("_file")])
def test_the_truth_agrees_with_the_data(family):
    for case in cases(family):
        if isinstance(case.data, File) or not case.truth.roles:  # It has no names to go by.
            continue
        found, truth = list(leaves(case.data)), case.truth
        if family == "uninitialised_ring":  # Its unused slots hold any bits.
            found = [(path, leaf[: case.data.idx]) for path, leaf in found if leaf.ndim]
        is_finite = all(np.isfinite(leaf).all() for _, leaf in found)
        assert is_finite == (truth.fault not in ("NaN", "infinity")), case.id
        keys = {key for path, _ in found for key in path}
        assert {c.name.split("/")[-1] for c in truth.roles.values()} <= keys, case.id
        # With no reward for each step, the episodes' totals are summed.
        reward = truth.roles.get("reward") or Column(next(k for k in keys if "reward" in k))
        name = reward.name.split("/")[-1]
        if truth.reward_sum is not None and not name.isdigit():
            own = [leaf for path, leaf in found if name in path]
            arrays = [leaf for leaf in own if leaf.ndim]  # Beside these, the rest are counters.
            rewards = np.concatenate([leaf.ravel() for leaf in arrays or own])
            assert rewards.sum(dtype=float) == pytest.approx(truth.reward_sum), case.id
            if "reward" in truth.roles:
                assert np.count_nonzero(rewards) <= truth.timesteps <= rewards.size, case.id


@pytest.mark.parametrize("seed", range(12))
def test_a_rollout_goes_on_from_next_obs_until_an_end(seed):
    columns = Trainer(envs=ARRAY_ENVS).grid(draw(seed), 40, 3).columns
    end = columns["end"][:-1]
    assert end.any()
    assert np.array_equal(columns["next_obs"][:-1][~end], columns["obs"][1:][~end])
    assert np.array_equal(columns["start"][1:], end)
    assert np.array_equal(columns["not_done"] == 0, columns["terminated"])


def test_gae_cuts_at_ends_and_bootstraps_unless_they_are_terminal():
    rollout = {
        "reward": np.ones(4),
        "value": np.ones(4),
        "next_value": np.array([2.0, 8.0, 4.0, 8.0]),
        "terminated": np.array([False, False, False, True]),
        "end": np.array([False, True, False, True]),
    }
    assert gae(rollout, gamma=0.5, lam=0.5).tolist() == [2, 4, 2, 0]


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_changes_what_is_stored(fault):
    stores = ["obs action reward next_obs flags value advantage"]
    table = Trainer(stores, ["usual"], ["last step"], [CartPole]).stream(draw(0), 200)
    before = [leaf.tobytes() for _, leaf in leaves(table.stored())]
    spoiled = FAULTS[fault].apply(draw(1), table)
    assert [leaf.tobytes() for _, leaf in leaves(spoiled.stored())] != before
    assert [leaf.tobytes() for _, leaf in leaves(table.stored())] == before
    assert truth_of(table).reward_sum == 200


def test_a_reading_is_right_only_if_totals_and_roles_are():
    column = Column("obs", frozenset({"obs/pos", "obs/vel"}))
    truth = Truth(6, 1.5, {"observation": column}, wrappers=frozenset({"red"}))

    def read(*names, timesteps=6, reward_sum=1.5):
        batch = {"roles": dict.fromkeys(names, "observation")}
        report = {"timesteps": timesteps, "reward_sum": reward_sum, "batches": [batch]}
        return misreadings(truth, report)

    assert read("obs") == read("red/obs/pos", "red/obs/vel") == []
    assert read("obs/pos") == ["observation: expected obs, read obs/pos"]
    assert read() == ["observation: expected obs, read none"]
    assert read("obs", timesteps=7) == ["timesteps: expected 6, read 7"]
    assert read("obs", reward_sum=None) == ["reward sum: expected 1.5, read None"]


def test_a_fault_is_missed_unless_a_fitting_code_names_it():
    assert Result("a:1", "a", "NaN", (), alarms=("shape-outlier",)).missed
    assert not Result("a:1", "a", "NaN", (), alarms=("non-finite",)).failures()
    assert Result("a:1", "a", None, (), alarms=("non-finite",)).false_alarm


def test_the_score_holds():
    """A quick part of `make score`, against the targets in docs/accuracy.md."""
    results = [scoreboard.judge(scoreboard.case(each)) for each in scoreboard.case_ids(7, 600)]
    failures = [(each.case_id, each.failures()) for each in results if each.failures()]
    assert not any(each.crash for each in results), failures
    assert sum(each.read_rightly for each in results) >= 0.98 * len(results), failures
    assert sum(each.wrong_but_healthy for each in results) <= 0.01 * len(results), failures
    healthy = [each.false_alarm for each in results if each.fault is None]
    assert sum(healthy) <= 0.005 * len(healthy), failures
    faulty = [each.missed for each in results if each.fault]
    assert sum(faulty) <= 0.05 * len(faulty), failures
