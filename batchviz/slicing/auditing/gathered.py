"""The faults of slices that are lists of rows."""

from functools import cached_property

import numpy as np

from batchviz.slicing.auditing.base import Audit, Cause
from batchviz.slicing.cuts import ranges_of
from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.gathering.ranks import uneven_slices
from batchviz.slicing.geometry import Flags, Ints
from batchviz.slicing.rule import Plan


class GatheredAudit(Audit):
    """The audit of `Gathered` slices. A sound predicted plan costs no time for each row."""

    def __init__(self, plan: Plan, cuts: Gathered) -> None:
        super().__init__(plan)
        self.cuts = cuts

    @cached_property
    def empty(self) -> Flags:
        empty = self.cuts.sizes == 0
        for length in self.cuts.geometry.groups:
            empty |= self.cuts.rows(length) == 0
        return empty

    @cached_property
    def cause(self) -> Ints:
        return np.select(
            [~self.empty, self.cuts.sizes == 0], [Cause.NONE, Cause.NO_ROWS], Cause.PAST_END
        )

    @cached_property
    def misaligned(self) -> Flags:
        wrong = self.stateless | self.indivisible | self.straddling
        for length in self.cuts.geometry.groups:
            wrong |= self.cuts.rows(length) != self.cuts.sizes
        for has_other_rows in self.other_rows.values():
            wrong |= has_other_rows
        return wrong & ~self.empty

    @cached_property
    def indivisible(self) -> Flags:
        """The slices that the model cannot view as whole sequences of its fixed length."""
        view = self.cuts.view
        return self.cuts.sizes % (view.length if view else 1) != 0

    @cached_property
    def straddling(self) -> Flags:
        """The slices in which a sequence, as the model views it, holds the steps of two envs."""
        cuts, view = self.cuts, self.cuts.view
        straddling = np.zeros(len(cuts), bool)
        if view and view.env_steps:
            env_starts = np.arange(0, cuts.edges[-1], view.env_steps)
            slices = np.searchsorted(cuts.edges, env_starts, "right") - 1
            straddling[slices[(env_starts - cuts.edges[slices]) % view.length != 0]] = True
        return straddling

    @cached_property
    def other_rows(self) -> dict[str, Flags]:
        """For each column that was gathered on its own, the slices where its rows differ."""
        return {column: differing(self.cuts, own) for column, own in self.cuts.by_column.items()}

    @cached_property
    def stateless(self) -> Flags:
        cuts, geometry = self.cuts, self.cuts.geometry
        if cuts.breaks is not None or not geometry.has_states_to_lose:
            return np.zeros(len(cuts), bool)
        if cuts.is_example:  # Almost any shuffle takes the sequences apart.
            return cuts.sizes > 0
        pieces = cuts.pieces
        return np.isin(np.arange(len(cuts)), pieces.slice[geometry.is_mid_sequence(pieces.start)])

    @cached_property
    def dropped_ranges(self) -> Ints:
        cuts = self.cuts
        ranges = ranges_of(cuts.row_list.unused()) if cuts.is_complete else cuts.unreachable
        return ranges[self._steps_between(*ranges.T) > 0]

    @cached_property
    def repeated(self) -> int:
        rows = self.repeated_rows
        return int(self._steps_between(rows, rows + 1).sum())

    @cached_property
    def repeated_rows(self) -> Ints:
        """The rows that are used more often than there are epochs. A sample may repeat any."""
        if not self.cuts.is_complete:
            return np.zeros(0, np.int64)
        return self.cuts.row_list.used_more_than(self.cuts.epochs)

    @cached_property
    def repeating(self) -> Flags:
        cuts = self.cuts
        if not len(self.repeated_rows):
            return np.zeros(len(cuts), bool)
        rows = cuts.all_rows
        is_again = cuts.row_list.first_positions(rows) < np.arange(len(rows))
        return cuts.sum_per_slice(is_again & (cuts.row_list.uses(rows) > cuts.epochs)) > 0

    @cached_property
    def uneven_ranks(self) -> Flags:
        return uneven_slices(self.cuts)


def differing(one: Gathered, other: Gathered) -> Flags:
    """Flag the slices that have other rows, or another order, in two plans of as many slices."""
    is_as_long = one.sizes == other.sizes
    own_rows = one.all_rows[is_as_long.repeat(one.sizes)]
    other_rows = other.all_rows[is_as_long.repeat(other.sizes)]
    slices = np.flatnonzero(is_as_long).repeat(one.sizes[is_as_long])
    differs = ~is_as_long
    differs[slices[own_rows != other_rows]] = True
    return differs
