"""Replay memories in the manner of tutorials and small libraries."""

from collections import defaultdict, deque
from typing import Any

import numpy as np

from scoreboard.applied_envs import Inventory, Thermostat
from scoreboard.cases import Case, truth_of
from scoreboard.containers import collection, instance, records
from scoreboard.dialects import REPLAY_CONVENTIONS, called, renamed
from scoreboard.draw import Draw
from scoreboard.envs import CartPole, Pendulum, Pixels, Puck
from scoreboard.experience import END_FLAGS, OFF_POLICY, Trainer
from scoreboard.faults import IN_TIME, NON_FINITE, plant
from scoreboard.names import NAMED
from scoreboard.table import zero_padded


def next_state_before_reward(draw: Draw) -> Case:
    """(s, a, s2, r, done) or (s, s2, a, r, done), whose parts may keep a batch axis of 1."""
    stores = ("obs action next_obs reward flags",) * 2 + ("obs next_obs action reward flags",)
    envs = [CartPole, CartPole, Pendulum, Puck, Pixels]
    trainer = Trainer(stores, conventions=END_FLAGS, envs=envs, flag_dtypes=[np.bool_])
    table = plant(draw, trainer.stream(draw, draw.rows(at_least=24)), IN_TIME)
    if draw.chance("batch axis", 0.4):
        columns = table.columns
        batched = {each: columns[each][:, None] for each in ("obs", "next_obs", "reward")}
        batched["action"] = columns["action"].reshape(len(table), 1, -1)
        table = table.with_columns(batched)
    return Case(collection(draw, records(draw, table)), truth_of(table))


def one_step_lists(draw: Draw) -> Case:
    """As in PFRL: each entry is a list of n transitions, and n is 1. No next action is given."""
    envs = [CartPole, Pendulum, Puck, Pixels]
    conventions = ("last step", "time limits unflagged")
    trainer = Trainer(OFF_POLICY[:1], NAMED, conventions, envs, [np.bool_])
    names = "state action reward next_state is_state_terminal"
    table = called(trainer.stream(draw, draw.rows()), "obs action reward next_obs done", names)
    table = plant(draw, table, (*IN_TIME, "shape outlier"))
    entries = [[row | {"next_action": None}] for row in table.rows(python_scalars=True)]
    if draw.chance("entries only", 0.4):
        return Case(entries, truth_of(table))
    attributes = {
        "capacity": 10**5,
        "num_steps": 1,
        "memory": deque(entries, maxlen=10**5),
        "last_n_transitions": defaultdict(deque, {0: deque(maxlen=1)}),
    }
    return Case(instance("ReplayBuffer", attributes), truth_of(table, ["memory"]))


def running_count_ring(draw: Draw) -> Case:
    """A ring whose one counter never wraps, so it may pass the capacity. Moves may be one-hot."""
    env = draw.choice("task", (CartPole, CartPole, Inventory, Pendulum, Puck))
    timed = ["time limits unflagged"]
    conventions = timed if env is Pendulum else ["last step", "last step", "1 - done"]
    table = Trainer(OFF_POLICY[:1], NAMED, conventions, [env]).stream(draw, draw.rows(24))
    dialects = (
        "state_memory action_memory reward_memory new_state_memory terminal_memory not_done_memory",
        "state_buffer action_buffer reward_buffer next_state_buffer done_buffer mask_buffer",
        "states actions rewards states_ dones not_dones",
    )
    table = renamed(draw, table, dialects, "obs action reward next_obs done not_done")
    table = plant(draw, table, IN_TIME)
    if not env.continuous and draw.chance("one-hot", 0.4):
        one_hot = np.eye(env.action_size, dtype=np.int8)[table.columns["action"]]
        table = table.with_columns({"action": one_hot})
    if draw.chance("float64", 0.6):
        table = table.map(lambda leaf: leaf.astype(float) if leaf.dtype == np.float32 else leaf)
    size = len(table)
    if draw.chance("wrapped round"):
        capacity, count = size, size + int(draw.rng.integers(3 * size))
        slots = table[np.roll(np.arange(size), count % size)]
    else:
        capacity, count = draw.choice("capacity", (1000, 2000, 5000)), size
        slots = zero_padded(table, capacity)
    counters = ("mem_size mem_cntr",) * 2 + ("buffer_capacity buffer_counter", "max_size counter")
    sizes = dict(zip(draw.choice("counters", counters).split(), (capacity, count), strict=True))
    return Case(instance("ReplayBuffer", sizes | slots.stored()), truth_of(table))


def hybrid_action_records(draw: Draw) -> Case:
    """Records whose action is a discrete choice with continuous parameters, as a dict or a pair."""
    trainer = Trainer(OFF_POLICY, NAMED, REPLAY_CONVENTIONS, [Puck, Thermostat])
    table = trainer.stream(draw, draw.rows())
    push = table.columns["action"]
    parts = ((push > 0) @ 2 ** np.arange(push.shape[1]), abs(push))
    keys = draw.choice("keys", ("", "discrete continuous", "action_type action_args", "id params"))
    action: Any = dict(zip(keys.split(), parts, strict=True)) if keys else parts
    table = plant(draw, table.with_columns({"action": action}), (*IN_TIME, "shape outlier"))
    return Case(collection(draw, records(draw, table)), truth_of(table))


def episodes_with_open_one(draw: Draw) -> Case:
    """As for DRQN: a deque of finished episodes, beside the steps of the one under way."""
    envs = [CartPole, CartPole, Pendulum, Puck, Thermostat]
    trainer = Trainer(OFF_POLICY[:1], conventions=REPLAY_CONVENTIONS, envs=envs)
    table = trainer.episodes(draw, draw.choice("episodes", (3, 4, 6, 10, 21)))
    lengths = [len(episode) for episode in table.episodes()]
    unplayed = int(draw.rng.integers(1, lengths[-1] + 1))
    table = plant(draw, table[:-unplayed], NON_FINITE)
    rows = records(draw, table)
    bounds = np.cumsum([0, *lengths[:-1]])
    finished = [rows[start : start + n] for start, n in zip(bounds, lengths[:-1], strict=False)]
    holders = ("episodes current_episode", "memory local_memory", "buffer _episode")
    closed, under_way = draw.choice("holders", holders).split()
    attributes = {closed: deque(finished, maxlen=500), under_way: rows[bounds[-1] :], "seq_len": 8}
    return Case(instance("EpisodeMemory", attributes), truth_of(table, [closed, under_way]))
