"""Where a batch's steps, sequences, episodes, slices and findings lie on the axis of rows."""

from enum import StrEnum
from functools import cached_property

import numpy as np

from batchviz.checks import Finding
from batchviz.diagnosis import Result
from batchviz.figures.spans import RowRanges, Spans
from batchviz.model import Batch, RowMap
from batchviz.model.caching import weak_cache
from batchviz.model.describe import names
from batchviz.model.roles import LEFT_UNPADDED
from batchviz.planning.spans import batch_rows, slice_spans
from batchviz.slicing import Gathered, Plan

# A rule may ask for rows far past the end; the axis follows it to this many times the batch.
_MOST_OVERRUN = 64
# A marker on each of more neighbouring slices than this would bury those of other findings.
_LONGEST_MARKED_RUN = 4


class SliceState(StrEnum):
    """How the timeline colours a slice. A later state is drawn over an earlier."""

    SOUND = "sound"
    MISALIGNED = "misaligned"
    EMPTY = "empty"


class BatchRows:
    """The rows of a batch's steps, sequences and episodes, which do not depend on how it is cut.

    Attributes:
        map: From steps to rows, and back.
        width: The rows of each sequence, if they are padded.
        episodes: Each episode's rows, if the batch says where episodes end.
        count: The rows of the batch, padding included.
        reach: The names of the per-step columns, by how many rows they really have.
        gaps: For each column that is the wrong length in some episodes, the rows that it lacks.
        sequences: Each sequence's real rows.
    """

    def __init__(self, batch: Batch, padding_plan: Plan | None = None) -> None:
        """With `padding_plan`, the rows are those after its rule has padded the batch."""
        sequences = batch.sequences
        self.map, self.count, self.steps = batch.rows, batch.row_count, batch.steps
        # The length of a column that stays unpadded by design is drawn only if it is wrong.
        columns = [
            c
            for c in batch.columns.values()
            if c.map and (c.mismatch or c.role not in LEFT_UNPADDED)
        ]
        gapped = [c for c in columns if c.mismatch and c.mismatch.episodes is not None]
        reach = {column: batch.rows_present(column) for column in columns if column not in gapped}
        lengths = first = np.zeros(0, np.int64)
        self.width = sequences.width if sequences else None
        if sequences:
            lengths, first = sequences.lengths, sequences.first_rows
        if padding_plan:
            cut = padding_plan.cuts.geometry
            self.count, self.width = cut.extent, cut.extent // len(lengths)
            first = np.arange(len(lengths)) * self.width
            self.map = RowMap.of_runs(first, lengths)
            reach = {column: cut.rows.get(column.path, rows) for column, rows in reach.items()}
        self.reach = {
            rows: names([column for column in reach if reach[column] == rows], batch)
            for rows in sorted(set(reach.values()), reverse=True)
        }
        self.gaps = {column.path: self._gaps(column.map or self.map) for column in gapped}
        self.sequences = Spans(first, first + np.minimum(lengths, self.width or lengths))
        known = batch.episodes.count is not None
        starts = batch.episodes.starts if known else np.zeros(0, np.int64)
        first_rows = self.of_steps(starts)
        self.episodes = Spans(first_rows, np.append(first_rows, self.count)[1:])

    def _gaps(self, column_map: RowMap) -> Spans:
        return Spans(*map(self.of_steps, column_map.gaps(self.steps)))

    def of_steps(self, steps: np.ndarray) -> np.ndarray:
        """Return the row of each step. A final observation lies just after the last step."""
        last = max(self.steps - 1, 0)
        return np.maximum(self.map.rows(np.clip(steps, 0, last)), 0) + (steps > last)

    def owned_by(self, step: int) -> tuple[int, int]:
        """Return `[start, stop)` of a step's row and of any padding after it."""
        row, after = self.of_steps(np.array([step, step + 1])).tolist()
        return row, max(self.count if step == self.steps - 1 else after, row + 1)


_stored_rows = weak_cache(BatchRows)


class Positions:
    """The rows of one result's slices and findings, beside those of its batch.

    Attributes:
        extent: The rows that the axis spans.
        slices: The rows that each slice asks for; one that wraps around has several spans. One
            that is scattered over the batch has only its first row.
        faults: The spans of the misaligned and of the empty slices.
        culprit: The sequence that the rule raises or hangs on.
        dropped: The rows that no slice takes.
    """

    def __init__(self, result: Result) -> None:
        plan, self.findings = result.plan, result.findings
        pads = plan is not None and _pads_the_batch(plan)
        self.rows = rows = BatchRows(result.batch, plan) if pads else _stored_rows(result.batch)
        self.culprit = plan.culprit if plan else None
        self.slices = self.dropped = Spans([], [])
        self._asked = self.slices.all
        self.faults: dict[SliceState, Spans] = {}
        self.extent = max(rows.count, *rows.reach, 1)
        if plan:
            self._add_slices(result, plan)
        # A finding on the last final observation lies one row past the end.
        if any(f.unit == "step" and (f.where[-1:] >= rows.steps).any() for f in self.findings):
            self.extent = max(self.extent, int(rows.of_steps(np.array([rows.steps]))[0]) + 1)

    def _add_slices(self, result: Result, plan: Plan) -> None:
        audit = result.audit
        start, stop, index = slice_spans(result.batch, plan)
        start, stop = (np.clip(row, 0, _MOST_OVERRUN * self.extent) for row in (start, stop))
        self._asked = RowRanges(start, stop, index)
        self.slices = Spans(*self._asked)
        self.extent = int(max(self.extent, stop.max(initial=0), start.max(initial=0) + 1))
        self.dropped = Spans(*batch_rows(result.batch, plan, audit.dropped_ranges).T)
        faulty = {SliceState.MISALIGNED: audit.misaligned, SliceState.EMPTY: audit.empty}
        for state, is_faulty in faulty.items():
            self.faults[state] = Spans(*self.slices.all.where(is_faulty[self.slices.all.index]))

    def spans(self, unit: str, indices: np.ndarray) -> Spans:
        """Return where these steps, sequences, episodes or slices lie."""
        if unit == "step":
            rows = self.rows.of_steps(indices)
            return Spans(rows, rows + 1, indices)
        if unit == "slice" and 0 < len(indices) <= 2:  # A search spares a pass over all slices.
            edges = np.searchsorted(self._asked.index, np.unique(indices)[:, None] + [0, 1])
            return Spans(*self._asked.where(np.concatenate([np.arange(*pair) for pair in edges])))
        if unit == "slice":
            return Spans(*self.slices.all.where(np.isin(self.slices.all.index, indices)))
        whole = self.rows.sequences if unit == "sequence" else self.rows.episodes
        return Spans(*whole.all.where(indices[(indices >= 0) & (indices < len(whole))]))

    @cached_property
    def places(self) -> dict[Finding, Spans]:
        """Where each finding lies. One on a rule that raises or hangs lies on the `culprit`."""
        places = {finding: self.spans(*finding.spot) for finding in self.findings}
        for finding, spans in places.items():
            if finding.unit == "slice" and not spans and self.culprit is not None:
                places[finding] = self.spans("sequence", np.array([self.culprit]))
        return places

    @cached_property
    def marked(self) -> dict[Finding, Spans]:
        """The places that get a marker: all, except that a long run of slices gets only one."""
        marked = dict(self.places)
        for finding, spans in self.places.items():
            if finding.spot[0] == "slice" and len(spans) > _LONGEST_MARKED_RUN:
                marked[finding] = self.spans("slice", _without_long_runs(finding.spot[1]))
        return marked


def _pads_the_batch(plan: Plan) -> bool:
    """Return whether the rule pads the whole batch before it cuts, which moves the rows."""
    if isinstance(plan.cuts, Gathered) or not plan.geometry.sequences:
        return False
    return plan.cuts.geometry.rows != plan.geometry.rows


def _without_long_runs(numbers: np.ndarray) -> np.ndarray:
    """Return the numbers in order, with each long run of consecutive ones cut to its first."""
    numbers = np.unique(numbers)
    is_first = np.diff(numbers, prepend=-2) > 1
    run = np.cumsum(is_first) - 1
    return numbers[is_first | (np.bincount(run)[run] <= _LONGEST_MARKED_RUN)]


positions_of = weak_cache(Positions)
