"""Rollouts in the manner of libraries that batchviz has no layout for, or in plain containers."""

from collections import namedtuple
from typing import Any

import numpy as np

from scoreboard.applied_envs import Inventory, Thermostat
from scoreboard.cases import Case, truth_of
from scoreboard.containers import dict_or_object, instance, named_tuple, unsqueezed
from scoreboard.dialects import called, with_extra
from scoreboard.draw import Draw
from scoreboard.envs import CartPole, DictPuck, Pendulum, Pixels, Puck
from scoreboard.experience import (
    BOTH_FLAGS,
    DEMONSTRATION,
    END_FLAGS,
    OFF_POLICY,
    ON_POLICY,
    Trainer,
)
from scoreboard.faults import IN_TIME, NON_FINITE, plant
from scoreboard.names import NAMED
from scoreboard.rollout import gae
from scoreboard.table import joined, map_leaves, with_final_observation, zero_padded


def policy_sample_batch(draw: Draw) -> Case:
    """As in RLlib: the envs' fragments end to end, with episode ids and previous rewards."""
    envs = [CartPole, Pendulum, Puck, Pixels]
    trainer = Trainer(ON_POLICY[-1:], NAMED, BOTH_FLAGS, envs, [np.bool_])
    steps, count = draw.choice("steps", (20, 32, 50, 100)), draw.choice("envs", (1, 2, 4, 8))
    longer = trainer.grid(draw, steps + 1, count)
    table, columns = longer[1:], longer[1:].columns
    extras = {"prev_actions": "action", "prev_rewards": "reward"}
    previous = {name: longer.columns[each][:-1].copy() for name, each in extras.items()}
    for column in previous.values():
        column[columns["step"] == 0] = 0
    ids = draw.rng.integers(10**17, 10**18, (steps + 1, count))
    episode = np.take_along_axis(ids, np.cumsum(columns["step"] == 0, axis=0), axis=0)
    quantities = "obs next_obs action reward terminated truncated step log_prob value"
    names = "obs new_obs actions rewards terminateds truncateds t action_logp vf_preds"
    table = called(table, f"{quantities} advantage return", f"{names} advantages value_targets")
    table = plant(draw, table, IN_TIME)
    counters = {"eps_id": episode, "agent_index": np.zeros_like(episode)}
    for name, column in (previous | counters).items():
        table = with_extra(table, name, column)
    batch = table.swapped().flattened().stored()
    if draw.chance("by policy"):
        by_policy = {"policy_batches": {"default_policy": batch}, "count": steps * count}
        wrappers = ["policy_batches", "default_policy"]
        return Case(instance("MultiAgentBatch", by_policy), truth_of(table, wrappers))
    return Case(batch, truth_of(table))


def legged_rollout_storage(draw: Draw) -> Case:
    """As in rsl_rl: (time, envs, 1) arrays, with privileged observations and policy outputs."""
    trainer = Trainer(ON_POLICY[1:2], NAMED, ["last step"], [Puck, Thermostat], [np.uint8])
    steps, envs = draw.choice("steps", (8, 16, 24)), draw.choice("envs", (4, 16, 64, 128))
    quantities = "obs reward action done log_prob value return advantage"
    names = "observations rewards actions dones actions_log_prob values returns advantages"
    table = called(trainer.grid(draw, steps, envs), quantities, names)
    obs, action = table.columns["obs"], table.columns["action"]
    mu = (0.05 * obs[..., : action.shape[-1]] / abs(obs).max()).astype(np.float32)
    log_prob = -0.5 * ((action - mu) ** 2 + np.float32(np.log(2 * np.pi))).sum(axis=-1)
    table = plant(draw, table.with_columns({"log_prob": log_prob}), IN_TIME)
    terrain = draw.rng.normal(size=(steps, envs, 5)).astype(np.float32)
    privileged = np.concatenate([obs, terrain], axis=-1) if draw.chance("critic's view") else None
    extras = {"privileged_observations": privileged, "mu": mu, "sigma": np.ones_like(mu)}
    settings = {"device": "cpu", "num_transitions_per_env": steps, "num_envs": envs, "step": steps}
    storage = instance("RolloutStorage", unsqueezed(table).stored() | extras | settings)
    return Case(storage, truth_of(table))


def unrolls_with_extras(draw: Draw) -> Case:
    """As in Brax: a namedtuple of (unrolls, time, envs, ...), with truncations in `extras`."""
    trainer = Trainer(OFF_POLICY[:1], NAMED, BOTH_FLAGS, [Puck, Pendulum, Thermostat], [np.float32])
    unrolls, length = draw.choice("unrolls", (2, 4, 8)), draw.choice("length", (5, 10, 20))
    table = trainer.grid(draw, unrolls * length, draw.choice("envs", (4, 8, 16)))
    table = table.with_columns({"discount": (~table.columns["end"]).astype(np.float32)})
    names = "observation action reward discount next_observation"
    table = plant(draw, called(table, "obs action reward discount next_obs", names), NON_FINITE)
    data = table.map(lambda leaf: leaf.reshape(unrolls, length, *leaf.shape[1:]))
    if draw.chance("as (unrolls × envs, time)"):
        data = data.map(lambda leaf: leaf.swapaxes(1, 2)).flattened()
    columns = data.columns
    extras = {
        "policy_extras": {"log_prob": columns["log_prob"], "raw_action": columns["action"]},
        "state_extras": {"truncation": columns["truncated"]},
    }
    squashed = np.where(np.isfinite(columns["action"]), np.tanh(columns["action"]), np.nan)
    fields = data.with_columns({"action": squashed}).stored() | {"extras": extras}
    return Case(named_tuple("Transition", fields), truth_of(table))


def recurrent_rollout(draw: Draw) -> Case:
    """A recurrent PPO's (time, envs) buffer, beside LSTM states of (time, layers, envs, size)."""
    quantities = "obs action reward return start value log_prob advantage"
    names = "observations actions rewards returns episode_starts values log_probs advantages"
    envs = [CartPole, Puck, Thermostat, DictPuck]
    trainer = Trainer(ON_POLICY[1:2], NAMED, ["first step"], envs, [np.float32])
    steps, count = draw.steps_and_envs()
    table = plant(draw, called(trainer.grid(draw, steps, count), quantities, names), IN_TIME)
    actions = table.columns["action"].reshape(steps, count, -1).astype(np.float32)
    shape = (steps, draw.choice("layers", (1, 1, 2)), count, draw.choice("size", (8, 16, 32)))
    states = {
        f"{kind}_states_{network}": np.tanh(draw.rng.normal(size=shape)).astype(np.float32)
        for network in ("pi", "vf")
        for kind in ("hidden", "cell")
    }
    settings: dict[str, Any] = {"buffer_size": steps, "n_envs": count, "pos": steps, "full": True}
    settings |= {"gamma": table.gamma, "gae_lambda": table.lam}
    stored = table.with_columns({"action": actions}).stored()
    return Case(instance("RecurrentBuffer", settings | stored | states), truth_of(table))


def spinning_up_buffer(draw: Draw) -> Case:
    """A `PPOBuffer` with no flags, full or in mid epoch, when the open path has no advantages."""
    envs = [CartPole, Pendulum, Puck, Thermostat]
    table = Trainer(ON_POLICY[:1], NAMED, BOTH_FLAGS, envs).stream(draw, draw.rows(32))
    columns, size = table.columns, len(table)
    full = draw.chance("full", 0.6)
    path_start = size if full else int(np.flatnonzero(columns["end"])[-1]) + 1
    is_closed = np.arange(size) < path_start
    targets = {
        "advantage": gae(columns, table.gamma, table.lam) * is_closed,
        "return": (gae(columns, table.gamma, 1.0) + columns["value"]) * is_closed,
        "action": columns["action"].astype(np.float32),
    }
    quantities = "obs action advantage reward return value log_prob"
    names = "obs_buf act_buf adv_buf rew_buf ret_buf val_buf logp_buf"
    table = plant(draw, called(table.with_columns(targets), quantities, names), NON_FINITE)
    capacity = size if full else size + draw.choice("unused slots", (10, size, 3 * size))
    counters = {"ptr": size, "path_start_idx": path_start, "max_size": capacity}
    attributes = zero_padded(table, capacity).stored() | {"gamma": table.gamma, "lam": table.lam}
    return Case(instance("PPOBuffer", attributes | counters), truth_of(table))


def next_step_autoreset(draw: Draw) -> Case:
    """Gymnasium 1.0's (time, envs) rollout: the row after an end only resets, and is masked."""
    envs = [CartPole, Pendulum, Puck, Thermostat]
    stores = (*DEMONSTRATION, ON_POLICY[0])
    steps, count = draw.choice("steps", (32, 50, 64, 128)), draw.choice("envs", (2, 4, 8, 16))
    grid = Trainer(stores, ["usual"], BOTH_FLAGS, envs, [np.bool_]).grid(draw, steps, count)
    # For each row and env, the step that it holds, or whose final observation it holds.
    source = np.stack([np.arange(steps).repeat(1 + end)[:steps] for end in grid.columns["end"].T]).T
    is_reset = np.diff(source, axis=0, prepend=-1) == 0
    lengths = source[-1] + 1
    table = joined([grid[:length, env] for env, length in enumerate(lengths)], np.concatenate)
    table = plant(draw, table, NON_FINITE)
    rollout = table[source + np.cumsum(lengths) - lengths]
    columns = rollout.columns
    columns["obs"][is_reset] = columns["next_obs"][is_reset]
    columns["value"][is_reset] = columns["next_value"][is_reset]
    for quantity in ("reward", "terminated", "truncated"):
        columns[quantity][is_reset] = 0
    name = draw.choice("mask name", ("autoreset", "valid", "valid_mask"))
    mask = is_reset if name == "autoreset" else ~is_reset
    return Case(dict_or_object(draw, rollout, **{name: mask}), truth_of(table))


def boundary_trajectories(draw: Draw) -> Case:
    """As in TF-Agents: rows with two step types, and a boundary row from LAST to FIRST."""
    envs = [CartPole, Pendulum, Puck, Inventory]
    trainer = Trainer(["obs action reward"], NAMED, END_FLAGS, envs)
    table = trainer.episodes(draw, draw.choice("episodes", (2, 3, 5, 8, 12)))
    names = "observation action reward"
    table = plant(draw, called(table, "obs action reward", names), NON_FINITE)
    episodes = []
    for episode in table.episodes():
        columns = with_final_observation(episode).columns
        step_type = np.array([0, *[1] * (len(episode) - 1), 2], np.int32)
        episodes.append(
            {
                "step_type": step_type,
                "observation": columns["obs"],
                "action": np.concatenate([columns["action"], columns["action"][:1]]),
                "next_step_type": np.roll(step_type, -1),
                "reward": np.append(columns["reward"], np.float32(0)),
                "discount": np.append(columns["not_done"], np.float32(1)),
            }
        )
    rows = map_leaves(lambda *leaves: np.concatenate(leaves), *episodes)
    define: Any = namedtuple
    trajectory = define("Trajectory", [*rows, "policy_info"], defaults=[()])
    if draw.chance("gathered"):
        return Case(trajectory(*(column[None] for column in rows.values())), truth_of(table))
    steps = zip(*(column[:, None] for column in rows.values()), strict=True)
    return Case([trajectory(*step) for step in steps], truth_of(table))
