"""Other ways to spell a table or a list, each rewritten as the plain dict or list that it means."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from batchviz.layouts.containers.items import MOST_FIELDS, Table, fields_of, row_count, some_of
from batchviz.layouts.inference import hinted_role, is_shifted
from batchviz.layouts.names import role_of
from batchviz.model import Instance, LazyArray, Role, Tree
from batchviz.model.arrays import whole
from batchviz.model.roles import MAIN_ROLES

Rewrite = Callable[[Tree], Tree | None]
"""Gives the plain form of a tree, or `None` if the tree is not spelled in its way."""

_REWARD = re.compile(r"(.*?)(?<![a-z])(?:rewards?|rews?|r)(?![a-z])(.*)", re.IGNORECASE)
_SEPARATORS = " _-./"
# In `[s0, a0, r0, s1, ...]` a step takes so many items, the last of which may be a flag.
_PERIODS = (3, 4)
_ROWS_TRIED = 256
_MOST_NAMES = 4096
_ARRAY_KEYS = {"shape", "dtype", "data", "values"}


def plainly(tree: Tree) -> Tree:
    """A tree, or each item of a list, in its plain form."""
    if rewrite := _rewrite_for(tree):
        return rewrite(tree)
    return rewritten(tree) if isinstance(tree, list) and tree else tree


def rewritten(cells: list[Tree]) -> list[Tree]:
    """Like cells in their plain form. A few of them show how they are spelled."""
    some = {id(cell): cell for cell in some_of(cells)}
    if (rewrite := next(filter(None, map(_rewrite_for, some.values())), None)) is None:
        return cells
    return [cell if (plain := rewrite(cell)) is None else plain for cell in cells]


def _rewrite_for(tree: Tree) -> Rewrite | None:
    """The rewrite that applies to a tree, if any does."""
    rewrites = (
        _rows_under_a_header,
        _names_beside_rows,
        _pairs_of_name_and_value,
        _rows_of_name_and_value,
        _spelled_columns,
        _owners_in_names,
        _fields_in_turn,
        _steps_and_final_observation,
        _linked_steps,
    )
    return next((rewrite for rewrite in rewrites if rewrite(tree) is not None), None)


def _rows_under_a_header(tree: Tree) -> Table | None:
    """`[["obs", "reward"], [0.5, 1.0], ...]`"""
    if not isinstance(tree, list) or len(tree) < 2 or (names := _names(tree[0])) is None:
        return None
    return _by_name(names, tree[1:])


def _names_beside_rows(tree: Tree) -> Table | None:
    """`{"columns": ["obs", "reward"], "data": rows}`, as pandas' `orient="split"` writes it."""
    table = fields_of(tree) if isinstance(tree, dict | Instance) else {}
    for header, cells in table.items():
        if (names := _names(cells)) is None:
            continue
        for key, rows in table.items():
            if key != header and (columns := _by_name(names, rows)):
                return {**columns, **{k: v for k, v in table.items() if k not in (header, key)}}
    return None


def _pairs_of_name_and_value(tree: Tree) -> Table | None:
    """`[("obs", observations), ("reward", rewards)]`, as `dict.items()` gives them."""
    if not isinstance(tree, list | tuple) or len(tree) > 2 * MOST_FIELDS:
        return None
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in tree):
        return None
    return dict(tree) if _names([name for name, _ in tree]) else None


def _rows_of_name_and_value(tree: Tree) -> Table | None:
    """A long table, with a row for each quantity of each step: `step, name, value`."""
    table = fields_of(tree) if isinstance(tree, dict) else {}
    values = table.get("value")
    if not isinstance(values, np.ndarray):
        return None
    for labels in table.values():
        is_text = isinstance(labels, np.ndarray) and labels.dtype.kind in "UTO"
        if is_text and labels.shape == values.shape[:1] and _names(_distinct(labels[:_ROWS_TRIED])):
            return {name: values[labels == name] for name in _distinct(labels)}
    return None


def _spelled_columns(tree: Tree) -> Table | None:
    """Columns that are each a dict by step, `(step, value)` pairs, or a shape with data."""
    if not isinstance(tree, dict) or not any(isinstance(p, dict | list) for p in tree.values()):
        return None
    reward = next((part for key, part in tree.items() if role_of(key) is Role.REWARD), None)
    for spelling in (_by_step, _in_pairs, _with_shape):
        if spelling(reward) is not None:
            plain = {key: spelling(part) for key, part in tree.items()}
            return {key: tree[key] if cells is None else cells for key, cells in plain.items()}
    return None


def _by_step(column: Tree) -> list[Tree] | None:
    """`{0: first, 1: second, ...}`, with more entries than a game has players."""
    if not isinstance(column, dict) or len(column) <= MOST_FIELDS:
        return None
    return list(column.values()) if list(column) == list(range(len(column))) else None


def _in_pairs(column: Tree) -> list[Tree] | None:
    """`[(0, first), (1, second), ...]`, as a logger keeps them."""
    if not isinstance(column, list) or len(column) <= MOST_FIELDS:
        return None
    if not all(isinstance(p, tuple | list) and len(p) == 2 and type(p[0]) is int for p in column):
        return None
    is_rising = all(first[0] < second[0] for first, second in pairwise(column))
    return [cell for _, cell in column] if is_rising else None


def _with_shape(column: Tree) -> np.ndarray | None:
    """`{"shape": [200, 4], "data": [...]}`, as JSON has no arrays."""
    if not isinstance(column, dict) or not {"shape"} < column.keys() <= _ARRAY_KEYS:
        return None
    try:
        values = np.asarray(column.get("data", column.get("values"))).reshape(column["shape"])
    except (TypeError, ValueError):  # The two disagree, and the checks will say how.
        return None
    return values if values.dtype.kind in "biuf" else None


def _owners_in_names(tree: Tree) -> Table | None:
    """`{"red_obs": ..., "blue_obs": ...}` or `obs_1`, `obs_2`, each with its own reward."""
    table = fields_of(tree) if isinstance(tree, dict | Instance) else {}
    rewards = [match for key in table if isinstance(key, str) and (match := _REWARD.fullmatch(key))]
    heads, tails = ({match[side] for match in rewards} for side in (1, 2))
    if len(heads) == len(tails) or min(len(heads), len(tails)) > 1:
        return None
    is_in_front = len(heads) > 1
    owned: dict[str, dict[str, Tree]] = {mark: {} for mark in {"", *heads, *tails}}
    marks = sorted(heads if is_in_front else tails, key=len, reverse=True)
    shared: dict[Any, Tree] = {}
    for key, part in table.items():
        has_mark = str(key).startswith if is_in_front else str(key).endswith
        if (mark := next(filter(has_mark, marks), None)) is None:
            shared[key] = part
        else:
            name = str(key).removeprefix(mark) if is_in_front else str(key).removesuffix(mark)
            owned[mark][name] = part
    # `reward_ctrl` has no action of its own, and `prev_reward` belongs to the same agent.
    if any(map(is_shifted, marks)) or not all(_has_main_names(list(owned[m])) for m in marks):
        return None
    if len({frozenset(map(hinted_role, owned[mark])) & {*MAIN_ROLES} for mark in marks}) > 1:
        return None
    others = {name for mark in marks if mark for name in owned[mark]}
    shared |= {name: owned[""].pop(name) for name in list(owned[""]) if name not in others}
    in_order = sorted(marks, key=lambda mark: (len(mark), mark))
    owners = {mark.strip(_SEPARATORS) or "0": owned[mark] for mark in in_order}
    is_numbered = all(map(str.isdecimal, owners))
    return {**shared, "parts": owners} if is_numbered else {**shared, **owners}


def _fields_in_turn(tree: Tree) -> tuple[Tree, ...] | None:
    """`[s0, a0, r0, s1, a1, r1, ...]`, as textbooks write a trajectory."""
    if not isinstance(tree, list):
        return None
    if len(tree) <= MOST_FIELDS and (row_count(dict(enumerate(tree))) or 0) > len(tree):
        return None  # They are columns.
    kinds = [(type(item), getattr(item, "shape", ())) for item in tree[: 4 * MOST_FIELDS]]
    for period in _PERIODS:
        is_periodic = len(kinds) >= 2 * period and kinds[period:] == kinds[:-period]
        if is_periodic and len(set(kinds)) > 1 and len(tree) % period <= 1:
            return tuple(tree[start::period] for start in range(period))
    return None


def _steps_and_final_observation(tree: Tree) -> list[Tree] | None:
    """`[(s0, a0, r0), (s1, a1, r1), s2]`"""
    if not isinstance(tree, list) or len(tree) < 2 or not isinstance(tree[-1], np.ndarray):
        return None
    step = tree[-2]
    if (
        not isinstance(step, tuple)
        or len(step) < 2
        or getattr(step[0], "shape", ()) != tree[-1].shape
    ):
        return None
    return [*tree[:-1], (tree[-1], *[None] * (len(step) - 1))]


def _linked_steps(tree: Tree) -> list[Tree] | None:
    """A step that holds the next one, which holds the one after it, and so on."""
    step = fields_of(tree) if isinstance(tree, dict | Instance) else {}
    links = (key for key, part in step.items() if isinstance(_only(part), dict | Instance))
    link = next((key for key in links if fields_of(_only(step[key])).keys() == step.keys()), None)
    if link is None or not _has_main_names(list(map(str, step))):
        return None
    steps = []
    while step:
        steps.append({key: part for key, part in step.items() if key != link})
        if isinstance(following := _only(step.get(link)), list) and following:
            return None  # It is a tree, and not a chain.
        step = fields_of(following)
    return steps[::-1] if re.search("prev|parent", str(link)) else steps


def _only(part: Tree) -> Tree:
    return part[0] if isinstance(part, list) and len(part) == 1 else part


def _names(cells: Tree) -> list[str] | None:
    """The cells as the names of columns, if they are distinct texts that tell of RL data."""
    if (
        isinstance(cells, np.ndarray | LazyArray)
        and cells.dtype.kind in "SUTO"
        and len(cells.shape) == 1
    ):
        cells = whole(cells).tolist() if len(cells) <= _MOST_NAMES else None
    if not isinstance(cells, list | tuple) or not all(isinstance(c, str | bytes) for c in cells):
        return None
    names = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
    return names if len(set(names)) == len(names) and _has_main_names(names) else None


def _distinct(labels: np.ndarray) -> list[str]:
    return list(dict.fromkeys(map(str, labels)))


def _has_main_names(names: Sequence[str]) -> bool:
    roles: set[Role | None] = set(map(hinted_role, names))
    return len(roles.intersection(MAIN_ROLES)) > 1


def _by_name(names: Sequence[str], rows: Tree) -> Table | None:
    """The columns of rows that each have a cell for every name; else `None`."""
    if isinstance(rows, np.ndarray) and rows.ndim > 1 and rows.shape[-1] == len(names):
        return {name: rows[..., index] for index, name in enumerate(names)}
    if isinstance(rows, LazyArray) and rows.shape[1:][-1:] == (len(names),):
        return _by_name(names, whole(rows))
    if not isinstance(rows, list) or not rows:
        return None
    if not all(
        isinstance(row, list | tuple | np.ndarray) and len(row) == len(names) for row in rows
    ):
        return None
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}
