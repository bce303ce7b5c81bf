"""What trainers have at hand in mid run, and datasets with no flags or no rewards."""

import io
import pickle
import uuid
from collections import namedtuple
from dataclasses import replace
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from scoreboard.applied_envs import Inventory, Thermostat
from scoreboard.cases import Case, Column, File, truth_of
from scoreboard.containers import instance, json_text, npz, unsqueezed
from scoreboard.dialects import called, with_extra
from scoreboard.draw import Draw
from scoreboard.envs import CartPole, DictPuck, GridWorld, Pendulum, Pixels, Puck
from scoreboard.experience import BOTH_FLAGS, DEMONSTRATION, OFF_POLICY, ON_POLICY, Trainer
from scoreboard.faults import IN_TIME, NON_FINITE, plant
from scoreboard.names import NAMED
from scoreboard.rollout import gae
from scoreboard.table import Table, map_leaves


def _plant_in_stored(draw: Draw, table: Table) -> Table:
    """The table as it is or, by chance, with a non-finite value in a column that is stored."""
    # Only float32 columns are spoiled.
    unstored = [each for each in ("obs", "action", "reward") if each not in table.names]
    widened = {each: table.columns[each].astype(np.float64) for each in unstored}
    return plant(draw, table.with_columns(widened), NON_FINITE)


def half_flattened_rollout(draw: Draw) -> Case:
    """SB3's rollout buffer after an update: all is flat but the (time, envs) rewards and starts."""
    envs = [CartPole, CartPole, Puck, Pixels, DictPuck]
    trainer = Trainer(ON_POLICY[1:2], NAMED, ["first step"], envs, [np.float32])
    steps, count = draw.steps_and_envs()
    quantities = "obs action reward return start value log_prob advantage"
    names = "observations actions rewards returns episode_starts values log_probs advantages"
    table = plant(draw, called(trainer.grid(draw, steps, count), quantities, names), IN_TIME)
    arrays = unsqueezed(table).swapped().flattened().stored()
    arrays["actions"] = arrays["actions"].astype(np.float32)
    arrays |= {table.names[each]: table.columns[each] for each in ("reward", "start")}
    if isinstance(arrays["observations"], np.ndarray) and draw.chance("npz", 0.3):
        return Case(npz("rollout_buffer.npz", arrays), truth_of(table))
    settings = {"buffer_size": steps, "n_envs": count, "gamma": table.gamma}
    settings |= {"gae_lambda": table.lam, "pos": steps, "full": True, "generator_ready": True}
    return Case(instance("RolloutBuffer", settings | arrays), truth_of(table))


def policy_outputs_and_rewards(draw: Draw) -> Case:
    """As in PyTorch's examples: an episode's log-probabilities and rewards, with no states."""
    trainer = Trainer(ON_POLICY[:1], NAMED, ["last step"], [CartPole, CartPole, Puck, Thermostat])
    table = max(trainer.episodes(draw, 3).episodes(), key=len)
    table = _plant_in_stored(draw, called(table, "reward", "rewards"))
    log_probs, values = table.columns["log_prob"], list(table.columns["value"][:, None])
    define: Any = namedtuple
    saved_action = define("SavedAction", ["log_prob", "value"])
    outputs: dict[str, dict[str, Any]] = {
        "REINFORCE": {"saved_log_probs": list(log_probs[:, None])},
        "actor-critic": {"saved_actions": list(map(saved_action, log_probs, values))},
        "separate lists": {"logprobs": list(log_probs), "state_values": values},
    }
    lists = outputs[draw.choice("outputs", list(outputs))]
    lists["rewards"] = table.columns["reward"].tolist()
    if draw.chance("in the policy", 0.6):
        return Case(instance("Policy", {"training": True} | lists), truth_of(table))
    return Case(lists, truth_of(table))


def curiosity_rollout(draw: Draw) -> Case:
    """As for RND: a second, intrinsic reward with its own critic, whose advantages ignore ends."""
    envs = [Pixels, Pixels, GridWorld, Puck]
    trainer = Trainer(ON_POLICY[1:2], NAMED, ["last step"], envs, [np.float32])
    table = trainer.grid(draw, *draw.steps_and_envs())
    columns = table.columns
    bonus = draw.rng.exponential(0.1, columns["end"].shape).astype(np.float32)
    value, never = columns["value"] ** 2, np.zeros_like(columns["end"])
    next_value = np.concatenate([value[1:], columns["next_value"][-1:] ** 2])
    endless = {"reward": bonus, "value": value, "next_value": next_value}
    advantage = gae(endless | {"terminated": never, "end": never}, 0.99, table.lam)
    extras = {"bonus": bonus, "bonus_value": value, "bonus_advantage": advantage}
    quantities = "obs action log_prob reward bonus done value bonus_value advantage bonus_advantage"
    dialects = (
        "obs actions logprobs rewards curiosity_rewards dones ext_values int_values"
        " ext_advantages int_advantages",
        "states actions log_probs ext_rewards int_rewards dones ext_values int_values"
        " ext_advs int_advs",
        "observations actions log_probs rewards intrinsic_rewards dones values intrinsic_values"
        " advantages intrinsic_advantages",
    )
    table = called(table.with_columns(extras), quantities, draw.choice("dialect", dialects))
    table = plant(draw, table, (*NON_FINITE, "short column"))
    if draw.chance("in an object", 0.4):
        settings = {"gamma": table.gamma, "int_gamma": 0.99, "gae_lambda": table.lam}
        return Case(instance("RolloutStorage", settings | table.stored()), truth_of(table))
    return Case(table.stored(), truth_of(table))


def _vector_infos(ended: np.ndarray, final: np.ndarray, as_list: bool) -> Any:
    """One step's infos, with the final observations as SB3 or Gymnasium 0.29 reports them."""
    if as_list:
        return [
            {"TimeLimit.truncated": False} | ({"terminal_observation": seen} if end else {})
            for end, seen in zip(ended, final, strict=True)
        ]
    if not ended.any():
        return {}
    cells = (seen if end else None for end, seen in zip(ended, final, strict=True))
    return {"final_observation": np.fromiter(cells, dtype=object), "_final_observation": ended}


def same_step_autoreset(draw: Draw) -> Case:
    """A vector env's steps. At a termination `next_obs` is the reset, and infos hold the last."""
    envs = [CartPole, CartPole, Puck, Thermostat]
    trainer = Trainer(OFF_POLICY[:1], conventions=["last step"], envs=envs, flag_dtypes=[np.bool_])
    steps, count = draw.choice("steps", (20, 32, 50, 128)), draw.choice("envs", (2, 4, 8, 16))
    longer = trainer.grid(draw, steps + 1, count)
    table, as_list = longer[:-1], draw.chance("infos in a list")
    outcomes = zip(table.columns["end"], table.columns["next_obs"], strict=True)
    infos = np.fromiter((_vector_infos(*each, as_list) for each in outcomes), dtype=object)
    table = table.with_columns({"next_obs": longer.columns["obs"][1:]})
    table = with_extra(plant(draw, table, NON_FINITE), "infos", infos)
    return Case(table.rows(), truth_of(table))


def numbered_keys_file(draw: Draw) -> Case:
    """As in d3rlpy's dumps: flat keys such as `actions_3`, which carry the episode's number."""
    envs = [CartPole, CartPole, Puck, Thermostat, Pixels]
    trainer = Trainer((*DEMONSTRATION, "obs action reward"), ["usual"], BOTH_FLAGS, envs)
    table = trainer.episodes(draw, draw.choice("episodes", (3, 5, 8, 12, 20)))
    table = plant(draw, table, NON_FINITE)
    episodes = table.episodes()
    patterns = ("{name}_{n}", "{name}_{n}", "ep{n}_{name}", "episode_{n}_{name}")
    key = draw.choice("keys", patterns).format
    arrays: dict[str, Any] = {}
    for n, episode in enumerate(episodes):
        arrays |= {key(name=name, n=n): column for name, column in episode.stored().items()}
        if "terminated" not in table.names:
            arrays[key(name="terminated", n=n)] = bool(episode.columns["terminated"][-1])
    if draw.chance("count"):
        arrays["num_episodes"] = len(episodes)
    truth = truth_of(table)
    # A column may be called by the name that its keys share, or by all of them.
    roles = {
        role: Column(each.name, frozenset(key(name=each.name, n=n) for n in range(len(episodes))))
        for role, each in truth.roles.items()
    }
    if draw.chance("npz"):
        return Case(npz("episodes.npz", arrays), replace(truth, roles=roles))
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.update(arrays)
    return Case(File("dataset.h5", content.getvalue()), replace(truth, roles=roles))


def cloning_pairs_file(draw: Draw) -> Case:
    """An expert's observations and actions for behaviour cloning. No reward is stored or judged."""
    trainer = Trainer(["obs action"], NAMED, BOTH_FLAGS, [CartPole, Pendulum, Puck, Thermostat])
    table = trainer.episodes(draw, draw.choice("episodes", (2, 3, 5, 10, 20)))
    form = draw.choice("form", ("npz", "dict", "pairs"))
    dialects = ("observations actions", "states actions", "expert_observations expert_actions")
    names = "0 1" if form == "pairs" else draw.choice("dialect", dialects)
    table = _plant_in_stored(draw, called(table, "obs action", names))
    truth = replace(truth_of(table), reward_sum=None)
    if form == "pairs":
        return Case(File("demos.pkl", pickle.dumps(table.rows(python_scalars=True))), truth)
    if draw.chance("actions keep a batch axis", 0.3):
        table = table.with_columns({"action": table.columns["action"][:, None]})
    if form == "npz":
        return Case(npz("expert_data.npz", table.stored()), truth)
    return Case(File("expert_data.pkl", pickle.dumps(table.stored())), truth)


def overlapping_episodes_log_file(draw: Draw) -> Case:
    """A live service's decisions in clock order, where only an id tells the episodes apart."""
    features = {
        Inventory: "stock on_order last_demand",
        CartPole: "position velocity angle angular_velocity",
    }
    env = draw.choice("task", list(features))
    trainer = Trainer(["obs action reward"], NAMED, ["last step"], [env])
    count = draw.choice("episodes", (3, 5, 10, 20, 40))
    table = plant(draw, trainer.episodes(draw, count), NON_FINITE)
    columns = table.columns
    episode = np.cumsum(columns["step"] == 0) - 1
    seconds = draw.rng.uniform(0, 40 * count, count)[episode] + 10 * columns["step"]
    ids = np.array([str(uuid.UUID(bytes=draw.rng.bytes(16), version=4)) for _ in range(count)])
    extras = {
        "id": ids[episode],
        "time": (1.7e9 + seconds + draw.rng.uniform(0, 5, len(table))).round(3),
        "prob": np.exp(columns["log_prob"]),
    }
    if draw.chance("features by name"):
        extras["obs"] = dict(zip(features[env].split(), columns["obs"].T, strict=True))
    dialects = (
        "mdp_id sequence_number ts state_features action action_probability reward",
        "episode_id step timestamp observation action action_prob reward",
        "trajectory_id t time state action propensity reward",
    )
    quantities = "id step time obs action prob reward"
    table = called(table.with_columns(extras), quantities, draw.choice("dialect", dialects))
    table = table[np.argsort(extras["time"])]
    rows = [map_leaves(lambda cell: cell.tolist(), row) for row in table.rows()]
    if draw.chance("JSON lines", 0.6):
        text = "".join(json_text(row) + "\n" for row in rows)
        return Case(File("decisions.jsonl", text.encode()), truth_of(table))
    content = io.BytesIO()
    parquet.write_table(pa.Table.from_pylist(rows), content)
    return Case(File("decisions.parquet", content.getvalue()), truth_of(table))
