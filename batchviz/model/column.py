"""One leaf of a batch: its stored values, what they mean, and where each step lies in them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from batchviz.model.arrays import Dense, Withheld, blocks, read_rows, take_rows
from batchviz.model.hashing import hash_rows
from batchviz.model.ragged import Array, CellType, Ragged, type_of_cells
from batchviz.model.roles import Role
from batchviz.model.rowmap import RowMap
from batchviz.model.tokens.spans import Spans

_ROUNDING = 1e-5


class AxisKind(StrEnum):
    """What a column's leading axes count."""

    STEPS = "steps"
    STEPS_PLUS_ONE = "steps + 1"
    PADDED_ROWS = "padded rows"
    SEQUENCES = "sequences"
    ENVIRONMENTS = "environments"
    EPISODES = "episodes"
    NOTHING = "metadata"


@dataclass(frozen=True, eq=False)
class Space:
    """What an environment declares for one leaf.

    Attributes:
        shape: `None` if it may vary from step to step.
        low, high: Inclusive bounds that broadcast to `shape`, if there are any.
    """

    shape: tuple[int, ...] | None
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    discrete: bool = False


@dataclass(frozen=True, eq=False)
class LengthMismatch:
    """A column's leading axes fit nothing that they could count.

    Attributes:
        expected, actual: The leading axes; in a batch of episodes, those of the first odd one.
        surplus: Rows too many, or if negative too few, in the whole column.
        episodes: The odd episodes or responses, in a batch that stores them apart.
    """

    expected: tuple[int, ...]
    actual: tuple[int, ...]
    surplus: int
    episodes: np.ndarray | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Column:
    """A leaf such as `obs/0`, in its stored shape.

    Attributes:
        keys: The way to it through the source's nesting.
        row_axes: How many leading axes of `data` number its rows: two in a (B, T) batch.
        map: The row of each step; `None` if the column is not per step.
        spans: Where each response lies in it, if it has a row for each token.
    """

    keys: tuple[str, ...]
    data: Array
    role: Role | None = None
    indexed_by: AxisKind = AxisKind.NOTHING
    row_axes: int = 1
    map: RowMap | None = None
    mismatch: LengthMismatch | None = None
    space: Space | None = None
    spans: Spans | None = None

    def __repr__(self) -> str:
        shape, kind = self.cell_type
        return f"Column({self.path!r}, {self.row_count} rows of {shape} {kind})"

    @cached_property
    def path(self) -> str:
        """The column's name, such as `state_in/h`."""
        return "/".join(self.keys)

    @property
    def shape(self) -> tuple[int, ...]:
        """The stored shape; of a ragged column, the first axis alone."""
        return self.data.shape

    @cached_property
    def row_count(self) -> int:
        """How many rows are stored."""
        return math.prod(self.shape[: self.row_axes])

    @cached_property
    def cell_type(self) -> CellType:
        """The shape and type of a row; in a ragged column, the commonest."""
        if isinstance(self.data, Ragged):
            return self.data.cell_types[self.data.commonest]
        return type_of_cells(self.data, self.row_axes)

    @property
    def stacks(self) -> tuple[Dense, ...]:
        """The dense arrays that hold the values."""
        return self.data.stacks if isinstance(self.data, Ragged) else (self.data,)

    @cached_property
    def width(self) -> int:
        """How many values the usual row has."""
        return math.prod(self.cell_type.shape or ())

    @property
    def size(self) -> int:
        """How many values are stored."""
        return sum(math.prod(stack.shape) for stack in self.stacks)

    @cached_property
    def has_values(self) -> bool:
        """False if only shapes are known."""
        return not any(isinstance(stack, Withheld) for stack in self.stacks)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether the usual row holds numbers that can be read."""
        return (
            self.has_values
            and self.cell_type.shape is not None
            and self._usual.dtype.kind in "biuf"
        )

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The declared bounds of a flattened row, if it is stored as declared, or flat."""
        space, shape = self.space, self.cell_type.shape
        if space is None or space.shape is None or space.low is None or space.high is None:
            return None
        if not self.is_numeric or shape is None or math.prod(shape) != math.prod(space.shape):
            return None
        if sum(length > 1 for length in shape) > 1 and shape != space.shape:
            return None
        low, high = (np.broadcast_to(end, space.shape).ravel() for end in (space.low, space.high))
        return low, high

    def outside(self, values: np.ndarray) -> np.ndarray:
        """(rows, entries) whether each finite number of some rows is beyond `bounds`."""
        flat = values.reshape(len(values), math.prod(values.shape[1:]))
        if (
            not self.bounds
            or values.shape[1:] != self.cell_type.shape
            or flat.dtype.kind not in "biuf"
        ):
            return np.zeros(flat.shape, bool)
        low, high = self.bounds
        below, above = (_ROUNDING * np.maximum(1, abs(end)) for end in self.bounds)
        return ((flat < low - below) | (flat > high + above)) & np.isfinite(flat)

    def steps(self, rows: np.ndarray) -> np.ndarray:
        """The step in each row, or -1. A final observation is the step after its episode's last."""
        if self.map is None:
            return np.full(len(rows), -1)
        steps = self.map.steps(rows)
        if self.indexed_by is AxisKind.STEPS_PLUS_ONE:
            before = self.map.steps(rows - self.map.stride)
            steps = np.where((steps < 0) & (before >= 0), before + 1, steps)
        return steps

    def rows(self, steps: np.ndarray) -> np.ndarray:
        """The row of each step, or -1 where the column has none."""
        if self.map is None:
            return np.full(len(steps), -1)
        rows = self.map.rows(steps)
        return np.where(rows < self.row_count, rows, -1)

    def is_final(self, rows: np.ndarray) -> np.ndarray:
        """Whether each of these rows, which all have a step, is an episode's final observation."""
        return self.map.steps(rows) < 0 if self.map else np.zeros(len(rows), bool)

    def final_rows(self, steps: np.ndarray) -> np.ndarray:
        """For each step, the row of a final observation that is numbered as that step, or -1."""
        if self.indexed_by is not AxisKind.STEPS_PLUS_ONE or self.map is None:
            return np.full(len(steps), -1)
        before = self.rows(steps - 1)
        rows = before + self.map.stride
        return np.where((before >= 0) & (rows < self.row_count) & self.is_final(rows), rows, -1)

    def cell(self, row: int) -> Any:
        """The value in one row; `None` if there is none."""
        if not 0 <= row < self.row_count or not self.has_values:
            return None
        if isinstance(self.data, Ragged):
            return self.data.cell(row)
        return read_rows(self.data, row, row + 1, self.row_axes)[0]

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The given rows, stacked. A row of -1, or of another form than the usual, gives zeros."""
        held = rows >= 0
        if isinstance(self.data, Ragged):
            held[held] = self.data.type_of[rows[held]] == self.data.commonest
            rows = np.searchsorted(self.data.rows[self.data.commonest], rows)
        if held.all():
            return take_rows(self._usual, rows, self.row_axes)
        values = np.zeros((len(rows), *self._usual.shape[self.row_axes :]), self._usual.dtype)
        values[held] = take_rows(self._usual, rows[held], self.row_axes)
        return values

    def is_missing(self, rows: np.ndarray) -> np.ndarray:
        """Whether each row has no value: it is -1, or holds `None`, no cell, or nothing but NaN."""
        missing = rows < 0
        if isinstance(self.data, Ragged):
            has_no_value = np.array([kind.shape is None for kind in self.data.cell_types])
            missing |= has_no_value[self.data.type_of[rows]]
        if self.is_numeric and self._usual.dtype.kind == "f" and self.width:
            missing |= np.isnan(self.take(rows).reshape(len(rows), self.width)).all(axis=1)
        return missing

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Every row that holds a value, as `(rows, values)` of a few megabytes each."""
        if not isinstance(self.data, Ragged):
            for start, values in blocks(self.data, self.row_axes):
                yield np.arange(start, start + len(values)), values
            return
        for cell_type, rows, stack in zip(
            self.data.cell_types, self.data.rows, self.stacks, strict=True
        ):
            if cell_type.shape is None:
                continue
            for start, values in blocks(stack):
                yield rows[start : start + len(values)], values

    @cached_property
    def scalars(self) -> np.ndarray:
        """(rows,) each row as one number: the sum of a vector, and zero where there is none."""
        if not isinstance(self.data, Ragged) and self.is_numeric and _is_scalar(self.cell_type):
            return read_rows(self.data, 0, self.row_count, self.row_axes).reshape(-1)
        totals = np.zeros(self.row_count)
        for rows, values in self.blocks():
            if values.dtype.kind in "biuf":
                with np.errstate(all="ignore"):
                    totals[rows] = values.sum(axis=tuple(range(1, values.ndim)), dtype=float)
        return totals

    @cached_property
    def fingerprints(self) -> np.ndarray:
        """(rows,) a 32-bit hash of each row, for comparing rows without reading them again."""
        hashes = np.zeros(self.row_count, np.uint32)
        for rows, values in self.blocks():
            hashes[rows] = hash_rows(values)
        return hashes

    @property
    def _usual(self) -> Dense:
        return self.stacks[self.data.commonest if isinstance(self.data, Ragged) else 0]


@dataclass(frozen=True, eq=False, repr=False)
class ExcerptColumn(Column):
    """A column of a report whose values are withheld, except for the rows in `known`."""

    known: Mapping[int, Any] = field(default_factory=dict)

    def cell(self, row: int) -> Any:
        return self.known.get(row)


def _is_scalar(cell_type: CellType) -> bool:
    return cell_type.shape is not None and math.prod(cell_type.shape) == 1
