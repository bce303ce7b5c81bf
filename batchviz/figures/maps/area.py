"""The part of a map that is in view, and which of its tracks get a row on the screen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from batchviz.figures.spans import Window, bin_edges
from batchviz.model.tracks import Tracks

# At five pixels each, more rows would push the rest of the page off the screen.
MOST_ROWS = 64
# Of a finding with more places than this in the tracks in view, evenly spaced ones pick the rows.
_MOST_PLACES_READ = 20_000


class Area(NamedTuple):
    """`[start, stop)` of the times and of the tracks in view."""

    times: Window
    tracks: Window


def fitted(area: Area | None, tracks: Tracks) -> Area:
    """Return the area, moved and trimmed to what the tracks have; by default, all of them.

    It holds at least as many tracks as there are rows, so that the map keeps its height.
    """
    if area is None:
        return Area((0, tracks.width), (0, tracks.count))
    return Area(_within(area.times, tracks.width, 1), _within(area.tracks, tracks.count, MOST_ROWS))


def _within(window: Window, extent: int, least: int) -> Window:
    length = min(max(window[1] - window[0], least), extent)
    start = min(max(window[0], 0), extent - length)
    return start, start + length


def shown_tracks(area: Area, width: int, wanted: Sequence[np.ndarray]) -> np.ndarray:
    """Return (rows,) the track that each row shows.

    With more tracks in view than rows, a row stands for a band of them and shows one: the first
    that has a wanted slot in view, or else the band's first.

    Args:
        wanted: Arrays of ascending slots, the most important array first.
    """
    bands = bin_edges(area.tracks, MOST_ROWS)
    shown = bands[:-1].copy()
    for slots in reversed(wanted):
        first, stop = np.searchsorted(slots, [bands[0] * width, bands[-1] * width])
        every = (stop - first) // _MOST_PLACES_READ + 1
        track, time = np.divmod(slots[first:stop:every], width)
        track = track[(time >= area.times[0]) & (time < area.times[1])]
        rows, earliest = np.unique(np.searchsorted(bands, track, "right") - 1, return_index=True)
        shown[rows] = track[earliest]
    return shown
