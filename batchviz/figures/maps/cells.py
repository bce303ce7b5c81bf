"""The cells of a map: a row for each track shown, and a column for each bin of time."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchviz.figures.maps.colouring import Colouring
from batchviz.model.tracks import Tracks

# A bin is two pixels wide or more, and a map with many rows has fewer bins, to stay small.
_MOST_BINS, _MOST_CELLS = 512, 12_288
# The steps that one view reads, in a few milliseconds. Past this, cells are sampled.
_MOST_STEPS_READ = 1 << 17


@dataclass(frozen=True, eq=False)
class Cells:
    """Bins are equally wide, so that none looks darker for holding one step more.

    Attributes:
        shown: (rows,) the track in each row.
        times: `[start, stop)` of the time in view.
        detail: How many times more bins than a screenful there may be.
    """

    tracks: Tracks
    shown: np.ndarray
    times: tuple[int, int]
    detail: int = 1

    @cached_property
    def bin_width(self) -> int:
        """How many slots of a track one cell covers."""
        bins = min(_MOST_BINS, _MOST_CELLS // len(self.shown)) * self.detail
        return math.ceil((self.times[1] - self.times[0]) / bins)

    @cached_property
    def edges(self) -> np.ndarray:
        """(bins + 1,) the times between the bins. The last bin may be short."""
        return np.append(np.arange(*self.times, self.bin_width), self.times[1])

    @cached_property
    def counts(self) -> np.ndarray:
        """(rows, bins) how many steps each cell holds."""
        return np.diff(self._positions, axis=1)

    @cached_property
    def steps_read(self) -> int:
        """How many of a cell's steps are read at most. Under `bin_width`, they are a sample."""
        cells_with_steps = max(int(np.count_nonzero(self.counts)), 1)
        return min(self.bin_width, _MOST_STEPS_READ * self.detail // cells_with_steps)

    def means(self, colouring: Colouring) -> np.ndarray:
        """Return (rows, bins) the mean of each cell's finite numbers; NaN where it has none."""
        values = self._read(colouring)
        with np.errstate(all="ignore"):
            return self._placed(np.nansum(values, axis=1) / (~np.isnan(values)).sum(axis=1))

    def firsts(self, colouring: Colouring) -> np.ndarray:
        """Return (rows, bins) each cell's first finite number; NaN where it has none."""
        values = self._read(colouring)
        return self._placed(values[np.arange(len(values)), np.argmax(~np.isnan(values), axis=1)])

    def extremes(self, colouring: Colouring) -> tuple[np.ndarray, np.ndarray]:
        """Return the times and numbers of the first row: each step's, or each bin's extremes."""
        values = self._read(colouring)
        x = (self.edges[:-1] + self.edges[1:] - 1) / 2
        y = self._placed(np.fmin.reduce(values, axis=1))[0]
        if self.bin_width > 1:
            greatest = self._placed(np.fmax.reduce(values, axis=1))[0]
            x, y = x.repeat(2), np.column_stack([y, greatest]).ravel()
        return x, y

    def holding(self, slots: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Return (rows, bins) whether any of the ascending `slots` lies between these times."""
        before = np.searchsorted(slots, self.shown[:, None] * self.tracks.width + edges)
        return np.diff(before, axis=1) > 0

    def places(self, slots: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the row and the time of each ascending slot in view; `None` if over `most`."""
        origins = self.shown * self.tracks.width
        first, stop = (np.searchsorted(slots, origins + time) for time in self.times)
        if (stop - first).sum() > most:
            return None
        rows = np.arange(len(self.shown)).repeat(stop - first)
        found = np.concatenate([slots[a:b] for a, b in zip(first, stop, strict=True)])
        return rows, found - origins[rows]

    @cached_property
    def _positions(self) -> np.ndarray:
        """(rows, bins + 1) the position of the first step at or after each edge."""
        slots = self.shown[:, None] * self.tracks.width + self.edges
        return self.tracks.slots.steps_before(slots.ravel()).reshape(slots.shape)

    def _read(self, colouring: Colouring) -> np.ndarray:
        """Return (cells with steps, steps_read) the numbers of evenly spaced steps of each cell.

        NaN stands for a number that is not finite, and fills up a cell that has fewer steps.
        """
        has_steps = self.counts > 0
        first, count = self._positions[:, :-1][has_steps, None], self.counts[has_steps, None]
        offsets = np.arange(self.steps_read) * np.maximum(count, self.steps_read) // self.steps_read
        is_held = offsets < count
        positions, order = (first + offsets)[is_held], self.tracks.order
        values = np.full(offsets.shape, np.nan)
        values[is_held] = colouring.at(positions if order is None else order[positions])
        values[np.isinf(values)] = np.nan
        return values

    def _placed(self, numbers: np.ndarray) -> np.ndarray:
        """Return (rows, bins) the numbers of the cells with steps, and NaN in the others."""
        placed = np.full(self.counts.shape, np.nan)
        placed[self.counts > 0] = numbers
        return placed
