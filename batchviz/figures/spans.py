"""Ranges of rows, sorted once, so that no view needs a pass over all of them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Window = tuple[int, int]


class Ranges(NamedTuple):
    """`[start, stop)` of a few things, and which each is."""

    start: np.ndarray
    stop: np.ndarray
    index: np.ndarray  # type: ignore[assignment]

    def where(self, chosen: np.ndarray) -> "Ranges":
        """Some of them."""
        return Ranges(self.start[chosen], self.stop[chosen], self.index[chosen])


class Spans:
    """Any number of ranges, which may overlap. An empty one counts as lying on its row."""

    def __init__(self, start: ArrayLike, stop: ArrayLike, index: ArrayLike | None = None) -> None:
        starts = np.asarray(start, np.int64)
        indices = np.arange(len(starts)) if index is None else np.asarray(index)
        self.all = Ranges(starts, np.maximum(starts, np.asarray(stop, np.int64)), indices)
        if (starts[1:] < starts[:-1]).any():
            self.all = self.all.where(np.argsort(starts, kind="stable"))

    def __len__(self) -> int:
        return len(self.all.start)

    def within(self, window: Window, most: int) -> Ranges | None:
        """Those that touch the window; `None` if there may be more than `most`."""
        first = np.searchsorted(self._reached, window[0], "right")
        stop = np.searchsorted(self.all.start, window[1])
        if stop - first > most:
            return None
        near = self.all.where(np.arange(first, stop))
        return near.where(np.maximum(near.stop, near.start + 1) > window[0])

    def touching(self, edges: np.ndarray) -> np.ndarray:
        """(bins,) whether any of them touches each bin."""
        begun = np.searchsorted(self.all.start, edges[1:])
        return begun > np.searchsorted(self._reached, edges[:-1], "right")

    def nearest(self, row: float) -> tuple[int, float] | None:
        """The index of the one that holds a row or lies closest to it, and how far it is."""
        place = int(np.searchsorted(self.all.start, int(row), "right"))
        near = self.all.where(np.arange(max(place - 8, 0), min(place + 1, len(self))))
        if not len(near.start):
            return None
        distance = np.maximum(np.maximum(near.start - row, row - near.stop), 0)
        best = len(distance) - 1 - int(np.argmin(distance[::-1]))
        return int(near.index[best]), float(distance[best])

    @cached_property
    def _reached(self) -> np.ndarray:
        """The furthest row that any has reached so far."""
        return np.maximum.accumulate(np.maximum(self.all.stop, self.all.start + 1))


def bin_edges(window: Window, bins: int) -> np.ndarray:
    """(bins + 1,) whole rows that part a window evenly; fewer if it has fewer rows."""
    return np.linspace(*window, min(bins, window[1] - window[0]) + 1).round().astype(np.int64)


def runs(flags: np.ndarray, edges: np.ndarray) -> Ranges:
    """The flagged bins, with neighbours joined."""
    turns = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return Ranges(edges[turns[::2]], edges[turns[1::2]], turns[::2])
