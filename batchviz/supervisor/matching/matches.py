"""A stored column that has been recognised, and the candidates among which it is looked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from batchviz.checks.job.relations import Relation
from batchviz.model import Role
from batchviz.supervisor.matching.placing import Placement
from batchviz.supervisor.matching.stored import Stored, as_rows


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to read a stored column over a placement.

    Attributes:
        layout: As `stored.layouts` names it.
        by_slot: (slots, ...) its cells.
    """

    column: Stored
    layout: str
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
        Candidate(column, layout, by_slot, placement)
        for column in columns
        for layout, by_slot in placement.layouts(column).items()
    ]


def without(pool: Sequence[Candidate], *matches: Match | None) -> list[Candidate]:
    """Return the candidates that are not of these matches' columns."""
    taken = {match.candidate.column for match in matches if match}
    return [each for each in pool if each.column not in taken]
