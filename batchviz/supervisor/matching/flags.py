"""Recognising a placed batch's done flags, in any of their conventions, and any slip in them."""

from collections.abc import Iterator, Sequence

import numpy as np

from batchviz.checks.job.relations import Relation
from batchviz.model import Role
from batchviz.model.roles import FLAGS
from batchviz.supervisor.matching.matches import Candidate, Match
from batchviz.supervisor.matching.placing import Placement
from batchviz.supervisor.matching.truth import NONE

_ENDS = (Role.DONE, Role.TERMINATED, Role.NOT_DONE)
# These may hold 0 and 1 at the very steps at which a flag does.
_NEVER_FLAGS = (Role.REWARD, Role.ACTION, Role.VALUE_TARGET, Role.ADVANTAGE, Role.VALUE)


def match_flags(pool: Sequence[Candidate], placement: Placement, is_replay: bool) -> list[Match]:
    """Return at most one match for each kind of flag.

    Args:
        is_replay: Whether each row is a whole transition, which is used without its neighbours.
    """
    switches = [each for each in pool if _is_switch(each)]
    switches.sort(key=lambda each: (each.column.hint not in FLAGS, not each.is_beside_anchor))
    matches: dict[Role, Match] = {}
    for each in switches:
        is_taken = any(match.candidate.column is each.column for match in matches.values())
        role = None if is_taken else _role_of(each, placement)
        if role and role not in matches:
            matches[role] = _as_named(role, each)
    if placement.truth.is_end[placement.steps].any():
        matches = {match.role: match for match in map(_unless_swapped, matches.values())}
    if matches.keys() - {Role.TRUNCATED}:
        found = list(matches.values())
        return _as_late_flag(found, placement) if is_replay else found
    taken = {match.candidate.column for match in matches.values()}
    meant = (each for each in switches if _is_meant_as_flag(each) and each.column not in taken)
    flag = next(meant, None)
    return [*matches.values(), *([_unmatched(flag, placement)] if flag else [])]


def _unless_swapped(match: Match) -> Match:
    """Return the match, or a fault if the column holds one flag and is named as the other."""
    candidate, hint = match.candidate, match.candidate.column.hint
    truth, steps = candidate.placement.truth, candidate.placement.steps
    ends = truth.is_end[steps]
    if match.role is Role.TRUNCATED and hint in (Role.TERMINATED, Role.DONE):
        return Match(hint, candidate, Relation.LOST, 0, ends, ends[:, None])
    if match.role is Role.TERMINATED and hint is Role.TRUNCATED:
        return Match(hint, candidate, Relation.FALSE_ENDS, 0, ends, truth.truncated[steps, None])
    return match


def _as_named(role: Role, candidate: Candidate) -> Match:
    """Return the match of a flag, with a fault if it is named as its own opposite."""
    hint, ends = candidate.column.hint, (Role.DONE, Role.TERMINATED)
    if (hint in ends and role is Role.NOT_DONE) or (hint is Role.NOT_DONE and role in ends):
        wrong = np.ones(len(candidate.rows), bool)
        return Match(role, candidate, Relation.INVERTED, 0, wrong, candidate.rows == 0)
    return Match(role, candidate, Relation.EQUAL)


def _is_switch(candidate: Candidate) -> bool:
    """Return whether a column has only 0 and one value up to 1, as `gamma * (1 - done)` has."""
    if candidate.rows.shape[1] != 1 or candidate.column.hint in _NEVER_FLAGS:
        return False
    values = candidate.rows[:, 0]
    return bool(0 <= values.max() <= 1 and ((values == 0) | (values == values.max())).all())


def _is_meant_as_flag(candidate: Candidate) -> bool:
    column = candidate.column
    is_named = column.hint in (*_ENDS, Role.EPISODE_START)
    is_unnamed_flag = column.is_tuple_field and (
        column.values.dtype.kind == "b" or not candidate.rows.any()
    )
    return candidate.is_beside_anchor and (is_named or is_unnamed_flag)


def _conventions(placement: Placement) -> Iterator[tuple[Role, np.ndarray, np.ndarray]]:
    """Yield each role with the steps that it marks, and those at which either value is right."""
    truth, steps = placement.truth, placement.steps
    before = truth.before[steps]
    is_open = truth.is_cut | (truth.terminated & truth.truncated)
    yield Role.DONE, truth.done[steps], is_open[steps]
    yield Role.TERMINATED, truth.terminated[steps], is_open[steps]
    yield Role.TRUNCATED, truth.truncated[steps], is_open[steps]
    for ends in (truth.done, truth.terminated):
        yield Role.EPISODE_START, ends[before], is_open[before] | (before == NONE)


def _role_of(candidate: Candidate, placement: Placement) -> Role | None:
    """Return the kind of flag that a column is, if it marks something and marks it exactly."""
    on = candidate.is_on
    roles = [
        role
        for role, marks, is_open in _conventions(placement)
        if (on == marks)[~is_open].all() and (on & marks)[~is_open].any()
    ]
    hint = candidate.column.hint
    if not roles:
        is_silent = not on.any() and not placement.truth.truncated[placement.steps].any()
        return Role.TRUNCATED if hint is Role.TRUNCATED and is_silent else None
    if candidate.is_inverted and roles[0] in (Role.DONE, Role.TERMINATED):
        return Role.NOT_DONE
    return hint if hint in roles else roles[0]


def _as_late_flag(matches: list[Match], placement: Placement) -> list[Match]:
    """Return a transition's flags. A lone start flag is there a `done` that is one row late."""
    if [match.role for match in matches] != [Role.EPISODE_START]:
        return matches
    candidate, done = matches[0].candidate, placement.truth.done[placement.steps]
    if candidate.column.hint is Role.EPISODE_START:
        return matches
    wrong = done != candidate.is_on
    return [Match(Role.DONE, candidate, Relation.LATE, 0, wrong, done[:, None])]


def _unmatched(candidate: Candidate, placement: Placement) -> Match:
    """Return what is to be said of a flag that follows no convention exactly."""
    truth, steps, on = placement.truth, placement.steps, candidate.is_on
    role = candidate.column.hint or Role.DONE
    if role is not Role.EPISODE_START and candidate.is_inverted:
        role = Role.NOT_DONE
    terminated = truth.is_end[steps]
    lost = terminated & ~on
    before = truth.before[steps]
    lost_starts = truth.is_end[before] & (before != NONE) & ~on
    # More ends than the env has are the trainer's own, such as a lost life or a rollout's end.
    if not lost.any():
        return Match(role, candidate, Relation.EQUAL if not on.any() else Relation.UNKNOWN)
    if not lost_starts.any():
        return Match(Role.EPISODE_START, candidate, Relation.UNKNOWN)
    relation, after = Relation.LOST, truth.after[steps]
    if on.any() and (on == truth.done[after])[after != NONE].all():
        relation = Relation.EARLY
    elif on.any() and placement.grid_rows is not None:
        envs = placement.positions.shape[1]
        ends = {row.tobytes() for row in truth.done[steps].reshape(envs, -1)}
        if all(row.tobytes() in ends for row in on.reshape(envs, -1)):
            relation = Relation.OTHER_ENV
    return Match(role, candidate, relation, 1, lost, terminated[:, None])
