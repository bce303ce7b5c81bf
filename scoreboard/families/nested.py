"""Live objects in which the experience lies a level down, among other things."""

from collections import namedtuple
from dataclasses import make_dataclass
from typing import Any

import numpy as np

from scoreboard.applied_envs import Blackjack, Inventory, Reach, Thermostat
from scoreboard.cases import Case, truth_of
from scoreboard.containers import instance, maybe_unsqueezed, named_tuple
from scoreboard.dialects import REPLAY_CONVENTIONS, renamed, ring_slots
from scoreboard.draw import Draw
from scoreboard.envs import CartPole, Pixels, Team
from scoreboard.experience import END_FLAGS, OFF_POLICY, Trainer
from scoreboard.faults import IN_TIME, NON_FINITE, plant
from scoreboard.names import NAMED
from scoreboard.table import joined, with_final_observation


def agent_with_memory(draw: Draw) -> Case:
    """A PPO agent, whose memory has a list for each quantity. Policy outputs keep a batch axis."""
    quantities = "obs action log_prob reward value done"
    dialects = (
        "states actions logprobs rewards state_values is_terminals",
        "ep_obs ep_as ep_logps ep_rs ep_vs ep_dones",
        "buffer_s buffer_a buffer_logp buffer_r buffer_v buffer_done",
        "saved_states saved_actions saved_log_probs saved_rewards saved_values saved_dones",
        "obs_hist act_hist logp_hist rew_hist critic_hist done_hist",
    )
    envs = [Inventory, Thermostat, CartPole]
    trainer = Trainer([quantities.replace("done", "flags")], NAMED, ["last step"], envs, [np.bool_])
    table = renamed(draw, trainer.stream(draw, draw.rows()), dialects, quantities)
    table = plant(draw, table, (*NON_FINITE, "short column", "shape outlier"))
    lists = {quantity: list(table.columns[quantity]) for quantity in table.names}
    for quantity in ("reward", "done"):
        lists[quantity] = table.columns[quantity].tolist()
    if draw.chance("batch axis of 1"):
        lists["log_prob"] = list(table.columns["log_prob"][:, None])
        lists["value"] = list(table.columns["value"][:, None, None])
    holder = draw.choice("holder", ("buffer", "rollout", "trajectory", "mem"))
    memory = instance("RolloutBuffer", table.with_columns(lists).stored())
    settings = {"gamma": table.gamma, "eps_clip": 0.2, "K_epochs": 4, "entropy_coef": 0.01}
    losses = draw.rng.exponential(size=7).tolist()
    agent = instance("PPO", {**settings, holder: memory, "loss_history": losses})
    return Case(agent, truth_of(table, [holder]))


def scanned_rollout(draw: Draw) -> Case:
    """As in PureJaxRL: a namedtuple of (time, envs) arrays, with the advantages beside it."""
    quantities = "done action value reward log_prob obs advantage return"
    dialects = (
        "done action value reward log_prob obs advantages targets",
        "done act baseline rew behaviour_log_prob agent_view gae_advantages value_targets",
    )
    envs = [Inventory, Thermostat, CartPole, Pixels]
    trainer = Trainer([quantities.replace("done", "flags")], NAMED, ["last step"], envs, [np.bool_])
    table = renamed(draw, trainer.grid(draw, *draw.steps_and_envs()), dialects, quantities)
    table = plant(draw, table, IN_TIME)
    fields = table.map(lambda leaf: leaf.astype(np.int32) if leaf.dtype == np.int64 else leaf)
    arrays = fields.stored()
    targets = {table.names[each]: arrays.pop(table.names[each]) for each in ("advantage", "return")}
    info = {"returned_episode": fields.columns["end"], "timestep": fields.columns["step"] + 1}
    batch = {"traj_batch": named_tuple("Transition", arrays | {"info": info}), **targets}
    return Case(batch, truth_of(table, ["traj_batch"]))


def trajectory_objects(draw: Draw) -> Case:
    """A dataclass for each episode, with its seed and its total, and one more observation."""
    quantities = "obs action reward"
    dialects = (
        "observation_history action_history reward_history",
        "visited_states chosen_actions step_rewards",
        "obs_seq act_seq rew_seq",
        "xs us rs",
    )
    trainer = Trainer([quantities], NAMED, END_FLAGS, [Inventory, Thermostat, Pixels])
    table = renamed(draw, trainer.episodes(draw, draw.episodes()), dialects, quantities)
    table = plant(draw, table, NON_FINITE)
    total = draw.choice("total", ("total_reward", "episode_return", "score"))
    trajectory = make_dataclass("Trajectory", ["seed", *table.names.values(), total, "timed_out"])
    in_lists = draw.chance("in lists")
    trajectories = []
    for seed, episode in enumerate(table.episodes()):
        longer = with_final_observation(episode)
        columns = (longer.map(list) if in_lists else longer).stored().values()
        reward_sum = float(episode.columns["reward"].sum())
        timed_out = bool(episode.columns["truncated"][-1])
        trajectories.append(trajectory(seed, *columns, reward_sum, timed_out))
    if draw.chance("by number", 0.4):
        keys = [f"episode_{number}" for number in range(len(trajectories))]
        return Case(dict(zip(keys, trajectories, strict=True)), truth_of(table, keys))
    return Case(trajectories, truth_of(table))


def prioritised_entries(draw: Draw) -> Case:
    """A list whose entries each wrap a transition with its priority and its number."""
    envs = [Blackjack, Inventory, Thermostat, CartPole]
    table = Trainer(OFF_POLICY, NAMED, REPLAY_CONVENTIONS, envs).stream(draw, draw.rows())
    table = plant(draw, renamed(draw, table), (*IN_TIME, "shape outlier"))
    holder = draw.choice("holder", ("transition", "experience", "sample"))
    weight = draw.choice("priority", ("priority", "abs_td_error", "p"))
    define: Any = namedtuple
    transition = define("Experience", list(table.names.values()))
    entry = make_dataclass("Entry", [weight, "insertion_id", holder])
    rows = zip(table.columns["priority"].tolist(), table.rows(python_scalars=True), strict=True)
    entries = [entry(priority, at, transition(**row)) for at, (priority, row) in enumerate(rows)]
    buffer = instance("PrioritizedReplay", {"entries": entries, "alpha": 0.6, "capacity": 5000})
    return Case(buffer, truth_of(table, ["entries", holder]))


def ring_for_each_agent(draw: Draw) -> Case:
    """As in MADDPG: a dict by agent of rings, each with its own counters."""
    teams = ("uav_0 uav_1 uav_2", "left_paddle right_paddle", "walker_0 walker_1", "A B C D")
    ids = draw.choice("agents", teams).split()
    trainer = Trainer(OFF_POLICY, NAMED, REPLAY_CONVENTIONS, [Team])
    table = renamed(draw, trainer.grid(draw, draw.rows(), 1, len(ids))[:, 0])
    table = plant(draw, maybe_unsqueezed(draw, table), IN_TIME)
    slots, counters = ring_slots(draw, table)
    rings = {
        agent: instance("Buffer", slots[:, index].stored() | counters)
        for index, agent in enumerate(ids)
    }
    return Case(rings, truth_of(table, ids))


def ring_of_episodes(draw: Draw) -> Case:
    """As for hindsight replay: (slots, time, ...) with goals, whose counters count episodes."""
    quantities = "obs action reward next_obs"
    dialects = ("obs actions rewards obs_next", "o u r o_next", "ep_obs ep_acts ep_rews ep_obs2")
    stores = [quantities, "obs action reward"]
    trainer = Trainer(stores, NAMED, ["terminated and truncated"], [Reach])
    table = renamed(draw, trainer.episodes(draw, draw.episodes()), dialects, quantities)
    table = plant(draw, table, NON_FINITE)
    episodes = table.episodes()
    if "next_obs" not in table.names:
        episodes = [with_final_observation(episode) for episode in episodes]
    slots, counters = ring_slots(draw, joined(episodes, np.stack))
    attributes = {"buffers": slots.stored(), "T": Reach.time_limit, **counters}
    return Case(instance("HindsightBuffer", attributes), truth_of(table, ["buffers"]))
