"""The faults of slices that are ranges of rows."""

from functools import cached_property

import numpy as np

from batchviz.slicing.auditing.base import Audit, Cause
from batchviz.slicing.cuts import Cuts, clamp
from batchviz.slicing.geometry import Flags, Ints
from batchviz.slicing.rule import Plan


class RangeAudit(Audit):
    """The audit of `Cuts`, which takes time for each range and not for each row."""

    def __init__(self, plan: Plan, cuts: Cuts) -> None:
        super().__init__(plan)
        self.cuts = cuts

    @cached_property
    def empty(self) -> Flags:
        states = self._states
        return self._no_data if states is None else self._no_data | (states == 0)

    @cached_property
    def cause(self) -> Ints:
        """The `Cause` for each slice: the first that applies, in the order below."""
        cuts, pieces = self.cuts, self.cuts.pieces
        snapped = np.zeros(len(pieces), bool) if pieces.snapped is None else pieces.snapped
        shortest = min(cuts.geometry.groups, default=0)
        past_end = (pieces.start >= shortest) & (pieces.start != pieces.stop)
        causes = {
            Cause.NONE: ~self.empty,
            Cause.NO_STATE: ~self._no_data,
            Cause.PAST_END: cuts.per_slice(past_end),
            Cause.INSIDE_SEQUENCE: cuts.per_slice(snapped),
        }
        return np.select(list(causes.values()), list(causes), Cause.EQUAL_BOUNDS)

    @cached_property
    def misaligned(self) -> Flags:
        cuts = self.cuts
        wrong = self.stateless.copy()
        for length, rows in self._rows.items():
            wrong |= rows != next(iter(self._rows.values()))
            wrong |= self.off_sequences(length)
        if self._states is not None and cuts.pieces.sequences:
            first, stop = clamp(*cuts.pieces.sequences, cuts.geometry.sequences)
            wrong |= self._states < cuts.per_slice(stop - first)
        return wrong & ~self.empty

    @cached_property
    def stateless(self) -> Flags:
        cuts, pieces = self.cuts, self.cuts.pieces
        if pieces.sequences or not cuts.geometry.has_states_to_lose:
            return np.zeros(len(cuts), bool)
        is_inside = cuts.geometry.is_mid_sequence(pieces.start)
        return cuts.per_slice(is_inside & (pieces.start < pieces.stop))

    def off_sequences(self, length: int) -> Flags:
        """Flag the slices whose rows, in a column this long, are not those of their `seq_lens`.

        A piece should start on the first row of its first sequence, unless the rule reaches back
        for burn-in. It should stop after as many rows as it has steps or, in a padded column, at
        the end of its last sequence; and it must reach that sequence at all.
        """
        cuts, pieces, geometry = self.cuts, self.cuts.pieces, self.cuts.geometry
        if pieces.sequences is None:
            return np.zeros(len(cuts), bool)
        first, last = clamp(*pieces.sequences, geometry.sequences)
        width = geometry.width_of(length)
        expected_start = geometry.row_of(first, width)
        expected_stop = expected_start + pieces.steps
        if width is not None and (geometry.layout == "BT" or not cuts.reaches_back):
            expected_stop = last * width
        start, stop = clamp(pieces.start, pieces.stop, length)
        wrong = (stop != expected_stop) | (stop < geometry.row_of(last - 1, width))
        if width is not None:  # Padded rows hold whole sequences, whatever `seq_lens` were cut to.
            wrong |= pieces.steps != geometry.row_of(last) - geometry.row_of(first)
        if not cuts.reaches_back:
            wrong |= start != expected_start
        return cuts.per_slice(wrong & (pieces.start != pieces.stop))

    @cached_property
    def dropped_ranges(self) -> Ints:
        if self.plan.status != "ok":
            return np.zeros((0, 2), np.int64)
        start, stop = self._sorted_ends
        gap_start = np.concatenate(([0], stop))
        gap_stop = np.concatenate((start, [self.cuts.geometry.extent]))
        is_gap = gap_start < gap_stop
        gaps = np.column_stack((gap_start[is_gap], gap_stop[is_gap]))
        return gaps[self._steps_between(*gaps.T) > 0]

    @cached_property
    def repeated(self) -> int:
        epochs = self.plan.epochs
        start, stop = self._sorted_ends
        # With both ends sorted, the rows from start[i + epochs] to stop[i] lie in more than
        # `epochs` pieces. Starting each such range after the last one counts no row twice.
        repeat_stop = stop[:-epochs]
        repeat_start = np.maximum(start[epochs:], np.concatenate(([0], repeat_stop))[:-1])
        found = repeat_start < repeat_stop
        return int(self._steps_between(repeat_start[found], repeat_stop[found]).sum())

    @cached_property
    def repeating(self) -> Flags:
        start, stop = self._ends
        order = np.argsort(start, kind="stable")
        reached = np.maximum.accumulate(stop[order])
        again = np.zeros(len(start), bool)
        again[order[1:]] = start[order[1:]] < reached[:-1]
        return self.cuts.per_slice(again & (start < stop))

    @cached_property
    def _rows(self) -> dict[int, Ints]:
        """The rows in each slice, for each length of column."""
        groups = self.cuts.geometry.groups
        return {length: self.plan.rows(columns[0]) for length, columns in groups.items()}

    @cached_property
    def _states(self) -> Ints | None:
        return self.cuts.state_rows()

    @cached_property
    def _no_data(self) -> Flags:
        """The slices with no rows in some data column."""
        if not self._rows:  # A batch of `seq_lens` alone.
            return self.plan.count == 0
        empty = np.zeros(len(self.plan), bool)
        for rows in self._rows.values():
            empty |= rows == 0
        return empty

    @property
    def _ends(self) -> tuple[Ints, Ints]:
        pieces = self.cuts.pieces
        return clamp(pieces.start, pieces.stop, self.cuts.geometry.extent)

    @cached_property
    def _sorted_ends(self) -> tuple[Ints, Ints]:
        """Starts and stops, each sorted alone: that keeps how many pieces hold each row."""
        start, stop = self._ends
        return np.sort(start, kind="stable"), np.sort(stop, kind="stable")
