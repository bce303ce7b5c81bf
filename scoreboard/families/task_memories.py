"""Memories whose form follows the task or the method: frames, graphs, games and totals."""

from collections import namedtuple
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from scoreboard.applied_envs import Inventory, Thermostat
from scoreboard.cases import Case, truth_of
from scoreboard.containers import collection, instance, records, unsqueezed
from scoreboard.dialects import called
from scoreboard.draw import Draw
from scoreboard.envs import CartPole, Pendulum, Pixels, Puck
from scoreboard.experience import BOTH_FLAGS, DEMONSTRATION, OFF_POLICY, Trainer
from scoreboard.faults import IN_TIME, NON_FINITE, plant
from scoreboard.names import NAMED, UNNAMED, draw_names
from scoreboard.table import Table, joined, zero_padded

STACK_SIZE = 4
WINNING_LINES = np.array(
    [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
)


class LazyFrames:
    """A stack of frames that shares them with its neighbours, and is joined only when asked."""

    def __init__(self, frames: Sequence[np.ndarray], axis: int) -> None:
        self._frames = list(frames)
        self._axis = axis

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.concatenate(self._frames, axis=self._axis, dtype=dtype)

    def __len__(self) -> int:
        return len(np.asarray(self))

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]


def _grey(frames: np.ndarray) -> np.ndarray:
    """A column of colour frames, without the axis of channels."""
    axis = frames.shape.index(3, 1)
    return np.average(frames, axis=axis, weights=(0.6, 0.3, 0.1)).astype(np.uint8)


def _cells(items: Sequence[Any]) -> np.ndarray:
    """A column whose cells are these objects."""
    return np.fromiter(items, dtype=object)


def lazy_frame_records(draw: Draw) -> Case:
    """An Atari DQN's records, whose states are `LazyFrames` of the last four grey frames."""
    trainer = Trainer(OFF_POLICY, conventions=["last step"], envs=[Pixels], flag_dtypes=[np.bool_])
    table = plant(draw, trainer.stream(draw, draw.rows(24)), IN_TIME)
    axis = draw.choice("channel axis", (0, -1))
    seen, after = _grey(table.columns["obs"]), _grey(table.columns["next_obs"])
    states: list[LazyFrames] = []
    next_states: list[LazyFrames] = []
    for row, step in enumerate(table.columns["step"]):
        if step == 0:
            frames = [np.expand_dims(seen[row], axis)] * STACK_SIZE
        states.append(next_states[-1] if step else LazyFrames(frames, axis))
        frames = [*frames[1:], np.expand_dims(after[row], axis)]
        next_states.append(LazyFrames(frames, axis))
    table = table.with_columns({"obs": _cells(states), "next_obs": _cells(next_states)})
    return Case(collection(draw, records(draw, table)), truth_of(table))


def zero_frame_store(draw: Draw) -> Case:
    """As in Dopamine: single frames, with rows of zeros before each episode to fill its stack."""
    env = draw.choice("task", (Pixels, Pixels, CartPole))
    trainer = Trainer(DEMONSTRATION, NAMED, ["last step"], [env], [np.uint8])
    table = trainer.stream(draw, draw.rows(32))
    obs, action = table.columns["obs"], table.columns["action"].astype(np.int32)
    stack_size, obs = (STACK_SIZE, _grey(obs)) if env is Pixels else (1, obs[..., None])
    table = table.with_columns({"obs": obs, "action": action})
    table = called(table, "obs action reward done", "observation action reward terminal")
    table = plant(draw, table, NON_FINITE)
    zeros = zero_padded(table[:0], stack_size - 1)
    runs = np.split(np.arange(len(table)), np.flatnonzero(table.columns["start"])[1:])
    written = joined([part for rows in runs for part in (zeros, table[rows])], np.concatenate)
    count = len(written)
    if draw.chance("wrapped round", 0.3):
        cursor = int(draw.rng.integers(count))
        slots, count = written[np.roll(np.arange(count), cursor)], count + cursor
    else:
        slots = zero_padded(written, count * draw.choice("capacity over size", (2, 5)))
    attributes = {
        "_observation_shape": obs.shape[1:],
        "_stack_size": stack_size,
        "_replay_capacity": len(slots),
        "_batch_size": 32,
        "_update_horizon": 1,
        "_gamma": table.gamma,
        "_store": slots.stored(),
        "add_count": np.array(count),
        "invalid_range": np.arange(count - 1, count + stack_size) % len(slots),
    }
    return Case(instance("OutOfGraphReplayBuffer", attributes), truth_of(table, ["_store"]))


def uninitialised_ring(draw: Draw) -> Case:
    """As in pytorch_sac: `np.empty` arrays with leftovers past `idx`, and two not-done masks."""
    trainer = Trainer(OFF_POLICY[:1], NAMED, BOTH_FLAGS, [Pendulum, Puck, Thermostat])
    table = trainer.stream(draw, draw.rows(24))
    table = table.with_columns({"not_ended": (~table.columns["end"]).astype(np.float32)})
    quantities = "obs next_obs action reward not_ended not_done"
    names = "obses next_obses actions rewards not_dones not_dones_no_max"
    table = plant(draw, called(table, quantities, names), NON_FINITE)
    size = len(table)
    capacity = size + draw.choice("unused slots", (8, size, 4 * size))
    arrays = unsqueezed(zero_padded(table, capacity)).stored()
    for column in arrays.values():
        # Fresh pages hold zeros, and memory that is used again holds any bits.
        if draw.rng.random() < 0.6:
            unused = column[size:]
            bits = np.frombuffer(draw.rng.bytes(unused.nbytes), column.dtype)
            unused[:] = np.where(draw.rng.random(bits.size) < 0.5, bits, 0).reshape(unused.shape)
    counters = {"idx": size, "last_save": 0, "full": False}
    buffer = instance("ReplayBuffer", {"capacity": capacity, "device": "cpu"} | arrays | counters)
    return Case(buffer, truth_of(table))


def _vertex_cover(rng: np.random.Generator) -> list[tuple[Any, ...]]:
    """An episode of buying nodes until all edges are covered, as (x, edges, a, r, x2, done)."""
    nodes = int(rng.integers(6, 15))
    links = np.triu(rng.random((nodes, nodes)) < 0.2, 1) | np.eye(nodes, k=1, dtype=bool)
    edges = np.stack(np.nonzero(links | links.T))
    x = np.stack([np.zeros(nodes), rng.uniform(0.1, 1, nodes)], axis=-1).astype(np.float32)
    steps = []
    for node in rng.permutation(nodes):
        after = x.copy()
        after[node, 0] = 1
        covered = bool(after[edges, 0].any(axis=0).all())
        steps.append((x, edges, node, -x[node, 1], after, covered))
        if covered:
            break
        x = after
    return steps


def graph_records(draw: Draw) -> Case:
    """Records whose states are graphs: node features and edges, of another size in each episode."""
    count = draw.choice("episodes", (3, 5, 8, 12, 20))
    steps = [step for _ in range(count) for step in _vertex_cover(draw.rng)]
    x, edges, action, reward, after, done = zip(*steps, strict=True)
    keys = draw.choice("keys", ("x edge_index", "node_features edge_index", "nodes edge_links"))
    columns = {
        "obs": dict(zip(keys.split(), (_cells(x), _cells(edges)), strict=True)),
        "action": np.array(action),
        "reward": np.array(reward),
        "next_obs": dict(zip(keys.split(), (_cells(after), _cells(edges)), strict=True)),
        "done": np.array(done),
    }
    names = draw_names(draw, draw.choice("names", (*NAMED, *UNNAMED)), list(columns))
    table = Table(columns | {"end": columns["done"]}, names, gamma=1.0, lam=1.0)
    table = plant(draw, table, NON_FINITE)
    return Case(collection(draw, records(draw, table)), truth_of(table))


def _noughts_and_crosses(rng: np.random.Generator) -> list[tuple[Any, ...]]:
    """A random game, as (board, player, move, reward, next board, done). A winning move pays 1."""
    board, player, moves = np.zeros(9, np.int64), 1, []
    for cell in rng.permutation(9):
        after = board.copy()
        after[cell] = player
        won = bool((after[WINNING_LINES] == player).all(axis=1).any())
        moves.append((board, player, cell, np.float32(won), after, won or bool(after.all())))
        if won:
            break
        board, player = after, -player
    return moves


def turn_based_games(draw: Draw) -> Case:
    """Self-play at a board game: a record for each move, which says whose turn it was."""
    count = draw.choice("games", (3, 5, 10, 20, 50))
    moves = [move for _ in range(count) for move in _noughts_and_crosses(draw.rng)]
    quantities = ["obs", "player", "action", "reward", "next_obs", "done"]
    columns = dict(zip(quantities, map(np.array, zip(*moves, strict=True)), strict=True))
    if draw.chance("square boards"):
        columns |= {each: columns[each].reshape(-1, 3, 3) for each in ("obs", "next_obs")}
    marks: Any = ((1, -1), (0, 1), (1, 2), ("X", "O"))
    columns["player"] = np.where(columns["player"] == 1, *draw.choice("players", marks))
    dialects = (
        "state player action reward next_state done",
        "board current_player move reward next_board game_over",
        "observation to_play action reward next_observation terminated",
    )
    names = dict(zip(quantities, draw.choice("dialect", dialects).split(), strict=True))
    if draw.chance("no next board"):
        del names["next_obs"]
    table = Table(columns | {"end": columns["done"]}, names, gamma=1.0, lam=1.0)
    table = plant(draw, table, NON_FINITE)
    holder = draw.choice("holder", ("", "", "moves", "history"))
    if not holder:
        return Case(collection(draw, records(draw, table)), truth_of(table))
    games = []
    for number, game in enumerate(table.episodes()):
        last = game.columns["player"][-1].item()
        winner = last if game.columns["reward"][-1] else None
        games.append({"game": number, holder: game.rows(python_scalars=True), "winner": winner})
    return Case(games, truth_of(table, [holder]))


def cross_entropy_episodes(draw: Draw) -> Case:
    """The cross-entropy method's episodes: a total reward, and steps with no reward column."""
    trainer = Trainer(["obs action"], NAMED, ["last step"], [CartPole, CartPole, Puck, Inventory])
    table = trainer.episodes(draw, draw.choice("episodes", (4, 8, 16, 16, 50)))
    dialects = ("observation action reward", "obs action total_reward", "state action reward")
    names, _, total = draw.choice("dialect", dialects).rpartition(" ")
    table = plant(draw, called(table, "obs action", names), NON_FINITE)
    define: Any = namedtuple
    step, episode = define("EpisodeStep", names), define("Episode", [total, "steps"])
    batch = [
        episode(
            float(each.columns["reward"].sum(dtype=float)),
            [step(**row) for row in each.rows(python_scalars=True)],
        )
        for each in table.episodes()
    ]
    return Case(batch, truth_of(table, ["steps"]))


def probability_tuples(draw: Draw) -> Case:
    """As in minimalRL's PPO: (s, a, r / 100, s2, prob, done), perhaps with LSTM states."""
    trainer = Trainer(OFF_POLICY[:1], UNNAMED, ["last step"], [CartPole, Inventory], [np.bool_])
    table = trainer.stream(draw, draw.rows(24))
    columns = table.columns
    scale = np.float32(draw.choice("reward scale", (100, 100, 10, 1)))
    extras = {"reward": columns["reward"] / scale, "prob": np.exp(columns["log_prob"])}
    quantities = ["obs", "action", "reward", "next_obs", "prob", "done"]
    if draw.chance("recurrent", 0.3):
        after = np.tanh(draw.rng.standard_normal((2, len(table), 1, 1, 16), np.float32))
        before = np.where(columns["start"][:, None, None, None], 0, np.roll(after, 1, axis=1))
        extras |= {"h_in": tuple(before), "h_out": tuple(after)}
        quantities[-1:-1] = ["h_in", "h_out"]
    table = replace(table.with_columns(extras), names=draw_names(draw, "none", quantities))
    table = plant(draw, table, (*IN_TIME, "shape outlier"))
    rows = table.rows(python_scalars=True)
    if draw.chance("in the model", 0.4):
        return Case(instance("PPO", {"training": True, "data": rows}), truth_of(table, ["data"]))
    return Case(rows, truth_of(table))
