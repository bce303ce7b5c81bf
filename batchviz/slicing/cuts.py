"""What a rule produces: ranges of rows, held as arrays, or a failure."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from batchviz.slicing.geometry import Flags, Geometry, Ints
from batchviz.slicing.slices import PADDING, Runs, Slices

# Characters of a column's name in a reason. A file may hold a name that would fill the screen.
LONGEST_NAME = 120


def clamp(start: Ints, stop: Ints, length: int) -> tuple[Ints, Ints]:
    """Return the rows that Python's `[start:stop]` takes from a column of this length."""

    def inside(row: Ints) -> Ints:
        if row.min(initial=0) < 0:
            row = np.where(row < 0, np.maximum(row + length, 0), row)
        return np.minimum(row, length)

    start = inside(start)
    return start, np.maximum(start, inside(stop))


def taken(start: Ints, stop: Ints, length: int) -> Ints:
    """Return how many rows `[start:stop]` takes from a column of this length."""
    start, stop = clamp(start, stop, length)
    return stop - start


def merge(runs: Iterable[tuple[int | None, int]]) -> Runs:
    """Return the runs without the empty ones, and with adjacent ones joined."""
    merged: list[list] = []
    for start, stop in runs:
        if stop <= (start or 0):
            continue
        if merged and start is None and merged[-1][0] is None:
            merged[-1][1] += stop
        elif merged and merged[-1][0] is not None and merged[-1][1] == start:
            merged[-1][1] = stop
        else:
            merged.append([start, stop])
    return merged


@dataclass(frozen=True, eq=False)
class Pieces:
    """The ranges of rows that a rule asks for, in order. Every array has shape (pieces,).

    Attributes:
        slice: The slice that each piece is part of. A slice has one, or several if it wraps.
        start: The first row asked for, whether or not a column reaches it.
        stop: The row after the last one asked for.
        steps: What `len()` says of the piece.
        first_seq: The first sequence in the piece; None if slices carry no `seq_lens`.
        stop_seq: The sequence after the last one in the piece.
        snapped: Whether the ends were moved together, because both lay in one sequence.
    """

    slice: Ints
    start: Ints
    stop: Ints
    steps: Ints
    first_seq: Ints | None = None
    stop_seq: Ints | None = None
    snapped: Flags | None = None

    def __len__(self) -> int:
        return len(self.slice)

    def __getitem__(self, which: Any) -> Pieces:
        arrays = vars(self).items()
        return Pieces(**{name: array[which] for name, array in arrays if array is not None})

    @property
    def sequences(self) -> tuple[Ints, Ints] | None:
        """The range of sequences in each piece, if slices carry `seq_lens`."""
        if self.first_seq is None or self.stop_seq is None:
            return None
        return self.first_seq, self.stop_seq


_NONE = np.zeros(0, np.int64)
NO_PIECES = Pieces(_NONE, _NONE, _NONE, _NONE)


@dataclass(frozen=True, eq=False)
class Cuts(Slices):
    """The slices that a rule makes, each of one or more pieces.

    A rule that adds filler rows has a subclass.

    Attributes:
        geometry: The batch as it is when cut, which the pieces' rows refer to.
        pieces: The rows asked for.
    """

    geometry: Geometry
    pieces: Pieces

    def __len__(self) -> int:
        return int(self.pieces.slice[-1]) + 1 if len(self.pieces) else 0

    @cached_property
    def count(self) -> Ints:
        """What `len()` says of each slice."""
        return self.per_slice(self.pieces.steps)

    def per_slice(self, values: np.ndarray) -> np.ndarray:
        """Return each slice's sum of one value per piece; for flags, whether any is set."""
        if len(self.pieces) == len(self):
            return values
        return np.add.reduceat(values, self._first_piece, dtype=values.dtype)

    @cached_property
    def _first_piece(self) -> Ints:
        return np.flatnonzero(np.diff(self.pieces.slice, prepend=-1))

    def rows(self, length: int) -> Ints:
        """Return the rows that each slice has of a column this long."""
        return self.per_slice(taken(self.pieces.start, self.pieces.stop, length))

    def state_rows(self) -> Ints | None:
        """Return the initial states that each slice has, if it has any."""
        state = self._state_range(self.pieces)
        return None if state is None else self.per_slice(taken(*state))

    def _state_range(self, pieces: Pieces) -> tuple[Ints, Ints, int] | None:
        """Return each piece's start and stop in the state column, and that column's length."""
        length = self.geometry.state_rows
        if length is None:
            return None
        if not self.geometry.states_by_sequence:
            return pieces.start, pieces.stop, length
        if pieces.sequences is None:
            return None
        return *pieces.sequences, length

    def of_slice(self, index: int) -> Pieces:
        """Return the pieces of one slice."""
        return self.pieces[slice(*np.searchsorted(self.pieces.slice, [index, index + 1]))]

    def runs(self, index: int, length: int) -> Runs | None:
        """Return the input rows that one slice has of a column this long."""
        pieces = self.of_slice(index)
        return runs_of(pieces.start, pieces.stop, length)

    def padded_rows(self, index: int) -> Ints:
        rows: list[int] = []
        for start, stop in self.runs(index, self.geometry.extent) or []:
            rows += [PADDING] * (stop or 0) if start is None else range(start, stop or 0)
        return np.array(rows, np.int64)

    def state_runs(self, index: int) -> Runs | None:
        """Return the initial states of one slice."""
        state = self._state_range(self.of_slice(index))
        return None if state is None else runs_of(*state)

    def seq_lens(self, index: int) -> list[int] | None:
        """Return the `seq_lens` of one slice."""
        ranges, seq_lens = self.of_slice(index).sequences, self.geometry.seq_lens
        if ranges is None or seq_lens is None:
            return None
        lengths = [n for a, b in zip(*ranges, strict=True) for n in seq_lens[a:b].tolist()]
        if lengths:  # A rule that cuts a sequence short takes the difference off the last entry.
            lengths[-1] += int(self.count[index]) - sum(lengths)
        return lengths


def ranges_of(rows: Ints) -> Ints:
    """Return the ranges of consecutive rows in a list of rows, in its order: shape (n, 2)."""
    first = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
    return np.column_stack((rows[first], rows[first] + np.diff(first, append=len(rows))))


def runs_of(start: Ints, stop: Ints, length: int) -> Runs:
    """Return the runs that these ranges take from a column of this length."""
    start, stop = clamp(start, stop, length)
    return merge(zip(start.tolist(), stop.tolist(), strict=True))


def quoted(column: str) -> str:
    """Return a column's name between backticks, shortened, with control characters escaped."""
    return "`" + repr(column[:LONGEST_NAME])[1:-1].replace("`", "'") + "`"


@dataclass(eq=False)
class Failure(Exception):
    """Raised by a rule where the library would raise, or would never return.

    Attributes:
        error: The name of the library's exception; None for a loop that never ends.
        reason: One plain sentence with the numbers, without a capital or a full stop.
        culprit: The sequence to blame, if there is one.
        done: The slices handed out before the failure.
        fix: A sentence on what to change, if that is not the size.
    """

    error: str | None
    reason: str
    culprit: int | None = None
    done: Cuts | None = None
    fix: str = ""
