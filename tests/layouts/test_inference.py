"""Batches with odd names or none are read from their data. Truths are counted while collecting."""

from collections import deque, namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import batchviz
from batchviz.model import laws

GAMMA, LAMBDA = 0.97, 0.9


def collect(steps=60, envs=1, seed=0):
    """(steps, envs) of a point that drifts, and now and then wins and is put somewhere else."""
    rng = np.random.default_rng(seed)
    state, rows = rng.normal(size=(envs, 3)), []
    for t in range(steps):
        after = state + 0.05 * rng.normal(size=state.shape)
        done = (t + 3 * np.arange(envs)) % 11 == 10
        actions, rewards = rng.integers(3, size=envs), rng.normal(size=envs) + 10 * done
        rows.append((state, actions, rewards, after, done))
        state = np.where(done[:, None], rng.normal(size=state.shape), after)
    return dict(
        zip(("s", "a", "r", "s2", "d"), map(np.array, zip(*rows, strict=True)), strict=True)
    )


def stream(steps=60):
    return {name: column[:, 0] for name, column in collect(steps).items()}


def records(table):
    return list(zip(*table.values(), strict=True))


def episodes():
    """Five whole episodes, of 11, 11, 7, 11 and 9 steps."""
    rows = records(stream(55))
    return [rows[0:11], rows[11:22], rows[26:33], rows[33:44], rows[46:55]]


def with_gae(table, cut=True):
    values = np.random.default_rng(1).normal(size=(len(table["r"]) + 1, *table["r"].shape[1:]))
    advantages = np.zeros_like(values)
    for t in reversed(range(len(table["r"]))):
        future = GAMMA * (values[t + 1] + LAMBDA * advantages[t + 1])
        advantages[t] = table["r"][t] - values[t] + future * (~table["d"][t] if cut else 1)
    rest = {name: column for name, column in table.items() if name != "s2"}
    return rest | {"v": values[:-1], "adv": advantages[:-1]}


def read(source, steps, reward, **settings):
    """The first batch's schema, once the totals are right and all is healthy."""
    diagnosis = batchviz.check(source, **settings)
    assert (diagnosis.timesteps, diagnosis.reward_sum) == (steps, pytest.approx(reward))
    assert diagnosis.is_healthy, diagnosis
    return diagnosis.batches[0].schema


def codes(source, **settings):
    return [f.code for f in batchviz.check(source, **settings).findings if f.severity != "note"]


class TestRecords:
    @pytest.mark.parametrize("seed", range(12))
    def test_fields_in_any_order(self, seed):
        table = stream()
        order = list(np.random.default_rng(seed).permutation(list(table)))
        schema = read(deque(records({k: table[k] for k in order})), 60, table["r"].sum())
        roles = ("observation", "action", "reward", "next_observation", "done")
        assert [order[int(schema.value(role))] for role in roles] == list(table)

    @pytest.mark.parametrize("is_shuffled", [False, True])
    def test_a_flag_that_most_steps_have(self, is_shuffled):
        rng, table = np.random.default_rng(0), stream(100)
        table["d"] = rng.random(100) < 0.65
        table["s"][1:] = np.where(table["d"][:-1, None], rng.normal(size=(99, 3)), table["s"][1:])
        for t in range(100):
            table["s2"][t] = table["s"][t] + 0.05
            if t < 99 and not table["d"][t]:
                table["s"][t + 1] = table["s2"][t]
        steps = [records(table)[t] for t in (rng.permutation(100) if is_shuffled else range(100))]
        assert batchviz.load(steps)[0].schema.value("done") == "4"

    def test_a_next_action_is_no_part_of_the_action(self):
        s, a, r, s2, d = stream().values()
        columns = [s, a, r, s2, np.roll(a, -1), d]
        names = ["state1", "action1", "reward", "state2", "action2", "done"]
        (batch,) = batchviz.load(dict(zip(names, columns, strict=True)))
        assert [column.path for column in batch.columns_with("action")] == ["action1"]

    def test_features_that_are_named_in_words(self):
        s, a, r, s2, d = stream().values()
        table = {
            "a_buf": a,
            "a_prob": np.full(60, 0.3),
            "a_logp": np.full(60, -1.2),
            "reward": r,
            "done": d,
        }
        for index, word in enumerate(("speed", "pole_angle", "v")):
            table |= {f"state_{word}": s[:, index], f"next_state_{word}": s2[:, index]}
        (batch,) = batchviz.load(table)
        roles = ("observation", "next_observation", "action")
        assert [len(batch.columns_with(role)) for role in roles] == [3, 3, 1]

    def test_none_for_a_final_state(self):
        table = stream()
        steps = [(s[None], a, None if d else s2[None], r) for s, a, r, s2, d in records(table)]
        assert read(steps, 60, table["r"].sum()).value("next_observation") == "2"

    def test_a_ring_of_records_in_an_agent(self):
        table = stream()
        agent = SimpleNamespace(state=np.zeros(3), memory=records(table) + [None] * 40, position=60)
        assert read(agent, 60, table["r"].sum()).value("size") == 60

    def test_a_priority_around_each(self):
        table = stream()
        read([(0.5 + i, step) for i, step in enumerate(records(table))], 60, table["r"].sum())

    def test_rows_of_one_matrix(self):
        table = stream()
        matrix = np.column_stack([table[name] for name in ("s", "a", "r", "s2")])
        read(np.vstack([matrix, np.zeros((20, 8))]), 60, table["r"].sum())

    def test_an_optimizer_beside_the_buffer_is_no_batch(self):
        table = stream()
        groups = [{"lr": 0.1, "betas": (0.9, 0.99), "amsgrad": False, "params": [0, 1, 2]}]
        read(
            {"optimizer": {"param_groups": groups}, "memory": records(table)}, 60, table["r"].sum()
        )

    def test_two_columns_that_fit_the_reward_are_a_doubt(self):
        table = stream()
        table["other"] = np.random.default_rng(5).normal(size=60)
        assert "reward" in batchviz.check(records(table)).worst.caveat
        read(records(table), 60, table["r"].sum(), roles={"reward": "2"})


class TestEpisodes:
    REWARD = sum(step[2] for episode in episodes() for step in episode)

    @pytest.mark.parametrize(
        "stored",
        [
            lambda each: each,
            lambda each: [tuple(map(list, zip(*e, strict=True)))[:3] for e in each],
            lambda each: [SimpleNamespace(seed=1, transitions=e) for e in each],
            lambda each: {
                name: [[step[at] for step in episode] for episode in each]
                for at, name in enumerate(("obs", "act", "rew"))
            },
        ],
        ids=["records", "triples", "objects", "by column"],
    )
    def test_containers(self, stored):
        assert read(stored(episodes()), 49, self.REWARD).value("container") == "episodes"

    def test_a_time_step_for_the_reset(self):
        step = namedtuple("TimeStep", "step_type reward discount observation")
        stored = [
            {
                "timesteps": [step(0, None, None, e[0][0]), *(step(1, s[2], 1.0, s[3]) for s in e)],
                "actions": [s[1] for s in e],
            }
            for e in episodes()
        ]
        assert read(stored, 49, self.REWARD).value("extra_rows") == "reset"

    @pytest.mark.parametrize("marks", ["lengths", "padded", "attention_mask"])
    def test_padding(self, marks):
        lengths = np.array(list(map(len, episodes())))
        real = np.arange(12) < lengths[:, None]
        table = {"o": np.zeros((5, 12, 3)), "u": np.zeros((5, 12), int), "r": np.zeros((5, 12))}
        for at, column in enumerate(table.values()):
            column[real] = [step[at] for episode in episodes() for step in episode]
        table[marks] = {"lengths": lengths, "padded": ~real, "attention_mask": real}[marks]
        read(table, 49, self.REWARD)

    def test_nan_rewards_are_no_final_rows(self):
        table = {"obs": np.arange(20.0), "rewards": np.tile([1, np.nan], 10)}
        assert codes(table) == ["non-finite"]


class TestAxes:
    @pytest.mark.parametrize("envs", [2, 64, 65, 130])
    def test_vector_steps_at_any_width(self, envs):
        table = collect(12, envs)
        schema = read(records(table), 12 * envs, table["r"].sum())
        assert (schema.value("container"), schema.axes) == ("vector-steps", ["time", "env"])

    def test_interleaved_envs(self):
        table = {k: v.reshape(-1, *v.shape[2:]) for k, v in collect(30, 5).items()}
        assert read(table, 150, table["r"].sum()).value("envs") == 5

    @pytest.mark.parametrize("parts", [2, 12, 13])
    def test_a_tuple_space_of_any_size(self, parts):
        table = stream()
        obs = tuple(table["s"] + part for part in range(parts))
        read({"obs": obs, "actions": table["a"], "rewards": table["r"]}, 60, table["r"].sum())

    def test_a_short_column_on_three_axes(self):
        table = {k: v.reshape(20, 4, 3, *v.shape[2:]) for k, v in collect(20, 12).items()}
        table = {"obs": table["s"], "actions": table["a"], "rewards": table["r"]}
        assert codes(table | {"dones": np.zeros((19, 4, 3), bool)}) == ["column-length"]

    def test_agents_that_leave(self):
        table = collect(30, 2)
        steps = [
            tuple({f"a{i}": cell[i] for i in range(2 if t < 20 else 1)} for cell in step)
            for t, step in enumerate(records(table))
        ]
        read(steps, 50, table["r"].sum() - table["r"][20:, 1].sum())
        del steps[5][0]["a1"]
        assert codes(steps) == ["structure-outlier"]

    @pytest.mark.parametrize("counters", [{}, {"ptr": 60}, {"mem_cntr": 60}])
    def test_a_part_filled_ring(self, counters):
        table = stream()
        slots = {k: np.concatenate([v, np.zeros_like(v)]) for k, v in table.items()}
        assert read(slots | counters, 60, table["r"].sum()).value("size") == 60


class TestFlagsAndAdvantages:
    @staticmethod
    def stored(table, convention):
        dones = table.pop("d")
        starts = np.vstack([np.zeros_like(dones[:1]), dones[:-1]])
        flags = {
            "last": {"dones": dones},
            "first": {"dones": starts},
            "mask": {"masks": 1.0 - dones},
        }
        return table | flags[convention] | {"logprobs": np.full(dones.shape, -1.1)}

    @pytest.mark.parametrize("convention", ["last", "first", "mask"])
    def test_a_correct_ppo_passes_and_its_twin_does_not(self, convention):
        table = collect(40, 4)
        schema = read(self.stored(with_gae(table), convention), 160, table["r"].sum())
        assert (schema.value("gamma"), schema.value("lambda")) == (GAMMA, LAMBDA)
        assert codes(self.stored(with_gae(table, cut=False), convention)) == ["advantage-mismatch"]

    def test_the_users_word_is_final(self):
        table = self.stored(with_gae(collect(40, 4)), "mask")
        assert batchviz.check(table, roles={"mask": "masks"}).timesteps == table["masks"].sum()
        table = self.stored(with_gae(collect(40, 4)), "last")
        found = codes(table, assume={"flags": "first"})
        assert found[0] == "episode-boundary"
        assert "advantage-mismatch" in found

    def test_a_velocity_is_no_advantage(self):
        velocity = np.sin(np.arange(80) / 5)
        table = {"x": np.cumsum(velocity) - velocity, "x_dot": velocity}
        table |= {"action": np.arange(80) % 3, "reward": np.ones(80)}
        (batch,) = batchviz.load(table)
        assert [batch.columns[name].role for name in ("x", "x_dot")] == ["observation"] * 2

    @pytest.mark.parametrize(("broken", "holds"), [(20, True), (30, False)])
    def test_a_law_must_hold_at_three_steps_in_four(self, broken, holds):
        terms = np.random.default_rng(0).normal(size=(2, 100))
        target = 2 * terms[0] + 1
        target[:broken] += terms[1, :broken]
        fit = laws.exact_fit(target, terms[0])
        assert (fit is not None and fit.fails.sum() == broken) == holds


def test_savetxt_with_its_default_spaces(tmp_path):
    table = stream()
    header = "x0 x1 x2 u r x_next0 x_next1 x_next2 done"
    np.savetxt(tmp_path / "log.txt", np.column_stack(list(table.values())), header=header)
    read(tmp_path / "log.txt", 60, table["r"].sum())


@pytest.mark.parametrize(
    ("start", "name"), [(b"SQLite format 3\0", "SQLite"), (b"MATLAB 5.0 MAT-file, \0", "MAT file")]
)
def test_formats_that_are_not_read_are_named(tmp_path, start, name):
    (tmp_path / "data").write_bytes(start + bytes(100))
    with pytest.raises(batchviz.BatchvizError, match=name):
        batchviz.check(tmp_path / "data")


class TestNothingIsExplainedAway:
    def test_swapped_observations_in_a_tuple(self):
        steps = [(s2, a, r, s, d) for s, a, r, s2, d in records(stream())]
        assert codes(steps)[0] == "episode-boundary"

    def test_one_observation_stored_twice_in_a_tuple(self):
        steps = [(s2, a, r, s2, d) for _, a, r, s2, d in records(stream())]
        assert codes(steps)[0] == "aliased-observations"

    def test_a_done_that_stays_on(self):
        table = stream() | {"d": np.arange(60) >= 10}
        table["s2"] = np.roll(table["s"], -1, axis=0)
        assert "episode-boundary" in codes(records(table))
        table["d"][:] = True
        assert "always on" in batchviz.check(records(table)).worst.caveat

    def test_a_running_total_where_the_reward_belongs(self):
        table = stream() | {"r": np.arange(60.0) % 11 + 1}
        assert batchviz.load(records(table))[0].schema.value("reward") == "2"

    def test_a_run_that_diverged_is_no_part_filled_ring(self):
        table = stream() | {"a": np.ones(60), "d": np.zeros(60, bool)}
        for name in ("s", "a", "r", "s2"):
            table[name][40:] = np.nan
        assert "non-finite" in codes(table)
        assert batchviz.check(table | {"ptr": 40}).timesteps == 40

    def test_steps_after_a_blank_stretch_are_kept(self):
        table = stream(200)
        for column in table.values():
            column[100:110] = column[180:] = 0
        table["r"][150] = np.nan
        assert (batchviz.check(table).timesteps, codes(table)) == (180, ["non-finite"])

    def test_counters_do_not_beat_steps_that_go_on(self):
        table = stream() | {"index": 7, "count": 7}
        assert batchviz.check(table).timesteps == 60
        del table["s2"]
        assert "not blank" in batchviz.check(table).worst.caveat

    def test_features_with_labels_are_not_healthy(self):
        rng = np.random.default_rng(0)
        table = {"features": rng.normal(size=(50, 4)), "labels": rng.integers(3, size=50)}
        assert "only its type" in batchviz.check(table).worst.caveat

    def test_nan_in_the_last_row_of_several_episodes(self):
        table = stream() | {"a": np.ones(60)}
        del table["s2"]
        table["a"][-1] = table["r"][-1] = np.nan
        assert set(codes(table)) == {"non-finite"}

    def test_an_agent_that_never_acts(self):
        steps = [{"obs": {"a": 1.0, "b": np.nan}, "action": {"a": 0}, "reward": {"a": 1.0}}] * 9
        assert codes(steps) == ["non-finite"]

    def test_empty_values_beside_advantages(self):
        table = with_gae(stream())
        assert codes({"advantages": table.pop("adv"), "values": []} | table) == ["column-length"]

    def test_a_far_too_short_reward_with_an_unusual_name(self):
        table = stream()
        assert codes(table | {"r": table["r"][:20]}) == ["column-length"]
