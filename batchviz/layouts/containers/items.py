"""What one item of a list is: a step's record, or a table with rows of its own."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from batchviz.layouts.inference import hinted_role
from batchviz.layouts.leaves import children, is_array
from batchviz.layouts.names import role_of
from batchviz.model import Instance, Role, Tree
from batchviz.model.cells import ABSENT_CELL
from batchviz.model.like_cells import Records
from batchviz.model.roles import MAIN_ROLES
from batchviz.model.tree import attributes, class_name, members

Table = Mapping[Any, Tree]

END_FLAGS = (Role.DONE, Role.TERMINATED, Role.TRUNCATED)
_MARKS = (*END_FLAGS, Role.REWARD, Role.ACTION)
# A record that is written as a list has at most so many fields.
MOST_FIELDS = 16
_STEPS = re.compile("step|transition|experience")
# The fields of dm_env's `TimeStep`, which a pickle keeps by position only.
_TIME_STEP = ("step_type", "reward", "discount", "observation")
# An object whose class is named so is a whole batch, never a step or an episode.
_WHOLE = ("Batch", "Buffer", "TensorDict")


def fields_of(item: Tree) -> Table:
    """An item's parts: by key, by attribute, or by position."""
    if isinstance(item, np.ndarray) and item.dtype == object and item.ndim == 1:
        item = list(item)
    if isinstance(item, list):
        return dict(enumerate(item)) if len(item) <= MOST_FIELDS else {}
    if isinstance(item, Instance) and item.items:  # An HDF5 group keeps single values apart.
        marks = {key: part for key, part in item.attrs.items() if role_of(key) in _MARKS}
        return {**marks, **item.items} if marks else item.items
    return members(item) or attributes(item) or children(item)


def by_role(table: Table) -> dict[Role, Tree]:
    """The parts that have usual names."""
    return {role: tree for key, tree in table.items() if (role := role_of(key))}


def by_hint(table: Table) -> dict[Role, Tree]:
    """The parts whose names suggest a role. Among usual names, only those count."""
    usual = by_role(table)
    if len(usual.keys() & MAIN_ROLES) > 1:
        return usual
    return {role: tree for key, tree in table.items() if (role := hinted_role(str(key)))} | usual


def is_whole_batch(item: Tree) -> bool:
    """Whether a library says that the item is a batch."""
    return "type" in members(item) or class_name(item).endswith(_WHOLE)


def some_of(items: Sequence[Tree]) -> list[Tree]:
    """The first, middle and last item. Two of them decide, so that one odd record does not."""
    return [items[index] for index in (0, len(items) // 2, -1)]


def are_records(items: Tree) -> bool:
    """Whether a tree is a list of steps."""
    if not isinstance(items, list | tuple) or not items:
        return False
    some = some_of(items)
    if _have_actions_of_their_own(some):
        return False
    if len({row_count(fields_of(item)) for item in some} - {None}) > 1:
        return sum(map(_has_single_mark, some)) >= 2  # Else they are tables of several lengths.
    return sum(map(is_record, some)) >= 2


def _have_actions_of_their_own(items: Sequence[Tree]) -> bool:
    """Whether items have as many actions as observations, and not all the same number.

    Then each is an episode, though it may have a single reward.
    """
    named = [by_hint(fields_of(item)) for item in items]
    actions, observations = (
        [_length(own.get(role)) or 0 for own in named] for role in (Role.ACTION, Role.OBSERVATION)
    )
    fit = all(own and more - own in (0, 1) for own, more in zip(actions, observations, strict=True))
    return fit and len(set(actions)) > 1


def is_record(item: Tree) -> bool:
    """Whether a list's item is one step.

    Its flag, reward or action decides, by being a single value. An item with none of them is a step
    unless it holds a table, or is one.
    """
    is_declared = "type" in members(item) or class_name(item).endswith(("Batch", "Buffer"))
    if is_declared or class_name(item).endswith("Episode") or not (fields := fields_of(item)):
        return False
    if any(_are_whole_steps(str(key), part) for key, part in fields.items()):
        return False
    named = by_hint(fields)
    if named.keys() & _MARKS:
        return _has_single_mark(item)
    parts = list(fields.values())
    has_table = any(
        by_role(fields_of(p)) and not _has_single_mark(p)
        for p in parts
        if isinstance(p, dict | Instance)
    )
    if has_table and (not isinstance(item, list | tuple) or all(map(_length, parts))):
        return False
    if isinstance(item, list | np.ndarray):
        # A list of like things is a vector, or a list of steps.
        return len({(type(part), _length(part)) for part in parts}) > 1 and not _is_table(fields)
    if len(parts) == 1:
        return Role.OBSERVATION in named or not _length(parts[0])
    return not _is_table(fields)


def row_count(table: Table) -> int | None:
    """The length that most parts have, give or take a final row; `None` if they share none."""
    lengths = Counter(length for part in table.values() for length in _possible_lengths(part))
    shared = {n: lengths[n] + lengths[n + 1] for n in lengths if n}
    rows = max(shared, key=shared.__getitem__, default=0)
    return rows if rows and shared[rows] >= 2 and 2 * shared[rows] > len(table) else None


def transposed(records: Sequence[Tree]) -> dict[Any, list[Tree]]:
    """The records as one list of cells for each key. Where one lacks it, the cell is absent."""
    if isinstance(records, Records) and fields_of(records[0]):
        return dict(records.fields)
    if set(map(type, records)) == {tuple} and len(set(map(len, records))) == 1:
        return dict(enumerate(map(list, zip(*records, strict=True))))
    tables = list(map(fields_of, records))
    keys = dict.fromkeys(chain.from_iterable(tables))
    return {key: [table.get(key, ABSENT_CELL) for table in tables] for key in keys}


def unwrapped(steps: dict[Any, list[Tree]]) -> Table:
    """The columns of records, where each wraps its transition, as with a priority beside it."""
    firsts = {key: cells[0] for key, cells in steps.items()}
    nested = [key for key, cell in firsts.items() if len(fields_of(cell)) > len(MAIN_ROLES)]
    if len(nested) != 1 or by_role(steps).keys() & MAIN_ROLES:
        return steps
    (key,) = nested
    if not is_record(firsts[key]) or not all(np.isscalar(firsts[k]) for k in steps if k != key):
        return steps
    inner = transposed(steps[key])
    if len({type(cells[0]) for cells in inner.values()}) == 1 and not by_hint(inner):
        return steps
    # The positions in an entry are not those in its transition.
    return inner | {f"entry[{other!r}]": cells for other, cells in steps.items() if other != key}


def as_table(item: Tree) -> Table:
    """An episode or a batch as columns, also where it is, or holds, a list of steps."""
    if are_records(item) and not is_record(item):
        return transposed(item)
    table = dict(fields_of(item))
    if (key := _key_of_steps(table)) is not None:
        steps = transposed(table.pop(key))
        if 0 in steps and class_name(fields_of(item)[key][0]) == "TimeStep":
            steps = dict(zip(_TIME_STEP, steps.values(), strict=False))
        return {**table, **steps}
    return table


def as_tables(items: Sequence[Tree]) -> Sequence[Table]:
    """`as_table` of each item. Lists that begin like the first list of steps are such lists too."""

    def beginning(item: Tree) -> tuple[type, ...] | None:
        if not isinstance(item, list) or not item:
            return None
        return type(item[0]), *map(type, fields_of(item[0]).values())

    if hold_only_arrays(items):
        return items
    of_steps = beginning(items[0]) if are_records(items[0]) and not is_record(items[0]) else None
    return [
        transposed(item) if of_steps and beginning(item) == of_steps else as_table(item)
        for item in items
    ]


def hold_only_arrays(items: Sequence[Tree]) -> bool:
    """Whether the items are known to be dicts with the same keys, and an array under each."""
    if not isinstance(items, Records) or not isinstance(items[0], dict):
        return False
    if any(getattr(first, "dtype", "O") == "O" for first in items[0].values()):
        return False
    return all(set(map(type, cells)) == {np.ndarray} for cells in items.fields.values())


def _key_of_steps(table: Table) -> Any:
    """The key of the one list of whole steps among an item's parts; else `None`."""
    keys = [key for key, part in table.items() if _are_whole_steps(str(key), part)]
    return keys[0] if len(keys) == 1 else None


def _are_whole_steps(key: str, part: Tree) -> bool:
    may_be_steps = not key.isdecimal() and hinted_role(key) in (None, Role.STEP_NUMBER)
    if not (may_be_steps and isinstance(part, list) and part):
        return False
    last = part[-1]
    is_named = len(by_hint(members(last) or attributes(last)).keys() & MAIN_ROLES) > 1
    return is_named or (isinstance(last, tuple | Instance) and bool(_STEPS.search(key)))


def _has_single_mark(item: Tree) -> bool:
    named = by_hint(fields_of(item))
    marks = [named[role] for role in _MARKS if role in named]
    if not marks:
        return False
    mark = next(iter(marks[0].values()), None) if isinstance(marks[0], dict) else marks[0]
    if isinstance(mark, list | tuple):  # `[r]`, beside an observation that is no list of one.
        return len(mark) == 1 and (_length(named.get(Role.OBSERVATION)) or 0) > 1
    return not isinstance(mark, dict) and math.prod(getattr(mark, "shape", ())) == 1


def _is_table(fields: Table) -> bool:
    """Whether parts of one length are columns, and not vectors that happen to be as wide."""
    if (row_count(fields) or 0) < 2:
        return False
    singles = sum(not _length(part) and not fields_of(part) for part in fields.values())
    depths = [_depth(part) for part in fields.values() if _length(part)]
    if singles > 1:  # A step's reward and flag; or an episode's totals, beside its own rewards.
        return depths.count(1) > 1 and max(depths) > 1
    return len(set(depths)) > 1 or len(fields) > 2


def _possible_lengths(part: Tree) -> set[int | None]:
    """A tuple of arrays may hold a cell for each step, or a column for each part of a Tuple."""
    is_nest = isinstance(part, tuple) and part and is_array(part[0])
    return {_length(part), *([_length(part[0])] if is_nest else [])}


def _length(part: Tree) -> int | None:
    """A part's first axis; of a dict, that of its first leaf."""
    while isinstance(part, dict) and part:
        part = next(iter(part.values()))
    return len(part) if isinstance(part, list | tuple) or is_array(part) else None


def _depth(part: Tree) -> int:
    if isinstance(part, dict | list | tuple) and part:
        first = next(iter(part.values() if isinstance(part, dict) else part))
        return (not isinstance(part, dict)) + _depth(first)
    return len(getattr(part, "shape", ()))
