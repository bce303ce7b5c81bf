"""Replay of whole episodes, and of sequences that are cut from them."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import pandas as pd

from scoreboard.applied_envs import Blackjack, Thermostat
from scoreboard.cases import Case, truth_of
from scoreboard.containers import HOLDERS, collection, instance, records, unsqueezed
from scoreboard.dialects import called, with_extra
from scoreboard.draw import Draw
from scoreboard.envs import CartPole, GridWorld, Pendulum, Pixels, Puck, Tabular, Team
from scoreboard.experience import DEMONSTRATION, END_FLAGS, OFF_POLICY, Trainer
from scoreboard.faults import NON_FINITE, plant
from scoreboard.names import NAMED
from scoreboard.table import joined, with_final_observation, zero_padded


def replay_sequences(draw: Draw) -> Case:
    """As in R2D2: episodes cut into padded sequences, each with a mask and a first hidden state."""
    envs = [CartPole, Puck, Pixels, Thermostat]
    trainer = Trainer((*DEMONSTRATION, OFF_POLICY[0]), ["usual"], ["last step"], envs)
    table = trainer.episodes(draw, draw.choice("episodes", (3, 5, 8, 12, 20)))
    table = plant(draw, table, NON_FINITE)
    length = draw.choice("length", (8, 10, 16, 20))
    mask = draw.choice("mask name", ("mask", "valid", "loss_mask"))
    hidden = draw.choice("hidden name", ("hidden", "init_hidden", "h0", "rnn_state"))
    marked = with_extra(table, mask, np.ones(len(table), np.float32))
    sequences = [
        zero_padded(episode[start : start + length], length).stored()
        | {hidden: np.tanh(start * draw.rng.normal(0, 0.1, 32)).astype(np.float32)}
        for episode in marked.episodes()
        for start in range(0, len(episode), length)
    ]
    return Case(collection(draw, sequences), truth_of(table, HOLDERS))


def sampler_paths(draw: Draw) -> Case:
    """As in rlkit: a list of paths of (time, 1) arrays, with the agent's and the env's infos."""
    envs = [Puck, Pendulum, Thermostat]
    trainer = Trainer(OFF_POLICY[:1], NAMED, ["time limits unflagged"], envs, [np.bool_])
    names = "observations actions rewards next_observations terminals"
    table = trainer.episodes(draw, draw.episodes())
    table = called(table, "obs action reward next_obs done", names)
    control = -0.1 * (table.columns["action"] ** 2).sum(axis=-1)
    parts = {"reward_ctrl": control, "reward_run": table.columns["reward"] - control}
    table = plant(draw, table.with_columns({"parts": parts}), NON_FINITE)
    in_lists, paths = draw.chance("infos in lists", 0.6), []
    for episode in table.episodes():
        infos = {
            "agent_infos": {"log_prob": episode.columns["log_prob"]},
            "env_infos": episode.columns["parts"],
        }
        if in_lists:
            infos = {key: pd.DataFrame(info).to_dict("records") for key, info in infos.items()}
        paths.append(unsqueezed(episode).stored() | infos)
    return Case(paths, truth_of(table))


def padded_team_episodes(draw: Draw) -> Case:
    """(episodes, time, agents, ...), with (episodes, time, 1) flags for ends and for padding."""
    trainer = Trainer(OFF_POLICY[:1], NAMED, ["last step"], [Team], [np.float32])
    agents = draw.choice("agents", (2, 3, 5))
    table = trainer.grid(draw, draw.choice("rows", (100, 150, 300)), 1, agents)[:, 0]
    starts = np.flatnonzero(table.columns["step"][:, 0] == 0)
    dialects = ("o u r o_next", "obs actions rewards next_obs", "obs_n a_n r_n obs_next_n")
    table = called(table, "obs action reward next_obs", draw.choice("dialect", dialects))
    table = plant(draw, table[starts[0] : starts[-1]], NON_FINITE)
    lengths = np.diff(starts)
    width = lengths.max() + draw.choice("spare width", (0, 5, 20))
    episodes = [zero_padded(table[a:b], width) for a, b in pairwise(starts - starts[0])]
    time, last = np.arange(width)[:, None], lengths[:, None, None] - 1
    if draw.chance("marks the padding"):
        flags = {"terminated": time >= last, "padded": time > last}
    else:
        flags = {"terminated": time == last, "filled": time <= last}
    batch = joined(episodes, np.stack).stored()
    batch |= {name: flag.astype(np.float32) for name, flag in flags.items()}
    return Case(batch, truth_of(table))


def episodes_by_number(draw: Draw) -> Case:
    """A `defaultdict(list)` of every so many episodes' steps, under the episode's number."""
    envs = [Blackjack, Tabular, CartPole, GridWorld]
    stores = ("obs action reward", "obs action reward", *OFF_POLICY[:1])
    trainer = Trainer(stores, ("usual", "odd", "none", "none"), ["last step"], envs, [np.bool_])
    table = trainer.episodes(draw, draw.choice("episodes", (5, 8, 10, 20, 65)))
    table = plant(draw, table, NON_FINITE)
    numbers = draw.choice("every", (10, 50, 100)) * np.cumsum(table.columns["step"] == 0)
    history = defaultdict(list)
    for number, record in zip(numbers.tolist(), records(draw, table), strict=True):
        history[number].append(record)
    return Case(history, truth_of(table, [str(number) for number in history]))


def game_histories(draw: Draw) -> Case:
    """As in MuZero: a game's actions and rewards begin with a 0, unlike its search results."""
    env = draw.choice("game", (CartPole, GridWorld, Pixels))
    table = Trainer(["obs action reward"], NAMED, END_FLAGS, [env]).episodes(draw, draw.episodes())
    names = "observation_history action_history reward_history"
    table = plant(draw, called(table, "obs action reward", names), NON_FINITE)
    games = {}
    for number, episode in enumerate(table.episodes()):
        columns, steps = with_final_observation(episode).columns, len(episode)
        history = {
            "observation_history": list(columns["obs"]),
            "action_history": [0, *columns["action"].tolist()],
            "reward_history": [0, *columns["reward"].tolist()],
            "to_play_history": [0] * (steps + 1),
            "child_visits": draw.rng.dirichlet(np.ones(env.action_size), steps).tolist(),
            "root_values": columns["value"].tolist(),
            "priorities": columns["priority"],
            "game_priority": float(columns["priority"].max()),
        }
        games[number] = instance("GameHistory", history)
    if draw.chance("in a list", 0.4):
        return Case(list(games.values()), truth_of(table))
    saved = {"buffer": games, "num_played_games": len(games), "num_played_steps": len(table)}
    return Case(saved, truth_of(table, ["buffer", *map(str, games)]))
