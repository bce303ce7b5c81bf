"""Which columns are the observation and the next observation."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from batchviz.layouts.inference import estimator
from batchviz.layouts.inference.flags import Flag
from batchviz.layouts.inference.hints import is_first_position, is_position
from batchviz.layouts.inference.pairs import Pair, find_pairs
from batchviz.layouts.inference.roles.assignment import Assignment
from batchviz.layouts.inference.sample import Field, is_smooth, joint_hashes
from batchviz.model import Role
from batchviz.model.roles import FLAGS, MAIN_ROLES
from batchviz.model.schema import Basis

BOTH = (Role.OBSERVATION, Role.NEXT_OBSERVATION)
# With so many fields, as in `(s, a, r, done)`, a table may look like steps by its types alone.
_FEWEST_FIELDS = 4


def give_next(roles: Assignment) -> None:
    """Gives both roles to the columns of which one is the other of a later step."""
    if not roles.is_free(Role.NEXT_OBSERVATION) and not roles.is_free(Role.OBSERVATION):
        return
    pairs = find_pairs(roles.sample, roles.by_path)
    pairs = [pair for pair in pairs if roles.names[pair.now] != roles.names[pair.then]]
    if not pairs or (pairs[0].basis is Basis.HABIT and len(roles.names) < _FEWEST_FIELDS):
        return
    if pairs[0].basis is Basis.HABIT:
        now, then = (is_smooth(roles.sample, field) for field in pairs[0][:2])
        if now and not then:  # Only one of them runs on, so they are not two observations.
            return
    # Rows that were stored newest first obey the law the wrong way round.
    is_open = not pairs[0].is_directed or is_first_position(pairs[0].then.path)
    if is_open and not roles.has(*BOTH) and _is_reversed(roles, pairs):
        pairs = [pair._replace(now=pair.then, then=pair.now) for pair in pairs]
    # A value and the next value obey the law too, but beside a state that is a whole number.
    first = min(pairs, key=lambda pair: roles.sample.fields.index(pair.now))
    pairs = [pair for pair in pairs if pair.now.is_whole or not first.now.is_whole]
    every = pairs
    paired = {field for pair in pairs for field in (pair.now, pair.then)}
    left = [field for field in roles.unknown() if field not in paired and not field.is_boolean]
    if len(pairs) > 1 and len(left) < 2 and not roles.has(Role.ACTION, Role.REWARD):
        # In `(s, a, r, s2, a2)`, the next action follows too.
        pairs = [pair for pair in pairs if roles.names[pair.now] == roles.names[first.now]]
    if is_position(first.now.path):  # A recurrent state follows too, but it stands apart.
        pairs = _side_by_side(roles, pairs)
    roles.set_aside([pair.then for pair in every if pair not in pairs])
    following = _with_parts(roles, [pair.then for pair in pairs])
    roles.give(Role.NEXT_OBSERVATION, following, first.basis, first.reason)
    reason = "it pairs with the next observation"
    roles.give(Role.OBSERVATION, _with_parts(roles, [p.now for p in pairs]), first.basis, reason)


def keep_usual_order(roles: Assignment) -> None:
    """In what is otherwise `(s, a, r, s2)`, the first is the observation, whatever the law says.

    To store the two the wrong way round is a fault, and not a way to order a tuple.
    """
    usual = (Role.NEXT_OBSERVATION, Role.ACTION, Role.REWARD)
    positions = [{f.column.keys[0] for f in roles.sample.with_role(role)} for role in usual]
    if positions == [{"0"}, {"1"}, {"2"}] and roles.chosen.keys().isdisjoint(BOTH):
        then, now = map(roles.sample.with_role, BOTH)
        roles.move(Role.OBSERVATION, now, Basis.HABIT, "it comes first")
        roles.move(Role.NEXT_OBSERVATION, then, Basis.HABIT, "it is built like the observation")


def give_vector(roles: Assignment) -> None:
    """With no next observation, the vector that runs on; else by habit the widest, or the first."""
    if not roles.is_free(Role.OBSERVATION) or len(roles.names) < 2:
        return
    fields = roles.candidates()
    vectors = [field for field in fields if field.is_vector]
    if smooth := next((f for f in vectors if is_smooth(roles.sample, f)), None):
        reason = "it changes little from step to step"
        roles.give(Role.OBSERVATION, roles.parts_with(smooth), Basis.DATA, reason)
        return
    # In `(s, a, r)`; or a placeholder in place of the state, which is a fault for a check to find.
    first = (vectors or [field for field in fields if field.is_whole])[:1]
    is_frozen = bool(vectors) and vectors[0].distinct == 1
    if first and is_first_position(first[0].path) and (len(fields) == len(MAIN_ROLES) or is_frozen):
        roles.give(Role.OBSERVATION, roles.parts_with(first[0]), Basis.HABIT, "it comes first")
        return
    is_like_steps = len(fields) >= _FEWEST_FIELDS and bool(roles.switches())
    is_like_steps |= len(fields) >= len(MAIN_ROLES) and roles.has(*FLAGS, Role.LOG_PROB)
    has_returns = next(estimator.sums(roles.sample.fields, roles.by_path), None) is not None
    if not (is_like_steps or has_returns or roles.has(Role.ACTION, Role.REWARD)):
        return
    if vectors:
        widest = roles.parts_with(max(vectors, key=lambda field: field.width))
        roles.give(Role.OBSERVATION, widest, Basis.HABIT, "it is the widest column")
    elif is_like_steps and fields[0].is_whole and is_first_position(fields[0].path):
        roles.give(Role.OBSERVATION, fields[:1], Basis.HABIT, "it comes first")


def _side_by_side(roles: Assignment, pairs: Sequence[Pair]) -> list[Pair]:
    """The pairs before the first gap between them that may hold the action and the reward."""
    place = {field: at for at, field in enumerate(roles.sample.fields)}
    pairs = sorted(pairs, key=lambda pair: place[pair.now])
    for count, (pair, following) in enumerate(pairwise(pairs), 1):
        if place[pair.then] < place[following.now] > place[pair.now] + len(MAIN_ROLES):
            return pairs[:count]
    return pairs


def _is_reversed(roles: Assignment, pairs: Sequence[Pair]) -> bool:
    """Whether, at flagged rows, it is the first of the pair that no step ever starts from.

    In a shuffled buffer, only this tells the two apart: nothing follows a final observation.
    """
    now, then = joint_hashes([p.now for p in pairs]), joint_hashes([p.then for p in pairs])
    is_final, is_first = ~np.isin(then, now), ~np.isin(now, then)
    flags = [flag.on for flag in map(Flag.of, roles.switches()) if flag.on.sum() > 1]
    return any(is_first[on].all() and 2 * is_final[on].sum() < on.sum() for on in flags)


def _with_parts(roles: Assignment, fields: Sequence[Field]) -> list[Field]:
    """The fields with the other parts of each, such as a dict's constant goal."""
    names = {roles.names[field] for field in fields}
    return [field for field, name in roles.names.items() if name in names]
