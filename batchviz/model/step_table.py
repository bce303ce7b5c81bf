"""Columns that are lined up by step.

A *step* is a real timestep, numbered from 0: env by env, oldest first, without padding or unused
slots. A *row* of the batch is what a trainer slices: a step, or a slot of padding.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from batchviz.model.cells import objects
from batchviz.model.column import Column
from batchviz.model.errors import MissingColumnError
from batchviz.model.hashing import mix
from batchviz.model.ragged import Ragged
from batchviz.model.roles import Role
from batchviz.model.rowmap import RowMap
from batchviz.model.schema import Schema
from batchviz.model.traits import Trait


@dataclass(frozen=True, eq=False, repr=False)
class StepTable:
    """The part of a `Batch` that reads any column step by step, however it is stored.

    Attributes:
        columns: By path, in the source's order.
        rows: The batch row of each step. Without padding, row and step are the same.
        row_count: Batch rows, padding included. A (B, T) batch with sequences has B x T.
        segment_starts: The first step of each segment, which is a stretch of steps stored in
            one piece: an env, an episode or a response.
        schema: How it was read, and why.
    """

    columns: Mapping[str, Column]
    rows: RowMap
    row_count: int
    segment_starts: np.ndarray
    traits: Trait = Trait.NONE
    schema: Schema = field(default_factory=Schema)

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, path: str) -> np.ndarray:
        """A column's values by step, or as stored if it is not per step.

        Where steps differ or are missing, it is an object array, with `None` for the missing.
        """
        if path not in self.columns:
            raise MissingColumnError(path)
        column = self.columns[path]
        rows = column.rows(np.arange(self.steps)) if column.map else np.arange(column.row_count)
        if isinstance(column.data, Ragged) or not column.has_values or (rows < 0).any():
            return objects([column.cell(row) for row in rows.tolist()])
        return column.take(rows)

    @property
    def steps(self) -> int:
        """How many real timesteps there are."""
        return self.rows.count

    def columns_with(self, *roles: Role) -> list[Column]:
        """The columns with any of these roles."""
        columns: list[Column] = []
        for role in roles:
            columns += self._by_role.get(role, ())
        return columns

    def step_column(self, role: Role) -> Column | None:
        """The first column with this role, if it is per step, fits, and its values are known."""
        for column in self.columns_with(role):
            if column.map and not column.mismatch and column.has_values:
                return column if column.cell_type.shape is not None else None
        return None

    def per_step(self, column: Column, per_row: np.ndarray | None = None) -> np.ndarray:
        """(steps,) a per-step column as one number a step, or `per_row` arranged as that column."""
        values = column.scalars if per_row is None else per_row
        return (column.map or self.rows).gather(values, self.steps)

    def series(self, role: Role) -> np.ndarray | None:
        """(steps,) the numbers of the column with this role, if there is one."""
        column = self.step_column(role)
        return self.per_step(column) if column and column.is_numeric else None

    def fingerprints(self, role: Role) -> np.ndarray | None:
        """(steps,) a hash of all of a role's leaves together, if all of them can be read."""
        columns = sorted(self.columns_with(role), key=lambda column: column.keys[1:])
        if not columns or not all(c.map and not c.mismatch and c.has_values for c in columns):
            return None
        hashes = [self.per_step(column, column.fingerprints) for column in columns]
        return hashes[0] if len(hashes) == 1 else mix(hashes)

    def rows_present(self, column: Column) -> int:
        """How many of the batch's rows a per-step column really has."""
        return max(self.row_count + (column.mismatch.surplus if column.mismatch else 0), 0)

    @cached_property
    def _by_role(self) -> dict[Role | None, list[Column]]:
        by_role: dict[Role | None, list[Column]] = {}
        for column in self.columns.values():
            by_role.setdefault(column.role, []).append(column)
        return by_role
