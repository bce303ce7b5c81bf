"""Ring buffers whose slots are not one array for each column, with time first."""

from dataclasses import make_dataclass, replace
from itertools import pairwise

import numpy as np

from scoreboard.applied_envs import Thermostat
from scoreboard.cases import Case, truth_of
from scoreboard.containers import instance, named_tuple, unsqueezed
from scoreboard.dialects import called, renamed
from scoreboard.draw import Draw
from scoreboard.envs import CartPole, DictPuck, Pendulum, Pixels, Puck
from scoreboard.experience import BOTH_FLAGS, DEMONSTRATION, OFF_POLICY, Trainer
from scoreboard.faults import IN_TIME, NON_FINITE, plant
from scoreboard.names import NAMED, UNNAMED
from scoreboard.table import joined, zero_padded


def single_frame_ring(draw: Draw) -> Case:
    """As in Rainbow: a segment tree whose structured array holds one grey frame for each step."""
    table = Trainer(DEMONSTRATION, NAMED, ["last step"], [Pixels]).stream(draw, draw.rows(24))
    frames = table.columns["obs"]
    grey = np.average(frames, axis=frames.shape.index(3, 1), weights=(0.6, 0.3, 0.1))
    integers = {each: table.columns[each].astype(np.int32) for each in ("step", "action")}
    extras = {"obs": grey.astype(np.uint8), "not_done": ~table.columns["end"]}
    table = table.with_columns(integers | extras)
    names = "timestep state action reward nonterminal"
    table = plant(draw, called(table, "step obs action reward not_done", names), NON_FINITE)
    size, full = len(table), draw.chance("wrapped round", 0.4)
    index = int(draw.rng.integers(size)) if full else size
    slots = table[np.roll(np.arange(size), index)] if full else zero_padded(table, 2 * size)
    fields = [(name, column.dtype, column.shape[1:]) for name, column in slots.stored().items()]
    data = np.zeros(len(slots), fields)
    for name, column in slots.stored().items():
        data[name] = column
    tree_start = 2 ** (len(slots) - 1).bit_length() - 1
    sums = np.concatenate([np.zeros(tree_start, np.float32), slots.columns["priority"]])
    for node in reversed(range(tree_start)):
        sums[node] = sums[2 * node + 1 : 2 * node + 3].sum()
    counters = {"index": index, "size": len(slots), "full": full, "tree_start": tree_start}
    tree = instance("SegmentTree", counters | {"sum_tree": sums, "data": data, "max": 1})
    settings = {"capacity": len(slots), "history": 4, "discount": 0.99, "n": 3}
    memory = instance("ReplayMemory", settings | {"transitions": tree})
    return Case(memory, truth_of(table, ["transitions", "data"]))


def envs_first_ring(draw: Draw) -> Case:
    """As in Flashbax: `experience` is (envs, slots, ...), and the index counts along axis 1."""
    envs = [CartPole, Puck, Pixels, DictPuck]
    trainer = Trainer((*DEMONSTRATION, OFF_POLICY[0]), ["usual"], ["last step", "discount"], envs)
    steps, count = draw.choice("steps", (20, 32, 50, 100)), draw.choice("envs", (1, 2, 4, 8, 16))
    table = plant(draw, trainer.grid(draw, steps, count), IN_TIME)
    full = draw.chance("wrapped round", 0.4)
    index = int(draw.rng.integers(steps)) if full else steps
    capacity = steps + draw.choice("unused slots", (5, steps, 3 * steps))
    slots = table[np.roll(np.arange(steps), index)] if full else zero_padded(table, capacity)
    experience = slots.swapped().stored()
    if draw.chance("namedtuple"):
        experience = named_tuple("TimeStep", experience)
    state = make_dataclass("TrajectoryBufferState", ["experience", "current_index", "is_full"])
    buffer = state(experience, np.array(index, np.int32), np.array(full))
    return Case(buffer, truth_of(table, ["experience"]))


def packed_matrix_memory(draw: Draw) -> Case:
    """One matrix of `np.hstack((s, a, r, s_))`. Its parts have no names, so no role is judged."""
    env = draw.choice("task", (CartPole, CartPole, Pendulum, Puck))
    trainer = Trainer(["obs action reward next_obs"], UNNAMED, ["time limits unflagged"], [env])
    table = plant(draw, trainer.stream(draw, draw.rows(32)), NON_FINITE)
    memory, size = np.column_stack(table.stored()).astype(float), len(table)
    if draw.chance("wrapped round"):
        written = size + int(draw.rng.integers(size))
        memory = np.roll(memory, written, axis=0)
    else:
        written = size
        memory = np.pad(memory, [(0, draw.choice("unused slots", (10, size, 4 * size))), (0, 0)])
    width = table.columns["obs"].shape[1]
    if env.continuous:
        sizes = {"s_dim": width, "a_dim": env.action_size, "pointer": written}
    else:
        sizes = {"n_actions": env.action_size, "n_features": width, "memory_counter": written}
    agent = instance("Agent", sizes | {"memory_size": len(memory), "gamma": 0.9, "memory": memory})
    return Case(agent, replace(truth_of(table), roles={}))


def ring_for_each_column(draw: Draw) -> Case:
    """As in Baselines' DDPG: each quantity has a ring object, with its own start and length."""
    envs = [Pendulum, Puck, Thermostat]
    trainer = Trainer(OFF_POLICY[1:], NAMED, ["last step", "time limits unflagged"], envs)
    dialects = (
        "observations0 actions rewards terminals1 observations1",
        "states actions rewards terminals next_states",
    )
    table = trainer.stream(draw, draw.rows())
    table = plant(draw, renamed(draw, table, dialects, "obs action reward done next_obs"), IN_TIME)
    size, full = len(table), draw.chance("wrapped round", 0.4)
    start = int(draw.rng.integers(size)) if full else 0
    limit = size if full else size + draw.choice("unused slots", (7, size, 4 * size))
    slots = unsqueezed(zero_padded(table[np.roll(np.arange(size), start)], limit))
    counters = {"maxlen": limit, "start": start, "length": size}
    rings = {
        name: instance("RingBuffer", counters | {"data": column.astype(np.float32)})
        for name, column in slots.stored().items()
    }
    return Case(instance("Memory", {"limit": limit, **rings}), truth_of(table, ["data"]))


def ring_in_sections(draw: Draw) -> Case:
    """As in Tianshou: flat arrays in which each env fills a section, with offsets and lengths."""
    envs = [CartPole, Pendulum, Puck, Thermostat]
    trainer = Trainer(OFF_POLICY[:1], NAMED, BOTH_FLAGS, envs, [np.bool_])
    steps, count = draw.choice("steps", (20, 32, 50)), draw.choice("envs", (2, 4, 8, 10))
    grid = trainer.grid(draw, steps, count)
    grid = grid.with_columns({"done": grid.columns["end"]})
    quantities = "obs action reward terminated truncated done next_obs"
    grid = called(grid, quantities, "obs act rew terminated truncated done obs_next")
    lengths = steps - draw.rng.integers(8 if draw.chance("uneven") else 1, size=count)
    table = joined([grid[:length, env] for env, length in enumerate(lengths)], np.concatenate)
    table = plant(draw, table, NON_FINITE)
    section = steps * draw.choice("section over steps", (1, 2, 5))
    bounds = pairwise([0, *np.cumsum(lengths)])
    slots = joined([zero_padded(table[a:b], section) for a, b in bounds], np.concatenate)
    offsets = section * np.arange(count)
    counters = {"_offset": offsets, "_lengths": lengths, "last_index": offsets + lengths - 1}
    attributes = {"maxsize": len(slots), "buffer_num": count, **counters}
    buffer = instance("VectorReplay", attributes | {"_meta": instance("Batch", slots.stored())})
    return Case(buffer, truth_of(table, ["_meta"]))
