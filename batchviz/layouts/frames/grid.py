"""Batches with two leading axes: (sequences, time), (envs, time) or (time, envs)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from batchviz.layouts.frames import evidence
from batchviz.layouts.leaves import leaves
from batchviz.model import (
    Batch,
    Claims,
    Column,
    Counts,
    Misfit,
    Ragged,
    Role,
    RowMap,
    Sequences,
    Trait,
)
from batchviz.model.roles import IDS


@dataclass(frozen=True)
class Grid:
    """The leading axes, and which of their slots hold steps.

    Attributes:
        slots: The steps' places, numbered lane by lane: `lane * width + time`.
    """

    lanes: int
    width: int
    time_axis: int
    slots: RowMap

    @property
    def lead(self) -> tuple[int, int]:
        """The leading axes as stored."""
        return (self.lanes, self.width) if self.time_axis else (self.width, self.lanes)

    def map(self, lead: tuple[int, ...], shift: int = 0) -> RowMap:
        """The steps' rows in a column with these leading axes, whose time runs `shift` ahead."""
        if lead == self.lead and self.time_axis and not shift:
            return self.slots
        lanes, width = lead if self.time_axis else lead[::-1]
        lane, time = np.divmod(self.slots.row, max(self.width, 1))
        start, stop = (time + shift).clip(0), (time + shift + self.slots.length).clip(max=width)
        rows = lane * width + start if self.time_axis else start * lanes + lane
        lengths = np.where(lane < lanes, stop - start, 0)
        steps = self.slots.step + start - time - shift
        return RowMap.of_runs(rows, lengths, 1 if self.time_axis else lanes, steps)

    def first_steps(self) -> np.ndarray:
        """The first step of each lane that has any."""
        lane = self.slots.row // max(self.width, 1)
        return self.slots.step[np.diff(lane, prepend=-1) > 0]


def grid(
    columns: Sequence[Column],
    claims: Claims,
    time_axis: int,
    used: Sequence[tuple[int, int]] | None = None,
    lead: tuple[int, ...] = (),
) -> Batch:
    """Lines up columns on their first two axes.

    Args:
        used: For a buffer, the times in use in every lane as `(start, length)`, oldest first.
            Its columns may have been flattened lane by lane.
        lead: The leading axes, if the source states them and a column bears it out.
    """
    if not lead or not any(lead == c.shape[:2] or math.prod(lead) == len(c.data) for c in columns):
        lead = evidence.vote(columns, 2, time_axis)
    lanes, width = lead if time_axis else lead[::-1]
    mask = evidence.step_mask(columns, lead)
    if mask is None:
        columns = evidence.without_role(columns, Role.MASK)
    elif time_axis == 0:
        mask = mask.T
    sequences = evidence.given_sequences(columns)
    if sequences is None and mask is not None:
        source = evidence.first(columns, Role.MASK) or columns[0]
        sequences = Sequences(mask.sum(axis=1), source)
    if sequences is not None:
        sequences = replace(sequences, width=width, time_axis=True)
    frame = Grid(lanes, width, time_axis, _slots(lanes, width, mask, sequences, used))
    maps: dict[tuple[int, ...], RowMap] = {}
    observation = evidence.first(columns, Role.OBSERVATION)
    placed = [
        leaf
        for column in columns
        for leaf in _place(column, frame, maps, observation, bool(sequences), used is not None)
    ]
    return Batch(
        columns={column.path: column for column in placed},
        rows=frame.slots if sequences else RowMap.identity(frame.slots.count),
        row_count=lanes * width if sequences else frame.slots.count,
        lanes=frame.slots.step if sequences else frame.first_steps(),
        sequences=sequences,
        claims=claims,
        traits=Trait.NONE if sequences else Trait.PARALLEL,
    )


def _slots(
    lanes: int,
    width: int,
    mask: np.ndarray | None,
    sequences: Sequences | None,
    used: Sequence[tuple[int, int]] | None,
) -> RowMap:
    origins = np.arange(lanes) * width
    if mask is not None:
        return RowMap.of_mask(mask)
    if sequences is not None:
        lengths = np.full(lanes, width)
        lengths[: len(sequences)] = sequences.lengths[:lanes].clip(max=width)
        return RowMap.of_runs(origins, lengths)
    starts, lengths = np.array(used or [(0, width)]).clip(0, width).T
    lengths = np.minimum(lengths, width - starts)
    return RowMap.of_runs((origins[:, None] + starts).ravel(), np.tile(lengths, lanes))


def _place(
    column: Column,
    frame: Grid,
    maps: dict[tuple[int, ...], RowMap],
    observation: Column | None,
    padded: bool,
    flattened_by_lane: bool,
) -> Iterator[Column]:
    def rows(lead: tuple[int, ...]) -> RowMap:
        return maps.get(lead) or maps.setdefault(lead, frame.map(lead))

    lead, role = column.shape[:2], column.role
    per_lane = Counts.SEQUENCES if padded else Counts.ENVIRONMENTS
    stepwise = replace(column, counts=Counts.PADDED_ROWS if padded else Counts.STEPS)
    one_more = evidence.one_more(frame.lead, frame.time_axis)
    if role in evidence.NEVER_PER_STEP:
        yield replace(column, counts=Counts.NOTHING if role is Role.METADATA else per_lane)
    elif role is Role.STATE_IN and lead[0] != frame.lanes * frame.width and lead != frame.lead:
        yield evidence.per_sequence(column, frame.lanes, per_lane)
    elif _is_last_observation(column, observation):
        yield replace(column, counts=per_lane)
    elif lead == frame.lead:
        yield replace(stepwise, row_axes=2, map=rows(lead))
    elif lead == one_more and role in (*evidence.MAY_HAVE_ONE_MORE, None):
        yield replace(column, counts=Counts.STEPS_PLUS_ONE, row_axes=2, map=rows(lead))
    elif (cells := _cells(column, frame.lead)) is not None:
        for keys, data in leaves(cells, column.keys):
            yield replace(stepwise, keys=keys, data=data, map=rows(frame.lead))
    elif lead[0] == frame.lanes * frame.width:
        yield replace(stepwise, map=frame.slots if flattened_by_lane else rows(frame.lead))
    elif _is_meant_per_step(column, frame):
        misfit = Misfit(frame.lead, lead, math.prod(lead) - math.prod(frame.lead))
        yield replace(stepwise, row_axes=len(lead), map=rows((*lead, 1)[:2]), misfit=misfit)
    else:
        yield replace(column, counts=per_lane if lead[0] == frame.lanes else Counts.NOTHING)


def _is_last_observation(column: Column, observation: Column | None) -> bool:
    """Some trainers keep, as `next_obs`, only the observation that follows the whole rollout."""
    if column.role is not Role.NEXT_OBSERVATION or observation is None:
        return False
    return column.keys[1:] == observation.keys[1:] and column.shape == observation.shape[1:]


def _cells(column: Column, lead: tuple[int, int]) -> list[object] | None:
    """A column of lists of odd cells, one cell per slot in stored order."""
    data = column.data
    if len(data) != lead[0] or not (isinstance(data, Ragged) or data.dtype == object):
        return None
    rows = [column.cell(row) for row in range(lead[0])]
    if all(isinstance(row, list | np.ndarray) and len(row) == lead[1] for row in rows):
        return [cell for row in rows for cell in row]
    return None


def _is_meant_per_step(column: Column, frame: Grid) -> bool:
    lead = column.shape[:2]
    if column.role in (*IDS, Role.INFO, Role.PROMPT, Role.STATE_OUT) and lead[0] in frame.lead:
        return column.role in IDS and len(lead) == 2 and lead[1] > 1
    if column.role not in (None, Role.INFO):
        return not (len(lead) == 1 and lead[0] == frame.lanes and frame.time_axis)
    if len(lead) < 2 or lead[1] != frame.lead[1]:
        return False
    return lead[0] != frame.lanes and evidence.is_near(lead[0], frame.lead[0])
