"""What a view looks at: where it opens, where a finding takes it, and what a click selects."""

from dataclasses import dataclass, replace

import numpy as np

from batchviz.checks import Finding
from batchviz.diagnosis import Result
from batchviz.figures.positions import Positions, positions_of
from batchviz.figures.spans import Window
from batchviz.model import AxisKind

# A view on a fault holds enough slices, padded sequences or rows to show what is usual around it.
_SLICES_IN_VIEW, _SEQUENCES_IN_VIEW, _LEAST_ROWS_IN_VIEW = 10, 8, 160
# The usual length of a slice is the median of the first so many.
_SLICES_MEASURED = 99
# A sequence with no step is shown between its two neighbours, each taken to have at least 4 rows.
_LEAST_SEQUENCE_ROWS = 4
# A click this share of the window away from a marker still hits it.
_CLICK_SLACK = 0.012


@dataclass(frozen=True)
class Focus:
    """The rows in view (by default all of them), and the selected step or slice."""

    window: Window | None = None
    step: int | None = None
    slice: int | None = None

    @property
    def rows(self) -> Window:
        """The window of a focus that has been `fitted`, which always has one."""
        if self.window is None:
            raise ValueError("Only a fitted focus knows its rows.")
        return self.window

    def fitted(self, result: Result) -> "Focus":
        """Return this focus with an explicit window, moved and trimmed to what the result has."""
        extent = positions_of(result).extent
        start, stop = self.window or (0, extent)
        width = min(max(stop - start, 1), extent)
        start = min(max(start, 0), extent - width)
        step = None if self.step is None else min(max(self.step, 0), _last_step(result))
        exists = self.slice is not None and 0 <= self.slice < len(result.plan or ())
        return Focus((start, start + width), step, self.slice if exists else None)

    def revealing(self, result: Result) -> "Focus":
        """Return this focus, fitted, and moved if need be so that what it selects is in view."""
        focus, positions = self.fitted(result), positions_of(result)
        (start, stop), row = focus.rows, _selected_row(positions, focus)
        if row is None or start <= row < stop:
            return focus
        return replace(focus, window=_around(row, stop - start)).fitted(result)


def _last_step(result: Result) -> int:
    """Return the last step that can be selected. A final observation counts as one more."""
    batch = result.batch
    has_final = any(c.indexed_by is AxisKind.STEPS_PLUS_ONE for c in batch.columns.values())
    return batch.steps if has_final else max(batch.steps - 1, 0)


def opening(result: Result) -> Focus:
    """Return the view on the first fault, or on the whole batch if there is none.

    If the fault or one of its consequences is on slices, the first of those is selected.
    """
    places = positions_of(result).places
    faults = [f for f in result.findings if f.severity.is_fault and places[f]]
    if not faults:
        return Focus().fitted(result)
    first = faults[0]
    focus = focus_on(result, first)
    for finding in (first, *(f for f in faults if f.cause is first)):
        if finding.unit == "slice":
            return Focus(focus.window, slice=focus_on(result, finding).slice).revealing(result)
    return focus if first.spot[0] == "step" else Focus(focus.window)


def focus_on(result: Result, finding: Finding, index: int | None = None) -> Focus:
    """Return the view on one of a finding's places, with its slice or first step selected.

    Args:
        index: The number of the step, sequence, episode or slice; by default the finding's first.
    """
    positions = positions_of(result)
    if not positions.places[finding]:
        return Focus().fitted(result)
    unit, where = finding.spot
    own = positions.spans(unit, where[:1] if index is None else np.array([index]))
    spans = (own or positions.places[finding]).all
    row, found = int(spans.start[0]), int(spans.index[0])
    window = _around(row, _width_around_fault(positions))
    if unit == "slice" and own:
        return Focus(window, slice=found).fitted(result)
    if unit == "step":
        return Focus(window, found).fitted(result)
    step = int(positions.rows.map.steps_before(np.array([row]))[0])
    length = max(int(spans.stop[0]) - row, positions.rows.width or 0)
    if step < result.batch.steps and positions.rows.owned_by(step)[0] < row + length:
        return Focus(window, step).fitted(result)
    return Focus(_around(row, 3 * max(length, _LEAST_SEQUENCE_ROWS))).fitted(result)


def picked(result: Result, focus: Focus, lane: str, row: float) -> Focus:
    """Return the focus after a click on a lane. Near a finding's marker, the click lands on it."""
    positions, focus = positions_of(result), focus.fitted(result)
    start, stop = focus.rows
    if lane == "slices" and (hit := positions.slices.nearest(row)):
        return Focus(focus.window, slice=hit[0])
    hits = []
    for number, (finding, spans) in enumerate(positions.places.items()):
        is_in_lane = lane == "findings" or (lane == "columns" and finding.spot[0] == "step")
        if is_in_lane and (hit := spans.nearest(row)):
            index, distance = hit
            if distance <= _CLICK_SLACK * (stop - start):
                hits.append((distance, number, index))
    if not hits:
        return Focus(focus.window, _step_at(positions, int(row)))
    _, number, index = min(hits)
    return replace(focus_on(result, result.findings[number], index), window=focus.window)


def with_a_step(result: Result, focus: Focus) -> Focus:
    """Return the focus with a step selected: its own, the next at fault, or the first in view."""
    if focus.step is not None:
        return focus
    first = int(positions_of(result).rows.map.steps_before(np.array(focus.window))[0])
    plain = Focus(focus.window, min(first, max(result.batch.steps - 1, 0))).revealing(result)
    return next_finding(result, Focus(focus.window, first - 1), later=True) or plain


def next_finding(result: Result, focus: Focus, later: bool) -> Focus | None:
    """Return the focus on the nearest step after, or before, the selected that has a finding."""
    positions, step = positions_of(result), focus.step or 0
    row = 0
    if step >= 0:
        own_row, next_row = positions.rows.owned_by(step)
        row = next_row if later else own_row
    found = []
    for finding, spans in positions.places.items():
        place = np.searchsorted(spans.all.start, row)
        if not later:
            place -= 1
        if finding.unit != "slice" and 0 <= place < len(spans):
            found.append((abs(spans.all.start[place] - row), finding, int(spans.all.index[place])))
    if not found:
        return None
    _, finding, index = min(found, key=lambda candidate: candidate[0])
    there = focus_on(result, finding, index).step
    if there is None:  # An empty sequence lies in the padding after some step.
        start = positions.spans(finding.unit, np.array([index])).all.start[0]
        there = _step_at(positions, int(start))
    return Focus(focus.window, there).revealing(result)


def _width_around_fault(positions: Positions) -> int:
    """Return how many rows a view on a fault spans."""
    asked, slice_rows = positions.slices.all, 0
    if positions.slices:
        slice_rows = int(np.median(asked.stop[:_SLICES_MEASURED] - asked.start[:_SLICES_MEASURED]))
    sequence_rows = positions.rows.width or 0
    return max(
        _SLICES_IN_VIEW * slice_rows, _SEQUENCES_IN_VIEW * sequence_rows, _LEAST_ROWS_IN_VIEW
    )


def _around(row: int, width: int) -> Window:
    return row - width // 2, row - width // 2 + width


def _step_at(positions: Positions, row: int) -> int:
    """Return the step in a row; in padding, the last step before it."""
    return max(int(positions.rows.map.steps_before(np.array([row + 1]))[0]) - 1, 0)


def _selected_row(positions: Positions, focus: Focus) -> int | None:
    for unit, index in (("slice", focus.slice), ("step", focus.step)):
        if index is not None:
            return int(positions.spans(unit, np.array([index])).all.start[0])
    return None
