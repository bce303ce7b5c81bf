"""How many leading axes number the steps, and which frame therefore holds the columns."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from batchviz.layouts.frames import evidence, flat, grid
from batchviz.layouts.inference.hints import hinted_role
from batchviz.layouts.inference.rows.padding import with_padding_roles
from batchviz.layouts.inference.rows.ring import Ring
from batchviz.layouts.inference.time_axis import find_time_axis
from batchviz.model import Batch, Claims, Column, Ragged, Role, SettingsError, Tree
from batchviz.model.roles import FLAGS
from batchviz.model.schema import Basis, Decision, Order

Shape = tuple[int, ...]
_MOST_AXES = 3
# So many rows of so many items show which way time runs in a list of tables.
_ITEMS_TRIED, _ROWS_TRIED = 24, 32
_SCALAR_ROLES = (*FLAGS, Role.REWARD, Role.ADVANTAGE, Role.VALUE)


def arrange(
    columns: Sequence[Column],
    claims: Claims,
    time_axis: int | None,
    assumed: Mapping[str, Any] | None = None,
    ring: Ring | None = None,
    usual_time_axis: int | None = None,
) -> Batch:
    """The batch that the columns make, flat or on a grid, with the decision on its axes.

    Args:
        time_axis: The user's word on which leading axis is time, if there are several.
        assumed: The user's decisions. Their `axes` beat `time_axis`.
        ring: The slots that are in use along the first axis, if not all are.
        usual_time_axis: The library's word on it, which the user's beats.
    """
    axes = (assumed or {}).get("axes")
    if axes:
        time_axis, shape = axes.split(",").index("time"), _assumed_shape(columns, axes)
    else:
        shape = leading_shape(columns, is_grid_likely={time_axis, usual_time_axis} != {None})
    # Cells of (1, ...) among which some are `None` have no second axis to line up on.
    ragged = (column.data for column in columns if isinstance(column.data, Ragged))
    has_none = any(kind.shape is None for data in ragged for kind in data.cell_types)
    if len(shape) < 2 or (shape[1:] == (1,) and has_none and not axes):
        batch = flat(columns, claims, ring.rows if ring else None)
        return batch.decided({"axes": Decision.by_user(axes)} if axes else {})
    columns, padding = with_padding_roles(columns, shape, ring.size if ring else shape[0])
    decisions = dict(padding.decisions)
    if time_axis is not None:
        _, basis, reason = Decision.by_user(time_axis)
    elif usual_time_axis is not None:
        time_axis, basis, reason = usual_time_axis, Basis.LIBRARY, "it is stored so"
    else:
        time_axis, basis, reason = find_time_axis(columns, shape, ring.size if ring else None)
    used = ring.pieces if ring and time_axis == 0 else None
    if ring and time_axis != 0:  # Each slot holds a whole episode.
        columns = ring.used_part(columns)
        shape = (ring.size, *shape[1:])
    # Two axes are voted on again, now that it is known which may have a final row.
    batch = grid(columns, claims, time_axis, used, shape if len(shape) > 2 else ())
    decisions["axes"] = Decision(axes or batch.schema.value("axes"), basis, reason)
    if basis is Basis.HABIT and min(shape) > 1:
        decisions["order"] = Decision(
            Order.UNKNOWN, Basis.HABIT, "nothing shows which axis is time"
        )
    return batch.decided(decisions, padding.doubt)


def time_axis_of_items(
    items: Sequence[Tree], columns_of: Callable[[Tree], Sequence[Column]]
) -> tuple[int, Basis, str]:
    """For a list of like tables, 0 if time runs from item to item, with the basis and reason."""
    tables = [{column.path: column for column in columns_of(item)} for item in items[:_ITEMS_TRIED]]
    (rows,) = evidence.vote(list(tables[0].values()))
    stacked = []
    for path, first in tables[0].items():
        parts = [table[path] for table in tables if path in table]
        is_alike = (
            len(parts) == len(tables) and len({(c.shape[0], c.cell_type) for c in parts}) == 1
        )
        if is_alike and first.is_numeric and first.shape[0] == rows:
            values = np.stack([part.take(np.arange(min(rows, _ROWS_TRIED))) for part in parts])
            if (values != values[0]).any():  # Batches that repeat each other do not run on.
                stacked.append(replace(first, data=values))
    if not stacked:
        return 1, Basis.HABIT, ""
    shape = leading_shape(stacked, is_grid_likely=True) or stacked[0].shape[:2]
    axis, basis, reason = find_time_axis(stacked, shape)
    return axis, basis, reason.replace("along it", "from item to item")


def leading_shape(columns: Sequence[Column], *, is_grid_likely: bool = False) -> Shape:
    """The axes that number the steps if there are several; `()` for a flat batch.

    A column that is known to have one number a step, such as the reward, shows them best. Without
    one, the sequences or a mask do, and last the axes that the columns share.
    """
    dense = [column for column in evidence.voters(columns) if not isinstance(column.data, Ragged)]
    if scalar := _known_scalar(dense):
        two = _by_scalar(scalar, dense, is_grid_likely)
        return _with_agents(dense, two) or two
    if not dense or any(len(column.shape) < 2 for column in dense if column.role):
        return ()
    sequences, mask = evidence.given_sequences(columns), evidence.first(dense, Role.MASK)
    if all(len(column.shape) >= 2 for column in dense):
        two = evidence.vote(dense, 2, 1)
        if sequences is not None:
            return two if len(sequences) in two and two[0] != sequences.lengths.sum() else ()
        if is_grid_likely or (mask and mask.shape == two):
            return _shared_axes(dense) or two
    return () if sequences else _shared_axes(dense)


def _assumed_shape(columns: Sequence[Column], axes: str) -> Shape:
    names = axes.split(",")
    if not any(len(column.shape) >= len(names) for column in evidence.voters(columns)):
        raise SettingsError(f"No column has the {len(names)} leading axes {axes}.")
    return evidence.vote(columns, len(names), names.index("time"))


def _known_scalar(columns: Sequence[Column]) -> Column | None:
    reward, mask = evidence.first(columns, Role.REWARD), evidence.first(columns, Role.MASK)
    if reward and mask and reward.shape == mask.shape:
        return reward
    return evidence.first(columns, *_SCALAR_ROLES)


def _by_scalar(scalar: Column, columns: Sequence[Column], is_grid_likely: bool) -> Shape:
    """The first two axes of a column with one number a step, if both number steps."""
    two = scalar.shape[:2]
    if len(two) < 2 or (two[1] == 1 and len(scalar.shape) == 2 and not _is_one_env(columns, two)):
        return ()
    is_by_objective = scalar.role is Role.REWARD and _has_own_second_axis(scalar, columns)
    return () if is_by_objective and not is_grid_likely else two


def _is_one_env(columns: Sequence[Column], two: Shape) -> bool:
    """Whether the columns are (T, 1, ...) of one env, and not flat with scalars of shape (T, 1)."""
    stepwise = [column.shape for column in columns if column.shape[0] == two[0]]
    return all(shape[:2] == two for shape in stepwise) and max(map(len, stepwise)) > 2


def _has_own_second_axis(scalar: Column, columns: Sequence[Column]) -> bool:
    """Whether no other known column has its two axes, as with a reward for each objective."""
    two = scalar.shape[:2]
    others = [c.shape[:2] for c in columns if c.role and c.keys[0] != scalar.keys[0]]
    alike = {two, two[::-1], evidence.one_more(two, 0), evidence.one_more(two, 1)}
    # An action may happen to have as many numbers as there are objectives.
    witnesses = [_suggested(columns, role)[:1] for role in (Role.OBSERVATION, *FLAGS)]
    shapes = [column.shape[:2] for (column,) in filter(None, witnesses)]
    if witnesses[0] and (two[0],) in shapes and alike.isdisjoint(shapes):
        return True
    if not others or two[0] == two[1] or not alike.isdisjoint(others):
        return False
    grids = [other for other in others if len(other) == 2]
    return len(grids) < len(others) or len(set(grids)) == len(grids)


def _with_agents(columns: Sequence[Column], known: Shape) -> Shape:
    """`known` and one more axis, if rewards, actions and observations all have that one too."""
    count = max(len(known), 1) + 1
    reward = evidence.first(columns, Role.REWARD)
    if reward is None:
        return shared if len(shared := _shared_axes(columns)) == count else ()
    shape = _without_trailing_ones(reward.shape)
    if len(shape) != count:
        return ()
    observations, actions = (_suggested(columns, role) for role in (Role.OBSERVATION, Role.ACTION))
    if not observations:
        return shape if _shared_axes(columns) == shape else ()
    has_features = any(len(column.shape) > count for column in observations)
    fit = all(_starts_with(column.shape, shape) for column in (*observations, *actions))
    return shape if has_features and fit else ()


def _shared_axes(columns: Sequence[Column]) -> Shape:
    """The longest run of leading axes, two or three, that the columns share; else `()`.

    One column may lack the last of them, as a done flag that agents share does, and so may be the
    lengths. Columns of floats with one and the same shape are steps by features.
    """
    for count in range(_MOST_AXES, 1, -1):
        ballots = Counter(c.shape[:count] for c in columns if len(c.shape) >= count)
        if not ballots:
            continue
        shape = max(ballots, key=lambda each: (_support(columns, each), -math.prod(each)))
        having = [column for column in columns if _starts_with(column.shape, shape)]
        others = [c for c in columns if c not in having and _starts_with(c.shape, shape[:1])]
        if len(having) < 2 or not _may_be_left_out(others, having, shape):
            continue
        if _are_step_axes(shape, having, bool(others)):
            return shape
    return ()


def _are_step_axes(shape: Shape, having: Sequence[Column], has_others: bool) -> bool:
    """Whether axes that these columns share number steps, and are not features of one width."""
    features = [column.shape[len(shape) :] for column in having]
    if shape[-1] == 1:
        return len(shape) == 2 and any(features) and not has_others
    if any(features):
        has_scalars = () in map(_without_trailing_ones, features)
        return has_scalars or (len(shape) == 2 and len(set(features)) > 1)
    is_mixed = len({column.cell_type.kind for column in having}) > 1
    return is_mixed and not has_others and not any(column.role for column in having)


def _may_be_left_out(others: Sequence[Column], having: Sequence[Column], shape: Shape) -> bool:
    """Whether columns that have the first axis of `shape`, but not all, are few and simple."""
    if not others:
        return True
    is_simple = all(
        _without_trailing_ones(c.shape) in (shape[:-1], shape[:1]) and c.role is not Role.ACTION
        for c in others
    )
    bare = [c for c in having if _without_trailing_ones(c.shape[len(shape) :]) == ()]
    has_features = len(bare) < len(having)
    return is_simple and has_features and len(others) < len(bare)


def _support(columns: Sequence[Column], shape: Shape) -> int:
    return sum(_starts_with(column.shape, shape) for column in columns)


def _starts_with(shape: Shape, axes: Shape) -> bool:
    """Whether `shape` starts with these axes, or with a final row along one of the first two."""
    start = shape[: len(axes)]
    return start == axes or any(start == evidence.one_more(axes, axis) for axis in (0, 1))


def _without_trailing_ones(shape: Shape) -> Shape:
    while shape and shape[-1] == 1:
        shape = shape[:-1]
    return shape


def _suggested(columns: Sequence[Column], role: Role) -> list[Column]:
    """The columns with a role, or else those whose names hint at it."""
    hinted = [column for column in columns if hinted_role(column.keys[0]) is role]
    return [column for column in columns if column.role is role] or hinted
