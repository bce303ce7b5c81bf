"""How a table keeps its responses apart: as rows of one width, as lists, or packed end to end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from batchviz.layouts.frames.evidence import cell_lengths, first, given_sequences
from batchviz.layouts.leaves import is_array
from batchviz.model import Column, Ragged, Role, Tree
from batchviz.model.arrays import whole
from batchviz.model.rowmap import starts_of

# For Qwen-VL, verl stores the text's positions before the three axes of the image's.
_POSITION_AXES = 4
# A packed sequence has a prompt and a response, so its positions count at least from 0 to 1.
_FIRST_POSITIONS = (0, 1)


@dataclass(frozen=True, eq=False)
class Cells:
    """A column with a run of rows for each response.

    Attributes:
        column: The column, with a row for each token.
        start, lengths: (responses,) each one's first row and number of rows; -1 for `None`.
        is_padded: Whether it is stored as one (responses, tokens) array.
    """

    column: Column
    start: np.ndarray
    lengths: np.ndarray
    is_padded: bool = False


def cells_of(column: Column, packed: np.ndarray | None) -> Cells | None:
    """A column's cells, if it has a run of numbers for each response.

    Args:
        packed: The lengths of the responses, if they are packed end to end.
    """
    if any(stack.dtype.kind not in "biuf" for stack in column.stacks):
        return None
    if packed is not None:
        axes = _packed_axes(column, int(packed.sum()))
        return Cells(replace(column, row_axes=axes), starts_of(packed), packed) if axes else None
    if isinstance(column.data, Ragged):
        return _end_to_end(column, column.data)
    if len(column.shape) < 2:
        return None
    count, width = column.shape[:2]
    if column.role is Role.POSITION and len(column.shape) == 3:
        if width != _POSITION_AXES:
            return None
        start = np.arange(count) * width * column.shape[2]
        return Cells(replace(column, row_axes=3), start, np.full(count, column.shape[2]), True)
    return Cells(replace(column, row_axes=2), np.arange(count) * width, np.full(count, width), True)


def packed_lengths(columns: Sequence[Column], anchor: Column) -> np.ndarray | None:
    """The length of each sequence, if several lie end to end in the rows of `anchor`.

    They are given by `seq_lens` or `cu_seqlens`, or else begin where the positions start again.
    """
    if isinstance(anchor.data, Ragged) or len(anchor.shape) > 2:
        return None
    sequences = given_sequences(columns)
    if sequences is None:
        return _lengths_by_positions(columns, anchor)
    is_one_a_row = len(anchor.shape) == 2 and len(sequences) == anchor.shape[0]
    return None if is_one_a_row else sequences.claimed


def _lengths_by_positions(columns: Sequence[Column], anchor: Column) -> np.ndarray | None:
    positions = first(columns, Role.POSITION)
    if positions is None or positions.shape != anchor.shape or not positions.is_numeric:
        return None
    if first(columns, Role.ATTENTION_MASK, Role.ACTION) or isinstance(positions.data, Ragged):
        return None
    table = np.atleast_2d(whole(positions.data))
    begins = np.zeros(table.shape, bool)
    begins[:, :-1] = (table[:, :-1] == _FIRST_POSITIONS[0]) & (table[:, 1:] == _FIRST_POSITIONS[1])
    if begins.sum(axis=1).max(initial=0) < 2 and len(anchor.shape) == 2:
        return None
    begins[:, :1] = True
    return np.diff(np.flatnonzero(begins), append=begins.size)


def _packed_axes(column: Column, total: int) -> int:
    """How many leading axes of a column count the packed tokens; 0 if none do."""
    if not math.prod(column.shape):
        return 0
    if len(column.shape) > 1 and column.shape[0] * column.shape[1] == total:
        return 2
    return int(column.shape[0] == total and not isinstance(column.data, Ragged))


def _end_to_end(column: Column, data: Ragged) -> Cells | None:
    """The cells of a ragged column as one array; `None` unless they are lists of like things."""
    shapes = [kind.shape for kind in data.cell_types if kind.shape is not None]
    if not shapes or not all(shapes) or not column.has_values:
        return None
    cells = [data.cell(row) for row in range(len(data))]
    lengths = cell_lengths(column)
    if column.role is Role.POSITION and all(s[:-1] == (_POSITION_AXES,) for s in shapes):
        cells = [cell if cell is None else cell[0] for cell in cells]
        lengths = np.array([-1 if cell is None else len(cell) for cell in cells])
    filled = [cell for cell in cells if cell is not None and len(cell)]
    if len({cell.shape[1:] for cell in filled}) > 1:
        return None
    joined = np.concatenate(filled) if filled else np.zeros(0, np.int64)
    return Cells(replace(column, data=joined), starts_of(lengths.clip(0)), lengths)


def as_list(tree: Tree) -> list[Tree]:
    """A column's cells, with numbers as Python's own; nothing if it is no column."""
    if is_array(tree):
        column = Column(("",), tree)
        tree = [column.cell(row) for row in range(column.row_count)]
    if not isinstance(tree, list | tuple):
        return []
    return [cell.item() if getattr(cell, "shape", None) == () else cell for cell in tree]
