"""Choosing the trainer's batch among all that was found, and giving it all its columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from batchviz.checks.job.relations import Relation
from batchviz.model import Role
from batchviz.model.roles import FLAGS, MAIN_ROLES
from batchviz.supervisor.matching.columns import match_columns
from batchviz.supervisor.matching.fits import INEXACT, is_constant
from batchviz.supervisor.matching.matches import (
    ESTIMATES,
    Candidate,
    Match,
    candidates,
    has_estimates,
    without,
)
from batchviz.supervisor.matching.packed import unpacked
from batchviz.supervisor.matching.placing import MIN_ROWS, Placement, placements
from batchviz.supervisor.matching.stored import FLAT, KeyIndex, Stored, as_rows, row_keys
from batchviz.supervisor.matching.truth import NONE, EnvSteps

# Placements that are compared in full. The others are smaller, and are parts of these.
_MOST_PLACEMENTS = 8
# What a sound column adds to a placement's score. Where observations and actions are a step
# apart, the actions are taken to be right, as they alone cannot be read a step off.
_WEIGHTS = {Role.ACTION: 1.1, Role.OBSERVATION: 1.0, Role.REWARD: 1.0, Role.NEXT_OBSERVATION: 0.9}
_FLAG_WEIGHT = 0.4
# A column with a slip counts a little, since it too shows that this is the batch.
_SHARE_OF_A_SLIP = 0.2
# Values and advantages change little from step to step. This much more of that decides an order.
_CLEARLY_SMOOTHER = 0.2
# In a small batch it takes more: so many times the difference that two orders show by chance.
_DEVIATIONS = 3
_KEPT_ROLES = (*ESTIMATES, Role.LOGITS, Role.MASK, Role.ACTION_MASK, Role.STATE_IN, Role.STATE_OUT)


@dataclass(frozen=True, eq=False)
class MatchedBatch:
    """The trainer's batch.

    Attributes:
        matches: Its columns that the env's log explains.
        others: The rest, such as values and advantages.
        copies: (column of the batch, the same rows scaled otherwise), as normalised advantages.
    """

    placement: Placement
    matches: Sequence[Match]
    others: Sequence[Candidate] = ()
    copies: Sequence[tuple[Candidate, Candidate]] = ()

    def match(self, *roles: Role) -> Match | None:
        """Return the first match that has one of these roles."""
        return next((match for match in self.matches if match.role in roles), None)

    @cached_property
    def names(self) -> dict[Candidate, str]:
        """What each column is called in the capture: the last part of its name, if that is free."""
        roles = {match.candidate: match.role for match in self.matches}
        names: dict[Candidate, str] = {}
        for each in (*roles, *self.others):
            name = each.column.key
            if each.column.is_tuple_field and each in roles:
                name = str(roles[each])
            if each not in roles and self._holds_next_values(each):
                name = "next_values"  # By which checks know it, whatever the script calls it.
            if name in names.values():
                name = each.column.name
            names[each] = name.replace(".", "_").replace("/", "_")
        return names

    def _holds_next_values(self, candidate: Candidate) -> bool:
        """Return whether, inside episodes, a column has each next step's value."""
        values = next((each.rows for each in self.others if each.column.hint is Role.VALUE), None)
        if values is None or values.shape != candidate.rows.shape or is_constant(values):
            return False
        is_inside = self.placement.is_followed
        pair = candidate.rows[:-1][is_inside], values[1:][is_inside]
        return bool(is_inside.any() and np.allclose(*pair, atol=1e-5))

    def is_fresh(self, evidence: Mapping[str, Any]) -> np.ndarray:
        """Return (steps,) whether each was taken in this process since the update before."""
        ticks = self.placement.truth.tick[self.placement.steps]
        return (ticks >= evidence["fresh_from"]) & bool(evidence["env_steps"])

    @property
    def is_replay(self) -> bool:
        """Whether it is transitions to sample from, and not a rollout with its estimates."""
        return self.match(Role.NEXT_OBSERVATION) is not None and not has_estimates(self.others)


def find_batch(columns: Sequence[Stored], truths: Sequence[EnvSteps]) -> MatchedBatch | None:
    """Return the stored steps that agree best with the env's log, or None if none agree."""
    # What an object or a list of records holds is the original, and a variable often its copy.
    columns = sorted(columns, key=lambda column: column.name == column.key)
    found = []
    if truths:
        columns = [part for column in columns for part in unpacked(column, truths[0])]
    for truth in truths:
        for placement in placements(columns, truth)[:_MOST_PLACEMENTS]:
            placement = _without_masked(placement, columns)
            batch = MatchedBatch(placement, match_columns(columns, placement))
            if len(_recognised(batch)) >= 2:
                found.append(batch)
            if _is_exact_match(batch):
                break
    found = [each for each in found if each.placement.is_in_order] or found
    if not found:
        return None
    most = max(len(each.placement.steps) for each in found)
    best = max((each for each in found if 2 * len(each.placement.steps) > most), key=_score)
    return _with_others(best, columns)


def _is_exact_match(batch: MatchedBatch) -> bool:
    """Return whether a batch is so sound that no smaller placement need be tried."""
    is_sound = all(each.relation.is_honest and each.distance < INEXACT for each in batch.matches)
    roles = {match.role for match in _recognised(batch)}
    return is_sound and roles.issuperset(MAIN_ROLES) and batch.placement.is_in_order


def _without_masked(placement: Placement, columns: Sequence[Stored]) -> Placement:
    """Unplace the rows that a `loss_mask` leaves out, as RLlib's rows of final observations."""
    for each in candidates([c for c in columns if c.key == "loss_mask"], placement):
        is_kept = each.by_slot.reshape(*placement.positions.shape, -1).any(axis=2)
        positions = np.where(is_kept, placement.positions, NONE)
        if each.is_beside_anchor and (positions != NONE).sum() >= MIN_ROWS:
            return replace(placement, positions=positions)
    return placement


def _recognised(batch: MatchedBatch) -> list[Match]:
    """Return the matches that rest on data, and not on a name alone."""
    return [
        match
        for match in batch.matches
        if match.distance < 1 and match.relation is not Relation.UNKNOWN
        if match.role is Role.REWARD or not is_constant(match.candidate.rows)
    ]


def _score(batch: MatchedBatch) -> tuple[float, int]:
    """Return how much of the log a batch explains, and its size. A wrong name counts half."""
    score = 0.0
    for match in _recognised(batch):
        is_named_otherwise = match.candidate.column.hint not in (None, match.role, *FLAGS)
        is_sound = match.relation.is_honest or match.relation in (Relation.CUT, Relation.PARTLY)
        share = 1 - match.distance if is_sound else _SHARE_OF_A_SLIP
        if is_named_otherwise:
            share /= 2
        score += share * _WEIGHTS.get(match.role, _FLAG_WEIGHT)
    return round(score, 2), len(batch.placement.steps)


def _with_others(batch: MatchedBatch, columns: Sequence[Stored]) -> MatchedBatch:
    """Return the batch with the columns that the env knows nothing of, each in the right order."""
    pool = without(candidates(columns, batch.placement), *batch.matches)
    readings: dict[Stored, list[Candidate]] = {}
    for each in pool:
        if not each.reading.first_step:
            readings.setdefault(each.column, []).append(each)
    shuffles = list(_shuffles(batch, pool))
    kept = [match.candidate for match in batch.matches]
    owners = {each.column.owner for each in kept}
    others, copies = [], []
    for own in sorted(readings.values(), key=lambda own: _originals_first(own[0], owners)):
        twins = ((each, _in_order_of(own[0], each)) for each in kept if _may_be_copy(own[0], each))
        copy = next(((each, twin) for each, twin in twins if twin), None)
        if copy:
            copies.append(copy)
        elif _belongs(own[0]) and (chosen := _in_order(own, batch, shuffles)):
            kept.append(chosen)
            others.append(chosen)
    return replace(batch, others=others, copies=copies)


def _belongs(candidate: Candidate) -> bool:
    """Return whether a column that no match explains is a part of the batch."""
    hint, rows = candidate.column.hint, candidate.rows
    if hint is not None:
        return hint in _KEPT_ROLES
    is_index = candidate.cells.dtype.kind in "iu" and len(np.unique(rows)) == rows.size
    return candidate.is_beside_anchor and not is_index


def _originals_first(candidate: Candidate, owners: set[int]) -> tuple[bool, ...]:
    """Return a key that puts a buffer's column before its copies. `owners` hold the matches."""
    column, is_flat = candidate.column, candidate.reading.is_flat
    return column.hint is None, is_flat, not candidate.is_beside_anchor, column.owner not in owners


def _may_be_copy(candidate: Candidate, of: Candidate) -> bool:
    """Return False for two estimates: returns are like advantages under a fixed baseline."""
    hints = {candidate.column.hint, of.column.hint}
    return len(hints & {*ESTIMATES}) < 2


def _in_order_of(candidate: Candidate, of: Candidate) -> Candidate | None:
    """Return the candidate in the order of another, if it is that one reordered or rescaled."""
    ours, theirs = as_rows(candidate.by_slot), as_rows(of.by_slot)
    if ours.shape != theirs.shape or is_constant(theirs):
        return None
    if (np.sort(row_keys(ours)) == np.sort(row_keys(theirs))).all():
        return of
    order, their_order = np.argsort(ours[:, 0]), np.argsort(theirs[:, 0])
    if ours.shape[1] == 1 and np.corrcoef(ours[order, 0], theirs[their_order, 0])[0, 1] > 1 - 1e-9:
        by_slot = np.empty_like(candidate.by_slot)
        by_slot[their_order] = candidate.by_slot[order]
        return replace(candidate, by_slot=by_slot)
    return None


def _shuffles(batch: MatchedBatch, pool: Sequence[Candidate]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield, for each flat copy of the observations, its owner and where it has each slot."""
    obs = batch.match(Role.OBSERVATION)
    if obs is None:
        return
    keys = row_keys(as_rows(obs.candidate.by_slot))
    for each in pool:
        if each.reading == FLAT and each.rows.shape == obs.candidate.rows.shape:
            rows, counts = KeyIndex(row_keys(as_rows(each.by_slot))).look_up(keys)
            if counts.all():
                yield each.column.owner, rows


def _in_order(
    readings: list[Candidate], batch: MatchedBatch, shuffles: Sequence[tuple[int, np.ndarray]]
) -> Candidate | None:
    """Return the reading of a column that has its rows in the batch's order, if that is known.

    A flat column is taken to be ordered like the observations beside it, unless another order
    makes it clearly smoother in time.
    """
    first = readings[0]
    beside = [
        each.candidate
        for each in batch.matches
        if each.candidate.column.owner == first.column.owner
    ]
    usual = {each.reading for each in beside or [match.candidate for match in batch.matches]}
    readings = sorted(readings, key=lambda each: each.reading not in usual)
    if first.reading == FLAT:
        own = [rows for owner, rows in shuffles if owner == first.column.owner]
        shuffled = [replace(first, by_slot=first.by_slot[rows]) for rows in own]
        is_flat_beside = any(each.reading.is_flat for each in beside)
        readings = readings + shuffled if is_flat_beside else shuffled + readings
    if first.column.hint is Role.LOG_PROB:  # It jumps with each action that is drawn.
        return readings[0]
    smoothest = max(readings, key=_smoothness)
    margin = max(_CLEARLY_SMOOTHER, _DEVIATIONS * np.sqrt(2 / len(first.rows)))
    is_clear = _smoothness(smoothest) > max(_smoothness(readings[0]), 0) + margin
    return smoothest if is_clear else readings[0]


def _smoothness(candidate: Candidate) -> float:
    """Return the correlation of a column's first number with that of its episode's next step."""
    values, is_inside = candidate.rows[:, 0], candidate.placement.is_followed
    if is_inside.sum() < 2:
        return 0.0
    return float(np.nan_to_num(np.corrcoef(values[:-1][is_inside], values[1:][is_inside])[0, 1]))
