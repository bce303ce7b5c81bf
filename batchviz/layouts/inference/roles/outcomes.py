"""Which columns are the action, the reward, the done flags and the critic's estimates."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from batchviz.layouts.inference import estimator
from batchviz.layouts.inference.flags import (
    Flag,
    flag_roles,
    flags_at_resets,
    is_single,
    mark_last_steps,
    possible_flags,
)
from batchviz.layouts.inference.hints import is_actuator
from batchviz.layouts.inference.roles import habits
from batchviz.layouts.inference.roles.assignment import Assignment
from batchviz.layouts.inference.roles.by_name import HINTED
from batchviz.layouts.inference.roles.dynamics import Dynamics
from batchviz.layouts.inference.sample import Field, without_flagged
from batchviz.model import Role
from batchviz.model.roles import FLAGS
from batchviz.model.schema import Basis
from batchviz.model.words import code

_ESTIMATES = (Role.VALUE, Role.ADVANTAGE, Role.VALUE_TARGET)


def find_flags(roles: Assignment) -> list[Flag]:
    """The switches that may be done flags. They get their roles last, as one may be the reward."""
    if roles.has(Role.NOT_DONE, Role.EPISODE_START) or not roles.is_free(Role.DONE):
        return []
    # In `(s, a, ...)`, an action such as blackjack's "stick" may end episodes just as a flag does.
    has_state_first = any(f.path == "0" for f in roles.sample.with_role(Role.OBSERVATION))
    switches = [
        f for f in roles.switches() if f.is_boolean or not (has_state_first and f.path == "1")
    ]
    shown = _at_resets(roles, switches)
    if roles.has_usual_names:
        return shown

    def is_likely(flag: Flag) -> bool:
        """A boolean is, and so is what covers a shown flag, as `done` does a sparse reward."""
        covered = [other for other in shown if flag.covers(other)]
        is_shown = any(other.field is flag.field for other in covered)
        return flag.is_boolean or is_shown or bool(covered and is_single(roles.sample, flag))

    return list(filter(is_likely, possible_flags(roles.sample, switches)))


def give_estimates(roles: Assignment, flags: Sequence[Flag]) -> None:
    """Gives roles to the columns that obey GAE or a discounted sum, or that add up to returns."""
    if all(map(roles.has, (Role.REWARD, *_ESTIMATES))) or not roles.unknown():
        return
    sample = roles.sample
    on = np.any([estimator.flagged(sample), *(flag.on for flag in flags)], axis=0)
    recursions = estimator.recursions(
        sample.fields, roles.by_path, without_flagged(sample.links, on)
    )
    for role, field in next(recursions, {}).items():
        roles.give(role, [field], Basis.DATA, "it fits a discounted sum of the rewards")
    for role, field in next(estimator.sums(sample.fields, roles.by_path), {}).items():
        roles.give(role, [field], Basis.DATA, "returns are advantages plus values")


def give_action_and_reward(roles: Assignment, flags: Sequence[Flag]) -> None:
    """Gives the two roles by habit, from the types and the order of the columns that are left."""
    wanted = [role for role in (Role.ACTION, Role.REWARD) if roles.is_free(role)]
    # Demonstrations have no reward, and a column beside their usual names is something else.
    is_demonstration = roles.has(Role.ACTION) and not (
        roles.decisions or roles.has(*FLAGS) or flags
    )
    if not wanted or is_demonstration:
        return
    needed = [flag for flag in flags if not _is_covered(flag, flags)]
    fields = _left_over(roles, needed)
    spread = next((parts for parts in map(roles.parts_with, fields) if len(parts) > 1), [])
    spread = spread or _nested_action(roles) or _one_hot(roles)
    dynamics, movers = Dynamics(roles.sample), []
    if Role.ACTION in wanted:
        if spread:
            roles.give(Role.ACTION, spread, Basis.HABIT, "it is a vector beside the observation")
        elif named := [field for field in fields if is_actuator(field.path)]:
            roles.give(Role.ACTION, named, Basis.NAME, HINTED)
        else:
            movers = dynamics.movers(fields[: habits.MOST_CANDIDATES])
        if parts := _side_by_side(dynamics, movers, fields[: len(fields) + 1 - len(wanted)]):
            roles.give(Role.ACTION, parts, Basis.DATA, habits.MOVES)
        wanted = [role for role in wanted if roles.is_free(role)]
        acting = roles.sample.with_role(Role.ACTION)
        fields = [field for field in fields if field not in acting]
    if len(fields) < len(wanted):  # People store a reward more often than a flag.
        fields += [flag.field for flag in needed if not (flag.is_inverted or flag.is_boolean)][:1]
    has_flag = bool(needed) or roles.has(*FLAGS)
    chosen = habits.action_and_reward(roles.sample, fields, wanted, movers, has_flag)
    for role, (field, reason, rivals) in chosen.items():
        roles.give(role, [field], Basis.DATA if reason == habits.MOVES else Basis.HABIT, reason)
        roles.doubt_between(role, field, rivals)


def _side_by_side(
    dynamics: Dynamics, movers: Sequence[Field], fields: Sequence[Field]
) -> list[Field]:
    """Two or more floats in a row that each move the observation in their own way; else none."""
    floats = [list(run) for is_float, run in groupby(fields, _is_float) if is_float]
    for run in floats:
        if first := [field for field in movers if field in run][:1]:
            alike = (f for f in run if f.column.cell_type == first[0].column.cell_type)
            others = [f for f in alike if f not in first and dynamics.moves(f, first)]
            return [*first, *others] if others else []
    return []


def _is_float(field: Field) -> bool:
    return field.is_scalar and not field.is_whole


def give_action_parts(roles: Assignment) -> None:
    """Beside an action of one float, with no usual name, the floats that move the observation."""
    action = roles.sample.with_role(Role.ACTION)
    if decision := roles.decisions.get(Role.ACTION):
        possible = {*action, *roles.candidates()}
        fields = [field for field in roles.sample.fields if field in possible]
        parts = _side_by_side(Dynamics(roles.sample), action, fields)
        roles.move(Role.ACTION, parts, decision.basis, decision.reason)


def give_flags(roles: Assignment, found: Sequence[Flag]) -> None:
    """Gives roles to the flags that are left, or with none, to switches that seldom turn."""
    left = roles.switches()
    flags = [flag for flag in found if flag.field in left]
    if not flags and not roles.has(*FLAGS) and not roles.has_usual_names:
        flags = possible_flags(roles.sample, left)
    if not flags:
        return
    if len(flags) == 1 and flags[0].field.path.isdecimal():
        # In `(..., terminated, truncated)`, the first may never be on.
        before = str(int(flags[0].field.path) - 1)
        flags += [Flag.of(f) for f in left if f.path == before and not f.numbers.any()]
    basis, reason = Basis.HABIT, "it is a switch that seldom turns"
    if _at_resets(roles, [flag.field for flag in flags]):
        basis, reason = Basis.DATA, "it marks where the observations start afresh"
    elif mark_last_steps(roles.sample, flags):
        basis, reason = Basis.DATA, "it marks the last step of each episode"
    if not roles.has(*FLAGS):
        if all(flag.is_inverted and flag.is_boolean and not flag.on.any() for flag in flags):
            roles.doubt = f"{code(flags[0].field.path)} is always on, and could as well be done"
        for role, field in flag_roles(roles.sample, flags).items():
            roles.give(role, [field], basis, reason)
    elif not flags[0].is_inverted:
        role = Role.TERMINATED if roles.is_free(Role.TERMINATED) else Role.TRUNCATED
        roles.give(role, [flags[0].field], basis, reason)


def _at_resets(roles: Assignment, switches: Sequence[Field]) -> list[Flag]:
    now, then = map(roles.sample.with_role, (Role.OBSERVATION, Role.NEXT_OBSERVATION))
    return flags_at_resets(roles.sample, switches, now, then)


def _left_over(roles: Assignment, flags: Sequence[Flag]) -> list[Field]:
    """The fields that may be the action or the reward."""
    taken = {flag.field for flag in flags}
    fields = [f for f in roles.candidates() if f not in taken and roles.is_outermost(f)]
    # Where `(s, a, r)` has its reward, a running total is a fault for a check to find.
    fields = [f for f in fields if f.path == "2" or not habits.is_counter(roles.sample, f)]
    if len(unlabelled := [field for field in fields if not habits.is_label(field)]) > 1:
        fields = unlabelled
    if not roles.has(*_ESTIMATES):
        return fields
    # Beside a critic's estimates, what is left below zero is a log-probability.
    floats = (f for f in fields if _is_float(f) and f.distinct > 2)
    negative = {field for field in floats if field.numbers.max() <= 0}
    return [field for field in fields if field not in negative]


def _nested_action(roles: Assignment) -> list[Field]:
    """The parts of a dict or a tuple that stands where `(s, a, r)` has its action."""
    keys = list(dict.fromkeys(field.column.keys[0] for field in roles.sample.fields))
    opens = any(f.column.keys[0] == keys[0] for f in roles.sample.with_role(Role.OBSERVATION))
    second = [f for f in roles.unknown() if f.column.keys[:1] == tuple(keys[1:2]) and opens]
    return [field for field in second if not roles.is_outermost(field)]


def _one_hot(roles: Assignment) -> list[Field]:
    """Three or more switches side by side, of which just one is on at each step."""
    switches = set(roles.switches())
    for _, group in groupby(roles.sample.fields, switches.__contains__):
        run = [field for field in group if field in switches]
        if len(run) > 2 and (np.sum([field.numbers for field in run], axis=0) == 1).all():
            return run
    return []


def _is_covered(flag: Flag, flags: Sequence[Flag]) -> bool:
    """Whether a flag of numbers may be a sparse reward: a likelier flag is on wherever it is."""
    position = [other.field for other in flags].index(flag.field)
    return not flag.is_boolean and any(
        other.covers(flag) and (other.is_boolean or index > position or not flag.covers(other))
        for index, other in enumerate(flags)
        if index != position
    )
