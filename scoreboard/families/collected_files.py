"""Files that data-collection scripts write."""

import gzip
import io
import pickle
import tarfile
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from scoreboard.applied_envs import Inventory, Thermostat
from scoreboard.cases import ROLES, Case, Column, File, truth_of
from scoreboard.containers import json_text, npz
from scoreboard.dialects import REPLAY_CONVENTIONS, renamed
from scoreboard.draw import Draw
from scoreboard.envs import CartPole, Env, Outcome, Pendulum, Pixels, Puck, Shape, Tabular
from scoreboard.experience import BOTH_FLAGS, DEMONSTRATION, END_FLAGS, OFF_POLICY, Trainer
from scoreboard.faults import IN_TIME, NON_FINITE, plant
from scoreboard.names import NAMED, UNNAMED
from scoreboard.table import with_final_observation


class Market(Env):
    """Go short, flat or long, seeing the last three price changes in percent and the position."""

    action_size = 3
    time_limit = 30

    def reset(self, shape: Shape) -> np.ndarray:
        return self.rng.normal(size=(*shape, 4)) * (1, 1, 1, 0) + 0.0

    def step(self, state: np.ndarray, action: np.ndarray) -> Outcome:
        position, change = action - 1, self.rng.normal(size=action.shape)
        profit = position * change - 0.05 * abs(position - state[..., 3])
        after = np.stack([change, state[..., 0], state[..., 1], position], axis=-1)
        return after, profit, np.zeros(action.shape, bool)


def column_files_archive(draw: Draw) -> Case:
    """An archived folder with an `.npy` file for each column."""
    envs = [CartPole, Pendulum, Puck, Pixels]
    trainer = Trainer((*OFF_POLICY, *DEMONSTRATION), NAMED, REPLAY_CONVENTIONS, envs)
    table = plant(draw, trainer.stream(draw, draw.rows()), (*IN_TIME, "short column"))
    folder = draw.choice("folder", ("buffer", "expert_data", "dataset"))
    members = {}
    for name, column in table.stored().items():
        saved = io.BytesIO()
        np.save(saved, column)
        members[f"{folder}/{name}.npy"] = saved.getvalue()
    content, suffix = io.BytesIO(), draw.choice("archive", ("zip", "zip", "tar.gz"))
    if suffix == "zip":
        with zipfile.ZipFile(content, "w") as zipped:
            for path in sorted(members):
                zipped.writestr(zipfile.ZipInfo(path), members[path], zipfile.ZIP_DEFLATED)
        packed = content.getvalue()
    else:
        with tarfile.open(fileobj=content, mode="w") as tar:
            for path in sorted(members):
                entry = tarfile.TarInfo(path)
                entry.size = len(members[path])
                tar.addfile(entry, io.BytesIO(members[path]))
        packed = gzip.compress(content.getvalue(), mtime=0)
    truth = truth_of(table, [folder])
    # A column may be called after its file, with the suffix or without.
    roles = {
        role: Column(column.name, frozenset([f"{column.name}.npy"]))
        for role, column in truth.roles.items()
    }
    return Case(File(f"{folder}.{suffix}", packed), replace(truth, roles=roles))


def trading_log_csv_file(draw: Draw) -> Case:
    """A trading agent's log, with dates, prices, the portfolio's value and the running reward."""
    trainer = Trainer((*DEMONSTRATION, OFF_POLICY[0]), ["usual"], BOTH_FLAGS, [Market], [np.bool_])
    table = trainer.episodes(draw, draw.choice("episodes", (1, 2, 3, 5, 10)))
    rewards = table.columns["reward"].reshape(-1, Market.time_limit).astype(float)
    cells: dict[str, Any] = {
        "date": pd.bdate_range("2021-01-04", periods=len(table)),
        "episode": np.cumsum(table.columns["step"] == 0),
        "close": (100 * np.cumprod(1 + table.columns["obs"][:, 0].astype(float) / 100)).round(2),
    }
    actions = table.columns["action"]
    coded = {"index": actions, "sign": actions - 1}
    coded["word"] = np.array(["SELL", "HOLD", "BUY"])[actions]
    table = table.with_columns({"action": coded[draw.choice("actions", list(coded))]})
    table = plant(draw, table, NON_FINITE)
    truth = truth_of(table)
    roles = dict(truth.roles)
    features = draw.choice("features", ("0 1 2 3", "ret1 ret2 ret3 position")).split()
    for quantity, name in table.names.items():
        values = table.columns[quantity]
        if values.ndim == 1:
            cells[name] = values
        else:
            parts = [f"{name}_{feature}" for feature in features]
            cells |= dict(zip(parts, values.T, strict=True))
            roles[ROLES[quantity]] = Column(name, frozenset(parts))
    running = draw.choice("running total", ("total_reward", "cum_reward", "total_profit"))
    cells[running] = rewards.cumsum(axis=1).ravel()
    worth = draw.choice("worth", ("portfolio_value", "net_worth", "balance"))
    cells[worth] = (1e4 * np.cumprod(1 + rewards / 100, axis=1)).ravel().round(2)
    text = pd.DataFrame(cells).to_csv(index=draw.chance("index", 0.3), na_rep="nan")
    return Case(File("trades.csv", text.encode()), replace(truth, roles=roles))


def batch_lines_file(draw: Draw) -> Case:
    """As in RLlib's offline output: each JSON line holds the columns of a run of steps."""
    envs = [CartPole, CartPole, Pendulum, Tabular, Inventory]
    trainer = Trainer(OFF_POLICY[:1], NAMED, ["last step", *BOTH_FLAGS], envs, [np.bool_])
    table = trainer.episodes(draw, draw.choice("episodes", (2, 3, 5, 10, 20)))
    dialects = ["obs actions rewards new_obs dones terminateds truncateds"]
    table = renamed(draw, table, dialects, "obs action reward next_obs done terminated truncated")
    table = plant(draw, table, IN_TIME)
    step = table.columns["step"]
    ids = draw.rng.choice(2 * 10**9, len(table), replace=False)
    columns = table.stored() | {
        "t": step,
        "eps_id": ids[np.cumsum(step == 0) - 1],
        "agent_index": np.zeros_like(step),
        "action_prob": np.exp(table.columns["log_prob"]),
        "action_logp": table.columns["log_prob"],
    }
    fragment = draw.choice("fragment", (None, 16, 32, 50))
    cuts = np.arange(0, len(table), fragment) if fragment else np.flatnonzero(step == 0)
    lines = [
        {"type": "SampleBatch"} | {name: column[rows] for name, column in columns.items()}
        for rows in np.split(np.arange(len(table)), cuts[1:])
    ]
    text = "".join(json_text(line) + "\n" for line in lines)
    name = draw.choice("file", ("output-2024-05-02_worker-0_0.json", "batches.jsonl"))
    return Case(File(name, text.encode()), truth_of(table))


def ragged_npz_file(draw: Draw) -> Case:
    """`np.savez` of object arrays with an item for each episode, perhaps beside their totals."""
    envs = [CartPole, CartPole, Puck, Thermostat, Pixels]
    stores = (*DEMONSTRATION, OFF_POLICY[0], "obs action reward")
    table = Trainer(stores, NAMED, ["last step", *BOTH_FLAGS], envs).episodes(draw, draw.episodes())
    table = plant(draw, table, NON_FINITE)
    episodes = table.episodes()
    totals = [each.columns["reward"].sum(dtype=float) for each in episodes]
    summary = {"ep_returns": np.array(totals), "ep_lengths": np.array(list(map(len, episodes)))}
    if "next_obs" not in table.names and draw.chance("final observation", 0.4):
        episodes = [with_final_observation(each) for each in episodes]
    item: Any = list if draw.chance("items are lists", 0.4) else np.asarray
    arrays = {
        name: np.fromiter((item(each.columns[quantity]) for each in episodes), dtype=object)
        for quantity, name in table.names.items()
    }
    if draw.chance("totals"):
        arrays |= summary
    return Case(npz("expert_demos.npz", arrays), truth_of(table))


def pickled_columns_file(draw: Draw) -> Case:
    """`pickle.dump([states, actions, rewards, next_states, dones])`, perhaps with the counters."""
    envs = [CartPole, CartPole, Pendulum, Puck, Thermostat, Pixels]
    trainer = Trainer(OFF_POLICY, UNNAMED, END_FLAGS, envs, [np.bool_, np.bool_, np.float32])
    table = plant(draw, trainer.stream(draw, draw.rows(at_least=24)), IN_TIME)
    parts = list(table.stored())
    if draw.chance("as lists"):
        parts = [part.tolist() if part.ndim == 1 else list(part) for part in parts]
    if draw.chance("counters", 0.3):
        parts += [len(table), 100_000]
    content = pickle.dumps(draw.choice("holder", (list, tuple))(parts), protocol=4)
    if draw.chance("gzip", 0.3):
        return Case(File("memory.pkl.gz", gzip.compress(content, mtime=0)), truth_of(table))
    name = draw.choice("file", ("memory.pkl", "transitions.pickle", "replay.p"))
    return Case(File(name, content), truth_of(table))
