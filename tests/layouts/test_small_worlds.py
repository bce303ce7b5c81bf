"""Grids, bandits and workers, whose few numbers and short names leave little to go by."""

import numpy as np
import pytest

import batchviz
from tests.layouts.test_inference import codes, collect, read, stream

MOVES = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])


def walks():
    """Twenty episodes of `[place, move, reward]` on a grid of 5 by 5, each up to the far corner."""
    rng, episodes = np.random.default_rng(0), []
    for _ in range(20):
        place, steps = np.zeros(2, int), []
        while place.sum() < 8 and len(steps) < rng.integers(10, 40):
            move = int(rng.choice(4, p=[0.35, 0.35, 0.15, 0.15]))
            after = (place + MOVES[move]).clip(0, 4)
            steps.append([int(place @ [5, 1]), move, -5 if (after == place).all() else -1])
            place = after
        episodes.append(steps)
    return episodes


def joined(episodes):
    return [step for episode in episodes for step in episode]


@pytest.mark.parametrize(
    "nest",
    [list, joined, lambda parts: np.array(joined(parts)), lambda parts: list(map(np.array, parts))],
)
def test_rows_of_plain_numbers_in_a_tabular_world(nest):
    steps = joined(walks())
    read(nest(walks()), len(steps), sum(reward for _, _, reward in steps))


def test_whole_numbers_that_tell_nothing_of_the_next_row_are_no_steps():
    rows = np.random.default_rng(0).integers(5, size=(600, 3))
    assert batchviz.check(rows).reward_sum is None


def test_a_next_state_in_the_third_place_is_no_reward():
    rows = np.array(joined(walks()))
    rows[:, 2] = np.roll(rows[:, 0], -1)
    assert batchviz.check(rows).reward_sum is None


def test_a_list_of_trajectories_has_no_shape_outlier():
    obs = stream(100)["s"]
    assert codes([obs[:20], obs[20:45], obs[45:60], obs[60:70], obs[70:]]) == []
    assert codes([*obs[:50], obs[50, :2], *obs[51:]]) == ["shape-outlier"]


@pytest.mark.parametrize("name", ["obs_n", "o_n", "state_"])
def test_a_lone_observation_is_not_the_next_one(name):
    table = collect(31, 4)
    source = {name: table["s"], "a_n": table["a"][:-1], "r_n": table["r"][:-1]}
    assert read(source, 120, table["r"][:-1].sum()).value("observation") == name


@pytest.mark.parametrize(("action", "reward"), [("arm", "click"), ("chosen_arm", "converted")])
def test_a_bandits_log(action, reward):
    rng = np.random.default_rng(0)
    log = {"user_id": rng.integers(10**5, size=300)}
    log |= {f"ctx_{index}": rng.normal(size=300) for index in range(3)}
    log |= {action: rng.integers(4, size=300), reward: rng.integers(2, size=300)}
    assert read(log, 300, log[reward].sum()).value("action") == action
    assert not batchviz.check(log | {"conversion": rng.integers(2, size=300)}).is_healthy


def test_an_observation_that_was_not_copied_in_a_grid():
    def episodes(obs_of):
        return [
            [{"obs": obs_of(own, step), "action": step[1], "reward": step[2]} for step in own]
            for own in walks()
        ]

    assert codes(episodes(lambda own, step: np.array(divmod(step[0], 5)))) == []
    assert codes(episodes(lambda own, step: np.eye(25)[own[-1][0]])) == []  # A task's number.
    last_place = episodes(lambda own, step: np.array(divmod(own[-1][0], 5)))
    assert codes(last_place) == ["frozen-observations"]


@pytest.mark.parametrize(("seeds", "found"), [((0, 1, 2), []), ((0, 0, 0), ["duplicate-episodes"])])
def test_workers_with_one_seed(seeds, found):
    names = {"obs": "s", "action": "a", "reward": "r", "done": "d"}
    tables = [collect(200, seed=seed) for seed in seeds]
    workers = [{name: table[key][:, 0] for name, key in names.items()} for table in tables]
    by_name = {f"worker_{index}": worker for index, worker in enumerate(workers)}
    assert sorted(set(codes(by_name))) == found
    assert codes({name: np.stack([each[name] for each in workers]) for name in names}) == found
