"""Which slots of a grid are padding, where no column has a usual name for its lengths or mask."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from batchviz.layouts.frames import evidence
from batchviz.layouts.inference.hints import hinted_role, is_validity
from batchviz.layouts.inference.rows.masks import is_padding, pads_along, shaped
from batchviz.model import Column, Ragged, Role, laws
from batchviz.model.arrays import blocks, whole
from batchviz.model.roles import FLAGS
from batchviz.model.schema import Basis, Decision, Schema
from batchviz.model.words import code

Shape = tuple[int, ...]

_SLOTS_TRIED = 64
_BLANK_PER_LINE = 2
_BRIGHTEST_PIXEL = 255
_MASK = re.compile("mask|valid|filled", re.IGNORECASE)


def with_padding_roles(
    columns: Sequence[Column], shape: Shape, used: int
) -> tuple[list[Column], Schema]:
    """The columns of a grid with its lengths or its mask found, and the decision if one was.

    Most are known by the slots after each sequence, which hold nothing but filler. If no column
    tells of those slots, one is added.

    Args:
        used: How many slots along the first axis are in use, if it is a ring.
    """
    if evidence.first(columns, Role.SEQ_LENS, Role.OFFSETS, Role.MASK) or 0 in shape:
        return list(columns), Schema()
    for column in sorted(columns, key=lambda c: len(c.shape)):  # A reward of 1 looks like a mask.
        if column.role is None and (found := _padding_role(column, columns, shape)):
            role, basis, reason = found
            changed = [replace(c, role=role) if c is column else c for c in columns]
            return changed, Schema({role: Decision(column.path, basis, reason)})
    for column in columns:
        if column.role is None and (on := _mask_against(column, shape)) is not None:
            return with_mask(columns, on, f"{code(column.path)} is on for padding")
    if (on := _written_slots(columns, shape)) is None or on[:used].all():
        return list(columns), Schema()
    return with_mask(columns, on, "the other slots hold filler", _doubt_about_nan(columns, on))


def with_mask(
    columns: Sequence[Column], on: np.ndarray, reason: str, doubt: str = ""
) -> tuple[list[Column], Schema]:
    """The columns with one more, the mask `on`, and the decision for it."""
    name = "real steps"
    decisions = {str(Role.MASK): Decision(name, Basis.DATA, reason)}
    return [*columns, Column((name,), on, Role.MASK)], Schema(decisions, doubt)


def _mask_against(column: Column, shape: Shape) -> np.ndarray | None:
    """The real steps, if the column is a flag such as `padded`, which is on for the others."""
    if "pad" not in column.path.lower() or (values := shaped(column, shape)) is None:
        return None
    return values == 0 if is_padding(values == 0) and _has_full_edge(values == 0) else None


def _has_full_edge(on: np.ndarray) -> bool:
    """Whether every sequence has a step at its start, or at its end."""
    on = on[on.reshape(len(on), -1).any(axis=1)]  # Whole slots of a ring may be unused.
    return on.size > 0 and any(
        on.take(end, axis).all() for axis in range(on.ndim) for end in (0, -1)
    )


def _padding_role(
    column: Column, columns: Sequence[Column], shape: Shape
) -> tuple[Role, Basis, str] | None:
    if not column.is_numeric or isinstance(column.data, Ragged):
        return None
    if len(shape) == 2 and column.shape in ((shape[0],), (shape[1],)):
        lengths, axis = whole(column.data), int(column.shape[0] == shape[0])
        if not np.isin(lengths, np.arange(1, shape[axis] + 1)).all():
            return None
        on = np.arange(shape[axis]) < lengths[:, None]
        role, on = Role.SEQ_LENS, on if axis else on.T
        if hinted_role(column.keys[-1]) is Role.SEQ_LENS:
            return role, Basis.NAME, "its name says so, and its numbers fit an axis"
    elif (values := shaped(column, shape)) is not None and hinted_role(
        column.path
    ) is not Role.REWARD:
        role, on = Role.MASK, values == 1
        if not is_padding(on) or values[~on].any():
            return None
        ends_lines = any(pads_along(on, a) and on.take(0, a).all() for a in range(on.ndim))
        if ends_lines and is_validity(column.path):
            return role, Basis.NAME, "its name says so, and it is off for the last slots"
        # `1 - done` is off at some last rows too, and there an image may be blank by chance.
        vectors = [other for other in columns if _has_vectors(other, shape)]
        if not _MASK.search(column.path) and not all(_is_filler(each, on) for each in vectors):
            return None
    else:
        return None
    witness = next((other for other in columns if _is_filler(other, on)), None)
    return (role, Basis.DATA, f"{code(witness.path)} is filler after it") if witness else None


def _has_vectors(column: Column, shape: Shape) -> bool:
    """Whether a column has several numbers in each slot of a grid."""
    is_dense = column.is_numeric and not isinstance(column.data, Ragged)
    cell = column.shape[len(shape) :]
    return is_dense and column.shape[: len(shape)] == shape and math.prod(cell) > 1


def _is_filler(column: Column, on: np.ndarray) -> bool:
    """Whether a column of vectors holds one value, or stands still, just where `on` is off."""
    if on.all() or not on.any() or not _has_vectors(column, on.shape):
        return False
    slots = replace(column, row_axes=on.ndim)
    off, real = (slots.take(np.flatnonzero(where)[:_SLOTS_TRIED]) for where in (~on, on))
    if laws.is_filler(off):
        return not laws.is_filler(real)
    return on.ndim == 2 and any(_repeats_last_step(slots, on, axis) for axis in (0, 1))


def _repeats_last_step(slots: Column, on: np.ndarray, axis: int) -> bool:
    """Whether along an axis the slots that are off all hold one cell, while the steps move."""
    if not pads_along(on, axis):
        return False
    rows, on = (np.moveaxis(each, axis, 1) for each in (np.arange(on.size).reshape(on.shape), on))

    def repeats(pairs: np.ndarray) -> np.ndarray:
        earlier, later = (side[pairs][:_SLOTS_TRIED] for side in (rows[:, :-1], rows[:, 1:]))
        return slots.take(earlier) == slots.take(later)

    padding = repeats(~on[:, :-1])
    return bool(padding.size and padding.all() and not repeats(on[:, 1:]).all())


def _written_slots(columns: Sequence[Column], shape: Shape) -> np.ndarray | None:
    """The slots that are not padding, if some are: there, each column holds its own one value.

    A vector whose entries are all equal tells them best, as a real observation seldom is one.
    """
    dense = [c for c in columns if c.is_numeric and not isinstance(c.data, Ragged)]
    own = [replace(c, row_axes=len(shape)) for c in dense if c.shape[: len(shape)] == shape]
    vectors = [column for column in own if _has_vectors(column, shape)]
    if len(own) < 2 or not vectors or not _are_filler_vectors(_edge(vectors[0], shape)).any():
        return None
    blank = np.concatenate(
        [_are_filler_vectors(rows) for _, rows in blocks(vectors[0].stacks[0], len(shape))]
    )
    # In a grid world, a state of zeros is as real as any, so a few of them prove nothing.
    is_discrete = not np.any(_edge(vectors[0], shape) % 1)
    filler = vectors[0].cell(int(np.argmax(blank))).flat[0]
    if is_discrete and filler == 0 and np.count_nonzero(blank) < _BLANK_PER_LINE * min(shape):
        return None
    # A flag may stay on after the end, or be off there.
    for column in (column for column in own if column.role not in FLAGS):
        cells = column.take(np.flatnonzero(blank)[:: max(blank.sum() // _SLOTS_TRIED, 1)])
        # A constant reward is no filler, unless it is the vectors' own.
        is_earned = hinted_role(column.keys[0]) is Role.REWARD and np.nan_to_num(cells).any()
        if not laws.is_filler(cells) or (is_earned and cells.flat[0] != filler):
            return None
    on = ~blank.reshape(shape)
    return on if is_padding(on) and _has_full_edge(on) else None


def _edge(column: Column, shape: Shape) -> np.ndarray:
    """Some cells from the first and the last slots of each axis, where any padding lies."""
    slots = np.unique(np.linspace(0, math.prod(shape) - 1, _SLOTS_TRIED).astype(int))
    indices = np.array(np.unravel_index(slots, shape))
    ends = []
    for axis, length in enumerate(shape):
        for end in (0, length - 1):
            ends.append(np.where(np.arange(len(shape))[:, None] == axis, end, indices))
    return column.take(np.unique(np.ravel_multi_index(tuple(np.hstack(ends)), shape)))


def _are_filler_vectors(cells: np.ndarray) -> np.ndarray:
    """For each cell, whether its entries are all NaN, all 0, or all one negative or huge number."""
    flat = cells.reshape(len(cells), -1)
    is_odd = (flat[:, 0] <= 0) | (flat[:, 0] > _BRIGHTEST_PIXEL)
    return np.isnan(flat).all(axis=1) | ((flat == flat[:, :1]).all(axis=1) & is_odd)


def _doubt_about_nan(columns: Sequence[Column], on: np.ndarray) -> str:
    """NaN may be padding, or what a run that diverged wrote. Only the user's mask can tell."""
    slot = int(np.argmin(on))
    own = (c for c in columns if c.is_numeric and c.shape[: on.ndim] == on.shape)
    if any(np.isnan(replace(column, row_axes=on.ndim).cell(slot)).any() for column in own):
        return "the slots that hold only NaN may be steps, though they were left out by a mask"
    return ""
