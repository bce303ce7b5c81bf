"""Corrections to the roles by name that must come first, since roles help to find the axes."""

from collections.abc import Sequence
from dataclasses import replace

from batchviz.layouts.context import LayoutContext
from batchviz.layouts.inference.hints import hinted_role, is_about_rewards, name_before
from batchviz.model import Column, Role
from batchviz.model.roles import MAIN_ROLES

# A trainer may keep a list for these that it never fills, but then it fills none of them.
_OPTIONAL = (Role.LOG_PROB, Role.LOGITS, Role.VALUE, Role.ADVANTAGE, Role.VALUE_TARGET)


def with_early_roles(columns: Sequence[Column], context: LayoutContext) -> list[Column]:
    """The columns with the roles that need no look at their values."""
    named = _with_reward_by_hint(_without_unfit_names(columns, context), context)
    return named if context.roles else _with_later_group_as_next(named)


def _without_unfit_names(columns: Sequence[Column], context: LayoutContext) -> list[Column]:
    """The columns, with no role where the data plainly contradicts a usual name."""
    is_unused = not any(column.shape[0] for column in columns if column.role in _OPTIONAL)

    def follows_another(column: Column) -> bool:
        """Whether it is the `next_state` of a `state` that has yielded to an `obs`."""
        if column.role is not Role.NEXT_OBSERVATION:
            return False
        roles = {c.role for c in columns if c.keys[0] == name_before(column.keys[0])}
        shapes = {c.shape for c in columns if c.role is Role.OBSERVATION}
        return roles == {None} and bool(shapes) and column.shape not in shapes

    def is_unfit(column: Column) -> bool:
        is_flag = column.role is Role.STEP_NUMBER and column.cell_type.kind == "bool"
        return is_flag or follows_another(column) or (is_unused and column.role in _OPTIONAL)

    return [
        replace(c, role=None) if is_unfit(c) and c.role not in context.roles else c for c in columns
    ]


def _with_reward_by_hint(columns: list[Column], context: LayoutContext) -> list[Column]:
    """The columns with the reward named early, as it shows the axes, if all main names fit."""
    hinted = {hinted_role(column.keys[0]): column for column in reversed(columns)}
    is_open = Role.REWARD not in {*context.roles, *(column.role for column in columns)}
    is_alone = sum(is_about_rewards(column.keys[0]) for column in columns) == 1
    if not (is_open and is_alone and hinted.keys() >= set(MAIN_ROLES)):
        return columns
    reward, action = hinted[Role.REWARD], hinted[Role.ACTION]
    axes = tuple(length for length in reward.shape if length != 1)
    fits = reward.role is None and axes == tuple(n for n in action.shape if n != 1)[: len(axes)]
    return [replace(c, role=Role.REWARD) if c is reward and fits else c for c in columns]


def _with_later_group_as_next(columns: list[Column]) -> list[Column]:
    """In `(timestep, action, timestep)`, the second is what the step led to, with its reward."""
    places = {column: column.keys[0].rpartition("/")[::2] for column in columns}
    groups = list(dict.fromkeys(places[c][0] for c in columns if c.role is Role.OBSERVATION))
    acting = {places[column][0] for column in columns if column.role is Role.ACTION}
    if len(groups) != 2 or acting >= set(groups):
        return columns
    earlier, later = groups

    def new_role(column: Column) -> Role | None:
        group, name = places[column]
        if column.role is Role.OBSERVATION:
            return Role.NEXT_OBSERVATION if group == later else column.role
        is_of_step_before = group == earlier and (later, name) in places.values()
        return Role.INFO if is_of_step_before else column.role

    return [replace(column, role=new_role(column)) for column in columns]
