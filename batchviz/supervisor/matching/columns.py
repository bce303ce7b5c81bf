"""Recognising the observations, actions and rewards of a placed batch, and any slip in them."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from batchviz.checks.job.relations import Relation
from batchviz.model import Role
from batchviz.supervisor.matching.fits import (
    INEXACT,
    differing_rows,
    fit,
    is_constant,
    is_lookup,
    is_rising,
)
from batchviz.supervisor.matching.flags import match_flags
from batchviz.supervisor.matching.matches import (
    Candidate,
    Match,
    candidates,
    has_estimates,
    without,
)
from batchviz.supervisor.matching.placing import MIN_ROWS, Placement
from batchviz.supervisor.matching.stored import Stored, row_keys
from batchviz.supervisor.matching.truth import NONE

# A slip must fit this many times better than the honest reading of the same column.
_CLEARLY = 3
_LONGEST_N_STEP = 20
# A running total grows by the reward at this share of the steps: all but each episode's first.
_MOSTLY = 0.75
# A column of this name is a step behind on purpose, as an input of a recurrent policy.
_PREVIOUS = re.compile(r"prev|last", re.IGNORECASE)
_OBSERVATIONS = (Role.OBSERVATION, Role.NEXT_OBSERVATION)


def match_columns(columns: Sequence[Stored], placement: Placement) -> list[Match]:
    """Return a match for each part of the env's log that the trainer has stored."""
    pool = candidates(columns, placement)
    truth = placement.truth
    obs = _best(pool, Role.OBSERVATION, truth.obs)
    next_obs = _next_observation(without(pool, obs), obs)
    pool = without(pool, obs, next_obs)
    action = _best(pool, Role.ACTION, truth.action)
    is_replay = next_obs is not None and not has_estimates(pool)
    flags = match_flags(without(pool, action), placement, is_replay)
    reward = _best(without(pool, action, *flags), Role.REWARD, truth.reward)
    if obs and next_obs and _are_swapped(obs, next_obs):
        obs, next_obs = _as_swapped(obs, next_obs)
    elif obs and not next_obs and obs.relation is Relation.EARLY and _has_reset_rows(placement):
        next_obs = Match(Role.NEXT_OBSERVATION, obs.candidate, Relation.EQUAL)
        obs = None
    if reward and next_obs and next_obs.relation is Relation.SEVERAL_STEPS:
        reward = Match(Role.REWARD, reward.candidate, Relation.SEVERAL_STEPS)
    return [match for match in (obs, action, reward, next_obs, *flags) if match]


def _best(pool: Sequence[Candidate], role: Role, values: np.ndarray) -> Match | None:
    """Return the candidate that is most surely this field of the log, sound or not."""
    honest = [match for each in pool if (match := _as_it_is(each, role, values))]
    exact = {match.candidate.column for match in honest if match.distance < INEXACT}
    matches = [match for match in honest if match.distance < INEXACT]
    if not any(
        each.candidate.column.hint is role and each.candidate.is_beside_anchor for each in matches
    ):
        by_candidate = {match.candidate: match for match in honest}
        for each in pool:
            if each.column not in exact:
                matches += filter(None, [_or_slip(each, by_candidate.get(each), role, values)])
    return min(filter(_is_credible, matches), key=_rank, default=None)


def _rank(match: Match) -> tuple[object, ...]:
    """Return a key by which the match that is most surely the batch's own column comes first.

    Place and name count for more than soundness, so that a sound copy that is kept for a log does
    not hide a slip in the batch.
    """
    candidate, hint, relation = match.candidate, match.candidate.column.hint, match.relation
    is_obs = match.role is Role.OBSERVATION
    is_unexplained = relation in (Relation.UNKNOWN, Relation.CONSTANT, Relation.REORDERED)
    return (
        is_unexplained and is_obs,  # A recurrent state is called `state` too.
        is_unexplained or not candidate.is_in_anchors_records,  # A field of the same records,
        hint is not match.role,  # one named for the role,
        hint is not None and hint is not match.role,  # or at least for no other.
        is_unexplained,
        relation is not Relation.CUT,  # What is trained on is the cast, and not its source.
        relation is Relation.EARLY and is_obs,  # That is more likely the next observation.
        max(match.distance, INEXACT),  # The best fit, all exact ones being equal so far.
        not relation.is_honest,
        not candidate.is_beside_anchor,
        candidate.reading.is_flat,  # A flat array is often a copy of a (time, env) one.
        match.distance,
    )


def _is_credible(match: Match) -> bool:
    """Return whether the data says enough by itself, or else the name or the place agrees."""
    candidate, hint = match.candidate, match.candidate.column.hint
    if hint is match.role:
        return candidate.is_beside_anchor or match.distance < 1
    if match.relation is Relation.CONSTANT and match.role is Role.OBSERVATION:
        # One array in every record, which holds what the env returned last.
        latest = candidate.placement.truth.next_obs
        is_latest = np.isin(row_keys(candidate.rows[:1]), row_keys(latest)).all()
        return bool(candidate.is_in_anchors_records and is_latest and latest.shape[1] > 1)
    if match.distance >= 1 or (not match.relation.is_honest and is_constant(candidate.rows)):
        return False
    is_vector = candidate.rows.shape[1] > 1 and match.role in _OBSERVATIONS
    if is_vector or (match.distance < INEXACT and not is_constant(candidate.rows)):
        return hint is None or hint in _OBSERVATIONS or match.relation is Relation.EQUAL
    return hint is None and candidate.is_beside_anchor


def _as_it_is(candidate: Candidate, role: Role, values: np.ndarray) -> Match | None:
    """Return how a candidate fits a field of the log at its own steps, if it does."""
    truth, steps = candidate.placement.truth, candidate.placement.steps
    expected, rows = values[steps], candidate.rows
    if role is Role.REWARD and rows.shape[1] != 1:
        return None
    found = fit(rows, expected, candidate.cells.dtype)
    if found and found.distance < INEXACT:
        return Match(role, candidate, found.relation, found.distance, found.wrong, expected)
    if role is Role.ACTION and is_lookup(rows, expected):
        return Match(role, candidate, Relation.RESCALED, INEXACT / 2)
    is_inside = ~truth.is_limit[steps]
    if role is Role.REWARD and not is_inside.all():
        inside = fit(rows[is_inside], expected[is_inside], candidate.cells.dtype)
        if inside and inside.relation in (Relation.EQUAL, Relation.RESCALED):
            return Match(role, candidate, Relation.BOOTSTRAPPED, INEXACT / 2)
    if found is None:
        return None
    relation, wrong = found.relation, found.wrong
    if role is Role.REWARD and relation is Relation.PARTLY:
        relation = Relation.SHAPED
    elif role is Role.ACTION and rows.shape == expected.shape:
        is_cut = candidate.cells.dtype.kind in "iu" and (expected % 1).any()
        relation = Relation.CUT if is_cut else Relation.OTHER_ACTION
        wrong = differing_rows(rows, expected)
    return Match(role, candidate, relation, found.distance, wrong, expected)


def _or_slip(
    candidate: Candidate, honest: Match | None, role: Role, values: np.ndarray
) -> Match | None:
    """Return the slip that explains a candidate clearly better than `honest`, or else that."""
    expected, rows = values[candidate.placement.steps], candidate.rows
    hint = candidate.column.hint
    if _PREVIOUS.search(candidate.column.key) or (role is Role.REWARD and rows.shape[1] != 1):
        return honest
    if rows.shape[1] != expected.shape[1] and not honest and hint is not role:
        return None
    wrong = np.ones(len(rows), bool)
    if rows.shape == expected.shape:
        wrong = differing_rows(rows, expected)
    slips = list(_slips(candidate, role, values))
    if slips:
        relation, distance = min(slips, key=lambda slip: slip[1])
        if honest is None or _CLEARLY * (distance - INEXACT) < honest.distance - INEXACT:
            return Match(role, candidate, relation, distance, wrong, expected)
    if honest:
        return honest
    return Match(role, candidate, _unexplained(rows, expected, role), 1, wrong, expected)


def _slips(
    candidate: Candidate, role: Role, values: np.ndarray
) -> Iterator[tuple[Relation, float]]:
    """Yield each slip that would give this column, with its distance."""
    rows, steps = candidate.rows, candidate.placement.steps
    if is_constant(values[steps]):
        return
    truth = candidate.placement.truth
    for relation, other, is_known in _other_readings(candidate.placement, role, values):
        if role is Role.REWARD:  # At a time limit, a value may have been added.
            is_known = is_known & ~truth.is_limit[steps]
        found = fit(rows[is_known], other[is_known], candidate.cells.dtype)
        if found and is_known.sum() >= MIN_ROWS and not is_constant(other[is_known]):
            is_exact = found.distance < INEXACT
            if is_exact or relation in (Relation.LATE, Relation.EARLY, Relation.OTHER_ENV):
                yield relation, found.distance


def _other_readings(
    placement: Placement, role: Role, values: np.ndarray
) -> Iterator[tuple[Relation, np.ndarray, np.ndarray]]:
    """Yield what each slip would have stored, with the steps at which the log can tell."""
    truth, steps = placement.truth, placement.steps
    before, after, everywhere = truth.before[steps], truth.after[steps], steps != NONE
    if role is Role.OBSERVATION:
        yield Relation.EARLY, truth.next_obs[steps], ~truth.is_last[steps]
        yield Relation.LATE, values[before], (before != NONE) & ~truth.is_last[before]
        yield Relation.STALE, values[truth.episode_start[steps]], everywhere
    else:
        yield Relation.LATE, values[before], before != NONE
        yield Relation.EARLY, values[after], after != NONE
    if placement.grid_rows is not None:
        grid = steps.reshape(placement.positions.shape[1], -1)
        same = [np.broadcast_to(grid[env], grid.shape) for env in (0, -1)]
        for other in (np.roll(grid, 1, axis=0), np.roll(grid, -1, axis=0), grid[::-1], *same):
            yield Relation.OTHER_ENV, values[other.ravel()], everywhere
    else:
        for shift in (1, -1):  # Envs and agents that are stepped in turn are neighbours in the log.
            other = np.clip(steps + shift, 0, len(truth) - 1)
            yield Relation.OTHER_ENV, values[other], truth.env[other] != truth.env[steps]
    if role is Role.REWARD:
        yield Relation.NEGATED, -values[steps], everywhere


def _unexplained(rows: np.ndarray, expected: np.ndarray, role: Role) -> Relation:
    """Return what can be said of a column that is named for a role, but fits no reading."""
    if is_constant(rows) and not is_constant(expected):
        return Relation.CONSTANT
    if rows.shape != expected.shape:
        return Relation.UNKNOWN
    if role is Role.REWARD:
        if (np.sort(row_keys(rows)) == np.sort(row_keys(expected))).all():
            return Relation.REORDERED
        if is_rising(-rows, expected):
            return Relation.NEGATED
        is_sum = np.isclose(np.diff(rows, axis=0), expected[1:], rtol=1e-3, atol=1e-3)
        is_sum = is_sum[expected[1:] != 0]
        return Relation.SUMMED if is_sum.size and is_sum.mean() > _MOSTLY else Relation.SHAPED
    if role is Role.ACTION:
        return Relation.OTHER_ACTION
    is_known = np.isin(row_keys(rows), row_keys(expected))
    return Relation.REORDERED if is_known.mean() > 0.5 else Relation.UNKNOWN


def _next_observation(pool: Sequence[Candidate], obs: Match | None) -> Match | None:
    """Return the column of next observations, judged inside episodes.

    At an end it may be the final observation, the next start, or zeros. Checks judge those.
    """
    matches: list[Match] = []
    for each in pool:
        is_alike = obs is None or each.rows.shape == obs.candidate.rows.shape
        if is_alike and each.column.hint in (None, *_OBSERVATIONS) and not _is_copy(each, obs):
            matches += filter(None, [_as_next(each, obs)])
    return min(filter(_is_credible, matches), key=_rank, default=None)


def _is_copy(candidate: Candidate, obs: Match | None) -> bool:
    """Return whether a variable is only the observations again, and not meant as the next ones."""
    if obs is None or candidate.column.hint is Role.NEXT_OBSERVATION:
        return False
    is_field = candidate.column.variable == obs.candidate.column.variable
    return not is_field and np.array_equal(candidate.rows, obs.candidate.rows)


def _as_next(candidate: Candidate, obs: Match | None) -> Match | None:
    role, truth, steps = Role.NEXT_OBSERVATION, candidate.placement.truth, candidate.placement.steps
    rows, dtype, is_inside = candidate.rows, candidate.cells.dtype, ~truth.is_last[steps]
    expected, wrong = truth.next_obs[steps], np.zeros(len(steps), bool)
    if is_inside.sum() < MIN_ROWS:  # Nearly every step is an end, so only names can tell.
        is_final = rows.shape == expected.shape and not differing_rows(rows, expected).any()
        return Match(
            role, candidate, Relation.EQUAL if is_final else Relation.UNKNOWN, 1 - is_final
        )
    found = fit(rows[is_inside], expected[is_inside], dtype)
    if found:
        wrong[is_inside] = found.wrong
    if found and found.distance < INEXACT:
        return Match(role, candidate, found.relation, found.distance, wrong, expected)
    now = fit(rows, truth.obs[steps], dtype)
    if now and (found is None or now.distance < found.distance):
        is_field = obs is not None and obs.candidate.column.variable == candidate.column.variable
        if candidate.column.hint is role or is_field:
            return Match(role, candidate, Relation.SAME_AS_OBS, now.distance, is_inside, expected)
        return None
    ahead = steps
    for _ in range(_LONGEST_N_STEP):
        ahead = np.where(is_inside, truth.after[ahead], NONE)
        is_inside = is_inside & (ahead != NONE) & ~truth.is_last[ahead]
        later = fit(rows[is_inside], truth.next_obs[ahead[is_inside]], dtype)
        if later and later.distance < INEXACT and is_inside.sum() >= MIN_ROWS:
            return Match(role, candidate, Relation.SEVERAL_STEPS, later.distance)
    if found:
        return Match(role, candidate, found.relation, found.distance, wrong, expected)
    if rows.shape == expected.shape:
        wrong = differing_rows(rows, expected) & ~truth.is_last[steps]
    return Match(role, candidate, _unexplained(rows, expected, role), 1, wrong, expected)


def _are_swapped(obs: Match, next_obs: Match) -> bool:
    """Return whether each holds the other's values, by their names or their order in a tuple."""
    if obs.relation is Relation.EARLY:
        return next_obs.relation is Relation.SAME_AS_OBS
    first, second = obs.candidate.column, next_obs.candidate.column
    is_tuple = first.variable == second.variable and first.is_tuple_field
    is_sound = obs.relation.is_honest and next_obs.relation.is_honest
    return is_tuple and is_sound and second.name == f"{second.variable}[0]"


def _as_swapped(obs: Match, next_obs: Match) -> tuple[Match, Match]:
    """Return the two under the roles that the trainer gives them, with the fault on the first."""
    first, second = obs.candidate, next_obs.candidate
    if obs.relation.is_honest:  # They were told apart by their values, not by their names.
        first, second = second, first
    expected = first.placement.truth.obs[first.placement.steps]
    swapped = Match(
        Role.OBSERVATION, first, Relation.SWAPPED, 0, np.ones(len(expected), bool), expected
    )
    return swapped, Match(Role.NEXT_OBSERVATION, second, Relation.UNKNOWN)


def _has_reset_rows(placement: Placement) -> bool:
    """Return whether a row lies between episodes, as where Dreamer keeps a first observation."""
    is_placed = placement.positions != NONE
    return bool((is_placed[:-2] & ~is_placed[1:-1] & is_placed[2:]).any())
