"""Where a plan's slices lie among the rows of its batch."""

import numpy as np

from batchviz.model import Batch
from batchviz.slicing import Gathered, Plan
from batchviz.slicing.geometry import Ints


def batch_rows(batch: Batch, plan: Plan, rows: Ints) -> Ints:
    """Return the batch row at which each of a plan's rows starts. A plan's may be a sequence."""
    sequences = batch.sequences
    if plan.cuts.geometry.layout != "BT" or not sequences:
        return rows
    if sequences.spans is not None:  # Filler that the trainer adds lies past the last row.
        return np.append(sequences.spans.start, batch.row_count).take(rows, mode="clip")
    if sequences.width is not None:
        return rows * sequences.width
    return plan.cuts.geometry.row_of(rows)


def plan_rows(batch: Batch, plan: Plan, rows: Ints) -> Ints:
    """Return the plan's row that holds each batch row."""
    if plan.cuts.geometry.layout != "BT" or not batch.sequences:
        return rows
    return batch.sequences.of_rows(rows)


def slice_spans(batch: Batch, plan: Plan) -> tuple[Ints, Ints, Ints]:
    """Return the start, the stop and the slice of each range of batch rows that a slice asks for.

    Every slice has one at least. Where slices are scattered over the batch, each has only that of
    its first row. A slice with no rows has an empty range.
    """
    cuts = plan.cuts
    if isinstance(cuts, Gathered):
        start, stop, index = _gathered_spans(cuts)
    else:
        index, extent = cuts.pieces.slice, plan.geometry.extent
        start, stop = (
            np.where(row < 0, row + extent, row) for row in (cuts.pieces.start, cuts.pieces.stop)
        )
    return batch_rows(batch, plan, start), batch_rows(batch, plan, stop), index


def _gathered_spans(cuts: Gathered) -> tuple[Ints, Ints, Ints]:
    has_rows = cuts.sizes > 0
    if cuts.is_scattered:
        start = np.zeros(len(cuts), np.int64)
        start[has_rows] = cuts.row_list.rows_at(cuts.edges[:-1][has_rows])
        return start, start + has_rows, np.arange(len(cuts))
    pieces, empty = cuts.pieces, np.flatnonzero(~has_rows)
    places = np.searchsorted(pieces.slice, empty)
    row = np.append(0, pieces.stop)[places]  # Where the slice before it stopped.
    return (
        np.insert(pieces.start, places, row),
        np.insert(pieces.stop, places, row),
        np.insert(pieces.slice, places, empty),
    )
