"""What the columns say about their leading axes: votes on the length, sequences and masks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from batchviz.model import AxisKind, Column, LengthMismatch, Role, Sequences
from batchviz.model.arrays import whole
from batchviz.model.ragged import Ragged, concatenate

# Trainers keep one more of these than steps, for the bootstrap.
MAY_HAVE_ONE_MORE = (
    Role.OBSERVATION,
    Role.VALUE,
    Role.VALUE_TARGET,
    Role.ACTION_MASK,
    Role.NOT_DONE,
)
NEVER_PER_STEP = (Role.SEQ_LENS, Role.OFFSETS, Role.METADATA)
_NO_VOTE = (*NEVER_PER_STEP, Role.STATE_IN, Role.STATE_OUT, Role.INFO)

# Weights in the vote on the leading axes. It takes 25 unknown columns to outvote a known one.
_UNKNOWN_WEIGHT = 4
_KNOWN_WEIGHT = 100
# The reward breaks a tie, as it never has a row for the bootstrap.
_REWARD_WEIGHT = _KNOWN_WEIGHT + 1
# A column that may have such a row also backs one row fewer, but less than its own length.
_ONE_FEWER_WEIGHT = 90
# An unknown column within this factor of the expected length is taken to be off by mistake.
_NEAR_FACTOR = 2


def first(columns: Sequence[Column], *roles: Role) -> Column | None:
    """The first column with the first of `roles`, else with the second, and so on."""
    return next((column for role in roles for column in columns if column.role is role), None)


def voters(columns: Sequence[Column]) -> list[Column]:
    """The columns that should have one row per step."""
    return [column for column in columns if column.role not in _NO_VOTE]


def vote(columns: Sequence[Column], axes: int = 1, time_axis: int = 0) -> tuple[int, ...]:
    """The leading axes that most top-level columns support. Those of a known role count most."""
    support: Counter[tuple[int, ...]] = Counter()
    ballots = {(c.keys[0], c.shape[:axes]): c.role for c in voters(columns) if len(c.shape) >= axes}
    for (_, leading_shape), role in ballots.items():
        if role is None:
            support[leading_shape] += _UNKNOWN_WEIGHT
        else:
            support[leading_shape] += _REWARD_WEIGHT if role is Role.REWARD else _KNOWN_WEIGHT
        if role in (*MAY_HAVE_ONE_MORE, None) and leading_shape[time_axis] > 1:
            weight = _ONE_FEWER_WEIGHT if role else _UNKNOWN_WEIGHT - 1
            support[one_more(leading_shape, time_axis, -1)] += weight
    return support.most_common(1)[0][0] if support else (0,) * axes


def one_more(leading_shape: tuple[int, ...], axis: int, rows: int = 1) -> tuple[int, ...]:
    """Leading axes with one more row along one of them."""
    return tuple(length + rows * (each == axis) for each, length in enumerate(leading_shape))


def given_sequences(columns: Sequence[Column]) -> Sequences | None:
    """The sequences that `seq_lens` or `cu_seqlens` spell, if either does."""
    source = first(columns, Role.SEQ_LENS, Role.OFFSETS)
    if source is None or not source.is_numeric:
        return None
    values = source.scalars if isinstance(source.data, Ragged) else whole(source.data).reshape(-1)
    values = values if values.dtype.kind == "f" else values.astype(np.int64)
    claimed = np.diff(values) if source.role is Role.OFFSETS else values
    return Sequences(claimed, source) if len(claimed) else None


def step_mask(columns: Sequence[Column], leading_shape: tuple[int, ...]) -> np.ndarray | None:
    """The mask of real steps, shaped `leading_shape`, if the batch has one."""
    mask = first(columns, Role.MASK)
    if mask is None or isinstance(mask.data, Ragged) or not mask.is_numeric:
        return None
    if mask.shape not in (leading_shape, (*leading_shape, 1)):
        return None
    return whole(mask.data).reshape(leading_shape) != 0


def without_role(columns: Sequence[Column], role: Role) -> list[Column]:
    """The columns, with `role` cleared from every one that has it."""
    return [replace(c, role=None) if c.role is role else c for c in columns]


def per_sequence(column: Column, count: int, kind: AxisKind = AxisKind.SEQUENCES) -> Column:
    """The column as one row per sequence, with a mismatch unless it has `count` of them."""
    may_have_layers = len(column.shape) == 3  # Torch's states are (layers, sequences, units).
    fits = count in (column.shape[:2] if may_have_layers else column.shape[:1])
    mismatch = None if fits else LengthMismatch((count,), column.shape[:1], column.shape[0] - count)
    return replace(column, indexed_by=kind, mismatch=mismatch)


def cell_lengths(column: Column) -> np.ndarray:
    """(rows,) the length of each cell of a ragged column, -1 for one that has none."""
    if not isinstance(column.data, Ragged):
        return np.zeros(0, int)
    lengths = [kind.shape[0] if kind.shape else -1 for kind in column.data.cell_types]
    return np.array(lengths)[column.data.type_of]


def end_to_end(column: Column, lengths: np.ndarray) -> Column | None:
    """The column with its cells joined into one row per step; `None` unless they have `lengths`."""
    if not column.has_values or not np.array_equal(cell_lengths(column), lengths):
        return None
    return replace(column, data=concatenate([column.cell(row) for row in range(len(lengths))]))


def is_near(length: float, expected: float) -> bool:
    """Whether a column of no known role was evidently meant to have `expected` rows."""
    # A sum tree over n slots has 2n - 1 nodes or more.
    return expected / _NEAR_FACTOR <= length < max(expected * _NEAR_FACTOR - 1, expected + 2)
