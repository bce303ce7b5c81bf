"""The minibatches that a trainer was seen to cut, from the table that a capture holds.

docs/capture.md describes the table, and `batchviz.probe.minibatches` writes it.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from batchviz.slicing.gathering.gathered import LEVELS, Gathered
from batchviz.slicing.gathering.row_lists import Listed
from batchviz.slicing.geometry import Geometry, Ints, SlicingError, running_total

Table = Mapping[str, Any]


def observed_cuts(geometry: Geometry, table: Table, to_rows: Callable[[Ints], Ints]) -> Gathered:
    """Return the slices in a capture's table of minibatches.

    Args:
        to_rows: Turns the trainer's indices into rows of the geometry, with -1 for padding.

    Raises:
        SlicingError: The table is malformed, or names a row that the batch does not have.
    """
    cuts = _gathered(geometry, table, to_rows)
    levels = {name: integers(table, name) for name in LEVELS if name in table}
    by_column = {
        column: _gathered(geometry, own, to_rows)
        for column, own in table.get("columns", {}).items()
        if column in geometry.rows
    }
    if {*map(len, levels.values()), *map(len, by_column.values())} - {len(cuts)}:
        raise SlicingError("its parts disagree on the number of minibatches")
    epochs = len(np.unique(levels["epoch"])) if "epoch" in levels else _epochs(cuts)
    is_complete = bool(table.get("complete", True))
    return replace(
        cuts, levels=levels, epochs=max(epochs, 1), is_complete=is_complete, by_column=by_column
    )


def table_of(cuts: Gathered) -> dict[str, Any]:
    """Return the table from which `observed_cuts` makes these slices, its indices being rows."""
    table: dict[str, Any] = {"rows": cuts.all_rows.astype(np.int32), "sizes": cuts.sizes}
    if cuts.breaks is not None:
        table["breaks"] = cuts.breaks
    if cuts.by_column:
        table["columns"] = {column: table_of(own) for column, own in cuts.by_column.items()}
    return {**table, **cuts.levels, "complete": cuts.is_complete}


def integers(table: Table, key: str) -> Ints:
    """Return one of a table's lists of whole numbers, or raise `SlicingError` if it is none."""
    try:
        numbers = np.asarray(table[key])
    except (KeyError, TypeError, ValueError, IndexError):
        raise SlicingError(f"it has no `{key}`") from None
    if numbers.ndim != 1 or (
        len(numbers) and (numbers.dtype.kind not in "iu" or numbers.min() < 0)
    ):
        raise SlicingError(f"`{key}` is not a list of whole numbers from 0")
    return numbers.astype(np.int64)


def _gathered(geometry: Geometry, table: Table, to_rows: Callable[[Ints], Ints]) -> Gathered:
    """Return the slices that a table's `rows`, `sizes` and `breaks` spell out, less any padding."""
    indices, sizes = integers(table, "rows"), integers(table, "sizes")
    if sizes.max(initial=0) > len(indices) or sizes.sum() != len(indices):
        raise SlicingError("`sizes` do not add up to the number of `rows`")
    rows = to_rows(indices)
    if rows.max(initial=-1) >= geometry.extent:
        raise SlicingError(f"it names row {rows.max():,}, and the batch has {geometry.extent:,}")
    is_real = rows >= 0
    real_before = running_total(is_real)
    row_list = Listed(rows[is_real], geometry.extent)
    cuts = Gathered(geometry, row_list, real_before[running_total(sizes)])
    if "breaks" not in table:
        return cuts
    breaks = np.unique(real_before.take(integers(table, "breaks"), mode="clip"))
    return replace(cuts, breaks=breaks, pad_to="longest")


def _epochs(cuts: Gathered) -> int:
    """Return how many passes over the batch these slices amount to, the last perhaps unfinished.

    If all slices are equally long, the trainer may leave out a short last one in each pass.
    """
    rows_in_pass, size = cuts.geometry.extent, int(cuts.sizes.max(initial=0))
    if 0 < size <= rows_in_pass and (cuts.sizes == size).all():
        rows_in_pass -= rows_in_pass % size
    return ceil(len(cuts.row_list) / max(rows_in_pass, 1))
