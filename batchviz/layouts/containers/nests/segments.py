"""A nest's leaves cut into segments: the envs, agents or episodes, whose steps follow each other.

One step axis is time, and each combination of the others is a segment.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from batchviz.layouts.containers.nests.axes import (
    Sizes,
    fitted,
    odd_axes,
    stacked,
    time_axis,
)
from batchviz.layouts.containers.nests.fields import column_keys, role_in
from batchviz.layouts.containers.nests.walking import Leaf
from batchviz.layouts.leaves import Keys
from batchviz.model import Role, Tree
from batchviz.model.schema import Decision

Columns = dict[Keys, list[Tree]]
"""For each column, its rows in each segment."""


@dataclass(frozen=True)
class Segments:
    """A nest under one guess at its step axes.

    Attributes:
        time: Which step axis is time, and why.
        widths: For each container along time, how many segments lie side by side in it.
        is_grid: Whether the segments can lie on one time axis.
        rest: The leaves that are in no column.
    """

    columns: Columns
    time: Decision
    widths: list[int]
    is_grid: bool
    rest: list[Leaf]


def cut(leaves: Sequence[Leaf], sizes: Sizes) -> Segments:
    """The segments of a nest whose steps are numbered by axes of these sizes."""
    depth = len(sizes)
    kept = {leaf: own for leaf in leaves if (own := fitted(leaf, sizes))}
    decision = Decision(*time_axis(list(kept.values()), sizes))
    time = decision.value
    kept = {leaf: own for leaf, own in kept.items() if odd_axes(own, sizes) in ([], [time])}
    anchor = next(leaf for leaf in kept.values() if not odd_axes(leaf, sizes))
    widths = _widths(anchor, depth, time)
    kept |= {leaf: leaf for leaf in leaves if _is_shared(leaf, sizes, time)}
    if time:  # A leaf that some containers lack cannot be cut along with the others.
        kept = {k: own for k, own in kept.items() if own.levels(time)[-1].sum() == len(widths)}
    keys = column_keys([leaf for leaf in leaves if leaf in kept and len(leaf.sizes) > time])
    for leaf in kept:
        if leaf not in keys and leaf.keys[-1:] not in keys.values():
            keys[leaf] = leaf.keys[-1:] or ("0",)
    # Only episodes may have a reward for their reset, and so a column that is one row shorter.
    has_reset_rows = time > 0 and any(each.sizes[time:][:1] == (sizes[time] - 1,) for each in kept)
    return Segments(
        columns={name: _segments(kept[leaf], depth, time, widths) for leaf, name in keys.items()},
        time=decision,
        widths=widths,
        is_grid=len(set(anchor.levels(depth)[time].tolist())) == 1 and not has_reset_rows,
        rest=[leaf for leaf in leaves if leaf not in keys],
    )


def _is_shared(leaf: Leaf, sizes: Sizes, time: int) -> bool:
    """Whether a leaf lacks the last step axes and holds for all along them, as a team's flag does.

    It is no observation or action, which it could be if it has no name and is no flag.
    """
    is_shorter = max(time, 1) <= len(leaf.sizes) < len(sizes) and not odd_axes(leaf, sizes)
    if not is_shorter or leaf.shapes.total() < len(leaf.cells):
        return False
    if role_in(leaf.keys) in (Role.OBSERVATION, Role.ACTION):
        return False
    return len(leaf.sizes) == time or leaf.kind == "flag" or role_in(leaf.keys) is not None


def _spans(levels: Sequence[np.ndarray]) -> np.ndarray:
    """How many rows lie below each container of the first level."""
    spans = levels[-1]
    for lengths in reversed(levels[:-1]):
        spans = np.diff(np.append(0, np.cumsum(spans))[np.append(0, np.cumsum(lengths))])
    return spans


def _widths(leaf: Leaf, depth: int, time: int) -> list[int]:
    """For each container along time, how many segments lie side by side in it."""
    levels = leaf.levels(depth)[time:]
    return (_spans(levels) // levels[0].clip(1)).tolist()


def _segments(leaf: Leaf, depth: int, time: int, widths: Sequence[int]) -> list[Tree]:
    """A leaf's rows in each segment, or its one value for each if it has no time axis."""
    depth = min(depth, len(leaf.sizes))
    rows = stacked(leaf.rows(depth))
    if depth == time:
        return [value for value, width in zip(rows, widths, strict=True) for _ in range(width)]
    edges = pairwise([0, *np.cumsum(_spans(leaf.levels(depth)[time:])).tolist()])
    segments = []
    for (start, stop), own, width in zip(edges, _widths(leaf, depth, time), widths, strict=True):
        starts = (start + at * own // width for at in range(width))
        segments += [stacked(rows[first : stop : max(own, 1)]) for first in starts]
    return segments
