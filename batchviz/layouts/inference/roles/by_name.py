"""Roles from unusual names, where the data allows them."""

from itertools import permutations
from string import ascii_letters

import numpy as np

from batchviz.layouts.inference.hints import (
    are_alike,
    are_kin,
    bandit_role,
    hinted_role,
    is_about_rewards,
    is_about_something_else,
    is_auxiliary,
    is_earlier,
    is_numbered_after,
    is_shifted,
    is_whole_observation,
    name_before,
    remoteness,
)
from batchviz.layouts.inference.pairs import FOLLOWS, lead_over_chance
from batchviz.layouts.inference.roles.assignment import Assignment
from batchviz.layouts.inference.sample import Field
from batchviz.layouts.names import role_of
from batchviz.model import Role
from batchviz.model.roles import FLAGS
from batchviz.model.schema import Basis
from batchviz.model.words import code

HINTED = "its name suggests it, and its data fits"
_IN_PARTS = (Role.OBSERVATION, Role.NEXT_OBSERVATION, Role.ACTION)
_ONE_NUMBER = (Role.REWARD, Role.VALUE, Role.ADVANTAGE, Role.VALUE_TARGET)
# A log may keep only three decimals of each part of a sum.
_ROUNDED = 5e-3


def give_hinted(roles: Assignment) -> None:
    """Gives each role to the column with the plainest name that hints at it."""
    _give_total_reward(roles)
    for own in set(_IN_PARTS) - roles.chosen.keys():  # `obs_position`, beside `obs_0` and `obs_1`.
        names = {roles.names[field] for field in roles.sample.with_role(own)}
        others = [f for f in roles.unknown() if roles.names[f] in names and not role_of(f.path)]
        roles.move(own, others, Basis.NAME, HINTED)
    hinted: dict[Role, list[Field]] = {}
    for field in sorted(roles.unknown(), key=lambda field: remoteness(roles.names[field])):
        role = hinted_role(roles.names[field])
        if not role or not roles.is_free(role) or not _fits(field, role):
            continue
        if role in _IN_PARTS or len(roles.parts_with(field)) == 1:
            hinted.setdefault(role, []).append(field)
    for role, (first, *others) in hinted.items():
        name = roles.names[first]
        kin = [f for f in others if role in _IN_PARTS and are_kin(name, roles.names[f])]
        roles.give(role, [*roles.parts_with(first), *kin], Basis.NAME, HINTED)
        rivals = [f for f in others if f not in kin and are_alike(name, roles.names[f])]
        if role in (Role.ACTION, Role.REWARD):
            roles.doubt_between(role, first, rivals)


def _give_total_reward(roles: Assignment) -> None:
    """Of three or more columns that are named like rewards, one may be the sum of the others."""
    leaves = roles.sample.with_role(Role.REWARD)
    named = [f for f in leaves or roles.unknown() if is_about_rewards(f.path) and f.is_scalar]
    for total in named if len(named) > 2 and Role.REWARD not in roles.chosen else ():
        parts = [f for f in named if f is not total and hinted_role(f.path) is Role.REWARD]
        summed = np.sum([part.numbers for part in parts], axis=0)
        if len(parts) > 1 and np.allclose(total.numbers, summed, atol=_ROUNDED):
            roles.set_aside(parts)
            roles.move(Role.REWARD, [total], Basis.DATA, "it is the sum of the other rewards")
            return


def give_named_pairs(roles: Assignment) -> None:
    """Each `speed` beside a `next_speed` is a part of the observation, unless one has it all."""
    both = (Role.OBSERVATION, Role.NEXT_OBSERVATION)
    given = roles.sample.with_role(*both)
    if roles.chosen.keys() & both or any(is_whole_observation(roles.names[f]) for f in given):
        return
    free = {field.path: field for field in (*given, *roles.unknown())}
    pairs = [
        (now, then)
        for path, then in free.items()
        if (now := free.get(name_before(path))) and now.width == then.width
        if hinted_role(now.path) in (None, Role.OBSERVATION) and not is_auxiliary(now.path)
        if "goal" in now.path or not is_about_something_else(now.path)
    ]
    # A lone pair is left to the laws, as it may be a value and the next under unknown names.
    if len(pairs) > 1 and not (given and all(now not in given for now, _ in pairs)):
        roles.move(Role.OBSERVATION, [now for now, _ in pairs], Basis.NAME, HINTED)
        roles.move(Role.NEXT_OBSERVATION, [then for _, then in pairs], Basis.NAME, HINTED)


def give_nested_truncation(roles: Assignment) -> None:
    """Some keep the flag for time limits among a step's extras, as Brax does."""
    for field in roles.unknown():
        if hinted_role(field.column.keys[-1]) is Role.TRUNCATED and field.is_switch:
            roles.give(Role.TRUNCATED, [field], Basis.NAME, HINTED)


def give_pair(roles: Assignment) -> None:
    """`prev_state` beside `state`, or `obs1` beside `obs2`, is an observation and the next."""
    if not roles.is_free(Role.NEXT_OBSERVATION) or Role.OBSERVATION in roles.chosen:
        return
    groups: dict[str, list[Field]] = {}
    for field, name in roles.names.items():
        if hinted_role(name) is Role.OBSERVATION:
            groups.setdefault(name, []).append(field)
    if len(groups) != 2:
        return
    for (name, fields), (next_name, next_fields) in permutations(groups.items()):
        is_numbered = is_numbered_after(next_name, name)
        is_alike = [field.width for field in fields] == [field.width for field in next_fields]
        if is_alike and (is_numbered or (is_earlier(name) and not is_earlier(next_name))):
            reason = f"its name puts it after {code(fields[0].column.keys[0])}"
            roles.move(Role.OBSERVATION, fields, Basis.NAME, HINTED)
            roles.move(Role.NEXT_OBSERVATION, next_fields, Basis.NAME, reason)
            _set_next_action_aside(roles, next_name)


def _set_next_action_aside(roles: Assignment, next_name: str) -> None:
    """`action2` beside `state2` is the next step's action, and no second part of this one's."""
    number = next_name.lstrip(ascii_letters)
    actions = roles.sample.with_role(Role.ACTION)
    if number and len(actions) == 2:
        roles.set_aside([field for field in actions if field.path.lstrip(ascii_letters) == number])


def keep_lone_observation(roles: Assignment) -> None:
    """With no other observation, `obs_n` is that of n agents, and `state_` is a mere spelling."""
    fields = roles.sample.with_role(Role.NEXT_OBSERVATION)
    is_alone = roles.is_free(Role.OBSERVATION) and Role.NEXT_OBSERVATION in roles.decisions
    if is_alone and not any(is_shifted(roles.names[field]) for field in fields):
        roles.move(Role.OBSERVATION, fields, Basis.NAME, HINTED)
        del roles.decisions[Role.NEXT_OBSERVATION]


def give_bandit_names(roles: Assignment) -> None:
    """A bandit's log calls its action an arm, and its reward a click."""
    named = [(bandit_role(f.path), f) for f in roles.unknown() if f.is_scalar and f.is_whole]
    for role in (Role.ACTION, Role.REWARD):
        if roles.is_free(role) and (fields := [field for own, field in named if own is role]):
            roles.give(role, fields[:1], Basis.NAME, HINTED)
            roles.doubt_between(role, fields[0], fields[1:])


def settle_tie(roles: Assignment) -> None:
    """Where two like columns hint at the same one of the observations, tells them apart.

    The law does if it holds. Otherwise `obs_n` beside `obs_next_n` is first, as the shorter name.
    """
    both = (Role.OBSERVATION, Role.NEXT_OBSERVATION)
    given = [role for role in both if roles.has(role)]
    if len(given) != 1 or given[0] not in roles.decisions or roles.chosen.keys() & both:
        return
    own = roles.sample.with_role(given[0])
    names = {roles.names[f] for f in roles.unknown() if hinted_role(roles.names[f]) is given[0]}
    other = [field for field in roles.unknown() if roles.names[field] in names]
    if len(names) != 1 or [field.width for field in own] != [field.width for field in other]:
        return
    leads = [
        lead_over_chance(now[0], then[0], roles.sample.links)
        for now, then in ((own, other), (other, own))
    ]
    if max(leads) >= FOLLOWS:
        first, second = (own, other) if leads[0] >= leads[1] else (other, own)
    elif given[0] is Role.NEXT_OBSERVATION:
        first, second = sorted((own, other), key=lambda fields: len(roles.names[fields[0]]))
    else:
        return
    roles.move(Role.OBSERVATION, first, Basis.NAME, HINTED)
    roles.move(Role.NEXT_OBSERVATION, second, Basis.NAME, HINTED)


def _fits(field: Field, role: Role) -> bool:
    """Whether a field's data allows the role that its name hints at."""
    if role is Role.NEXT_OBSERVATION:  # One with a usual name has been found unfit already.
        return role_of(field.path) is None
    if field.is_mostly_missing:
        return False
    if role in FLAGS:
        return field.is_switch
    if role is Role.REWARD and field.is_vector:  # One an objective. But `r` may be a place.
        return "rew" in field.path.lower() and len(field.column.cell_type.shape or ()) == 1
    if role in _ONE_NUMBER:
        return field.is_scalar and field.cells.dtype.kind != "b"
    if role in (Role.LOG_PROB, Role.LOGITS):
        return field.cells.dtype.kind == "f"
    return role in _IN_PARTS
