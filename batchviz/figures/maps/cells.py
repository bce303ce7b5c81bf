"""The cells of a map: a row for each track shown, and a column for each bin of time."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchviz.figures import style
from batchviz.figures.maps.colouring import Colouring
from batchviz.model.tracks import Tracks

# A bin is two pixels wide or more, and a map with many rows has fewer bins, to stay small.
_MOST_BINS, _MOST_CELLS = 512, 12_288
# The steps that one view reads, in a few milliseconds. Past this, cells are sampled.
_MOST_STEPS_READ = 1 << 16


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
    def slots_read(self) -> int:
        """How many of a cell's slots are read: all, or an even sample."""
        cell_count = len(self.shown) * (len(self.edges) - 1)
        return min(self.bin_width, _MOST_STEPS_READ * self.detail // cell_count)

    @cached_property
    def steps(self) -> np.ndarray:
        """(rows, bins, slots_read) the steps that are read, and -1 in slots that hold none."""
        offsets = np.arange(self.slots_read) * self.bin_width // self.slots_read
        times = self.edges[:-1, None] + offsets
        steps = self.tracks.steps_in(self.shown[:, None, None] * self.tracks.width + times)
        return np.where(times < self.times[1], steps, -1)

    def read(self, colouring: Colouring) -> np.ndarray:
        """Return the number at each of `steps`; NaN where there is no step or no finite number."""
        values, held = np.full(self.steps.shape, np.nan), self.steps >= 0
        values[held] = colouring.at(self.steps[held])
        values[np.isinf(values)] = np.nan
        return values

    def curve(self, values: np.ndarray) -> style.Trace:
        """Return one row of what `read` gave as a line, through the extremes of each bin."""
        x, y = (self.edges[:-1] + self.edges[1:] - 1) / 2, values[:, 0]
        if self.bin_width > 1:
            extremes = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
            x, y = x.repeat(2), np.column_stack(extremes).ravel()
        points = {"type": "scatter", "mode": "lines", "x": style.packed(x), "y": style.packed(y)}
        return points | {"line": {"color": style.BLUE, "width": 1.3}}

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


def means(values: np.ndarray) -> np.ndarray:
    """Return the means along the last axis, without NaN; NaN where there is nothing else."""
    with np.errstate(all="ignore"):
        return np.nansum(values, axis=-1) / np.count_nonzero(~np.isnan(values), axis=-1)


def firsts(values: np.ndarray) -> np.ndarray:
    """Return the first number along the last axis that is not NaN."""
    first = np.argmax(~np.isnan(values), axis=-1)
    return np.take_along_axis(values, first[..., None], axis=-1)[..., 0]
