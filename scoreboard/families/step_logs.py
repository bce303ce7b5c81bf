"""Logs and tables with a row for each step, as people write them to text and data frames."""

import csv
import io
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from scoreboard.applied_envs import Inventory, Thermostat
from scoreboard.cases import ROLES, Case, Column, File, truth_of
from scoreboard.containers import json_text
from scoreboard.dialects import REPLAY_CONVENTIONS, called, renamed, with_extra
from scoreboard.draw import Draw
from scoreboard.envs import CartPole, GridWorld, Pendulum, Puck, Tabular, Team
from scoreboard.experience import (
    BOTH_FLAGS,
    DEMONSTRATION,
    END_FLAGS,
    OFF_POLICY,
    Trainer,
)
from scoreboard.faults import IN_TIME, NON_FINITE, plant
from scoreboard.names import NAMED

MOVE_NAMES = ("right", "down", "left", "up", "stay")


def printed_arrays_csv_file(draw: Draw) -> Case:
    """`DataFrame(memory).to_csv()`, which prints each array or list into a single cell."""
    envs = [CartPole, CartPole, Pendulum, Thermostat, Inventory]
    table = Trainer(OFF_POLICY, NAMED, REPLAY_CONVENTIONS, envs).stream(draw, draw.rows())
    # pandas writes NaN as an empty cell.
    table = plant(draw, table, ("infinity", "late flags"))
    as_lists = draw.chance("as lists", 0.4)
    rows = (table.map(np.ndarray.tolist) if as_lists else table).rows(python_scalars=True)
    text = pd.DataFrame(rows).to_csv(index=draw.chance("index"))
    return Case(File("memory.csv", text.encode()), truth_of(table))


def q_learning_csv_file(draw: Draw) -> Case:
    """`csv.writer` in a tabular agent's loop: states are numbers or pairs, and moves are words."""
    trainer = Trainer(OFF_POLICY[:1], NAMED, ["last step"], [Tabular], [np.bool_])
    dialects = (
        "state action reward next_state done",
        "State Action Reward Next_State Done",
        "current_state action reward new_state terminal",
    )
    table = trainer.stream(draw, draw.rows(24))
    table = renamed(draw, table, dialects, "obs action reward next_obs done")
    table = plant(draw, table, IN_TIME)
    columns = table.columns
    cells: dict[str, Any] = {}
    if draw.chance("states as pairs"):
        for each in ("obs", "next_obs"):
            cells[each] = [divmod(cell, Tabular.SIDE) for cell in columns[each].tolist()]
    if draw.chance("moves as words", 0.6):
        cells["action"] = [MOVE_NAMES[action] for action in columns["action"]]
    episode = np.cumsum(columns["step"] == 0)
    logged = {"episode": episode, "step": columns["step"], **table.with_columns(cells).stored()}
    logged |= {"q_value": columns["value"], "epsilon": (0.99**episode).round(4)}
    text = io.StringIO()
    csv.writer(text).writerows([list(logged), *zip(*logged.values(), strict=True)])
    return Case(File("q_learning_log.csv", text.getvalue().encode()), truth_of(table))


def named_features_csv_file(draw: Draw) -> Case:
    """A table whose observations are spread over columns such as `state_stock`, named in words."""
    features = {
        CartPole: "cart_position cart_velocity pole_angle pole_velocity",
        Inventory: "stock on_order demand",
        GridWorld: "row col",
    }
    env = draw.choice("task", list(features))
    trainer = Trainer(OFF_POLICY, ["usual"], END_FLAGS, [env], [np.bool_, np.uint8])
    table = plant(draw, trainer.stream(draw, draw.rows()), IN_TIME)
    truth = truth_of(table)
    cells = {"episode": np.cumsum(table.columns["step"] == 0), "t": table.columns["step"]}
    if draw.chance("timestamp"):
        cells["timestamp"] = pd.date_range("2024-03-12", periods=len(table), freq="15min")
    roles = dict(truth.roles)
    for quantity, name in table.names.items():
        values = table.columns[quantity]
        if values.ndim == 1:
            cells[name] = values
        else:
            parts = [f"{name}_{feature}" for feature in features[env].split()]
            cells |= dict(zip(parts, values.T, strict=True))
            roles[ROLES[quantity]] = Column(name, frozenset(parts))
    text = pd.DataFrame(cells).to_csv(index=False, na_rep="nan")
    return Case(File("transitions.csv", text.encode()), replace(truth, roles=roles))


def data_frame_json_file(draw: Draw) -> Case:
    """`DataFrame.to_json`, most often in its default form: {column: {row number: cell}}."""
    envs = [CartPole, Tabular, Inventory, Thermostat]
    table = Trainer(OFF_POLICY, NAMED, REPLAY_CONVENTIONS, envs).stream(draw, draw.rows())
    # pandas writes NaN and infinity as null, so neither survives.
    table = plant(draw, table, ["late flags"])
    frame = pd.DataFrame(table.map(np.ndarray.tolist).stored())
    frame.insert(0, "episode", np.cumsum(table.columns["step"] == 0))
    orient = draw.choice("orient", ("columns", "columns", "records", "records", "split", "index"))
    text = frame.to_json(orient=orient)
    return Case(File("transitions.json", text.encode()), truth_of(table, ["data"]))


def text_episodes_jsonl_file(draw: Draw) -> Case:
    """A language agent's log: a line for each episode, whose observations and actions are text."""
    trainer = Trainer(DEMONSTRATION, NAMED, ["last step"], [Tabular], [np.bool_])
    dialects = ("observation action reward done", "obs action reward done", "state action r done")
    table = trainer.episodes(draw, draw.choice("episodes", (2, 3, 5, 8, 12)))
    table = plant(draw, renamed(draw, table, dialects, "obs action reward done"), NON_FINITE)
    rooms, moves = table.columns["obs"], np.array(MOVE_NAMES)[table.columns["action"]]
    texts = {
        "obs": np.array([f"You are in room {room}. What do you do?" for room in rooms]),
        "action": np.array(["wait" if move == "stay" else f"go {move}" for move in moves]),
    }
    logged = table.with_columns(texts)
    if draw.chance("thoughts"):
        logged = with_extra(logged, "thought", np.char.add("I think I should ", texts["action"]))
    holder = draw.choice("holder", ("steps", "trajectory", "turns"))
    lines = [
        {
            "task_id": f"maze-{number}",
            "instruction": "Find the exit.",
            holder: episode.rows(python_scalars=True),
            "success": bool(episode.columns["next_obs"][-1] == Tabular.GOAL),
        }
        for number, episode in enumerate(logged.episodes())
    ]
    text = "".join(json_text(line) + "\n" for line in lines)
    return Case(File("trajectories.jsonl", text.encode()), truth_of(table, [holder]))


def lerobot_parquet_file(draw: Draw) -> Case:
    """As in LeRobot: a row for each frame, with dotted names, indices and a timestamp."""
    trainer = Trainer(DEMONSTRATION, NAMED, BOTH_FLAGS, [Puck, Pendulum, Thermostat], [np.bool_])
    table = trainer.episodes(draw, draw.episodes())
    names = "observation.state action next.reward next.done"
    table = plant(draw, called(table, "obs action reward end", names), NON_FINITE)
    step = table.columns["step"]
    columns = table.stored() | {
        "episode_index": np.cumsum(step == 0) - 1,
        "frame_index": step,
        "timestamp": (step / draw.choice("fps", (10, 30, 50))).astype(np.float32),
        "next.success": table.columns["truncated"],
        "index": np.arange(len(table)),
        "task_index": np.zeros_like(step),
    }
    content = io.BytesIO()
    arrow = pa.table({name: pa.array(list(values)) for name, values in columns.items()})
    parquet.write_table(arrow, content)
    return Case(File("file-000.parquet", content.getvalue()), truth_of(table))


def agent_column_frame(draw: Draw) -> Case:
    """A long data frame with a row for each agent at each step, and a column that says whose."""
    teams = ("agent_0 agent_1 agent_2", "predator prey", "0 1 2 3", "tl_north tl_south")
    ids = [int(each) if each.isdigit() else each for each in draw.choice("agents", teams).split()]
    trainer = Trainer((*DEMONSTRATION, OFF_POLICY[0]), NAMED, BOTH_FLAGS, [Team], [np.bool_])
    table = trainer.grid(draw, draw.rows(), 1, len(ids))[:, 0]
    # In Parquet, pandas writes NaN as null.
    table = plant(draw, table, ("infinity", "late flags"))
    step = table.columns["step"]
    labels = {
        "episode": np.cumsum(step == 0, axis=0).ravel(),
        "step": step.ravel(),
        draw.choice("agent name", ("agent", "agent_id", "player")): ids * len(table),
    }
    frame = pd.DataFrame(labels | table.flattened().map(list).stored())
    if draw.chance("live"):
        return Case(frame, truth_of(table))
    return Case(File("agent_steps.parquet", frame.to_parquet()), truth_of(table))
