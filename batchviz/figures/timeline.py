"""The timeline: episodes, sequences, slices, how far the columns reach, findings and notes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from batchviz.diagnosis import Result
from batchviz.figures import lanes, style
from batchviz.figures.canvas import Canvas, Lane
from batchviz.figures.focus import Focus, opening
from batchviz.figures.lanes import whole
from batchviz.figures.positions import Positions, SliceState, positions_of
from batchviz.figures.spans import RowRanges, runs
from batchviz.figures.style import Figure, Mark, Paint, literal
from batchviz.model.words import counted
from batchviz.slicing import Plan

# As many slices as have room for their number, and for a word beside it.
_MOST_BOXES, _MOST_WORDED_BOXES = 64, 14
# Slices that overlap are stacked, in up to this many tiers.
_MOST_TIERS = 3
# Lanes for groups of columns; more would push the rest of the page off the screen.
_MOST_GROUPS = 5
# More notes than this could not be told apart, and the newest are kept.
MOST_NOTES = 100
# Shares of the view's width: what a text inside a block needs, and one letter of it.
_ROOM_FOR_SEQUENCE, _ROOM_FOR_ROWS, _ROOM_FOR_LETTER = 0.1, 0.15, 0.01
# A marker at the left edge is moved in by this share of the view, so that all of it shows.
_MARKER_INSET = 0.008
# A failed rule's box covers the rows that it never reached or, if they are under a tenth, all rows.
_NEARLY_DONE = 0.9
# The letters of column names that fit beside a lane.
_LABEL_LETTERS = 17
_BOXES = {
    SliceState.SOUND: Paint(style.PALE_BLUE, style.BLUE),
    SliceState.MISALIGNED: Paint(style.PALE_AMBER, style.AMBER, "≠ misaligned"),
    SliceState.EMPTY: Paint(style.PALE_RED, style.RED, "empty"),
}
_SUFFIXES = {SliceState.SOUND: "", SliceState.MISALIGNED: " ≠", SliceState.EMPTY: " · empty"}
_UNUSED = Paint(style.CLEAR, style.DEEP_GREY, "in no slice", dash="dot")
_ABSENT = Paint(style.CLEAR, style.RED, dash="dot")
_FAILURE = Paint(style.PALE_RED, style.RED)


class NoteMarker(NamedTuple):
    """A person's note on `[start, stop)` of the steps or slices, or on the whole batch."""

    text: str
    unit: str = "batch"
    start: int = 0
    stop: int = 0


def timeline(
    result: Result,
    focus: Focus | None = None,
    notes: Sequence[NoteMarker] = (),
    *,
    static: bool = False,
) -> Figure:
    """Return the timeline, at a cost that does not grow with the batch.

    Args:
        focus: What is in view and selected; by default the first fault.
        static: Whether to draw the rows outside the view too, for a page with no server.
    """
    positions, focus = positions_of(result), (focus or opening(result)).fitted(result)
    canvas = Canvas(positions.extent, focus.rows, static)
    lanes.strip(canvas, positions)
    marks = lanes.findings(canvas, positions, positions.findings)
    lanes.episodes(canvas, positions)
    lanes.sequences(canvas, positions)
    if positions.culprit is not None and positions.rows.sequences:
        _culprit(canvas, positions, positions.culprit)
    if result.plan:
        _slices(canvas, positions, result.plan)
    _reach(canvas, positions, marks)
    for path in list(positions.rows.gaps)[:_MOST_GROUPS]:
        lane = canvas.lane("columns", _group_label([path]), 16)
        canvas.blocks(lane, whole(0, positions.rows.count), Paint(style.SLATE))
        lanes.gaps(canvas, lane, positions.rows.gaps[path])
    if notes:
        _notes(canvas, positions, notes[-MOST_NOTES:])
    lanes.selection(canvas, positions, focus)
    return canvas.figure(f"Timeline: {result.verdict}", lanes.axis_unit(positions))


def _slices(canvas: Canvas, positions: Positions, plan: Plan) -> None:
    """Draw the slices, as boxes or in bins, with the rows in none, and where the rule fails."""
    asked = positions.slices.all
    first = asked.where(np.arange(min(len(positions.slices), _MOST_BOXES)))
    is_scattered = plan.cuts.is_scattered
    overlaps = not is_scattered and _tiers(first).any()
    lane = canvas.lane(
        "slices", counted(2, plan.rule.noun).removeprefix("2 "), 54 if overlaps else 30
    )
    if is_scattered:
        _scattered_slices(canvas, lane, positions, plan)
    elif (few := positions.slices.within(canvas.drawn, _MOST_BOXES * canvas.detail)) is not None:
        _slice_boxes(canvas, lane, positions, plan, few)
    else:
        edges = canvas.edges
        canvas.blocks(lane, runs(positions.slices.touching(edges), edges), _BOXES[SliceState.SOUND])
        if many := positions.slices.within(canvas.drawn, lanes.MOST_BLOCKS * canvas.detail):
            canvas.blocks(lane, many, _BOXES[SliceState.SOUND])
        else:
            lanes.too_many(canvas, lane, positions.slices, plan.rule.noun)
        for fault, spans in positions.faults.items():
            paint = lanes.SOLID[fault]._replace(name=_BOXES[fault].name)
            canvas.blocks(lane, runs(spans.touching(edges), edges), paint)
    unused = positions.dropped.within(canvas.drawn, _MOST_BOXES * canvas.detail)
    canvas.blocks(
        lane, unused or runs(positions.dropped.touching(canvas.edges), canvas.edges), _UNUSED
    )
    if plan.status != "ok":
        done = int(asked.stop[-1]) if len(asked.stop) else 0
        rest = whole(done if done < positions.extent * _NEARLY_DONE else 0, positions.extent)
        words = "✖ never ends" if plan.status == "hang" else f"✖ raises {plan.error}"
        tip = literal((plan.reason or "").replace("`", ""))
        canvas.boxes(lane, rest, _FAILURE, [words], [tip])


def _scattered_slices(canvas: Canvas, lane: Lane, positions: Positions, plan: Plan) -> None:
    """Draw one box for all slices, in the colour of the worst, since each lies all over."""
    faults = [state for state, spans in positions.faults.items() if spans]
    paint = _BOXES[faults[-1] if faults else SliceState.SOUND]
    canvas.blocks(lane, whole(0, positions.rows.count), paint)
    words = f"{counted(len(plan), plan.rule.noun)}, with rows from all over the batch"
    canvas.text(sum(canvas.window) / 2, lane.middle, words, style.INK)


def _culprit(canvas: Canvas, positions: Positions, index: int) -> None:
    """Mark, in the lane just drawn, the sequence that a rule fails on."""
    lane, (first, last) = canvas.lanes[-1][0], canvas.window
    culprit = positions.spans("sequence", np.array([index])).all
    canvas.blocks(lane, culprit, _FAILURE)
    for start, stop in zip(culprit.start.tolist(), culprit.stop.tolist(), strict=True):
        if stop - start > _ROOM_FOR_SEQUENCE * (last - first):
            canvas.text((start + stop) / 2, lane.middle, f"✖ sequence {index:,}", style.RED)


def _slice_boxes(
    canvas: Canvas, lane: Lane, positions: Positions, plan: Plan, few: RowRanges
) -> None:
    """Draw each slice as a box in the colour of its state, and one with no rows as a cross."""
    states = np.full(len(few.index), SliceState.SOUND, object)
    for state, spans in positions.faults.items():
        if faulty := spans.within(canvas.drawn, len(positions.slices)):
            states[np.isin(few.index, faulty.index)] = state
    tiers = _tiers(few)
    height = (lane.bottom - lane.top) / (tiers.max(initial=0) + 1)
    has_room = len(few.start) <= _MOST_WORDED_BOXES or canvas.detail > 1
    for tier, state in sorted(set(zip(tiers.tolist(), states, strict=True))):
        chosen, suffix = few.where((tiers == tier) & (states == state)), _SUFFIXES[state]
        indices = chosen.index.tolist()
        texts = [f"{index}{suffix}" if has_room else str(index) for index in indices]
        tips = [
            f"{plan.rule.noun} {index:,}{suffix}<br>rows {start:,}:{stop:,}"
            f"<br>len() {plan.count[index]:,}"
            for index, start, stop in zip(indices, chosen.start, chosen.stop, strict=True)
        ]
        top = lane.top + tier * height
        canvas.boxes(Lane(lane.name, top, top + height), chosen, _BOXES[state], texts, tips)
    flat = few.where(few.start == few.stop)
    canvas.marks(lane, flat.start, Mark("x", style.RED, "no rows"))


def _tiers(ranges: RowRanges) -> np.ndarray:
    """Return each slice's tier: the first where it overlaps none, else the one that ends first."""
    reached, tiers = [0] * _MOST_TIERS, []
    for start, stop in zip(ranges.start.tolist(), ranges.stop.tolist(), strict=True):
        free = (tier for tier, end in enumerate(reached) if end <= start or start == stop)
        tiers.append(next(free, reached.index(min(reached))))
        reached[tiers[-1]] = max(reached[tiers[-1]], stop)
    return np.array(tiers, int)


def _reach(canvas: Canvas, positions: Positions, marks: Lane) -> None:
    """Draw a lane for each group of equally long columns, and a line where the shortest ends."""
    count, (first, last) = positions.rows.count, canvas.window
    groups = list(positions.rows.reach.items())
    if len(groups) > _MOST_GROUPS:
        groups = [*groups[: _MOST_GROUPS - 1], groups[-1]]
    for rows, names in groups:
        is_every_column = len(groups) == 1 and len(names) > 2
        lane = canvas.lane("columns", "columns" if is_every_column else _group_label(names), 16)
        canvas.blocks(lane, whole(0, min(rows, count)), Paint(style.SLATE))
        tip = f"{literal(', '.join(names), 90)}: {counted(rows, 'row')}"
        canvas.tips(lane, whole(first, min(rows, last)), [tip])
        start, stop = sorted((rows, count))
        if start == stop:
            continue
        paint = _ABSENT if rows < count else _ABSENT._replace(fill=style.PALE_RED)
        canvas.blocks(lane, whole(start, stop), paint)
        if start < last and stop > first:
            words = f"{counted(stop - start, 'row')} {'missing' if rows < count else 'too many'}"
            start, stop = max(start, first), min(stop, last)
            if stop - start > _ROOM_FOR_ROWS * (last - first):
                canvas.text((start + stop) / 2, lane.middle, words, style.RED)
            else:
                canvas.text(
                    start, lane.middle, words, style.RED, xanchor="right", bgcolor=style.PAPER
                )
    if groups and (rows := groups[-1][0]) < count:
        canvas.vertical(rows, rows, marks.middle, line={"color": style.RED, "width": 1.5})
        words = f"{literal(groups[-1][1][0], 18)} ends"
        if not canvas.has_marks(rows - _ROOM_FOR_LETTER * len(words) * (last - first), rows):
            canvas.text(rows, marks.middle, words, style.RED, xanchor="right", xshift=-8)


def _group_label(names: Sequence[str]) -> str:
    """Return the first name, or two if they fit, and how many more there are."""
    shown = names[:2] if len(", ".join(names[:2])) < _LABEL_LETTERS else names[:1]
    more = f", +{len(names) - len(shown)}" if len(names) > len(shown) else ""
    return literal(", ".join(shown), _LABEL_LETTERS) + more


def _notes(canvas: Canvas, positions: Positions, notes: Sequence[NoteMarker]) -> None:
    """Draw a star for each note, with a bar along its rows; one on the batch stays in view."""
    lane = canvas.lane("notes", "notes", 14)
    places, tips = [], []
    for note in notes:
        if note.unit == "batch":
            spans = whole(canvas.window[0], canvas.window[0])
        else:
            spans = positions.spans(note.unit, np.array([note.start, note.stop - 1])).all
        if len(spans.start):
            places.append((spans.start.min(), spans.stop.max()))
            tips.append(literal(note.text, 120))
    start, stop = np.array(places, np.int64).reshape(-1, 2).T
    bar = Lane(lane.name, lane.middle - 1, lane.middle + 1)
    canvas.blocks(bar, RowRanges(start, stop, start), Paint(style.VIOLET))
    inset = _MARKER_INSET * (canvas.window[1] - canvas.window[0])
    rows = np.where(start == canvas.window[0], start + inset, start + 0.5)
    canvas.marks(lane, rows, style.NOTE, hovertext=tips, hoverinfo="text", size=12)
