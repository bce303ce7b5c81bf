"""Which of several leading axes is time, from the surest evidence that the columns give."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from batchviz.layouts.frames import evidence
from batchviz.layouts.inference.estimator import recursions
from batchviz.layouts.inference.hints import is_shifted
from batchviz.layouts.inference.pairs import FOLLOWS, candidate_pairs, lead_over_chance
from batchviz.layouts.inference.rows.masks import pads_along
from batchviz.layouts.inference.sample import Field, budget_for, is_usable, without_flagged
from batchviz.model import Column, Ragged, Role, Sequences, laws
from batchviz.model.laws import Links
from batchviz.model.roles import FLAGS
from batchviz.model.schema import Basis
from batchviz.model.words import code

Shape = tuple[int, ...]
Witness = Iterator[tuple[int, str]]

# One axis must show a law this much more clearly than the others do.
_MARGIN = 0.12
# Along time, the next slot is nearer than one further on; along envs, all are equally far. That
# slot is not yet unrelated, so this is less than `1 - laws.NEAR`: a walk of three steps gives 0.29.
_NEARER = 0.2
_FEWEST_LINKS = 4
# Every axis is tried at several lags, and a corner of this size shows time as well as a larger one.
_MOST_SLOTS = 2048
_COUNTERS = (Role.EPISODE_ID, Role.ENV_ID, Role.STEP_NUMBER)


def find_time_axis(
    columns: Sequence[Column], shape: Shape, used: int | None = None
) -> tuple[int, Basis, str]:
    """The axis, what that rests on, and the reason.

    Args:
        used: How many slots along the first axis hold anything, if not all do.
    """
    corner = _Corner(columns, shape, used or shape[0])
    witnesses = (
        _by_padding(columns, shape, corner),
        _by_counters(corner),
        _by_next_observations(corner),
        _by_final_row(columns, shape, fewest=2),
        _by_last_observation(columns, shape),
        _by_smoothness(corner),
        # These two could be the very fault that a check would find, so they come last.
        _by_advantages(corner),
        _by_final_row(columns, shape, fewest=1),
    )
    for axis, reason in itertools.chain(*witnesses):
        return axis, Basis.DATA, reason
    return (
        int(np.argmax(shape if len(shape) > 3 else shape[:2])),
        Basis.HABIT,
        "nothing shows which axis is time, and this one is longer",
    )


class _Corner:
    """The first slots along every axis, of the columns that have those axes.

    Attributes:
        slots: Shaped like the corner, each slot's position in the fields.
    """

    def __init__(self, columns: Sequence[Column], shape: Shape, used: int) -> None:
        count, sizes = len(shape), [min(used, shape[0]), *shape[1:]]
        alike = {shape, *(evidence.one_more(shape, axis) for axis in range(count))}
        dense = (c for c in columns if c.shape[:count] in alike and not isinstance(c.data, Ragged))
        usable = [c for c in (replace(c, row_axes=count) for c in dense) if is_usable(c)]
        budget = min(budget_for(usable), _MOST_SLOTS)
        while math.prod(sizes) > budget:
            longest = int(np.argmax(sizes))
            sizes[longest] = (sizes[longest] + 1) // 2
        self.slots = np.arange(math.prod(sizes)).reshape(sizes)
        indices = np.indices(sizes).reshape(count, -1)
        self.fields = [
            Field(column, np.asarray(np.ravel_multi_index(tuple(indices), column.shape[:count])))
            for column in usable
            if self.slots.size
        ]
        self.axes = [axis for axis in range(count) if sizes[axis] > 1]

    def links(self, axis: int, lag: int = 1) -> Links:
        """The pairs of slots that lie `lag` apart along an axis."""
        lines = self.slots.swapaxes(axis, -1)
        return lines[..., :-lag].ravel(), lines[..., lag:].ravel()

    def with_role(self, *roles: Role | None) -> list[Field]:
        """The fields with these roles, in the roles' order."""
        return [field for role in roles for field in self.fields if field.column.role is role]


def _by_padding(columns: Sequence[Column], shape: Shape, corner: _Corner) -> Witness:
    if (sequences := evidence.given_sequences(columns)) is not None:
        yield _by_lengths(sequences, shape, corner)
    elif (mask := evidence.step_mask(columns, shape)) is not None:
        # A mask with gaps, such as for reset rows, pads nothing.
        axes = [
            axis
            for axis, length in enumerate(shape)
            if length > 1 and (pads_along(mask, axis) or pads_along(np.flip(mask), axis))
        ]
        # It lies along an axis at one end of which every sequence has a step.
        axes = [a for a in axes if mask.take(0, a).all() or mask.take(-1, a).all()] or axes
        if len(axes) == 1 or (axes and len(shape) == 2):
            # Sequences sorted by length look padded on both axes, and dead agents on theirs.
            is_unsure = len(axes) > 1 or len(shape) > 2
            smooth = next(_by_smoothness(corner), None) if is_unsure else None
            yield smooth or (axes[-1], "the mask pads it")


def _by_lengths(sequences: Sequences, shape: Shape, corner: _Corner) -> tuple[int, str]:
    name = code(sequences.source.path)
    fields = corner.with_role(Role.OBSERVATION, Role.REWARD)
    if shape == (len(sequences),) * 2 and fields:
        is_used: np.ndarray = np.reshape(fields[0].cells.any(axis=1), corner.slots.shape)
        side = min(is_used.shape)
        padding = np.arange(side) >= sequences.lengths[:side, None]
        if is_used[:side, :side][padding].any() and not is_used[:side, :side][padding.T].any():
            return 0, f"it is padded as {name} says"
    return 0 if shape[0] != len(sequences) == shape[1] else 1, f"{name} counts the other"


def _by_counters(corner: _Corner) -> Witness:
    for field in corner.with_role(*_COUNTERS):
        if field.is_scalar:
            rise = 1 if field.column.role is Role.STEP_NUMBER else 0
            shares = {}
            for axis in corner.axes:
                earlier, later = corner.links(axis)
                rises = field.numbers[later] - field.numbers[earlier]
                shares[axis] = float(np.mean(rises == rise)) if len(rises) else 0.0
            yield from _clear_leader(shares, FOLLOWS, f"{code(field.path)} runs on along it")


def _by_next_observations(corner: _Corner) -> Witness:
    roles = {field.path: field.column.role for field in corner.fields}
    for now, then in candidate_pairs(corner.fields, roles):
        leads = {axis: lead_over_chance(now, then, corner.links(axis)) for axis in corner.axes}
        yield from _clear_leader(leads, FOLLOWS, f"{code(then.path)} follows along it")


def _by_smoothness(corner: _Corner) -> Witness:
    fields = corner.with_role(Role.OBSERVATION, Role.NEXT_OBSERVATION, None, Role.VALUE)
    for field in sorted(fields, key=lambda field: not field.is_vector):
        if field.is_switch or not field.features.size:
            continue
        near = {axis: laws.distance(field.features, corner.links(axis)) for axis in corner.axes}
        # Then it is frozen in time or shared by all envs, and only a long smooth axis tells which.
        is_repeated = 0 in near.values()
        nearness = {}
        for axis in corner.axes:
            length = corner.slots.shape[axis]
            if is_repeated and length < laws.FEWEST_FITTED_STEPS:
                continue
            lags = {lag for lag in (2, 3, length // 3, length // 2) if 2 <= lag < length}
            far = [laws.distance(field.features, corner.links(axis, lag)) for lag in lags]
            if far and max(far) > 0 and corner.slots.size >= _FEWEST_LINKS * 2:
                nearness[axis] = 1 - near[axis] / max(far)
        least = 1 - laws.NEAR if is_repeated else _NEARER
        yield from _clear_leader(nearness, least, f"{code(field.path)} runs on along it")


def _by_advantages(corner: _Corner) -> Witness:
    flagged = np.zeros(corner.slots.size, bool)
    for field in corner.with_role(*FLAGS):
        flagged |= field.cells.any(axis=1) != (field.column.role is Role.NOT_DONE)
    roles = {field.path: field.column.role for field in corner.fields}
    for axis in corner.axes:
        links = without_flagged(corner.links(axis), flagged)
        if next(recursions(corner.fields, roles, links), None):
            yield axis, "the advantages were summed along it"


def _by_final_row(columns: Sequence[Column], shape: Shape, fewest: int) -> Witness:
    possible = [column for column in columns if column.role in (*evidence.MAY_HAVE_ONE_MORE, None)]
    for axis in range(len(shape)):
        longer = [c for c in possible if c.shape[: len(shape)] == evidence.one_more(shape, axis)]
        if len({column.keys[0] for column in longer}) >= fewest:
            yield axis, f"{code(longer[0].path)} has a final row along it"


def _by_last_observation(columns: Sequence[Column], shape: Shape) -> Witness:
    """The one observation that follows a rollout lacks its time axis."""
    now = evidence.first(columns, Role.OBSERVATION)
    for column in columns:
        if now and is_shifted(column.keys[0]) and len(set(shape)) == len(shape):
            for axis in range(len(shape)):
                is_last = column.shape == now.shape[:axis] + now.shape[axis + 1 :]
                if is_last and column.shape[: len(shape)] != shape:
                    yield axis, f"{code(column.path)} lacks it"


def _clear_leader(scores: dict[int, float], least: float, reason: str) -> Witness:
    """The axis with the highest score, if that is at least `least` and well ahead of the others."""
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    runner_up = scores[ranked[1]] if len(ranked) > 1 else 0.0
    if ranked and scores[ranked[0]] >= max(least, runner_up + _MARGIN):
        yield ranked[0], reason
