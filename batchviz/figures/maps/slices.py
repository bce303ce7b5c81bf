"""Colouring the map by a plan that gathers rows. Only the steps that are drawn are looked up."""

from collections.abc import Callable

import numpy as np

from batchviz.diagnosis import Result
from batchviz.figures import style
from batchviz.figures.maps.colouring import Colouring
from batchviz.planning.spans import plan_rows
from batchviz.slicing import Gathered
from batchviz.slicing.gathering.row_lists import Listed
from batchviz.slicing.geometry import Ints

# More slices than this share the names of their colours, so that a figure stays small.
_MOST_NAMED_SLICES = 512
# The colour bar has room for "minibatch 9", and for no longer number.
_MOST_SPELLED_OUT = 10


def by_slice(result: Result, cuts: Gathered) -> Colouring:
    """Return the colouring by the first slice that holds a step. One that is in none is blank."""
    noun, count = result.audit.plan.rule.noun, _slices_in_first_epoch(cuts)
    prefix = noun if count <= _MOST_SPELLED_OUT else "no."
    names = [f"{prefix} {number:,}" for number in range(min(count, _MOST_NAMED_SLICES))]
    if count > _MOST_NAMED_SLICES:
        colours = len(style.CATEGORY_COLOURS)
        names = [f"{number}, {number + colours}, …" for number in range(colours)]

    def numbers(rows: Ints) -> np.ndarray:
        first = cuts.first_slices(rows)
        is_shown = (first >= 0) & (first < count)
        return np.where(is_shown, first % len(names), np.nan)

    return _of_rows(result, noun, numbers, names)


def by_uses(result: Result, cuts: Gathered) -> Colouring:
    """Return the colouring by how often a step is trained on, against the number of epochs."""
    usual = cuts.epochs
    names = [_times(usual), "never"]
    if isinstance(cuts.row_list, Listed):  # Equal passes use a row in every epoch, or in none.
        names += [f"over {usual:,}", f"under {usual:,}"] if usual > 1 else ["over 1"]

    def numbers(rows: Ints) -> np.ndarray:
        uses = cuts.row_list.uses(rows)
        return np.select([uses == usual, uses == 0, uses > usual], [0.0, 1.0, 2.0], 3.0)

    return _of_rows(result, "times trained on", numbers, names)


def by_reach(result: Result) -> Colouring:
    """Return the colouring by whether any sample can hold a step."""
    edges = result.audit.dropped_ranges.ravel()

    def numbers(rows: Ints) -> np.ndarray:
        return np.searchsorted(edges, rows, "right") % 2.0  # Odd between a start and its stop.

    return _of_rows(result, "reach", numbers, ["drawable", "never"])


def by_one_slice(result: Result, cuts: Gathered, index: int) -> Colouring:
    """Return the colouring that shows the steps of one slice, and leaves the others blank."""
    own = np.sort(cuts.rows_of(index))
    name = f"{result.audit.plan.rule.noun} {index:,}"

    def numbers(rows: Ints) -> np.ndarray:
        is_own = np.searchsorted(own, rows, "right") > np.searchsorted(own, rows)
        return np.where(is_own, 0.0, np.nan)

    return _of_rows(result, name, numbers, [f"no. {index:,}"])


def _slices_in_first_epoch(cuts: Gathered) -> int:
    if "epoch" in cuts.levels:
        epochs = cuts.levels["epoch"]
        return int(np.count_nonzero(epochs == epochs[0]))
    return -(-len(cuts) // cuts.epochs)


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def _of_rows(
    result: Result, name: str, numbers: Callable[[Ints], np.ndarray], names: list[str]
) -> Colouring:
    """Return the colouring by a category that each of the plan's rows has."""
    batch, plan = result.batch, result.audit.plan

    def at(steps: np.ndarray) -> np.ndarray:
        rows = plan_rows(batch, plan, batch.rows.rows(steps))
        is_cut = rows < plan.cuts.geometry.extent
        categories = np.full(len(steps), np.nan)
        categories[is_cut] = numbers(rows[is_cut])
        return categories

    return Colouring(name, at, names)
