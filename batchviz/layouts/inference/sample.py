"""A few thousand steps of a batch, in memory, for the laws to be tried on."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchviz.model import Batch, Column, Ragged, Role, laws
from batchviz.model.features import MOST_FEATURES, finite, varying
from batchviz.model.hashing import hash_rows, mix
from batchviz.model.laws import Links

# Enough for three steps of 4,096 interleaved envs, unless the widest column would pass the bytes.
_MOST_STEPS = 16_384
_MOST_BYTES = 8 << 20
_FEWEST_STEPS = 64
# Up to this share, cells of another shape are a fault in a column of single numbers.
_MOST_ODD_CELLS = 0.25
_NO_STEP_DATA = (Role.INFO, Role.METADATA, Role.SEQ_LENS, Role.OFFSETS)


@dataclass(frozen=True, eq=False)
class Field:
    """One column at the sampled steps. It is read on first use.

    Attributes:
        rows: (steps,) the column's row for each of them, or -1.
    """

    column: Column
    rows: np.ndarray

    @property
    def path(self) -> str:
        """The column's path."""
        return self.column.path

    @cached_property
    def width(self) -> int:
        """How many numbers a step has."""
        return self.column.width

    @property
    def is_scalar(self) -> bool:
        """Whether a step has one number."""
        return self.column.is_numeric and self.width == 1 and not self._has_no_usual_shape

    @property
    def is_boolean(self) -> bool:
        """Whether it is stored as booleans."""
        return self.column.cell_type.kind == "bool"

    @cached_property
    def _has_no_usual_shape(self) -> bool:
        """Whether its cells are lists of many lengths, as lists of the legal moves are."""
        data = self.column.data
        if not isinstance(data, Ragged):
            return False
        shapes = [kind.shape for kind in data.cell_types]
        odd = np.array([shape is not None and math.prod(shape) != 1 for shape in shapes])
        return bool(odd[data.type_of].mean() > _MOST_ODD_CELLS)

    @property
    def is_vector(self) -> bool:
        """Whether a step has several numbers."""
        return self.column.is_numeric and self.width > 1

    @cached_property
    def cells(self) -> np.ndarray:
        """(steps, width) the values as stored, and zeros where a step has none or an odd one."""
        return self.column.take(self.rows).reshape(len(self.rows), self.width)

    @cached_property
    def is_mostly_missing(self) -> bool:
        """Whether most steps have `None`, no cell, or nothing but NaN."""
        return bool(self.column.is_missing(self.rows).mean() > 0.5)

    @cached_property
    def numbers(self) -> np.ndarray:
        """(steps,) a scalar field as floats, with zero for NaN and infinity."""
        return finite(self.cells[:, 0])

    @cached_property
    def hashes(self) -> np.ndarray:
        """(steps,) a hash of each step's cell."""
        if self.column.row_count <= 2 * len(self.rows):  # The checks will use these again.
            return np.where(self.rows >= 0, self.column.fingerprints[self.rows], 0)
        return hash_rows(self.cells)

    @cached_property
    def distinct(self) -> int:
        """How many different cells there are."""
        return len(np.unique(self.hashes))

    @cached_property
    def features(self) -> np.ndarray:
        """(steps, features) the few entries that vary most, each scaled to a spread of 1."""
        if not self.column.is_numeric:
            return np.zeros((len(self.rows), 0))
        values = varying(self.cells)[1].T
        values -= values.sum(axis=1, keepdims=True) / len(self.rows)
        spreads = np.sqrt(np.einsum("ij,ij->i", values, values) / len(self.rows))
        return (values / np.where(spreads > 0, spreads, 1)[:, None]).T

    @cached_property
    def is_whole(self) -> bool:
        """Whether it holds only whole numbers."""
        if self.cells.dtype.kind != "f":
            return self.column.is_numeric
        return not (self.cells % 1 > 0).any()

    @cached_property
    def is_switch(self) -> bool:
        """Whether it is a scalar that is either 0, or one other value up to 1, as a discount is."""
        if not self.is_scalar:
            return False
        on = self.numbers[self.numbers != 0]
        return bool(not len(on) or (0.5 < on[0] <= 1 and (on == on[0]).all()))


class _Read:
    """What is read of a batch, which all later samples of it share."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    @cached_property
    def _columns(self) -> list[Column]:
        return [c for c in self._batch.columns.values() if c.map and is_usable(c)]

    @cached_property
    def steps(self) -> np.ndarray:
        return _first_steps(self._batch, budget_for(self._columns))

    @cached_property
    def fields(self) -> list[Field]:
        by_map = {(column.map, column.row_count): column for column in self._columns}
        rows = {key: column.rows(self.steps) for key, column in by_map.items()}
        return [Field(column, rows[column.map, column.row_count]) for column in self._columns]


@dataclass(frozen=True, eq=False)
class Sample:
    """The first steps of a batch's first segments.

    Attributes:
        read: The batch as it was first sampled, whose columns the fields keep.
    """

    batch: Batch
    read: _Read

    @classmethod
    def of(cls, batch: Batch) -> "Sample":
        """The sample of a batch's per-step columns. Nothing is read until it is needed."""
        return cls(batch, _Read(batch))

    @property
    def steps(self) -> np.ndarray:
        """The sampled steps, ascending. A position in the sample indexes this."""
        return self.read.steps

    @property
    def fields(self) -> Sequence[Field]:
        """Each usable column at those steps."""
        return self.read.fields

    def __len__(self) -> int:
        return len(self.steps)

    def on(self, batch: Batch) -> "Sample":
        """The same sample, of this batch after further decisions about it."""
        return Sample(batch, self.read)

    def with_role(self, *roles: Role) -> list[Field]:
        """The fields that have one of these roles in the batch."""
        if not (columns := self.batch.columns_with(*roles)):
            return []
        paths = {column.path for column in columns}
        return [field for field in self.fields if field.path in paths]

    def scalar(self, role: Role) -> np.ndarray | None:
        """(steps,) the numbers of the field with this role, if it has one number a step."""
        return next((field.numbers for field in self.with_role(role) if field.is_scalar), None)

    @cached_property
    def links(self) -> Links:
        """The positions that are stored one after the other for the same env and agent."""
        batch = self.batch
        if batch.columns_with(Role.AGENT_ID, Role.ENV_ID) or batch.schema.value("envs", 1) > 1:
            return self._positions(batch.episodes.neighbours)
        opens = np.zeros(len(self) + 1, bool)  # Each sampled segment is sampled from its start.
        opens[np.searchsorted(self.steps, batch.segment_starts)] = True
        earlier = np.flatnonzero(~opens[1:-1])
        return earlier, earlier + 1

    @property
    def episode_links(self) -> Links:
        """The same, less any that episode ids or step numbers rule out."""
        has_ids = self.batch.columns_with(Role.EPISODE_ID)
        return self._positions(self.batch.episodes.links) if has_ids else self.links

    def _positions(self, links: Links) -> Links:
        """Pairs of the batch's steps as pairs of positions, less those outside the sample."""
        if len(self) == self.batch.steps:
            return links
        inside = np.maximum(*links) <= self.steps[-1]
        if self.steps[-1] == len(self) - 1:  # They are the batch's first steps, with no gap.
            return links[0][inside], links[1][inside]
        steps = np.stack([links[0][inside], links[1][inside]])
        positions = np.searchsorted(self.steps, steps)
        earlier, later = positions[:, (self.steps[positions] == steps).all(axis=0)]
        return earlier, later


def is_usable(column: Column) -> bool:
    """Whether a column holds numbers or text that may be about single steps."""
    if column.role in _NO_STEP_DATA or not column.has_values or not column.row_count:
        return False
    shape, kind = column.cell_type
    if shape is None or not math.prod(shape):
        return False
    return column.is_numeric or kind == "text" or isinstance(column.cell(0), str)


def budget_for(columns: Iterable[Column]) -> int:
    """How many steps of these columns a sample may hold."""
    sizes = (c.width * c.stacks[0].dtype.itemsize for c in columns)
    return min(max(_MOST_BYTES // max(*sizes, 1, 1), _FEWEST_STEPS), _MOST_STEPS)


def is_smooth(sample: Sample, field: Field) -> bool:
    """Whether a field changes little from a step to the next."""
    if not field.features.size or len(sample.links[0]) < laws.FEWEST_FITTED_STEPS:
        return False
    earlier, later = sample.links
    unrelated = np.random.default_rng(0).permutation(later)
    near, far = (laws.distance(field.features, (earlier, other)) for other in (later, unrelated))
    return near < laws.NEAR * far


def joint_hashes(fields: Sequence[Field]) -> np.ndarray:
    """(steps,) one hash of several fields, such as the parts of an observation."""
    ordered = sorted(fields, key=lambda field: field.column.keys[1:])
    return ordered[0].hashes if len(ordered) == 1 else mix(field.hashes for field in ordered)


def joint_features(fields: Sequence[Field]) -> np.ndarray:
    """(steps, features) the features of several fields side by side."""
    if len(fields) == 1:
        return fields[0].features
    return np.vstack([field.features.T for field in fields[:MOST_FEATURES]])[:MOST_FEATURES].T


def without_flagged(links: Links, flagged: np.ndarray) -> Links:
    """The links with no flag at either end, which are inside an episode by any convention."""
    earlier, later = links
    inside = ~flagged[earlier] & ~flagged[later]
    return earlier[inside], later[inside]


def _first_steps(batch: Batch, budget: int) -> np.ndarray:
    """Where envs are stored side by side, a little of many, so that few blocks are read."""
    starts = batch.segment_starts
    if batch.steps <= budget or batch.schema.axes[0] != "time" or len(batch.schema.axes) == 1:
        return np.arange(min(batch.steps, budget))
    lengths = np.diff(starts, append=batch.steps)[:budget]
    lengths = lengths.clip(max=max(budget // len(lengths), _FEWEST_STEPS))
    offsets = starts[: len(lengths)] - (np.cumsum(lengths) - lengths)
    return (np.arange(lengths.sum()) + offsets.repeat(lengths))[:budget]
