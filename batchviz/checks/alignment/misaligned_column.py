"""A column that fits the others only once its rows are rearranged."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from batchviz.checks.alignment import relations, unmatched
from batchviz.checks.alignment.rearrangements import Rearrangement, rearrangements
from batchviz.checks.alignment.relations import Read, Relation
from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.derived.evidence_builders import around
from batchviz.checks.derived.timeline import Timeline
from batchviz.model import Column, Role
from batchviz.model.describe import sentences
from batchviz.model.words import code, listed

_FEWEST_STEPS = 32
_SHIFTS = {
    1: "Row t holds what belongs to step t - 1.",
    -1: "Row t holds what belongs to step t + 1.",
}


class Repair(NamedTuple):
    """Columns, the rearrangement under which they obey a relation, and what misfit is left."""

    columns: tuple[Column, ...]
    rearrangement: Rearrangement
    relation: Relation
    misfit: float


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields at most one finding. The observations judge first, since they tell who is to blame."""
    timeline, dynamics = context.timeline, context.dynamics
    if len(timeline) < _FEWEST_STEPS:
        raise NotApplicable(f"{_FEWEST_STEPS} steps")
    sample = timeline.sample

    @cache
    def stored(column: Column) -> np.ndarray:
        return _numbers(column, sample.rows(column))

    def repairs(tried: Iterable[Relation]) -> Iterator[Repair]:
        return filter(None, (_repair(timeline, relation, stored) for relation in tried))

    if found := list(repairs(relations.with_observations(dynamics))):
        yield _finding(timeline, found, stored, _blames_observations(timeline, found))
    elif repair := next(repairs(relations.among_estimates(sample)), None):
        yield _finding(timeline, [repair], stored, blames_observations=False)
    elif finding := unmatched.find(dynamics):
        yield finding


def _numbers(column: Column, rows: np.ndarray) -> np.ndarray:
    numbers = column.scalars[rows].astype(float)
    numbers[~np.isfinite(numbers)] = 0
    return numbers


def _repair(timeline: Timeline, relation: Relation, stored: Read) -> Repair | None:
    """The rearrangement that best mends a relation, if that is broken and any does."""
    before = relation.misfit(stored)
    if not before > relation.broken:
        return None
    for columns in relation.suspects:
        repairs = []
        tried = [rearrangements(timeline, column, relation.along_time) for column in columns]
        for each in zip(*tried, strict=False):
            moved = {c: _numbers(c, own.rows) for c, own in zip(columns, each, strict=True)}

            def read(column: Column, moved: dict[Column, np.ndarray] = moved) -> np.ndarray:
                return moved[column] if column in moved else stored(column)

            is_varied = all((values != values[0]).any() for values in moved.values())
            if not is_varied or not (after := relation.misfit(read)) * relation.gain < before:
                continue
            if relation.unless is None or relation.unless(read) > relation.broken:
                repairs.append(Repair(columns, each[0], relation, after))
        if repairs:
            return min(repairs, key=lambda repair: round(repair.misfit, 6))
    return None


def _repaired_alike(found: list[Repair]) -> list[Column]:
    """The columns that need the same rearrangement as the first."""
    fault = found[0].rearrangement.fault
    return [c for each in found if each.rearrangement.fault == fault for c in each.columns]


def _blames_observations(timeline: Timeline, found: list[Repair]) -> bool:
    """Whether so much is out of step with the observations that those are the odd ones out."""
    roles = {column.role for column in _repaired_alike(found)}
    if roles >= {Role.VALUE, Role.ACTION}:
        return True
    # Values that obey GAE are in step with the rewards and the advantages.
    obey_gae = Role.VALUE in roles and timeline.batch.schema.value("estimator")
    return bool(obey_gae and not found[0].rearrangement.shift)


def _finding(
    timeline: Timeline, found: list[Repair], stored: Read, blames_observations: bool
) -> Finding:
    batch, sample, first = timeline.batch, timeline.sample, found[0]
    move, column = first.rearrangement, first.columns[0]
    subject, fault = _repaired_alike(found), move.fault
    # An env may act on each action a step after it is given.
    may_be_delay = [each.role for each in subject] == [Role.ACTION] and move.shift == -1
    if blames_observations:
        subject = batch.columns_with(Role.OBSERVATION)[:1]
        fault = {1: "is one step early", -1: "is one step late"}.get(move.shift, "is out of step")
    names, name = listed(code(each.path) for each in subject), code(column.path)
    mended = _numbers(column, move.rows)
    return Finding(
        f"{names} {fault}" if len(subject) == 1 else f"Each of {names} {fault}",
        sentences(
            _SHIFTS.get(-move.shift if blames_observations else move.shift, ""),
            f"With that undone, {first.relation.claim.replace('{}', name)}.",
        ),
        move.hint,
        column=subject[0].path,
        columns=tuple(each.path for each in subject),
        severity=Severity.WARNING if may_be_delay else Severity.ERROR,
        evidence=around(
            sample,
            np.flatnonzero(mended != stored(column)),
            f"{name} as stored, and as it fits the other columns",
            {name: stored(column), "rearranged": mended},
        ),
    )


CHECK = Check(
    "misaligned-column",
    Severity.ERROR,
    fires="A column fits the others only once it is shifted by a step, reversed, read with env and "
    "time or agent swapped, or matched to other rows. It names the column and the repair.",
    why="Each action is credited with another step's outcome, so the gradient is noise.",
    fix="Store, flatten and shuffle all columns together, with one index.",
    silent="Columns that are all shuffled or flattened alike. Actions that take effect a step "
    "later are a warning, as the env may delay them.",
    follows=("non-finite", "column-length", "frozen-observations", "aliased-observations"),
    topic="alignment",
    safe_titles=True,
    run=run,
)
