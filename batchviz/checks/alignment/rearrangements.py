"""The simple ways in which one column's rows get out of step with the others'."""

import math
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from batchviz.checks.derived.timeline import Timeline
from batchviz.model import Column
from batchviz.model.schema import Axis

_MOST_FACTORS = 64
_FLATTEN = "Flatten or reshape every column in the same way; `reshape` is no `transpose`."
_REVERSE = "Reverse the list after filling it backwards, or write to `[t]`."


class Rearrangement(NamedTuple):
    """One account of where a column keeps each step's value.

    Attributes:
        fault: Words that can follow the column's name.
        rows: The column's row for each position of the timeline's sample.
        shift: How many steps late the values are stored, if that is all.
    """

    fault: str
    hint: str
    rows: np.ndarray
    shift: int = 0


def rearrangements(
    timeline: Timeline, column: Column, along_time: bool = True
) -> Iterator[Rearrangement]:
    """Each one that the column's shape allows, likeliest first."""
    if along_time and timeline.batch.schema.is_in_time:
        yield from _in_time(timeline, column)
    if timeline.batch.episodes.is_numbered and column.row_axes == 1:
        return  # Rows with ids and step numbers were added one by one, and never reshaped.
    rows, shape = timeline.sample.rows(column), column.shape[: column.row_axes]
    if len(shape) > 1:
        yield from _transposed(rows, shape)
        axes = timeline.batch.schema.axes
        for axis, name in enumerate(axes[: len(shape)]):
            if name != Axis.TIME:
                yield from _along(rows, shape, axis, name)
        return
    count = column.row_count
    factors = np.flatnonzero(count % np.arange(2, math.isqrt(count) + 1) == 0)[:_MOST_FACTORS] + 2
    for factor in factors.tolist():
        yield from _transposed(rows, (count // factor, factor))
    if count % (envs := timeline.batch.schema.value("envs", 1)) == 0:
        yield from _along(rows, (count // envs, envs), 1, Axis.ENV)


def _in_time(timeline: Timeline, column: Column) -> Iterator[Rearrangement]:
    positions = timeline.sampled

    def rows_at(moved: np.ndarray) -> np.ndarray:
        return column.rows(timeline.steps[moved.clip(0, len(timeline) - 1)])

    hint = "Store everything about a step in one row, before any of it is overwritten."
    yield Rearrangement("is one step late", hint, rows_at(positions + 1), 1)
    yield Rearrangement("is one step early", hint, rows_at(positions - 1), -1)
    for firsts, unit in ((timeline.heads, ""), (timeline.firsts, " in each episode")):
        own = np.searchsorted(firsts, positions, "right") - 1
        mirrored = firsts[own] + np.append(firsts[1:], len(timeline))[own] - 1 - positions
        yield Rearrangement(f"runs backwards in time{unit}", _REVERSE, rows_at(mirrored))


def _transposed(rows: np.ndarray, shape: tuple[int, ...]) -> Iterator[Rearrangement]:
    """The rows of an array whose axes were put in another order, and that was then reshaped."""
    rows = rows.clip(0)
    for order in list(permutations(range(len(shape))))[1:]:
        other = tuple(shape[axis] for axis in order)
        fault = f"was laid out as {other}, where the rest is {shape}"
        index = np.unravel_index(rows, shape)
        yield Rearrangement(fault, _FLATTEN, _ravel([index[axis] for axis in order], other))
        fault = f"was laid out as {shape}, where the rest is {other}"
        index = np.unravel_index(rows, other)
        yield Rearrangement(fault, _FLATTEN, _ravel([index[i] for i in np.argsort(order)], shape))


def _along(
    rows: np.ndarray, shape: tuple[int, ...], axis: int, noun: str
) -> Iterator[Rearrangement]:
    """The rows of an array that was rolled or flipped along the axis of envs or agents."""
    index, size = list(np.unravel_index(rows.clip(0), shape)), shape[axis]
    own = index[axis]
    hint = f"Keep the {noun}s in one order in every column."
    for moved in ((own + 1) % size, (own - 1) % size, size - 1 - own)[: 3 * (size > 1)]:
        index[axis] = moved
        yield Rearrangement(f"belongs to other {noun}s", hint, _ravel(index, shape))


def _ravel(index: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(np.ravel_multi_index(tuple(index), shape))
