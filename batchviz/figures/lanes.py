"""The lanes that the timeline and the figure of faults by column share."""

from collections.abc import Sequence

import numpy as np

from batchviz.checks import Finding
from batchviz.figures import style
from batchviz.figures.canvas import BINS, VIEW_AXIS, WHOLE_AXIS, Canvas, Lane
from batchviz.figures.focus import Focus
from batchviz.figures.positions import Positions, SliceState
from batchviz.figures.spans import RowRanges, Spans, Window, bin_edges, runs
from batchviz.figures.style import FOLLOWS, MARKS, Paint, literal
from batchviz.model.words import counted

# More things than this in view would be under five pixels wide, and are drawn in bins.
MOST_BLOCKS = 240
# As many markers as fit side by side.
_MOST_MARKS = 90
# This many markers in a row would say no more than a line.
_FEWEST_LINED = 5
# Past this many, blocks are too narrow to point at or to part with lines.
_MOST_TIPS = 120
# The strip of the whole batch shows the borders of up to this many slices.
_MOST_BORDERS = 80
# The share of padding is averaged over this many bins, or it would flicker from one to the next.
_BINS_PER_SHARE = 4
# A mask may cut a padded sequence into several runs of real rows; this many each are drawn.
_RUNS_PER_SEQUENCE = 4
# Of a selected slice that wraps around or is shuffled, this many ranges of rows are shaded.
_MOST_SHADED = 8
_STEPS = Paint(style.BLUE, style.PAPER, "steps"), Paint(style.MID_BLUE, style.PAPER)
_EPISODES = Paint(style.GREY, style.PAPER), Paint(style.DEEP_GREY, style.PAPER)
_PADDING = Paint(style.PAPER, name="padding", hatch="/")
SOLID = {SliceState.MISALIGNED: Paint(style.MID_AMBER), SliceState.EMPTY: Paint(style.RED)}


def whole(start: int, stop: int) -> RowRanges:
    """Return `[start, stop)` as the only one of some ranges."""
    return RowRanges(np.array([start]), np.array([stop]), np.zeros(1, int))


def strip(canvas: Canvas, positions: Positions) -> None:
    """Draw the whole batch, with every fault, in the strip where the view is outlined."""
    lane = canvas.lane(
        "whole", f"all {counted(positions.rows.count, 'row')}", 14, gap=6, axis=WHOLE_AXIS
    )
    edges = bin_edges((0, positions.extent), BINS)
    canvas.blocks(lane, whole(0, positions.rows.count), Paint(style.FAINT))
    sliced = runs(positions.slices.touching(edges), edges)
    canvas.blocks(lane, sliced, Paint(style.GREY))
    for fault, spans in positions.faults.items():
        canvas.blocks(lane, runs(spans.touching(edges), edges), SOLID[fault])
    if few := positions.slices.within((0, positions.extent), _MOST_BORDERS):
        canvas.blocks(lane, few, Paint(style.CLEAR, style.PAPER))
    shown = [f for f in positions.findings if f.severity.is_fault]
    _marks(canvas, lane, positions, shown, (0, positions.extent))


def findings(canvas: Canvas, positions: Positions, shown: Sequence[Finding]) -> Lane:
    """Draw the lane of markers and return it. With nothing to mark, it takes no room."""
    if not shown:
        return canvas.lane("findings", "", 0, gap=2)
    lane = canvas.lane("findings", "findings", 16, gap=8)
    _marks(canvas, lane, positions, shown, canvas.drawn)
    return lane


def _marks(
    canvas: Canvas, lane: Lane, positions: Positions, shown: Sequence[Finding], window: Window
) -> None:
    """Draw a marker on each place or, where places crowd, on each bin.

    A bin that several findings touch gets the marker of the worst, and of those, of the rarest.
    A long run of bins gets a line, with a marker on its first.
    """
    is_view = lane.axis == VIEW_AXIS
    most = _MOST_MARKS * canvas.detail if is_view else _MOST_MARKS
    edges = bin_edges(window, most)
    free = np.ones(len(edges) - 1, bool)
    for finding in sorted(shown, key=lambda f: (f.severity.rank, len(positions.marked[f]))):
        spans = positions.marked[finding]
        mark = FOLLOWS if finding.cause and finding.unit == "step" else MARKS[finding.severity]
        if (few := spans.within(window, most)) is None:
            touched = spans.touching(edges)
            lined = _long_runs(touched)
            line = Lane(lane.name, lane.middle - 1.5, lane.middle + 1.5, lane.axis)
            canvas.blocks(line, runs(lined & free, edges), Paint(mark.colour))
            is_inside = lined & np.append(False, lined[:-1])
            rows = ((edges[:-1] + edges[1:]) / 2)[touched & ~is_inside]
            free &= ~is_inside
        else:
            rows = (np.maximum(few.start, window[0]) + np.minimum(few.stop, window[1])) / 2
        bins = np.minimum(np.searchsorted(edges, rows, "right") - 1, len(free) - 1)
        rows = rows[free[bins]]
        free[bins] = False
        tip = literal(finding.title.replace("`", ""))
        canvas.marks(lane, rows, mark, hovertext=tip, hoverinfo="text", size=11 if is_view else 8)


def _long_runs(flags: np.ndarray) -> np.ndarray:
    """Return which flags are set in a run of `_FEWEST_LINED` or more."""
    run = np.cumsum(~flags)
    return flags & (np.bincount(run, flags)[run] >= _FEWEST_LINED)


def episodes(canvas: Canvas, positions: Positions) -> None:
    """Draw episodes in two shades, if the batch says where they are."""
    spans = positions.rows.episodes
    if not spans:
        return
    lane = canvas.lane("episodes", "episodes", 13)
    if (few := spans.within(canvas.drawn, MOST_BLOCKS * canvas.detail)) is None:
        canvas.blocks(lane, whole(0, positions.rows.count), Paint(style.GREY))
        too_many(canvas, lane, spans, "episode")
        return
    _alternating(canvas, lane, few, _EPISODES)
    steps = positions.rows.map.steps_before(few.stop) - positions.rows.map.steps_before(few.start)
    _count_tips(canvas, lane, few, "episode", steps)


def sequences(canvas: Canvas, positions: Positions) -> None:
    """Draw sequences with their padding. In bins, the hatched share of the height is padding."""
    rows = positions.rows
    if not rows.sequences:
        return
    lane = canvas.lane("sequences", "sequences", 20)
    if rows.count > rows.steps:
        canvas.blocks(lane, whole(0, rows.count), _PADDING)
    if (few := rows.sequences.within(canvas.drawn, MOST_BLOCKS * canvas.detail)) is None:
        edges = canvas.edges[::_BINS_PER_SHARE]
        edges = np.append(edges[edges < canvas.drawn[1]], canvas.drawn[1])
        share = np.diff(rows.map.steps_before(edges)) / np.diff(edges)
        tops = (lane.bottom - share * (lane.bottom - lane.top)).round()
        bins = RowRanges(edges[:-1], edges[1:], tops)
        canvas.blocks(lane, bins, Paint(style.MID_BLUE, name="steps"), tops)
        return
    real = few
    if rows.width:  # Padding may come first, or between steps, so the map has to say what is real.
        first, last = np.searchsorted(rows.map.row, canvas.drawn)
        most = _RUNS_PER_SEQUENCE * MOST_BLOCKS * canvas.detail
        drawn = np.arange(max(first - 1, 0), min(last, first + most))
        start = rows.map.row[drawn]
        real = RowRanges(start, start + rows.map.length[drawn], start // rows.width)
    _alternating(canvas, lane, real, _STEPS)
    _count_tips(canvas, lane, few, "sequence", few.stop - few.start)


def gaps(canvas: Canvas, lane: Lane, spans: Spans) -> None:
    """Cut the rows that a column lacks out of its lane."""
    missing = Paint(style.PAPER, style.RED, "missing", dash="dot")
    few = spans.within(canvas.drawn, MOST_BLOCKS)
    canvas.blocks(lane, few or runs(spans.touching(canvas.edges), canvas.edges), missing)


def selection(canvas: Canvas, positions: Positions, focus: Focus) -> None:
    """Draw a band behind the selected slice, or a line through the selected step."""
    top = canvas.lanes[0][0].bottom + 6
    if focus.slice is not None:
        chosen = positions.spans("slice", np.array([focus.slice])).all
        starts, stops = chosen.start[:_MOST_SHADED].tolist(), chosen.stop[:_MOST_SHADED].tolist()
        for start, stop in zip(starts, stops, strict=True):
            edge = {"width": 3 if start == stop else 0, "color": style.SHADE}
            canvas.vertical(start, stop, top, fillcolor=style.SHADE, line=edge, layer="below")
    if focus.step is not None:
        row = int(positions.rows.of_steps(np.array([focus.step]))[0]) + 0.5
        dotted = {"color": style.INK, "width": 1.2, "dash": "dot"}
        canvas.vertical(row, row, top, line=dotted)


def too_many(canvas: Canvas, lane: Lane, spans: Spans, noun: str) -> None:
    """Write how many things are in view, where they are too many to draw."""
    if canvas.detail > 1:  # A static figure is zoomed with no new count.
        return
    count = int(np.diff(np.searchsorted(spans.all.start, canvas.window))[0])
    words = f"{counted(count, noun)}: zoom in to see each"
    font = {"size": 11, "color": style.INK}
    canvas.text(
        canvas.window[0], lane.middle, words, style.INK, font=font, xanchor="left", xshift=6
    )


def axis_unit(positions: Positions) -> str:
    """Return what the axis counts: steps, or rows if some are padding."""
    return "step" if positions.rows.count == positions.rows.steps else "stored row"


def _alternating(
    canvas: Canvas, lane: Lane, ranges: RowRanges, paints: tuple[Paint, Paint]
) -> None:
    for parity, paint in enumerate(paints):
        parted = paint if len(ranges.start) <= _MOST_TIPS else paint._replace(line="")
        canvas.blocks(lane, ranges.where(ranges.index % 2 == parity), parted)


def _count_tips(
    canvas: Canvas, lane: Lane, ranges: RowRanges, noun: str, steps: np.ndarray
) -> None:
    if len(steps) <= _MOST_TIPS * canvas.detail:
        pairs = zip(ranges.index.tolist(), steps.tolist(), strict=True)
        canvas.tips(lane, ranges, [f"{noun} {i:,}: {counted(n, 'step')}" for i, n in pairs])
