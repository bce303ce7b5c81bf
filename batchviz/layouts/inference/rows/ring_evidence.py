"""What the data says of a ring: whether its last slots were ever written, and where it wrapped."""

import math
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from batchviz.layouts.frames import evidence
from batchviz.layouts.inference.sample import Field, budget_for, is_usable
from batchviz.model import Column, Ragged, Role
from batchviz.model.roles import FLAGS

_ROWS_TRIED = 64
# In fewer, episode ends alone may keep the steps from following each other.
_FEWEST_ROWS = 4
_MOSTLY, _HARDLY = 0.5, 0.1


class BlankTail(NamedTuple):
    """Every slot from `start` on holds the same filler. NaN may be that, or a run that diverged."""

    start: int
    has_nan: bool = False


def blank_tail(columns: Sequence[Column], capacity: int) -> BlankTail:
    """The slots at the end that hold only filler. They start at `capacity` if there are none."""
    own, fillers = [], []
    for column in _slot_columns(columns, capacity):
        own.append(column)
        fillers.append(_filler(column.cell(capacity - 1)))
        if fillers[-1] is None:
            return BlankTail(capacity)
    # Ones are filler too, as for `not_done` or a priority, but only beside zeros.
    if len(own) < 2 or 2 * fillers.count(1) >= len(own):
        return BlankTail(capacity)
    start, chunk = 0, budget_for(own)
    for column, filler in zip(own, fillers, strict=True):
        for stop in range(capacity, start, -chunk):
            rows = np.arange(max(stop - chunk, start), stop)
            if len(written := rows[~_holds(column, rows, filler)]):
                start = int(written[-1]) + 1
                break
    return BlankTail(start, any(math.isnan(filler or 0) for filler in fillers))


def are_only_used(columns: Sequence[Column], capacity: int, oldest: int, size: int) -> bool:
    """Whether so many slots from the oldest on are written, and the rest zero, by their edges."""
    vectors, unused = _vectors(columns, capacity), capacity - size
    if not vectors or min(size, unused) < _FEWEST_ROWS:
        return False
    offsets = size + np.linspace(0, unused - 1, _ROWS_TRIED).astype(int)
    rows = (oldest + np.append([0, size - 1], offsets)) % capacity
    is_written = np.any([Field(column, rows).cells.any(axis=1) for column in vectors], axis=0)
    return bool(is_written[:2].all() and not is_written[2:].any())


def holds_only_observation(columns: Sequence[Column], capacity: int, slot: int) -> bool:
    """Whether just one column is written in a slot, as the observation after the last step is."""
    own = _slot_columns(columns, capacity)
    written = {c.keys[0]: c.role for c in own if _filler(c.cell(slot)) not in (0, 1)}
    return list(written.values()) in ([Role.OBSERVATION], [None])


def is_never_blank(columns: Sequence[Column], capacity: int, size: int) -> bool:
    """Whether a column of vectors is zero in none of the last used slots, and so not by chance."""
    rows = np.arange(max(size - _ROWS_TRIED, 0), size)
    return any(Field(c, rows).cells.any(axis=1).all() for c in _vectors(columns, capacity))


def steps_go_on(columns: Sequence[Column], capacity: int, size: int) -> bool:
    """Whether an observation and the next still follow each other across slot `size`."""
    rows = np.arange(size - 1, min(size + _ROWS_TRIED, capacity))
    return _following_share(columns, capacity, rows) > _MOSTLY


def steps_end_at(columns: Sequence[Column], capacity: int, size: int) -> bool:
    """Whether an observation and the next follow each other up to slot `size`, and not after it."""
    before = np.arange(max(size - _ROWS_TRIED, 0), size)
    after = np.arange(size, min(size + _ROWS_TRIED, capacity))
    if len(after) <= _FEWEST_ROWS or _following_share(columns, capacity, before) <= _MOSTLY:
        return False
    return _following_share(columns, capacity, after) < _HARDLY


def _following_share(columns: Sequence[Column], capacity: int, rows: np.ndarray) -> float:
    """The most that one column's numbers, zeros aside, are another's of the slot before.

    It counts entries and not slots, as a slot may hold many envs, of which some always reset.
    """
    cells = [Field(column, rows).cells for column in _vectors(columns, capacity)]
    shares = (
        np.mean((now[1:] == then[:-1])[now[1:] != 0])
        for now, then in permutations(cells, 2)
        if now.shape == then.shape and now[1:].any()
    )
    return float(max(shares, default=0))


def seam_of(columns: Sequence[Column], capacity: int) -> int:
    """The oldest slot of a full ring that was saved without its pointer; 0 if it has not wrapped.

    In one that has, the last slot leads to the first, and one unflagged slot to no other.
    """
    now, then = (
        evidence.first(columns, role) for role in (Role.OBSERVATION, Role.NEXT_OBSERVATION)
    )
    if not (now and then and now.shape == then.shape and now.shape[0] == capacity > 2):
        return 0
    if not (
        now.is_numeric and then.is_numeric and np.array_equal(then.cell(capacity - 1), now.cell(0))
    ):
        return 0
    is_break = then.fingerprints[:-1] != now.fingerprints[1:]
    for flag in columns:
        if flag.role in FLAGS and flag.row_count == capacity:
            is_break &= flag.scalars[:-1] == 0
    # A shuffled sample breaks off nearly everywhere, and a few states come again by chance.
    is_varied = 2 * len(np.unique(now.fingerprints)) > capacity
    return int(np.argmax(is_break)) + 1 if is_varied and np.count_nonzero(is_break) == 1 else 0


def _slot_columns(columns: Sequence[Column], capacity: int) -> Iterator[Column]:
    return (column for column in columns if column.shape[0] == capacity and is_usable(column))


def _vectors(columns: Sequence[Column], capacity: int) -> list[Column]:
    numeric = (column for column in _slot_columns(columns, capacity) if column.is_numeric)
    return [column for column in numeric if column.width > 1]


def _filler(cell: Any) -> float | None:
    """0 for a cell that is missing, empty or zero, NaN, or a single ±1; else `None`."""
    if not isinstance(cell, np.ndarray | np.generic) or cell.dtype.kind not in "biuf":
        return 0 if cell is None or (isinstance(cell, str) and not cell) else None
    if not cell.any():
        return 0
    if np.isnan(cell).all():
        return np.nan
    return cell.item() if cell.size == 1 and abs(cell.item()) == 1 else None


def _holds(column: Column, rows: np.ndarray, filler: float | None) -> np.ndarray:
    """For each row, whether it holds nothing but the filler."""
    cells = column.take(rows).reshape(len(rows), -1)
    if not column.is_numeric:
        return np.count_nonzero(cells.astype(bool), axis=1) == 0
    holds = (np.isnan(cells) if math.isnan(filler or 0) else cells == filler).all(axis=1)
    if isinstance(data := column.data, Ragged):  # `take` gives zeros for a cell of another shape.
        holds &= (data.type_of[rows] == data.commonest) | column.is_missing(rows)
    return holds
