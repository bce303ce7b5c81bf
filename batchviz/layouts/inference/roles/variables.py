"""Observations that lie in several columns, each under its own name: `x`, `theta`, `qvel`."""

from collections.abc import Sequence
from itertools import groupby

from batchviz.layouts.inference.hints import (
    hinted_role,
    is_actuator,
    is_auxiliary,
    is_position,
    is_whole_observation,
)
from batchviz.layouts.inference.roles.assignment import Assignment
from batchviz.layouts.inference.roles.habits import is_counter
from batchviz.layouts.inference.sample import Field, is_smooth
from batchviz.model import Role
from batchviz.model.schema import Basis

_REASON = "they change little from step to step"


def give_smooth(roles: Assignment) -> None:
    """Beside a known reward, the single numbers that run on are the observation, or its start."""
    if not roles.is_free(Role.OBSERVATION) or not roles.has(Role.REWARD):
        return
    smooth = [field for field in _variables(roles) if is_smooth(roles.sample, field)]
    roles.give(Role.OBSERVATION, smooth, Basis.HABIT, _REASON)


def give_neighbours(roles: Assignment) -> None:
    """Once the action is known, adds the variables that stand together with the observation."""
    own = roles.sample.with_role(Role.OBSERVATION)
    decision = roles.decisions.get(Role.OBSERVATION)
    if not decision or roles.has(Role.NEXT_OBSERVATION) or not roles.has(Role.ACTION):
        return
    if any(is_position(f.path) or is_whole_observation(roles.names[f]) for f in own):
        return
    variables = _variables(roles)
    if own[0].is_scalar:  # Some variables change fast, and a sorted table has them anywhere.
        parts = [field for field in variables if field.is_scalar and not field.is_whole]
        parts += _velocity(roles)
        parts += _enclosed(roles, [*own, *parts])
    else:
        smooth = {*own, *(f for f in variables if f.is_vector and is_smooth(roles.sample, f))}
        runs = (list(run) for _, run in groupby(roles.sample.fields, smooth.__contains__))
        parts = [field for run in runs if own[0] in run for field in run if field not in own]
    roles.move(Role.OBSERVATION, parts, decision.basis, _REASON)


def _variables(roles: Assignment) -> list[Field]:
    """The fields whose names and numbers allow them to be variables of the state."""
    may_act = roles.is_free(Role.ACTION)
    return [
        field
        for field in roles.candidates()
        if field.column.is_numeric and not field.is_switch and not is_position(field.path)
        if hinted_role(field.path) in (None, Role.OBSERVATION) and not is_auxiliary(field.path)
        if not (may_act and is_actuator(field.path)) and not is_counter(roles.sample, field)
    ]


def _velocity(roles: Assignment) -> list[Field]:
    """Among variables, `v` is a velocity, unless a trainer's other estimates lie beside it."""
    if roles.has(Role.ADVANTAGE, Role.VALUE_TARGET, Role.LOG_PROB):
        return []
    return [field for field in roles.sample.with_role(Role.VALUE) if field.path == "v"]


def _enclosed(roles: Assignment, parts: Sequence[Field]) -> list[Field]:
    """The numbers with no role that have a part of the observation on each side."""
    free = {*parts, *(field for field in roles.unknown() if field.is_scalar)}
    enclosed = []
    for _, group in groupby(roles.sample.fields, free.__contains__):
        run = list(group)
        if places := [at for at, field in enumerate(run) if field in parts]:
            enclosed += run[places[0] : places[-1]]
    return enclosed
