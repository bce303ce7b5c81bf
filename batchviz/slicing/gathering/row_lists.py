"""The rows that a trainer takes, one after another. A *position* is a place in such a list."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchviz.slicing.gathering.shuffle import shuffled
from batchviz.slicing.geometry import Ints, SlicingError

# Rows that are spelled out one by one take 8 bytes each, and a few times that to work with.
MAX_LISTED = 50_000_000


def check_listed(rows: int) -> None:
    """Raise `SlicingError` if so many rows are too many to spell out."""
    if rows > MAX_LISTED:
        raise SlicingError(f"That lists {rows:,} rows; the limit is {MAX_LISTED:,}.")


def listed_range(start: int, stop: int) -> Ints:
    """Return `np.arange(start, stop)`, or refuse if that is too long."""
    check_listed(stop - start)
    return np.arange(start, stop)


class RowList(ABC):
    """A list of rows of a batch. It may hold a row several times, or not at all."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def rows_at(self, positions: Ints) -> Ints:
        """Return the row at each position."""

    @abstractmethod
    def first_positions(self, rows: Ints) -> Ints:
        """Return where each row first comes in the list; -1 if it never does."""

    @abstractmethod
    def jumps(self, most: int) -> Ints | None:
        """Return positions among which are all whose row does not follow the one before it.

        Return None instead if there are more than `most` of them.
        """

    @abstractmethod
    def uses(self, rows: Ints) -> Ints:
        """Return how often each row is in the list."""

    @abstractmethod
    def unused(self) -> Ints:
        """Return the batch's rows that are not in the list, in ascending order."""

    @abstractmethod
    def used_more_than(self, times: int) -> Ints:
        """Return the rows that are in the list more often than this, in ascending order."""


@dataclass(frozen=True, eq=False)
class Listed(RowList):
    """Rows that are spelled out.

    Attributes:
        rows: The list.
        total: The batch's rows. Every row in the list is below this.
    """

    rows: Ints
    total: int

    def __len__(self) -> int:
        return len(self.rows)

    def rows_at(self, positions: Ints) -> Ints:
        return self.rows[positions]

    def first_positions(self, rows: Ints) -> Ints:
        return np.where(self._uses[rows] > 0, self._first_positions[rows], -1)

    def jumps(self, most: int) -> Ints | None:
        is_jump = np.diff(self.rows) != 1
        return np.flatnonzero(is_jump) + 1 if np.count_nonzero(is_jump) <= most else None

    def uses(self, rows: Ints) -> Ints:
        return self._uses[rows]

    def unused(self) -> Ints:
        return np.flatnonzero(self._uses == 0)

    def used_more_than(self, times: int) -> Ints:
        return np.flatnonzero(self._uses > times)

    @cached_property
    def _uses(self) -> Ints:
        return np.bincount(self.rows, minlength=self.total)

    @cached_property
    def _first_positions(self) -> Ints:
        first = np.full(self.total, len(self))
        np.minimum.at(first, self.rows, np.arange(len(self)))
        return first


@dataclass(frozen=True, eq=False)
class Passes(RowList):
    """Equal passes over a batch, each of which takes a row at most once. No row is stored.

    A trainer numbers the rows in its own way, and a pass takes its indices from 0 to `taken`.

    Attributes:
        total: The batch's rows.
        taken: How many of them a pass takes.
        passes: How many passes there are.
        first: The index at which a pass starts, wrapping round at the end.
        is_shuffled: Whether a pass takes its indices in the order of the example shuffle.
        interleave: Consecutive indices go to this many equal parts of the batch in turn. A trainer
            that counts in time order has a part for each env, if they are stored env by env.
    """

    total: int
    taken: int
    passes: int = 1
    first: int = 0
    is_shuffled: bool = False
    interleave: int = 1

    def __len__(self) -> int:
        return self.taken * self.passes

    def rows_at(self, positions: Ints) -> Ints:
        indices = (positions + self.first) % max(self.taken, 1)
        if self.is_shuffled:
            indices = shuffled(indices, self.taken)
        return transposed(indices, self.interleave, self.total)

    def first_positions(self, rows: Ints) -> Ints:
        is_taken = self.uses(rows) > 0
        indices = self._indices(rows[is_taken])
        if self.is_shuffled:
            indices = shuffled(indices, self.taken, inverse=True)
        positions = np.full(len(rows), -1)
        positions[is_taken] = (indices - self.first) % max(self.taken, 1)
        return positions

    def jumps(self, most: int) -> Ints | None:
        if self.is_shuffled or 1 < self.interleave < self.total:
            return listed_range(0, len(self)) if len(self) <= most else None
        starts = np.arange(self.passes) * self.taken
        return np.union1d(starts, starts + self.taken - self.first)

    def uses(self, rows: Ints) -> Ints:
        return np.where(self._indices(rows) < self.taken, self.passes, 0)

    def unused(self) -> Ints:
        indices = listed_range(self.taken if self.passes else 0, self.total)
        return np.sort(transposed(indices, self.interleave, self.total))

    def used_more_than(self, times: int) -> Ints:
        indices = listed_range(0, self.taken if self.passes > times else 0)
        return np.sort(transposed(indices, self.interleave, self.total))

    def _indices(self, rows: Ints) -> Ints:
        return transposed(rows, self.total // self.interleave, self.total)


def transposed(indices: Ints, width: int, total: int) -> Ints:
    """Return where the cells of a table of this width lie once it is transposed and flattened."""
    if width in (0, 1, total):
        return indices
    line, column = np.divmod(indices, width)
    return column * (total // width) + line
