"""Whether a column called `mask` tells of padding, or is `1 - done`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from batchviz.layouts.frames import evidence
from batchviz.layouts.inference.hints import hinted_role, is_validity
from batchviz.layouts.inference.rows.ring import Ring
from batchviz.model import Column, Ragged, Role, laws
from batchviz.model.arrays import whole
from batchviz.model.roles import FLAGS

# `1 - done` is off for single steps. A few episodes of one step may make longer gaps.
_SINGLE_STEP_GAPS = 0.8
_SLOTS_TRIED = 64
_PLAIN_MASKS = ("mask", "masks")


def with_masks_judged(
    columns: Sequence[Column], chosen: Mapping[Role, str], ring: Ring | None
) -> list[Column]:
    """The columns, where only one that is off for rows that are no steps has the role of mask.

    Args:
        chosen: The user's roles, which stay as they are.
    """
    mask = evidence.first(columns, Role.MASK, Role.ATTENTION_MASK)
    if Role.MASK in chosen or (mask and mask.role in chosen):
        return list(columns)
    if mask is None:
        return [replace(c, role=Role.MASK) if _marks_steps(c, columns) else c for c in columns]
    if isinstance(mask.data, Ragged) or not mask.is_numeric or evidence.given_sequences(columns):
        return list(columns)
    role = mask.role
    if role is Role.ATTENTION_MASK:  # A transformer over steps, as a Decision Transformer is.
        reward = evidence.first(columns, Role.REWARD)
        role = role if len(mask.shape) != 2 or shaped(reward, mask.shape) is None else Role.MASK
    elif _masks_actions(mask, columns):
        role = None
    elif mask.path == "masks" and whole(mask.data).all():  # In the plural, it is seldom padding.
        role = None if evidence.first(columns, *FLAGS) else Role.NOT_DONE
    elif mask.path.lower().rpartition("/")[2] in _PLAIN_MASKS:
        on = np.squeeze(whole(mask.data) != 0)
        role = _role_of_plain_mask(on, columns, is_ring=bool(ring) and not _pads_episodes(on))
    return [replace(column, role=role) if column is mask else column for column in columns]


def _marks_steps(column: Column, columns: Sequence[Column]) -> bool:
    """Whether a flat column such as `valid` is off for slots that are blank."""
    if column.role or not is_validity(column.path):
        return False
    values = shaped(column, column.shape[:1])
    if values is None or set(np.unique(values)) != {0, 1}:
        return False
    return _is_filler_where_off(values != 0, columns)


def _masks_actions(mask: Column, columns: Sequence[Column]) -> bool:
    """Whether a plain `mask` has several entries for each single reward and action."""
    hinted = {column.role or hinted_role(column.keys[0]): column for column in columns}
    shapes = [
        _squeezed(hinted[role].shape) for role in (Role.ACTION, Role.REWARD) if role in hinted
    ]
    return mask.path.lower() in _PLAIN_MASKS and shapes == [_squeezed(mask.shape)[:-1]] * 2


def _role_of_plain_mask(on: np.ndarray, columns: Sequence[Column], is_ring: bool) -> Role | None:
    if is_ring:  # Its slots hold steps one by one, and no padding.
        return None if evidence.first(columns, *FLAGS) else Role.NOT_DONE
    if not on.ndim or on.all():
        return Role.MASK
    flags = [c for c in columns if c.role in (Role.DONE, Role.TERMINATED, Role.TRUNCATED)]
    ends = [values != 0 for flag in flags if (values := shaped(flag, on.shape)) is not None]
    if ends and any(np.array_equal(on, ~ended) for ended in (*ends, np.any(ends, axis=0))):
        return None
    has_single_gaps = any(_has_single_gaps(on, axis) for axis in range(on.ndim))
    hints = [column.role or hinted_role(column.keys[0]) for column in columns]
    # Flat transitions, which may be a shuffled sample, are not padded.
    is_sample = on.ndim == 1 and not flags and Role.NEXT_OBSERVATION in hints
    if not (has_single_gaps or is_sample) or _pads_filler(on, columns):
        return Role.MASK
    if not flags:
        return Role.NOT_DONE
    # Beside flags, single gaps are the rows that a vector env spends on a reset, with no reward.
    rewards = shaped(evidence.first(columns, Role.REWARD), on.shape)
    return Role.MASK if rewards is None or not rewards[~on].any() else None


def _pads_episodes(on: np.ndarray) -> bool:
    """Whether each slot of a ring is an episode that the mask pads."""
    return on.ndim > 1 and pads_along(on, 1) and not on[on.any(axis=1)].all()


def _has_single_gaps(on: np.ndarray, axis: int) -> bool:
    """Whether along this axis most slots that are off follow one that is on."""
    lines = np.moveaxis(on, axis, -1)
    gaps = np.count_nonzero(lines[..., :-1] & ~lines[..., 1:]) + np.count_nonzero(~lines[..., 0])
    return bool(gaps >= _SINGLE_STEP_GAPS * np.count_nonzero(~on))


def _pads_filler(on: np.ndarray, columns: Sequence[Column]) -> bool:
    """Whether the mask ends its lines, and no observation shows those slots to be real steps."""
    is_padded = any(pads_along(on, axis) for axis in range(on.ndim))
    return is_padded and _is_filler_where_off(on, columns)


def _is_filler_where_off(on: np.ndarray, columns: Sequence[Column]) -> bool:
    wide = [c for c in columns if c.role in (Role.OBSERVATION, None) and c.is_numeric]
    column = next((c for c in wide if _squeezed(c.shape)[: on.ndim] == on.shape), None)
    if column is None or isinstance(column.data, Ragged):
        return True
    axes = next(n for n in range(len(column.shape) + 1) if _squeezed(column.shape[:n]) == on.shape)
    cells = replace(column, row_axes=axes).take(np.flatnonzero(~on)[:_SLOTS_TRIED])
    return laws.is_filler(cells) and (cells.size > 1 or not cells.any())


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)


def is_padding(on: np.ndarray) -> bool:
    """Whether along some axis a mask is off only after its steps, or only before them."""
    sides = (on, np.flip(on))
    return any(pads_along(side, axis) for side in sides for axis in range(on.ndim))


def pads_along(on: np.ndarray, axis: int) -> bool:
    """Whether a mask is off somewhere, and along this axis never comes on again."""
    return not on.all() and not (np.diff(on.view(np.int8), axis=axis) > 0).any()


def shaped(column: Column | None, shape: tuple[int, ...]) -> np.ndarray | None:
    """A column's values, if it has one number for each slot of `shape`."""
    if column is None or isinstance(column.data, Ragged) or not column.is_numeric:
        return None
    fits = _squeezed(column.shape) == _squeezed(shape)
    return whole(column.data).reshape(shape) if fits else None
