"""Whether a reading is borne out. One that is not may find faults, but is never called healthy.

A doubt ends with the role that it is about, if the user can settle it by giving that role.
"""

from collections.abc import Mapping

import numpy as np

from batchviz.layouts.inference.hints import (
    hinted_role,
    is_about_something_else,
    is_first_position,
    is_not_per_step,
    is_validity,
)
from batchviz.layouts.inference.sample import Field, Sample, is_smooth
from batchviz.layouts.unread import is_machinery
from batchviz.model import Batch, Column, Role
from batchviz.model.roles import FLAGS, MAIN_ROLES
from batchviz.model.schema import Basis
from batchviz.model.words import code

_BY_LAW = (Role.NEXT_OBSERVATION, Role.ADVANTAGE, Role.VALUE_TARGET, *FLAGS)


def doubt_about(batch: Batch, chosen: Mapping[Role, str]) -> str:
    """Why an inferred batch may have been misread as a whole, as a clause; empty if it was not.

    Args:
        chosen: The user's roles, which are not doubted.
    """
    if not batch.steps:
        return ""
    return (
        _reward_with_axes(batch, chosen)
        or _missing_role(batch, chosen)
        or _data_outside(batch)
        or _unused_mask(batch, chosen)
        or _unconfirmed_roles(batch, chosen)
    )


def _reward_with_axes(batch: Batch, chosen: Mapping[Role, str]) -> str:
    """A step has several rewards, and as many of all else, so it is several steps."""
    rewards = batch.columns_with(Role.REWARD)
    if not rewards or Role.REWARD in chosen or not rewards[0].has_values:
        return ""
    if len({column.keys[0] for column in rewards}) > 1:
        return "several columns are named like the reward"
    if _is_one_number(rewards) and rewards[0].is_numeric:
        return ""
    if not rewards[0].is_numeric:
        return "the steps hold no number as their reward"
    if any(_is_one_number(batch.columns_with(role)) for role in (*FLAGS, Role.ACTION)):
        return ""
    shape, observations = rewards[0].cell_type.shape or (), batch.columns_with(Role.OBSERVATION)
    is_vector = len(rewards) == 1 and len(shape) == 1 and len(rewards[0].stacks) == 1
    if is_vector and any((c.cell_type.shape or ())[:1] != shape for c in observations):
        return ""  # It has a reward for each objective.
    return "a step may be several, as it holds more than one reward"


def _is_one_number(columns: list[Column]) -> bool:
    return len(columns) == 1 and columns[0].width == 1


def _missing_role(batch: Batch, chosen: Mapping[Role, str]) -> str:
    """A main role is missing, and a column of numbers has none."""
    missing = [role for role in batch.missing_roles if role not in chosen]
    unknown = [column for column in _unknown(batch) if column.map] if missing else []
    if missing == [Role.REWARD]:  # Demonstrations have none, but much else.
        unknown = [column for column in unknown if _may_be_reward(column)]
    observations = batch.columns_with(Role.OBSERVATION)
    is_in_parts = _is_guessed(batch, Role.OBSERVATION) and any(c.width == 1 for c in observations)
    if missing and is_in_parts and len(observations) > 1:
        return f"one of the observation's columns may be the {missing[0]}"
    if not unknown:
        return ""
    return f"{code(unknown[0].path)} has no role, and no column is known as the {missing[-1]}"


def _is_guessed(batch: Batch, role: Role) -> bool:
    return role in batch.schema.decisions and batch.schema.decisions[role].basis is not Basis.NAME


def _may_be_reward(column: Column) -> bool:
    if hinted_role(column.keys[0]) is Role.REWARD or column.path.isdecimal():
        return True
    is_number = _is_one_number([column]) and column.cell_type.kind != "bool"
    return is_number and not is_about_something_else(column.keys[-1])


def _unused_mask(batch: Batch, chosen: Mapping[Role, str]) -> str:
    """A column such as `valid` is off for some rows, though they look like steps."""
    for column in batch.columns_without_role if Role.MASK not in chosen else ():
        is_switch = column.is_numeric and column.width == 1 and is_validity(column.path)
        if is_switch and set(np.unique(batch.per_step(column))) == {0, 1}:
            return f"the rows where {code(column.path)} is off are no steps if it is a mask"
    return ""


def _data_outside(batch: Batch) -> str:
    """Columns that belong to no step hold more numbers than those that do."""
    unplaced = [column for column in _unknown(batch) if not column.map]
    outside = {
        column: column.size
        for column in unplaced
        if not (is_not_per_step(column.keys[0]) or is_about_something_else(column.keys[0]))
    }
    if not outside:
        return ""
    if sum(outside.values()) <= sum(c.size for c in batch.columns.values() if c.map):
        return ""
    largest = max(outside, key=outside.__getitem__)
    return f"most of the numbers belong to no step, and {code(largest.path)} may not be metadata"


def _unknown(batch: Batch) -> list[Column]:
    return [
        column
        for column in batch.columns.values()
        if column.role is None and column.is_numeric
        if not any(is_machinery(key, None) for key in column.keys)
    ]


def _unconfirmed_roles(batch: Batch, chosen: Mapping[Role, str]) -> str:
    """Neither the names nor the laws show that this is RL data.

    Features with labels have the types of observations and actions too, and `U, S, V` their names.
    """
    decisions = batch.schema.decisions
    bases = {
        role: decisions[role].basis if role in decisions else None
        for role in MAIN_ROLES
        if batch.columns_with(role)
    }
    outcomes = [role for role in bases if role is not Role.OBSERVATION]
    if not outcomes or not chosen.keys().isdisjoint(outcomes):
        return ""
    has_law = any(decisions[role].basis is Basis.DATA for role in _BY_LAW if role in decisions)
    if len(outcomes) == 2 and bases[Role.ACTION] is Basis.DATA:
        return ""
    if all(bases[role] is Basis.HABIT for role in outcomes):
        is_transition = len(outcomes) == 2 and (has_law or batch.step_column(Role.NEXT_OBSERVATION))
        # Unnamed features do not run on from row to row, as the first of `(s, a)` does.
        is_first = any(is_first_position(c.path) for c in batch.columns_with(Role.OBSERVATION))
        has_flags = len(outcomes) == 2 and bool(batch.columns_with(*FLAGS))
        if is_transition or ((is_first or has_flags) and _runs_on(batch)):
            return ""
        return f"only its type suggests which column is the {outcomes[-1]}"
    has_usual_name = None in bases.values()
    is_hinted = bases.get(Role.ACTION) is Basis.NAME and bases.get(Role.REWARD) is Basis.NAME
    if has_usual_name or is_hinted or has_law or _runs_on(batch):
        return ""
    return f"no law of RL data bears out which column is the {outcomes[-1]}"


def _runs_on(batch: Batch) -> bool:
    """Whether the observations change little from step to step, and are not merely sorted."""
    sample = Sample.of(batch)
    fields = [field for field in sample.with_role(Role.OBSERVATION) if not _is_sorted(field)]
    return any(is_smooth(sample, field) for field in fields)


def _is_sorted(field: Field) -> bool:
    if not field.is_scalar:
        return False
    rises = np.diff(field.numbers)
    return bool((rises >= 0).all() or (rises <= 0).all())
