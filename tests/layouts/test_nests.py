"""Steps are found in any nest, and a reading that nothing bears out is not called healthy."""

from collections import deque, namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import batchviz
from tests.layouts.test_inference import codes, collect, episodes, read, records, stream

NAMES = ("obs", "action", "reward", "next_obs", "done")
EPISODES_REWARD = sum(step[2] for episode in episodes() for step in episode)


def named(table):
    return dict(zip(NAMES, table.values(), strict=True))


def columns_of(episode):
    return dict(zip(NAMES, map(np.array, zip(*episode, strict=True)), strict=True))


def without(table, *names):
    return {name: column for name, column in table.items() if name not in names}


def caveat(source, **settings):
    return batchviz.check(source, **settings).worst.caveat


def by_field(parts):
    return {name: [columns_of(part)[name] for part in parts] for name in NAMES}


def grouped(step):
    obs, action, reward, after, done = step
    outcome = SimpleNamespace(reward=reward, next_obs=after, done=done)
    return {"agent": {"obs": obs, "action": action}, "env": outcome}


@pytest.mark.parametrize(
    "nest",
    [
        lambda parts: {name: [own[:2], own[2:]] for name, own in by_field(parts).items()},
        lambda parts: {name: dict(enumerate(own)) for name, own in by_field(parts).items()},
        lambda parts: {"worker_0": deque(parts[:3]), "worker_1": deque(parts[3:])},
        lambda parts: [list(map(grouped, part)) for part in parts],
        lambda parts: [(sum(step[2] for step in part), part) for part in parts],
        lambda parts: [[((s, a), (r, s2, d)) for s, a, r, s2, d in part] for part in parts],
        lambda parts: [[(s, a, (s2, r, d, {})) for s, a, r, s2, d in part] for part in parts],
        lambda parts: {
            f"ep{number}_{name}": column
            for number, part in enumerate(parts)
            for name, column in columns_of(part).items()
        },
        lambda parts: [np.column_stack(list(columns_of(part).values())) for part in parts],
    ],
)
def test_episodes_in_any_nest(nest):
    read(nest(episodes()), 49, EPISODES_REWARD)


def test_a_nan_is_found_in_a_nest():
    parts = by_field(episodes())
    parts["reward"][3][2] = np.nan
    assert codes({name: [own[:2], own[2:]] for name, own in parts.items()}) == ["non-finite"]


def test_a_short_column_is_found_in_a_nest():
    table = named(stream())
    nest = {"in": without(table, "reward", "done"), "out": without(table, *NAMES[:2], "next_obs")}
    nest["in"]["action"] = table["action"][:-3]
    assert codes(nest) == ["column-length"]


@pytest.mark.parametrize("time", range(4))
def test_time_is_found_among_four_axes(time):
    table = named(collect(20, 12))
    split = {name: each.reshape(20, 2, 3, 2, *each.shape[2:]) for name, each in table.items()}
    moved = {name: np.moveaxis(each, 0, time) for name, each in split.items()}
    assert read(moved, 240, table["reward"].sum()).is_in_time


@pytest.mark.parametrize("envs", [1, 5])
def test_features_may_come_before_time(envs):
    table = named(stream() if envs == 1 else collect(60, envs))
    flipped = {name: np.atleast_2d(column.T) for name, column in table.items()}
    assert read(flipped, 60 * envs, table["reward"].sum()).value("observation") == "obs"


def test_the_second_time_step_has_the_reward():
    table, seen = named(stream()), namedtuple("Seen", "reward observation")
    before = np.append(0, table["reward"][:-1])
    steps = [
        (seen(earlier, s), {"action": a}, seen(r, s2))
        for earlier, (s, a, r, s2, _) in zip(before, records(table), strict=True)
    ]
    assert read(steps, 60, table["reward"].sum()).value("reward") == "2/reward"


def test_totals_called_rewards_beside_a_memory():
    table = stream()
    checkpoint = {"rewards": [1.5] * 12, "lengths": [5] * 12, "memory": records(table)}
    read(checkpoint, 60, table["r"].sum())


def test_padded_sequences_in_a_list_are_one_batch():
    def padded(column):
        return np.concatenate([column, np.zeros((12 - len(column), *column.shape[1:]))])

    tables = [columns_of(part) | {"mask": np.ones(len(part))} for part in episodes()]
    items = [{k: padded(v) for k, v in each.items()} | {"h0": np.ones(16)} for each in tables]
    assert read(items, 49, EPISODES_REWARD).axes == ["sequence", "time"]


def test_one_reward_for_an_episode_is_its_last_steps():
    items = [without(columns_of(part), "next_obs", "done") | {"reward": 2.0} for part in episodes()]
    read(items, 49, 10)


class TestSpellings:
    TABLE = named(stream())

    @pytest.mark.parametrize(
        "spell",
        [
            lambda table: [list(table), *map(list, records(table))],
            lambda table: {"columns": list(table), "data": list(map(list, records(table)))},
            lambda table: list(table.items()),
            lambda table: {name: [c[:16], c[16:32], c[32:48], c[48:]] for name, c in table.items()},
            lambda table: [
                {"seed": 1},
                *(dict(zip(table, s, strict=True)) for s in records(table)),
            ],
            lambda table: deque(reversed(records(table))),
        ],
    )
    def test_a_table(self, spell):
        read(spell(self.TABLE), 60, self.TABLE["reward"].sum())

    def test_fields_in_turn(self):
        turns = [[cell for step in part for cell in step[:3]] for part in episodes()]
        read(turns, 49, EPISODES_REWARD)

    def test_linked_steps(self):
        step = None
        for s, a, r, _, d in reversed(episodes()[0]):
            step = SimpleNamespace(state=s, action=a, reward=r, done=d, next=step)
        read(step, 11, sum(each[2] for each in episodes()[0]))

    def test_a_long_table(self):
        wide = {"obs": self.TABLE["obs"][:, 0], **without(self.TABLE, "obs", "next_obs")}
        long = {"name": np.tile(list(wide), 60), "value": np.column_stack([*wide.values()]).ravel()}
        read(long, 60, wide["reward"].sum())

    def test_vectors_as_text(self):
        table = without(self.TABLE, "next_obs")
        printed = table | {"obs": list(map(str, table["obs"]))}
        assert batchviz.load(printed)[0]["obs"] == pytest.approx(table["obs"], abs=1e-7)

    def test_a_table_with_no_header(self, tmp_path):
        np.savetxt(tmp_path / "memory.csv", np.column_stack([*self.TABLE.values()]), delimiter=",")
        read(tmp_path / "memory.csv", 60, self.TABLE["reward"].sum())

    @pytest.mark.parametrize(
        ("others", "is_packed"), [(1, False), (2, True), (7, True), (8, False)]
    )
    def test_how_much_a_packed_row_holds_beside_its_observations(self, others, is_packed):
        rest = np.random.default_rng(1).normal(size=(60, others))
        matrix = np.hstack([self.TABLE["obs"], rest, self.TABLE["next_obs"]])
        assert (len(batchviz.load(matrix)[0].columns) > 1) == is_packed

    def test_agents_in_names(self):
        table = named(collect(30, 2))
        sides = enumerate(("red", "blue"))
        flat = {f"{side}_{k}": v[:, at] for at, side in sides for k, v in table.items()}
        assert sorted(batch.policy for batch in batchviz.load(flat)) == ["blue", "red"]

    @pytest.mark.parametrize("others", [("prev_action", "prev_reward"), ("x_action", "x_reward")])
    def test_another_action_and_reward_are_no_other_agent(self, others):
        more = {name: np.roll(self.TABLE[name.split("_")[1]], 1) for name in others}
        read(self.TABLE | more, 60, self.TABLE["reward"].sum())


class TestDoubts:
    def test_a_decomposition_is_no_batch(self):
        u, s, v = np.linalg.svd(np.random.default_rng(0).normal(size=(30, 30)))
        assert not batchviz.check({"U": u, "S": s, "V": v}).is_healthy

    def test_a_column_that_could_be_the_missing_reward(self):
        table = without(named(stream()), "next_obs", "done")
        demonstration = without(table, "reward")
        assert not caveat(demonstration | {"wrist": table["obs"][::-1]})
        assert "`bonus` has no role" in caveat(demonstration | {"bonus": table["reward"]})
        assert not caveat(demonstration | {"bonus": table["reward"]}, roles={"reward": ""})

    def test_more_numbers_outside_the_steps_than_in_them(self):
        table = named(stream())  # It has 540.
        assert not caveat(table | {"bank": np.ones((180, 3))})
        assert "`bank` may not be metadata" in caveat(table | {"bank": np.ones((181, 3))})
        assert not caveat(table | {"bank": np.ones((181, 3))}, roles={"metadata": "bank"})

    def test_a_step_with_as_many_rewards_as_observations(self):
        table = without(named(collect(30, 4)), "done", "next_obs")
        assert "a step may be several" in caveat(table, assume={"axes": "time"})

    def test_a_size_that_counts_blank_slots(self):
        ring = {k: np.concatenate([v, np.zeros_like(v)]) for k, v in named(stream()).items()}
        assert "`size` counts blank slots" in caveat(ring | {"size": 120})
        assert batchviz.check(ring | {"count": 120}).timesteps == 120
        read(ring | {"mem_size": 120}, 60, ring["reward"].sum())
