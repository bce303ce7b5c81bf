"""Step records that hold more than `(s, a, r, s2, done)`, or hold it in another shape."""

import heapq
from collections import deque
from types import SimpleNamespace
from typing import Any

import numpy as np

from scoreboard.applied_envs import Arm, Blackjack, Inventory, Reach, Thermostat
from scoreboard.cases import Case, truth_of
from scoreboard.containers import HOLDERS, collection, instance, records
from scoreboard.dialects import REPLAY_CONVENTIONS, called, renamed, with_extra
from scoreboard.draw import Draw
from scoreboard.envs import CartPole, DictPuck, GridWorld, Pendulum, Pixels, Puck, Tabular, Team
from scoreboard.experience import BOTH_FLAGS, OFF_POLICY, Trainer
from scoreboard.faults import IN_TIME, NON_FINITE, plant
from scoreboard.names import NAMED, UNNAMED


def slotted_transitions(draw: Draw) -> Case:
    """A small object for each step, with `__slots__` or without, that knows its episode."""
    envs = [CartPole, Pendulum, Blackjack, DictPuck, Pixels]
    table = Trainer(OFF_POLICY, NAMED, REPLAY_CONVENTIONS, envs).stream(draw, draw.rows())
    table = plant(draw, table, (*IN_TIME, "shape outlier"))
    table = with_extra(table, "episode_id", np.cumsum(table.columns["step"] == 0))
    slotted = type("Experience", (), {"__slots__": tuple(table.names.values())})
    define = draw.choice("class", (slotted, slotted, SimpleNamespace))
    steps = []
    for row in table.rows(python_scalars=True):
        steps.append(define())
        for name, value in row.items():
            setattr(steps[-1], name, value)
    return Case(collection(draw, steps), truth_of(table, HOLDERS))


def n_step_records(draw: Draw) -> Case:
    """Records whose reward and next observation span n steps, with the discount that is left."""
    envs = [CartPole, Puck, Pixels, Inventory]
    rows, n = draw.rows(24), draw.choice("n", (2, 3, 3, 5))
    longer = Trainer(OFF_POLICY[:1], ["usual"], ["last step"], envs).stream(draw, rows + n)
    columns, first = longer.columns, np.arange(rows)
    spans = np.array([1 + np.argmax([*columns["end"][t : t + n - 1], True]) for t in first])
    weights = longer.gamma ** np.arange(n)
    summed = [columns["reward"][t : t + span] @ weights[:span] for t, span in enumerate(spans)]
    outcome = {quantity: columns[quantity][first + spans - 1] for quantity in ("next_obs", "done")}
    table = longer[:rows].with_columns(outcome | {"reward": np.array(summed, np.float32)})
    name = draw.choice("discount name", ("gamma_n", "discount", "n_step_discount"))
    table = plant(draw, with_extra(table, name, longer.gamma**spans), NON_FINITE)
    memory = deque(records(draw, table), maxlen=10_000)
    buffer = instance("NStepReplay", {"n_step": n, "gamma": table.gamma, "memory": memory})
    return Case(buffer, truth_of(table, ["memory"]))


def joint_agent_records(draw: Draw) -> Case:
    """As in the particle envs: each part of a record is a list with an item for each agent."""
    trainer = Trainer(OFF_POLICY[:1], NAMED, ["last step", "time limits unflagged"], [Team])
    table = trainer.grid(draw, draw.rows(24), 1, draw.choice("agents", (2, 3, 3, 4)))[:, 0]
    dialects = (
        "0 1 2 3 4",
        "0 1 2 3 4",
        "obs_n action_n rew_n new_obs_n done_n",
        "states actions rewards next_states dones",
    )
    table = plant(draw, renamed(draw, table, dialects, "obs action reward next_obs done"), IN_TIME)
    in_lists = table.map(
        lambda leaf: leaf.tolist() if leaf.ndim == 2 else [list(step) for step in leaf]
    )
    return Case(collection(draw, records(draw, in_lists)), truth_of(table, HOLDERS))


def one_hot_move_tuples(draw: Draw) -> Case:
    """As in Snake tutorials: states are yes-or-no features, and a move is a one-hot list."""
    trainer = Trainer(OFF_POLICY[:1], UNNAMED, ["last step"], [Tabular], [np.bool_])
    table = trainer.stream(draw, draw.rows(50))
    columns = table.columns
    row, column = np.divmod(np.arange(Tabular.SIDE**2), Tabular.SIDE)
    tests = [axis >= edge for axis in (row, column) for edge in (1, 2, 3)]
    features = np.stack([*tests, row == 0, column == 0], axis=-1).astype(int)
    reward = np.where(columns["reward"] > 0, 10, -10) * columns["end"]
    seen = {each: features[columns[each]] for each in ("obs", "next_obs")}
    moves = np.eye(Tabular.action_size, dtype=int)[columns["action"]].tolist()
    table = table.with_columns(seen | {"action": moves, "reward": reward})
    # Whole numbers cannot hold NaN.
    table = plant(draw, table, ("late flags", "shape outlier"))
    memory = deque(table.rows(python_scalars=True), maxlen=100_000)
    if draw.chance("in the agent"):
        attributes = {"n_games": int(columns["end"].sum()), "epsilon": 40, "gamma": 0.9}
        return Case(instance("Agent", attributes | {"memory": memory}), truth_of(table, ["memory"]))
    return Case(memory, truth_of(table))


def sarsa_records(draw: Draw) -> Case:
    """(s, a, r, s2, a2, done): each record also holds the action that was chosen next."""
    envs = [Tabular, GridWorld, CartPole, Blackjack]
    trainer = Trainer(["obs action reward next_obs"], NAMED, ["last step"], envs, [np.bool_])
    longer = trainer.stream(draw, draw.rows(32) + 1)
    table = longer[:-1].with_columns({"next_action": longer.columns["action"][1:]})
    dialects = (
        "0 1 2 3 4 5",
        "0 1 2 3 4 5",
        "state action reward next_state next_action done",
        "s a r s_ a_ done",
        "state1 action1 reward state2 action2 terminal",
    )
    quantities = "obs action reward next_obs next_action done"
    table = plant(draw, called(table, quantities, draw.choice("dialect", dialects)), IN_TIME)
    return Case(collection(draw, records(draw, table)), truth_of(table, HOLDERS))


def goal_records(draw: Draw) -> Case:
    """(s, a, r, s2, done, goal) for a goal-conditioned agent, whose reward may be sparse."""
    trainer = Trainer(OFF_POLICY[:1], conventions=["time limits unflagged"], envs=[Reach])
    table = trainer.stream(draw, draw.rows(32))
    columns = table.columns
    changed = {each: columns[each]["observation"] for each in ("obs", "next_obs")}
    if draw.chance("sparse"):
        changed["reward"] = np.where(columns["reward"] < -0.2, np.float32(-1), np.float32(0))
    name = draw.choice("goal name", ("goal", "desired_goal", "g"))
    table = with_extra(table.with_columns(changed), name, columns["obs"]["desired_goal"])
    table = plant(draw, table, (*NON_FINITE, "shape outlier"))
    return Case(collection(draw, records(draw, table)), truth_of(table, HOLDERS))


def legal_move_records(draw: Draw) -> Case:
    """Records of a game, each with masks of the moves that are allowed now and next."""
    env = draw.choice("game", (GridWorld, Pixels, Inventory))
    trainer = Trainer(OFF_POLICY, NAMED, ["last step"], [env], [np.bool_])
    longer = trainer.stream(draw, draw.rows() + 1)
    legal = draw.rng.random((len(longer), env.action_size)) < 0.7
    legal[np.arange(len(longer)), longer.columns["action"]] = True
    legal = legal.astype(draw.choice("mask dtype", (np.bool_, np.int8, np.float32)))
    name = draw.choice("mask name", ("action_mask", "legal_actions", "valid_moves", "mask"))
    table = with_extra(longer[:-1], name, legal[:-1])
    if draw.chance("next mask", 0.7):
        table = with_extra(table, f"next_{name}", legal[1:])
    table = plant(draw, table, (*IN_TIME, "shape outlier"))
    return Case(collection(draw, records(draw, table)), truth_of(table, HOLDERS))


def step_result_tuples(draw: Draw) -> Case:
    """`(obs, action, *env.step(action))`, so the next observation comes before the reward."""
    envs = [CartPole, Pendulum, Tabular, Puck, Pixels]
    trainer = Trainer(["obs action next_obs reward flags"], UNNAMED, BOTH_FLAGS, envs, [np.bool_])
    table = plant(draw, trainer.stream(draw, draw.rows(24)), (*IN_TIME, "shape outlier"))
    if draw.chance("info", 0.7):
        info: Any = draw.choice("info keys", ({}, {}, {"prob": 1.0}, {"lives": 3}))
        table = with_extra(table, "info", [dict(info) for _ in range(len(table))])
    return Case(collection(draw, records(draw, table)), truth_of(table, HOLDERS))


def priority_heap(draw: Draw) -> Case:
    """A `heapq` list of (-error, tiebreaker, transition), which is in the heap's order."""
    envs = [CartPole, Pendulum, GridWorld, Inventory]
    table = Trainer(OFF_POLICY, NAMED, REPLAY_CONVENTIONS, envs).stream(draw, draw.rows(24))
    table = plant(draw, table, (*NON_FINITE, "shape outlier"))
    heap: list[Any] = []
    for count, record in enumerate(records(draw, table)):
        heapq.heappush(heap, (-float(table.columns["priority"][count]), count, record))
    if draw.chance("in an object", 0.7):
        holder = draw.choice("holder", ("heap", "memory", "buffer"))
        buffer = instance("RankBasedReplay", {"max_size": 10_000, holder: heap, "alpha": 0.7})
        return Case(buffer, truth_of(table, [holder, "2"]))
    return Case(heap, truth_of(table, ["2"]))


def demonstrations_and_online(draw: Draw) -> Case:
    """Two buffers of different sizes side by side: the expert's steps, and the agent's own."""
    envs = [CartPole, Puck, Thermostat, Arm]
    table = Trainer(OFF_POLICY, conventions=REPLAY_CONVENTIONS, envs=envs).stream(draw, 200)
    ends = np.flatnonzero(table.columns["end"]) + 1
    split = int(ends[len(ends) // 3])
    table = table[: split + draw.choice("online steps", (30, 64, 100))]
    table = plant(draw, table, NON_FINITE)
    pairs = ("demo_buffer replay_buffer", "expert agent", "offline online", "demo_memory memory")
    keys = draw.choice("keys", pairs).split()
    if table.is_named and draw.chance("in columns"):
        buffers = [table[:split].stored(), table[split:].stored()]
    else:
        rows = records(draw, table)
        buffers = [rows[:split], deque(rows[split:], maxlen=10_000)]
    both = dict(zip(keys, buffers, strict=True)) | {"demo_ratio": 0.25}
    data = instance("MixedReplay", both) if draw.chance("in an object") else both
    return Case(data, truth_of(table, keys))
