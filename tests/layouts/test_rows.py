"""Which rows are steps: padding, idle rows, extra rows on grids, and rings that say little."""

import numpy as np
import pytest

import batchviz
from tests.layouts.test_inference import codes, collect, episodes, read, stream, with_gae
from tests.layouts.test_nests import EPISODES_REWARD, caveat, columns_of, named, without


def padded(filler, *, on_left=False):
    """The five episodes as (5, 14, ...), and which slots are steps."""

    def pad(column):
        rest = np.full((14 - len(column), *column.shape[1:]), filler)
        return np.concatenate([rest, column] if on_left else [column, rest])

    tables = [columns_of(episode) for episode in episodes()]
    table = {
        name: np.stack([pad(own[name]) for own in tables]) for name in ("obs", "action", "reward")
    }
    return table, np.stack([pad(np.full(len(own["obs"]), 9.0)) == 9 for own in tables])


def with_extra_rows(*, is_reset):
    """The five episodes end to end, each with a row of zeros, as three envs of 18 rows."""
    rows = []
    for episode in episodes():
        own, zero = columns_of(episode), np.zeros(1)
        time = np.arange(len(episode) + 1)
        rows.append(
            {
                "obs": np.vstack([own["obs"], own["next_obs"][-1]]),
                **{
                    name: np.concatenate([zero, own[name]] if is_reset else [own[name], zero])
                    for name in ("action", "reward")
                },
                "is_first": time == 0,
                "is_last": time == len(episode),
            }
        )
    flat = {name: np.concatenate([own[name] for own in rows]) for name in rows[0]}
    return {name: column.reshape(3, 18, *column.shape[1:]) for name, column in flat.items()}


@pytest.mark.parametrize("filler", [0, -1])
@pytest.mark.parametrize("on_left", [False, True])
def test_padding_is_known_by_its_filler(filler, on_left):
    table, on = padded(filler, on_left=on_left)
    read(table, 49, EPISODES_REWARD)
    assert read(table | {"real": on * 1.0}, 49, EPISODES_REWARD).value("mask") == "real"


def test_nan_may_be_padding_but_is_not_passed():
    table, _ = padded(np.nan)
    assert (batchviz.check(table).timesteps, "only NaN" in caveat(table)) == (49, True)


def test_a_state_of_zeros_in_a_grid_world_is_a_step():
    rng = np.random.default_rng(0)
    table = {"obs": rng.integers(1, 4, (20, 4, 2)), "action": rng.integers(4, size=(20, 4))}
    table["obs"][-1, 2] = table["action"][-1, 2] = 0
    assert batchviz.check(table | {"reward": np.zeros((20, 4))}).timesteps == 80


@pytest.mark.parametrize("reward", [2.0, -1.0])
def test_a_reset_to_the_origin_with_a_reward_is_a_step(reward):
    time = np.arange(32)[:, None].repeat(3, axis=1) % 8
    obs = np.stack([time, -time], axis=-1) + np.arange(3)[:, None] / 10
    table = {"obs": obs, "action": time % 2, "reward": np.full((32, 3), reward), "done": time == 7}
    assert batchviz.check(table).timesteps == 96


def test_a_mask_of_another_width_is_a_fault():
    table, on = padded(0)
    assert "column-length" in codes(table | {"mask": np.pad(on, ((0, 0), (0, 4)))})


@pytest.mark.parametrize("is_reset", [False, True])
def test_extra_rows_on_a_grid(is_reset):
    schema = read(with_extra_rows(is_reset=is_reset), 49, EPISODES_REWARD)
    assert schema.value("extra_rows") == ("reset" if is_reset else "final")


def test_a_nan_beside_extra_rows_is_placed_on_the_grid():
    table = with_extra_rows(is_reset=True)
    table["reward"][1, 3] = np.nan
    assert "`reward[1, 3]`" in repr(batchviz.check(table))


@pytest.mark.parametrize(("name", "is_on_for_steps"), [("valid", True), ("autoreset", False)])
def test_the_row_after_each_end_may_be_masked(name, is_on_for_steps):
    table = without(named(collect(40, 3)), "next_obs")
    is_idle = np.vstack([np.zeros(3, bool), table["done"][:-1]])
    table["reward"][is_idle] = 0
    diagnosis = batchviz.check(table | {name: is_idle != is_on_for_steps})
    assert diagnosis.timesteps == 120 - is_idle.sum()
    assert diagnosis.batches[0].schema.axes == ["time", "env"]


def test_a_flag_for_first_steps_is_no_mask():
    table = without(named(collect(40, 3)), "next_obs")
    table["reward"] = table["done"] * 1.0
    fresh = np.vstack([np.zeros(3, bool), table["done"][:-1]])
    assert batchviz.check(table | {"fresh": fresh}).timesteps == 120


def test_a_scan_that_runs_on_after_its_episode():
    table = without(named(collect(30, 3)), "next_obs")
    alive = np.cumsum(table["done"], axis=0) == table["done"]
    table |= {"reward": table["reward"] * alive, "done": np.cumsum(table["done"], axis=0) > 0}
    read(table | {"alive": alive}, 11 + 8 + 5, table["reward"].sum())


@pytest.mark.parametrize(
    "bounds",
    [
        {"lengths": [11, 11, 7, 11, 9]},
        {"ends": [11, 22, 29, 40, 49]},
        {"starts": [0, 11, 22, 29, 40]},
    ],
)
def test_episodes_by_their_bounds(bounds):
    tables = list(map(columns_of, episodes()))
    table = {name: np.concatenate([own[name] for own in tables]) for name in ("action", "reward")}
    table["obs"] = np.vstack([np.vstack([own["obs"], own["next_obs"][-1]]) for own in tables])
    read(table | bounds, 49, EPISODES_REWARD)
    assert batchviz.load(table | bounds)[0].episodes.count == 5


def test_a_wrapped_ring_with_no_pointer():
    table = named(collect(40, 2))
    ring = {name: np.roll(column, 17, axis=0) for name, column in table.items()}
    assert read(ring, 80, table["reward"].sum()).value("oldest") == 17
    assert read(table, 80, table["reward"].sum()).value("oldest") is None


def test_a_size_beside_slots_that_were_never_written():
    table, rng = named(stream()), np.random.default_rng(1)
    ring = {
        k: np.concatenate([v, rng.normal(size=v.shape).astype(v.dtype)]) for k, v in table.items()
    }
    read(ring | {"size": 60}, 60, table["reward"].sum())
    assert batchviz.check(named(stream(120)) | {"size": 60}).timesteps == 120


def test_a_pointer_does_not_cut_a_full_ring_of_many_envs():
    table = named(collect(40, 16))
    table["next_obs"][:12] = table["obs"][1:13]  # No episode ends before the pointer.
    assert batchviz.check(table | {"ptr": 12}).timesteps == 640


def test_advantages_that_are_yet_to_come():
    table = with_gae(stream())
    table["adv"][55:] = 0
    ring = {name: np.concatenate([column, np.zeros_like(column)]) for name, column in table.items()}
    assert read(ring | {"ptr": 60}, 60, table["r"].sum()).value("advantage") is None


@pytest.mark.parametrize(("rows", "order"), [(3, "time"), (8, "unknown"), (16, "shuffled")])
def test_the_order_of_a_small_sample(rows, order):
    picked = 12 * np.random.default_rng(0).permutation(16)[:rows]
    table = {name: column[picked] for name, column in named(stream(200)).items()}
    table["done"][:] = False
    assert batchviz.load(table)[0].schema.order == order


@pytest.mark.parametrize(("ratio", "order"), [(0.62, "time"), (0.78, "unknown")])
def test_how_near_neighbours_must_be(ratio, order):
    """With a correlation c between neighbours, they are sqrt(1 - c) as far apart as any two."""
    rng, kept = np.random.default_rng(0), 1 - ratio**2
    obs = rng.normal(size=(2000, 4))
    for t in range(1, len(obs)):
        obs[t] = kept * obs[t - 1] + np.sqrt(1 - kept**2) * obs[t]
    assert batchviz.load({"obs": obs, "reward": np.ones(2000)})[0].schema.order == order


def test_an_observation_that_stands_still_does_not_turn_the_axes():
    table = named(collect(40, 4))
    table["obs"][:] = table["obs"][0]
    assert batchviz.load(table)[0].schema.axes == ["time", "env"]


def test_observations_outweigh_advantages_that_were_summed_across_envs():
    flat = {name: each.reshape(160, *each.shape[2:]) for name, each in collect(40, 4).items()}
    assert batchviz.load(with_gae(flat))[0].schema.value("envs") == 4
    flat["s"] = np.eye(5)[np.arange(160) % 5]  # Short episodes of a few states are periodic too.
    assert batchviz.load(with_gae(flat))[0].schema.order == "time"


def test_discounts_are_taken_from_beside_the_batch():
    source = with_gae(stream()) | {"args": {"gamma": 0.9, "lam": 0.8, "lr": 0.1}}
    assert batchviz.load(source)[0].claims.settings == {"gamma": 0.9, "gae_lambda": 0.8}


def test_an_episodes_total_is_its_reward():
    stored = [
        {"total_reward": 2.5 * len(rows), "steps": [{"obs": s, "action": a} for s, a, *_ in rows]}
        for rows in episodes()
    ]
    read(stored, 49, 122.5)


def test_numpys_own_strings_are_text():
    table = stream()
    steps = zip(table["s"], table["a"], table["r"], np.resize(["X", "O"], 60), strict=True)
    records = [{"obs": s, "action": a, "reward": r, "mark": mark} for s, a, r, mark in steps]
    read(records, 60, table["r"].sum())


def test_the_arrays_of_sb3s_buffer_after_an_update():
    table = with_gae(collect(40, envs=3))
    flat = {
        name: table[key].swapaxes(0, 1).reshape(120, -1)
        for name, key in [("observations", "s"), ("actions", "a"), ("values", "v")]
    }
    starts = np.vstack([np.ones(3), table["d"][:-1]])
    read(flat | {"rewards": table["r"], "episode_starts": starts}, 120, table["r"].sum())
