"""Which frame fits columns that do not say: how many leading axes, and which of them is time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from batchviz.layouts.frames import evidence
from batchviz.layouts.frames.flat import flat
from batchviz.layouts.frames.grid import grid
from batchviz.model import Batch, Claims, Column, LazyArray, Ragged, Role
from batchviz.model.roles import FLAGS
from batchviz.model.words import code

_CORNER = 32
"""Slots along each axis that are enough to tell which one is time."""


def arrange(columns: Sequence[Column], claims: Claims, time_axis: int | None) -> Batch:
    """The batch that the columns make, flat or on a grid. A guessed time axis is stated."""
    lead = _two_axes(columns, time_axis)
    if lead is None:
        return flat(columns, claims)
    if time_axis is not None:
        return grid(columns, claims, time_axis)
    time_axis, reason = _time_axis(columns, lead)
    batch = grid(columns, claims, time_axis)
    said = f"Axis {time_axis} of {lead} is taken as time, since {reason}."
    return replace(batch, assumptions=(said,))


def _two_axes(columns: Sequence[Column], time_axis: int | None) -> tuple[int, ...] | None:
    """The two leading axes, if steps are numbered by two."""
    data = [column for column in evidence.voters(columns) if not isinstance(column.data, Ragged)]
    reward, mask = evidence.first(data, Role.REWARD), evidence.first(data, Role.MASK)
    scalar = evidence.first(data, *FLAGS, Role.REWARD, Role.ADVANTAGE, Role.VALUE)
    if reward and mask and reward.shape == mask.shape:
        scalar = reward
    sequences = evidence.given_sequences(columns)
    if scalar is not None:
        lead = scalar.shape[:2]
        wide = len(lead) == 2 and (lead[1] != 1 or len(scalar.shape) > 2 or _all_lead(data, lead))
        return lead if wide else None
    if not data or any(len(column.shape) < 2 for column in data):
        return None
    lead = evidence.vote(data, 2, 1)
    if sequences is not None:
        end_to_end = lead[0] == sequences.lengths.sum()
        return lead if len(sequences) in lead and not end_to_end else None
    if time_axis is not None or (mask and mask.shape == lead):
        return lead
    shared = len(data) > 1 and len({column.shape[:2] for column in data}) == 1
    ranks = {len(column.shape) for column in data}
    unnamed = not any(column.role for column in data)
    return data[0].shape[:2] if shared and 2 in ranks and (len(ranks) > 1 or unnamed) else None


def _all_lead(columns: Sequence[Column], lead: tuple[int, ...]) -> bool:
    """Tells one environment, (T, 1, ...), from a flat batch whose scalars have a trailing axis."""
    stepwise = [column.shape for column in columns if column.shape[0] == lead[0]]
    return all(shape[:2] == lead for shape in stepwise) and max(map(len, stepwise)) > 2


def _time_axis(columns: Sequence[Column], lead: tuple[int, ...]) -> tuple[int, str]:
    sequences = evidence.given_sequences(columns)
    if sequences is not None:
        axis = 0 if lead[0] != len(sequences) == lead[1] else 1
        return axis, f"{code(sequences.source.path)} counts the other"
    if (mask := evidence.step_mask(columns, lead)) is not None and not mask.all():
        resumes = [(np.diff(mask.view(np.int8), axis=axis) > 0).any() for axis in (0, 1)]
        return int(resumes[0] or not resumes[1]), "the mask pads it"
    roles = (Role.EPISODE_ID, Role.ENV_ID, Role.STEP_NUMBER, Role.OBSERVATION, Role.VALUE)
    witnesses = [column for role in (*roles, None) for column in columns if column.role is role]
    for column in witnesses if min(lead) > 1 else ():
        changes = _changes(column, lead)
        if changes and min(changes) < 0.6 * max(changes):
            return int(np.argmin(changes)), f"{code(column.path)} runs on along it"
    return int(lead[1] > lead[0]), "it is the longer"


def _changes(column: Column, lead: tuple[int, ...]) -> list[float] | None:
    """How far a column is from running on, along each axis."""
    data = column.data
    if isinstance(data, Ragged) or column.shape[:2] != lead or not column.is_numeric:
        return None
    if column.role is None and data.dtype.kind != "f":
        return None
    window = tuple(slice(min(length, _CORNER)) for length in lead)
    corner = (data.read(*window) if isinstance(data, LazyArray) else data[window]).astype(float)
    with np.errstate(all="ignore"):
        steps = [np.diff(corner, axis=axis) for axis in (0, 1)]
        if column.role in (Role.STEP_NUMBER, Role.EPISODE_ID, Role.ENV_ID):
            return [float(np.mean(step != (column.role is Role.STEP_NUMBER))) for step in steps]
        return [float(np.abs(step).sum() / max(step.size, 1)) for step in steps]
