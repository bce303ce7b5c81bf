"""A stored column that has been recognised, and the candidates among which it is looked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from batchviz.checks.job.relations import Relation
from batchviz.model import Role
from batchviz.supervisor.matching.placing import Placement
from batchviz.supervisor.matching.stored import Reading, Stored, as_rows

ESTIMATES = (Role.VALUE, Role.ADVANTAGE, Role.VALUE_TARGET, Role.LOG_PROB)


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to read a stored column over a placement.

    Attributes:
        reading: How its axes are laid over the batch's.
        by_slot: (slots, ...) its cells.
    """

    column: Stored
    reading: Reading
    by_slot: np.ndarray
    placement: Placement

    @cached_property
    def cells(self) -> np.ndarray:
        """(steps, ...) as stored."""
        return self.by_slot[self.placement.slots]

    @cached_property
    def rows(self) -> np.ndarray:
        """(steps, numbers) as floats."""
        return as_rows(self.cells)

    @cached_property
    def is_inverted(self) -> bool:
        """For a flag, whether it is `1 - done`: on where the env's episodes go on."""
        truth, steps, is_set = self.placement.truth, self.placement.steps, self.rows[:, 0] != 0
        goes_on = ~truth.is_last[steps]
        is_middle = goes_on & (truth.episode_start[steps] != steps)
        for where in (is_middle, goes_on):
            if where.any():
                return bool(is_set[where].mean() > 0.5)
        return bool(is_set.mean() < 0.5)  # Every step is an end.

    @property
    def is_on(self) -> np.ndarray:
        """For a flag, (steps,) where it marks something."""
        return (self.rows[:, 0] != 0) != self.is_inverted

    @property
    def is_beside_anchor(self) -> bool:
        """Whether it is kept with the column by which the batch was found."""
        return self.column.owner == self.placement.anchor.owner

    @property
    def is_in_anchors_records(self) -> bool:
        """Whether it is a field of the same list of records as that column."""
        anchor = self.placement.anchor
        return anchor.name != anchor.variable == self.column.variable


@dataclass(frozen=True, eq=False)
class Match:
    """What a candidate is.

    Attributes:
        distance: From 0 for an exact relation, to 1.
        wrong: (steps,) where it differs from the env, for a relation that is not honest.
        expected: (steps, numbers) what the env gave.
    """

    role: Role
    candidate: Candidate
    relation: Relation
    distance: float = 0.0
    wrong: np.ndarray | None = None
    expected: Any = None


def candidates(columns: Sequence[Stored], placement: Placement) -> list[Candidate]:
    """Return every way to read every column whose shape fits."""
    return [
        Candidate(column, reading, by_slot, placement)
        for column in columns
        for reading, by_slot in placement.readings(column).items()
    ]


def has_estimates(pool: Sequence[Candidate]) -> bool:
    """Return whether a column is named like what only a rollout keeps, and no replay buffer."""
    return any(each.column.hint in ESTIMATES for each in pool)


def without(pool: Sequence[Candidate], *matches: Match | None) -> list[Candidate]:
    """Return the candidates that are not of these matches' columns."""
    taken = {match.candidate.column for match in matches if match}
    return [each for each in pool if each.column not in taken]
