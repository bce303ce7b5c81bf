"""Ranges of rows, sorted once, so that no view needs a pass over all of them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Window = tuple[int, int]

# The range that holds a row is looked for among this many that begin before it.
_MOST_OVERLAPPING = 8


class RowRanges(NamedTuple):
    """Ranges of rows as parallel arrays: `[start, stop)`, and what each belongs to."""

    start: np.ndarray
    stop: np.ndarray
    index: np.ndarray  # type: ignore[assignment]

    def where(self, chosen: np.ndarray) -> "RowRanges":
        """Return the ranges that a mask or an array of positions chooses."""
        return RowRanges(self.start[chosen], self.stop[chosen], self.index[chosen])


class Spans:
    """Any number of ranges, which may overlap. An empty one counts as lying on its row."""

    def __init__(self, start: ArrayLike, stop: ArrayLike, index: ArrayLike | None = None) -> None:
        starts = np.asarray(start, np.int64)
        indices = np.arange(len(starts)) if index is None else np.asarray(index)
        self.all = RowRanges(starts, np.maximum(starts, np.asarray(stop, np.int64)), indices)
        if (starts[1:] < starts[:-1]).any():
            self.all = self.all.where(np.argsort(starts, kind="stable"))

    def __len__(self) -> int:
        return len(self.all.start)

    def within(self, window: Window, most: int) -> RowRanges | None:
        """Return the ranges that touch the window; `None` if there may be more than `most`."""
        first = np.searchsorted(self._reached, window[0], "right")
        stop = np.searchsorted(self.all.start, window[1])
        if stop - first > most:
            return None
        near = self.all.where(np.arange(first, stop))
        return near.where(np.maximum(near.stop, near.start + 1) > window[0])

    def touching(self, edges: np.ndarray) -> np.ndarray:
        """Return (bins,) whether any range touches each bin between these edges."""
        begun = np.searchsorted(self.all.start, edges[1:])
        return begun > np.searchsorted(self._reached, edges[:-1], "right")

    def nearest(self, row: float) -> tuple[int, float] | None:
        """Return the index of the range closest to a row, and the distance; on a tie, the later."""
        place = int(np.searchsorted(self.all.start, int(row), "right"))
        near = self.all.where(
            np.arange(max(place - _MOST_OVERLAPPING, 0), min(place + 1, len(self)))
        )
        if not len(near.start):
            return None
        distance = np.maximum(np.maximum(near.start - row, row - near.stop), 0)
        best = np.flatnonzero(distance == distance.min())[-1]
        return int(near.index[best]), float(distance[best])

    @cached_property
    def _reached(self) -> np.ndarray:
        """For each range, the largest `stop` of it and those before it, which can be searched."""
        return np.maximum.accumulate(np.maximum(self.all.stop, self.all.start + 1))


def bin_edges(window: Window, bins: int) -> np.ndarray:
    """Return (bins + 1,) rows that divide a window evenly; fewer if it has fewer rows."""
    return np.linspace(*window, min(bins, window[1] - window[0]) + 1).round().astype(np.int64)


def runs(flags: np.ndarray, edges: np.ndarray) -> RowRanges:
    """Return the rows of the bins that are true, with neighbouring bins joined."""
    turns = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return RowRanges(edges[turns[::2]], edges[turns[1::2]], turns[::2])
