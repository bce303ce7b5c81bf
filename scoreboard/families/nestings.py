"""Any nesting: the axes in any order and in any container, with the fields at any depth."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from scoreboard.cases import Case, truth_of
from scoreboard.containers import instance
from scoreboard.draw import Draw
from scoreboard.envs import ALL_ENVS, VECTOR_ENVS, Team
from scoreboard.experience import END_FLAGS, Trainer
from scoreboard.faults import NON_FINITE, plant
from scoreboard.names import NAMED, UNNAMED
from scoreboard.table import Table, joined, map_leaves

_GROUPS = ("inputs outputs", "agent env", "before after", "sample outcome", "policy_step feedback")
_HOLDERS = ("data", "logs", "results", "collected", "payload")
_OF_THE_AGENT = ("obs", "action", "log_prob", "value")


class _Nester:
    """Draws a way to store each axis and the fields, and then stores tables that way."""

    def __init__(self, draw: Draw, table: Table, axes: Sequence[str]) -> None:
        self.draw, self.axes, self.names = draw, axes, table.names
        self.is_named = table.is_named
        self.fields_at = draw.choice("axes above the fields", range(len(axes) + 1))
        self.kinds = [self._kind(axis, depth) for depth, axis in enumerate(axes)]
        self.groups = draw.choice("groups", _GROUPS).split() if self.is_named else []
        self.is_grouped = self.is_named and draw.chance("grouped fields", 0.3)
        self.is_object = self.is_named and draw.chance("in objects", 0.3)
        self.wrappers = list(self.groups)

    def _kind(self, axis: str, depth: int) -> str:
        kinds = ["list", "list", "deque", "by name" if axis != "time" else "by number"]
        if depth < self.fields_at:
            kinds += ["tuple", "by number"] if self.is_named else []
        else:
            kinds = ["list", "array", "array"] + (kinds[-1:] if axis != "time" else [])
        return self.draw.choice(f"{axis} as", kinds)

    def case(self, nest: Any, whole: Table) -> Case:
        """`nest` is lists of tables, which have the axes that the lists do not."""
        data = self._above(nest, 0)
        if self.draw.chance("beside settings", 0.3):
            holder = self.draw.choice("holder", _HOLDERS)
            data = {"seed": 7, "env_name": "Task-v2", holder: data, "config": {"lr": 3e-4}}
            self.wrappers.append(holder)
        return Case(data, truth_of(whole, self.wrappers))

    def _above(self, nest: Any, depth: int) -> Any:
        if depth < self.fields_at:
            parts = [self._above(nest[at], depth + 1) for at in range(len(nest))]
            return self._held(parts, depth)
        fields = {quantity: self._below(nest, quantity, depth) for quantity in self.names}
        if not self.is_named:
            return tuple(fields.values())
        if not self.is_grouped:
            return self._named({self.names[quantity]: each for quantity, each in fields.items()})
        groups: dict[str, dict[str, Any]] = {group: {} for group in self.groups}
        for quantity, each in fields.items():
            groups[self.groups[quantity not in _OF_THE_AGENT]][self.names[quantity]] = each
        return self._named({group: self._named(own) for group, own in groups.items()})

    def _below(self, nest: Any, quantity: str, depth: int) -> Any:
        if isinstance(nest, Table) and set(self.kinds[depth:]) <= {"array"}:
            return nest.columns[quantity]
        if isinstance(nest, Table):
            nest = nest.columns[quantity]
            return self._cut(nest, depth)
        return self._held([self._below(part, quantity, depth + 1) for part in nest], depth)

    def _cut(self, column: Any, depth: int) -> Any:
        if set(self.kinds[depth:]) <= {"array"}:
            return column
        rows: list[int] = []
        map_leaves(lambda leaf: rows.append(len(leaf)), column)
        parts = [map_leaves(lambda leaf, at=at: leaf[at], column) for at in range(rows[0])]
        return self._held([self._cut(part, depth + 1) for part in parts], depth)

    def _held(self, parts: list[Any], depth: int) -> Any:
        kind = self.kinds[depth]
        if kind == "by name":
            keys = [f"{self.axes[depth]}_{at}" for at in range(len(parts))]
            self.wrappers += keys
            return dict(zip(keys, parts, strict=True))
        if kind == "by number":
            return dict(enumerate(parts))
        return {"deque": deque, "tuple": tuple}.get(kind, list)(parts)

    def _named(self, fields: dict[str, Any]) -> Any:
        return instance("Experience", fields) if self.is_object else fields


def nested_episodes(draw: Draw) -> Case:
    """Whole episodes, which may be grouped by worker and by iteration."""
    trainer = Trainer(styles=(*NAMED, *NAMED, *UNNAMED), conventions=END_FLAGS, envs=ALL_ENVS)
    outer = draw.choice("outer axes", ("", "worker", "iteration", "iteration worker")).split()
    sizes = [draw.choice(f"{axis}s", (2, 3)) for axis in outer]
    count = draw.choice("episodes", (2, 3, 5))
    table = plant(draw, trainer.episodes(draw, count * int(np.prod(sizes))), NON_FINITE)
    nest: list[Any] = table.episodes()
    for size in [count, *sizes[::-1]]:
        nest = [nest[start : start + size] for start in range(0, len(nest), size)]
    return _Nester(draw, table, [*outer, "episode", "time"]).case(nest[0], table)


def nested_rollouts(draw: Draw) -> Case:
    """A rollout whose time, env, agent and update axes come in any order."""
    others = draw.choice("axes", ("", "env", "env", "agent", "env agent", "update env")).split()
    envs = [Team] if "agent" in others else VECTOR_ENVS
    trainer = Trainer(styles=(*NAMED, *NAMED, *UNNAMED), envs=envs)
    sizes = [draw.choice(f"{axis}s", (2, 3, 5, 6)) for axis in others]
    steps = draw.choice("steps", (16, 24, 40))
    if "update" in others:
        whole = trainer.grid(draw, steps * sizes[0], sizes[1])
        updates = [whole[start : start + steps] for start in range(0, len(whole), steps)]
        table = joined(updates, lambda parts: np.stack(parts, axis=1))
    else:
        table = trainer.grid(draw, steps, *sizes) if sizes else trainer.stream(draw, steps)
    table = plant(draw, table, NON_FINITE)
    order = draw.rng.permutation(len(others) + 1).tolist()
    table = table.map(lambda leaf: np.moveaxis(leaf, order, range(len(order))).copy())
    axes = [["time", *others][axis] for axis in order]
    draw.choices["order"] = " ".join(axes)
    return _Nester(draw, table, axes).case(table, table)
