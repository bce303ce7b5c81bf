"""A dimension is one number of a column's cell, such as `obs[3]`, followed from row to row."""

import math
import re
from dataclasses import dataclass

import numpy as np

from batchviz.model.batch import Batch
from batchviz.model.caching import weak_cache_by_key
from batchviz.model.column import Column
from batchviz.model.ragged import Ragged

# Nobody reads more dimensions than this one by one. A cell with several axes is taken for an
# image much sooner: MiniGrid's view has 147 numbers.
_MOST_DIMENSIONS, _MOST_DIMENSIONS_OF_GRID = 2048, 128
# The dimensions of one column that stay in memory, for a few viewers who look at different ones.
_KEPT_DIMENSIONS = 4


def is_pooled(column: Column) -> bool:
    """Return whether a cell has so many numbers, as an image has, that they count as one."""
    shape = column.cell_type.shape or ()
    is_grid = sum(length > 1 for length in shape) > 1
    return math.prod(shape) > (_MOST_DIMENSIONS_OF_GRID if is_grid else _MOST_DIMENSIONS)


def dimension_count(column: Column) -> int:
    """Return how many dimensions a column has: one if it is pooled, none if it has no numbers."""
    if not column.is_numeric:
        return 0
    return 1 if is_pooled(column) else column.width


def has_usual_cell(column: Column, rows: np.ndarray) -> np.ndarray:
    """Return whether each of these rows exists and has the column's usual shape and type."""
    usual = rows >= 0
    if isinstance(column.data, Ragged):
        usual[usual] = column.data.type_of[rows[usual]] == column.data.commonest
    return usual


@dataclass(frozen=True)
class Dimension:
    """The number at `index` of a column's flattened cells; of a pooled column, each cell's mean."""

    column: Column
    index: int = 0

    @classmethod
    def named(cls, batch: Batch, name: str) -> "Dimension | None":
        """Return the per-step dimension that has this `name`, or a column's first; else `None`."""
        column, entry = batch.columns.get(name), []
        if not column and (parts := re.fullmatch(r"(.*)\[(\d{1,9}(?:, ?\d{1,9})*)\]", name, re.S)):
            column, entry = batch.columns.get(parts[1]), [int(n) for n in parts[2].split(",")]
        if not column or not column.map or not dimension_count(column):
            return None
        if not entry or is_pooled(column):
            return cls(column)
        try:
            return cls(column, int(np.ravel_multi_index(entry, column.cell_type.shape or ())))
        except ValueError:
            return None

    @property
    def name(self) -> str:
        """`rewards`, `obs[3]` or `obs[1, 2]`."""
        if dimension_count(self.column) == 1:
            return self.column.path
        entry = np.unravel_index(self.index, self.column.cell_type.shape or ())
        return f"{self.column.path}{[int(index) for index in entry]}"

    @property
    def label(self) -> str:
        """The name or, where the column has only a position, its role: `observation[3]`."""
        column = self.column
        if column.path.isdecimal() and column.role:
            return column.role + self.name.removeprefix(column.path)
        return self.name

    def at(self, steps: np.ndarray) -> np.ndarray:
        """Return its value at each step, as a float; NaN where the column has none.

        The first call reads the column once. Later ones cost no more than the steps asked for.
        """
        rows = self.column.rows(steps)
        held = has_usual_cell(self.column, rows)
        values = np.full(len(steps), np.nan)
        values[held] = _by_row(self.column, self.index)[rows[held]]
        return values


@weak_cache_by_key(keep=_KEPT_DIMENSIONS)
def _by_row(column: Column, index: int) -> np.ndarray:
    """Return (rows,) the numbers of a column's dimension, read in one pass."""
    if column.width == 1:
        return column.scalars
    dtype = np.result_type(np.float32, column.take(np.zeros(0, np.int64)).dtype)
    values = np.zeros(column.row_count, dtype)
    for rows, cells in column.blocks():
        if cells.shape[1:] == column.cell_type.shape and cells.dtype.kind in "biuf":
            flat = cells.reshape(len(cells), -1)
            with np.errstate(all="ignore"):
                values[rows] = flat.mean(axis=1) if is_pooled(column) else flat[:, index]
    return values
