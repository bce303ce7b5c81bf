"""What policy-gradient and sequence-model trainers hold just before an update."""

from typing import Any

import numpy as np

from scoreboard.applied_envs import Thermostat
from scoreboard.cases import Case, truth_of
from scoreboard.containers import instance
from scoreboard.dialects import called
from scoreboard.draw import Draw
from scoreboard.envs import CartPole, Pendulum, Puck, Team
from scoreboard.experience import BOTH_FLAGS, DEMONSTRATION, ON_POLICY, Trainer
from scoreboard.faults import IN_TIME, NON_FINITE, plant
from scoreboard.names import NAMED
from scoreboard.rollout import gae
from scoreboard.table import Table, joined


def _rewards_to_go(table: Table, gamma: float) -> np.ndarray:
    """The discounted sum of the rewards that are left in each step's episode."""
    zeros = np.zeros_like(table.columns["reward"])
    return gae(table.columns | {"value": zeros, "next_value": zeros}, gamma, 1.0)


def reinforce_lists(draw: Draw) -> Case:
    """REINFORCE's lists over whole episodes, with rewards-to-go. Lengths stand in for flags."""
    envs = [CartPole, CartPole, Puck, Thermostat]
    count = draw.choice("episodes", (1, 1, 3, 5, 10, 20))
    table = Trainer(DEMONSTRATION, NAMED, ["last step"], envs).episodes(draw, count)
    lengths = [len(episode) for episode in table.episodes()]
    dialects = (
        "states actions rewards log_probs returns episode_lengths",
        "batch_obs batch_acts batch_rews batch_log_probs batch_rtgs batch_lens",
        "ep_obs ep_as ep_rs saved_log_probs discounted_rewards ep_lens",
        "state_history action_history reward_history log_prob_history G lengths",
    )
    names, _, lengths_name = draw.choice("dialect", dialects).rpartition(" ")
    table = table.with_columns({"return": _rewards_to_go(table, table.gamma)})
    table = called(table, "obs action reward log_prob return", names)
    table = plant(draw, table, (*NON_FINITE, "short column"))
    lists: dict[str, Any] = {
        name: column.tolist() if column.ndim == 1 else list(column)
        for name, column in table.stored().items()
    }
    if count > 1:
        lists[lengths_name] = lengths
    if draw.chance("in an object", 0.4):
        return Case(instance("PolicyGradient", {"gamma": table.gamma} | lists), truth_of(table))
    return Case(lists, truth_of(table))


def bootstrapped_value_lists(draw: Draw) -> Case:
    """Lists of (envs, 1) arrays with masks, where only `values` has one more item, to bootstrap."""
    trainer = Trainer(ON_POLICY[1:2], NAMED, ["1 - done"], [CartPole, Puck, Thermostat])
    steps, count = draw.choice("steps", (5, 20, 32, 128)), draw.choice("envs", (1, 4, 8, 16))
    quantities = ["log_prob", "value", "obs", "action", "reward", "not_done", "return", "advantage"]
    dialects = (
        "log_probs values states actions rewards masks returns advantages",
        "logps vals obs acts rews nonterminal rets advs",
    )
    names = draw.choice("dialect", dialects).split()
    kept = draw.choice("columns", (6, 7, 8, 8))
    table = trainer.grid(draw, steps, count)
    table = plant(draw, called(table, " ".join(quantities[:kept]), " ".join(names[:kept])), IN_TIME)
    columns = table.columns
    stored = table.with_columns(
        {"value": np.concatenate([columns["value"], columns["next_value"][-1:]])}
    ).stored()
    lists = {
        name: list(column[..., None] if column.ndim == 2 and name != names[3] else column)
        for name, column in stored.items()
    }
    return Case(lists, truth_of(table))


def shared_observation_rollout(draw: Draw) -> Case:
    """MAPPO's buffer: (T + 1, envs, agents, ...) with the team's joint view and three masks."""
    steps = draw.choice("steps", (16, 25, 50, 100))
    shape = draw.choice("envs", (1, 2, 4, 8)), draw.choice("agents", (2, 3, 5))
    longer = Trainer(ON_POLICY[1:2], NAMED, ["1 - done"], [Team]).grid(draw, steps + 1, *shape)
    table = called(longer[:-1], "obs action reward", "obs actions rewards")
    returns = gae(table.columns, table.gamma, table.lam) + table.columns["value"]
    table = plant(draw, table, NON_FINITE)
    seen = longer.columns["obs"]
    joint = seen.reshape(steps + 1, shape[0], 1, -1).repeat(shape[1], axis=2)
    masks = 1 - longer.columns["previous_done"].astype(np.float32)[..., None]
    attributes = {
        "episode_length": steps,
        "n_rollout_threads": shape[0],
        "gamma": table.gamma,
        "gae_lambda": table.lam,
        draw.choice("joint name", ("share_obs", "share_obs", "cent_obs")): joint,
        "obs": np.concatenate([table.columns["obs"], seen[-1:]]),
        "rnn_states": (masks * np.tanh(draw.rng.normal(size=(*seen.shape[:3], 8))))[..., None, :],
        "value_preds": longer.columns["value"][..., None],
        "returns": np.concatenate([returns, np.zeros_like(returns[:1])])[..., None],
        "available_actions": None,
        "actions": table.columns["action"],
        "action_log_probs": table.columns["log_prob"][..., None],
        "rewards": table.columns["reward"][..., None],
        "masks": masks,
        "bad_masks": np.ones_like(masks),
        "active_masks": np.ones_like(masks),
        "step": 0,
    }
    return Case(instance("SharedReplayBuffer", attributes), truth_of(table))


def left_padded_contexts(draw: Draw) -> Case:
    """A Decision Transformer batch: a window of each episode, padded on the left, and a mask."""
    trainer = Trainer(DEMONSTRATION, NAMED, BOTH_FLAGS, [Pendulum, Puck, Thermostat])
    table = trainer.episodes(draw, draw.choice("batch", (4, 8, 16, 32, 64)))
    table = table.with_columns({"return": _rewards_to_go(table, 1.0)})
    context = draw.choice("context", (10, 20, 30))
    windows = [each[draw.rng.integers(len(each)) :][:context] for each in table.episodes()]
    dialects = (
        "states actions rewards returns_to_go timesteps attention_mask",
        "s a r rtg timesteps mask",
        "observations actions rewards returns time_steps traj_mask",
    )
    names, _, mask_name = draw.choice("dialect", dialects).rpartition(" ")
    table = called(joined(windows, np.concatenate), "obs action reward return step", names)
    table = plant(draw, table, NON_FINITE)
    mask = np.arange(context) >= context - np.array([len(each) for each in windows])[:, None]
    no_action = draw.choice("action padding", (0, -10))
    batch = {}
    for quantity, name in table.names.items():
        column = table.columns[quantity]
        if quantity in ("reward", "return"):
            column = column[:, None]
        padding = no_action if quantity == "action" else 0
        batch[name] = np.full((*mask.shape, *column.shape[1:]), padding, column.dtype)
        batch[name][mask] = column
    batch[mask_name] = mask.astype(draw.choice("mask dtype", (np.float32, np.int64, np.bool_)))
    return Case(batch, truth_of(table))
