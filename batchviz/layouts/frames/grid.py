"""Batches with several leading axes, such as (sequences, time) or (time, envs, agents)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from batchviz.layouts.frames import evidence
from batchviz.layouts.leaves import leaves
from batchviz.model import (
    AxisKind,
    Batch,
    Claims,
    Column,
    LengthMismatch,
    Ragged,
    Role,
    RowMap,
    Sequences,
    Trait,
)
from batchviz.model.roles import FLAGS, IDS
from batchviz.model.schema import Axis, Basis, Decision, Schema


@dataclass(frozen=True)
class Grid:
    """The leading axes, and which of their slots hold steps.

    Attributes:
        leading_shape: The leading axes as stored.
        time_axis: Which of them is time. The others together number the segments.
        slots: The steps' places, numbered segment by segment: `segment * width + time`.
    """

    leading_shape: tuple[int, ...]
    time_axis: int
    slots: RowMap

    @property
    def width(self) -> int:
        """The length of the time axis."""
        return self.leading_shape[self.time_axis]

    @property
    def segments(self) -> int:
        """How many envs, agents or sequences lie side by side."""
        return math.prod(_without(self.leading_shape, self.time_axis))

    def map(self, leading_shape: tuple[int, ...], shift: int = 0) -> RowMap:
        """The steps' rows in a column with these leading axes, whose time runs `shift` ahead.

        A column that lacks the last axes is shared along them, as one done flag is by agents.
        """
        axis = self.time_axis
        if leading_shape == self.leading_shape and axis == len(leading_shape) - 1 and not shift:
            return self.slots
        segment, time = np.divmod(self.slots.row, max(self.width, 1))
        start = (time + shift).clip(0)
        stop = (time + shift + self.slots.length).clip(max=leading_shape[axis])
        others = [max(length, 1) for length in _without(self.leading_shape, axis)]
        indices = list(np.unravel_index(segment, others))
        indices.insert(axis, start)
        rows, is_there = np.zeros(len(segment), np.int64), np.ones(len(segment), bool)
        for index, length in zip(indices, leading_shape, strict=False):
            rows, is_there = rows * length + index, is_there & (index < length)
        lengths, steps = np.where(is_there, stop - start, 0), self.slots.step + start - time - shift
        return RowMap.of_runs(rows, lengths, math.prod(leading_shape[axis + 1 :]), steps)

    def first_steps(self) -> np.ndarray:
        """The first step of each segment that has any."""
        segment = self.slots.row // max(self.width, 1)
        return self.slots.step[np.diff(segment, prepend=-1) > 0]


def grid(
    columns: Sequence[Column],
    claims: Claims,
    time_axis: int,
    used: Sequence[tuple[int, int]] | None = None,
    leading_shape: tuple[int, ...] = (),
) -> Batch:
    """Lines up columns on their first two axes, or on as many as `leading_shape` has.

    Args:
        used: For a buffer, the times in use in every env as `(start, length)`, oldest first.
            Its columns may have been flattened env by env.
        leading_shape: The leading axes, if the source states them. A column must confirm them.
    """
    axes = len(leading_shape) or 2
    is_confirmed = any(
        leading_shape == c.shape[:axes] or math.prod(leading_shape) == len(c.data) for c in columns
    )
    if not leading_shape or not is_confirmed:
        leading_shape = evidence.vote(columns, axes, time_axis)
    segments, width = math.prod(_without(leading_shape, time_axis)), leading_shape[time_axis]
    mask = evidence.step_mask(columns, leading_shape)
    if mask is not None:
        mask = np.moveaxis(mask, time_axis, -1).reshape(segments, width)
    elif not _has_misshapen_mask(columns, leading_shape):
        columns = evidence.without_role(columns, Role.MASK)
    sequences = evidence.given_sequences(columns)
    if sequences is None and mask is not None:
        source = evidence.first(columns, Role.MASK) or columns[0]
        sequences = Sequences(mask.sum(axis=1), source)
    if sequences is not None:
        sequences = replace(sequences, width=width, has_time_axis=True)
    frame = Grid(leading_shape, time_axis, _slots(segments, width, mask, sequences, used))
    maps: dict[tuple[int, ...], RowMap] = {}
    observation = evidence.first(columns, Role.OBSERVATION)
    placed = [
        leaf
        for column in columns
        for leaf in _place(column, frame, maps, observation, bool(sequences), used is not None)
    ]
    # A mask that comes on again leaves out some of an env's rows, and pads no sequence.
    has_gaps = mask is not None and (mask[:, 1:] & ~mask[:, :-1] & mask[:, :1]).any()
    names = [Axis.SEQUENCE if sequences and not has_gaps else Axis.ENV, Axis.AGENT][: axes - 1]
    names.insert(time_axis, Axis.TIME)
    return Batch(
        columns={column.path: column for column in placed},
        rows=frame.slots if sequences else RowMap.identity(frame.slots.count),
        row_count=segments * width if sequences else frame.slots.count,
        segment_starts=frame.slots.step if sequences else frame.first_steps(),
        sequences=sequences,
        claims=claims,
        traits=Trait.NONE if sequences else Trait.PARALLEL,
        schema=Schema({"axes": Decision(",".join(names), Basis.LIBRARY, "it is stored so")}),
    )


def _has_misshapen_mask(columns: Sequence[Column], leading_shape: tuple[int, ...]) -> bool:
    """Whether the mask has the grid's axes, of which one is off by more than a final row."""
    mask = evidence.first(columns, Role.MASK)
    if mask is None or len(mask.shape) != len(leading_shape):
        return False
    surplus = [own - other for own, other in zip(mask.shape, leading_shape, strict=True)]
    return np.count_nonzero(surplus) == 1 and sum(surplus) != 1


def _without(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return shape[:axis] + shape[axis + 1 :]


def _slots(
    segments: int,
    width: int,
    mask: np.ndarray | None,
    sequences: Sequences | None,
    used: Sequence[tuple[int, int]] | None,
) -> RowMap:
    """The slots that hold steps: by the mask, else by the lengths, else all that are in use."""
    origins = np.arange(segments) * width
    if mask is not None:
        return RowMap.of_mask(mask)
    if sequences is not None:
        lengths = np.full(segments, width)
        lengths[: len(sequences)] = sequences.lengths[:segments].clip(max=width)
        return RowMap.of_runs(origins, lengths)
    starts, lengths = np.array(used or [(0, width)]).clip(0, width).T
    lengths = np.minimum(lengths, width - starts)
    return RowMap.of_runs((origins[:, None] + starts).ravel(), np.tile(lengths, segments))


def _place(
    column: Column,
    frame: Grid,
    maps: dict[tuple[int, ...], RowMap],
    observation: Column | None,
    padded: bool,
    flattened_by_env: bool,
) -> Iterator[Column]:
    """Says what one column's leading axes count, and which of its rows holds each step.

    The first of these that fits decides:

    1. By its role it is never per step: lengths, offsets or metadata.
    2. It is a recurrent state that is not stored per step, so it has a row for each segment.
    3. It is the one observation that follows the rollout.
    4. It has the grid's axes, or one more row in time, for the bootstrap.
    5. It has all but the last axis, along which it is shared.
    6. It is a list of lists with the grid's axes. Each leaf of its cells becomes a column.
    7. It has the grid's slots, flattened.
    8. It fits nothing, but was meant to be per step. It gets a `LengthMismatch`.

    Any other column has a row for each segment, or is metadata.

    Args:
        maps: The row maps made so far, by leading shape, so that columns share them.
        padded: Whether the segments are padded sequences, and not envs.
        flattened_by_env: Whether a flattened column runs env by env, and not in stored order.
    """

    def rows(leading_shape: tuple[int, ...]) -> RowMap:
        return maps.get(leading_shape) or maps.setdefault(leading_shape, frame.map(leading_shape))

    axes = len(frame.leading_shape)
    leading_shape, role = column.shape[:axes], column.role
    per_segment = AxisKind.SEQUENCES if padded else AxisKind.ENVIRONMENTS
    stepwise = replace(column, indexed_by=AxisKind.PADDED_ROWS if padded else AxisKind.STEPS)
    one_more = evidence.one_more(frame.leading_shape, frame.time_axis)
    if role in evidence.NEVER_PER_STEP:
        yield replace(column, indexed_by=AxisKind.NOTHING if role is Role.METADATA else per_segment)
    elif (
        role is Role.STATE_IN
        and leading_shape[0] != frame.segments * frame.width
        and leading_shape != frame.leading_shape
    ):
        yield evidence.per_sequence(column, frame.segments, per_segment)
    elif _is_last_observation(column, observation):
        yield replace(column, indexed_by=per_segment)
    elif leading_shape == frame.leading_shape:
        yield replace(stepwise, row_axes=axes, map=rows(leading_shape))
    elif leading_shape == one_more and role in (*evidence.MAY_HAVE_ONE_MORE, None):
        yield replace(
            column, indexed_by=AxisKind.STEPS_PLUS_ONE, row_axes=axes, map=rows(leading_shape)
        )
    elif shared := _shared_shape(column, frame):
        yield replace(stepwise, row_axes=len(shared), map=rows(shared))
    elif (cells := _cells(column, frame.leading_shape)) is not None:
        for keys, data in leaves(cells, column.keys):
            yield replace(stepwise, keys=keys, data=data, map=rows(frame.leading_shape))
    elif leading_shape[0] == frame.segments * frame.width:
        yield replace(stepwise, map=frame.slots if flattened_by_env else rows(frame.leading_shape))
    elif _is_meant_per_step(column, frame):
        mismatch = LengthMismatch(
            frame.leading_shape,
            leading_shape,
            math.prod(leading_shape) - math.prod(frame.leading_shape),
        )
        yield replace(
            stepwise,
            row_axes=len(leading_shape),
            map=rows((*leading_shape, 1, 1)[:axes]),
            mismatch=mismatch,
        )
    else:
        yield replace(
            column,
            indexed_by=per_segment if leading_shape[0] == frame.segments else AxisKind.NOTHING,
        )


def _shared_shape(column: Column, frame: Grid) -> tuple[int, ...]:
    """The leading axes of a column that agents share, such as one done flag an env; else `()`."""
    shared = frame.leading_shape[:-1]
    if frame.time_axis >= len(shared):
        return ()
    is_scalar = column.shape in (shared, (*shared, 1)) and not isinstance(column.data, Ragged)
    if len(shared) == 1:  # It could as well have a row for each env.
        is_square = frame.segments == frame.width
        return shared if is_scalar and column.role in (*FLAGS, None) and not is_square else ()
    may_be_shared = is_scalar or column.role in (None, Role.INFO)
    return shared if may_be_shared and column.shape[: len(shared)] == shared else ()


def _is_last_observation(column: Column, observation: Column | None) -> bool:
    """Whether `column` is a `next_obs` with no time axis: just the one after the whole rollout."""
    if column.role is not Role.NEXT_OBSERVATION or observation is None:
        return False
    return column.keys[1:] == observation.keys[1:] and column.shape == observation.shape[1:]


def _cells(column: Column, leading_shape: tuple[int, ...]) -> list[object] | None:
    """The cells of a list of lists that has the grid's axes, in stored order; else `None`."""
    data = column.data
    if len(leading_shape) > 2:
        return None
    if len(data) != leading_shape[0] or not (isinstance(data, Ragged) or data.dtype == object):
        return None
    rows = [column.cell(row) for row in range(leading_shape[0])]
    if all(isinstance(row, list | np.ndarray) and len(row) == leading_shape[1] for row in rows):
        return [cell for row in rows for cell in row]
    return None


def _is_meant_per_step(column: Column, frame: Grid) -> bool:
    """Whether a column that does not fit the grid is a fault, and not something else by design.

    Ids, infos, prompts and outgoing states may be kept once along either axis. Any other known
    role may be kept once per sequence. A column with no role is a fault only if it nearly fits.
    """
    shape, role = column.shape[:2], column.role
    may_be_kept_once = role in (*IDS, Role.INFO, Role.PROMPT, Role.STATE_OUT)
    if may_be_kept_once and shape[0] in frame.leading_shape:
        return role in IDS and len(shape) == 2 and shape[1] > 1
    if role not in (None, Role.INFO):
        is_per_sequence = shape == (frame.segments,) and frame.time_axis > 0
        return not is_per_sequence
    if len(shape) < 2 or shape[1] != frame.leading_shape[1] or shape[0] == frame.segments:
        return False
    return evidence.is_near(shape[0], frame.leading_shape[0])
