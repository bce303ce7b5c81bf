"""The lanes that the timeline and the map of steps share."""

from collections.abc import Sequence

import numpy as np

from batchviz.checks import Finding, Severity
from batchviz.figures import style
from batchviz.figures.canvas import BINS, Canvas, Lane
from batchviz.figures.focus import Focus
from batchviz.figures.spans import Ranges, Spans, Window, bin_edges, runs
from batchviz.figures.style import MARKS, Mark, Paint, literal
from batchviz.figures.tracks import Tracks
from batchviz.model.words import counted

# More things than this in view are drawn in bins.
MOST_BLOCKS = 240
_MOST_MARKS = 90
_MOST_MISALIGNED_MARKS = 3
_MOST_TIPS = 120
_STEPS = Paint(style.BLUE, style.PAPER, "steps"), Paint(style.MID_BLUE, style.PAPER)
_EPISODES = Paint(style.GREY, style.PAPER), Paint(style.DEEP_GREY, style.PAPER)
_PADDING = Paint(style.PAPER, name="padding", hatch="/")
_FOLLOWS = Mark("triangle-down-open", style.MUTED, "follows from it")
SOLID = {"misaligned": Paint(style.MID_AMBER), "empty": Paint(style.RED)}


def whole(start: int, stop: int) -> Ranges:
    """One range."""
    return Ranges(np.array([start]), np.array([stop]), np.zeros(1, int))


def strip(canvas: Canvas, tracks: Tracks) -> None:
    """The whole batch, with every fault, under the frame that shows what is in view."""
    lane = canvas.lane("whole", f"all {counted(tracks.rows.count, 'row')}", 14, gap=6)
    edges = bin_edges((0, tracks.extent), BINS)
    canvas.blocks(lane, whole(0, tracks.rows.count), Paint(style.FAINT))
    sliced = runs(tracks.slices.touching(edges), edges)
    canvas.blocks(lane, sliced, Paint(style.GREY))
    for fault, spans in tracks.faults.items():
        canvas.blocks(lane, runs(spans.touching(edges), edges), SOLID[fault])
    if few := tracks.slices.within((0, tracks.extent), 80):
        canvas.blocks(lane, few, Paint(style.CLEAR, style.PAPER))
    shown = [f for f in tracks.findings if f.severity is not Severity.NOTE]
    _marks(canvas, lane, tracks, shown, (0, tracks.extent))


def findings(canvas: Canvas, tracks: Tracks, shown: Sequence[Finding]) -> Lane:
    """The lane of markers, which takes no room if there is nothing to mark."""
    lane = canvas.lane(
        "findings", "findings" * bool(shown), 16 * bool(shown), gap=8 if shown else 2
    )
    _marks(canvas, lane, tracks, shown, canvas.drawn)
    return lane


def _marks(
    canvas: Canvas, lane: Lane, tracks: Tracks, shown: Sequence[Finding], window: Window
) -> None:
    """One marker a place or, where they crowd, a bin. The worst finding in a bin keeps it."""
    most = _MOST_MARKS * (canvas.detail if lane.axis == "x" else 1)
    edges = bin_edges(window, most)
    free = np.ones(len(edges) - 1, bool)
    for finding in sorted(shown, key=lambda finding: finding.severity.rank):
        spans = tracks.places[finding]
        if finding.code == "misaligned-slice" and len(spans) > _MOST_MISALIGNED_MARKS:
            continue  # So many are seen by their colour, and would bury the other markers.
        if (few := spans.within(window, most)) is None:
            rows = ((edges[:-1] + edges[1:]) / 2)[spans.touching(edges)]
        else:
            rows = (np.maximum(few.start, window[0]) + np.minimum(few.stop, window[1])) / 2
        bins = np.minimum(np.searchsorted(edges, rows, "right") - 1, len(free) - 1)
        rows, free[bins] = rows[free[bins]], False
        tip = literal(finding.title.replace("`", ""))
        size = 8 if lane.axis == "x2" else 11
        mark = _FOLLOWS if finding.cause and finding.unit == "step" else MARKS[finding.severity]
        canvas.marks(lane, rows, mark, hovertext=tip, hoverinfo="text", size=size)


def episodes(canvas: Canvas, tracks: Tracks) -> None:
    """Episodes in two shades, if the batch says where they are."""
    spans = tracks.rows.episodes
    if not spans:
        return
    lane = canvas.lane("episodes", "episodes", 13)
    if (few := spans.within(canvas.drawn, MOST_BLOCKS * canvas.detail)) is None:
        canvas.blocks(lane, whole(0, tracks.rows.count), Paint(style.GREY))
        crowd(canvas, lane, spans, "episode")
        return
    _alternating(canvas, lane, few, _EPISODES)
    steps = tracks.rows.map.steps_before(few.stop) - tracks.rows.map.steps_before(few.start)
    _count_tips(canvas, lane, few, "episode", steps)


def sequences(canvas: Canvas, tracks: Tracks) -> None:
    """Sequences with their padding. In bins, the hatched share of the height is padding."""
    rows = tracks.rows
    if not rows.sequences:
        return
    lane = canvas.lane("sequences", "sequences", 20)
    if rows.count > rows.steps:
        canvas.blocks(lane, whole(0, rows.count), _PADDING)
    if (few := rows.sequences.within(canvas.drawn, MOST_BLOCKS * canvas.detail)) is None:
        edges = canvas.edges[::4]
        edges = np.append(edges[edges < canvas.drawn[1]], canvas.drawn[1])
        share = np.diff(rows.map.steps_before(edges)) / np.diff(edges)
        tops = (lane.bottom - share * (lane.bottom - lane.top)).round()
        bins = Ranges(edges[:-1], edges[1:], tops)
        canvas.blocks(lane, bins, Paint(style.MID_BLUE, name="steps"), tops)
        return
    if rows.width:  # By the real rows, since padding may come first.
        first, last = np.searchsorted(rows.map.row, canvas.drawn)
        used = np.arange(max(first - 1, 0), min(last, first + 4 * MOST_BLOCKS * canvas.detail))
        start = rows.map.row[used]
        real = Ranges(start, start + rows.map.length[used], start // rows.width)
    _alternating(canvas, lane, real if rows.width else few, _STEPS)
    _count_tips(canvas, lane, few, "sequence", few.stop - few.start)


def gaps(canvas: Canvas, lane: Lane, spans: Spans) -> None:
    """Cuts the rows that a column lacks out of its lane."""
    missing = Paint(style.PAPER, style.RED, "missing", dash="dot")
    few = spans.within(canvas.drawn, MOST_BLOCKS)
    canvas.blocks(lane, few or runs(spans.touching(canvas.edges), canvas.edges), missing)


def selection(canvas: Canvas, tracks: Tracks, focus: Focus) -> None:
    """A band behind the selected slice, or a line through the selected step."""
    top = canvas.lanes[0][0].bottom + 6
    if focus.slice is not None:
        chosen = tracks.spans("slice", np.array([focus.slice])).all
        for start, stop in zip(chosen.start[:8].tolist(), chosen.stop[:8].tolist(), strict=True):
            edge = {"width": 3 * (start == stop), "color": style.SHADE}
            canvas.upright(start, stop, top, fillcolor=style.SHADE, line=edge, layer="below")
    if focus.step is not None:
        row = int(tracks.rows.of_steps(np.array([focus.step]))[0]) + 0.5
        dotted = {"color": style.INK, "width": 1.2, "dash": "dot"}
        canvas.upright(row, row, top, line=dotted)


def crowd(canvas: Canvas, lane: Lane, spans: Spans, noun: str) -> None:
    """Says how many things are in view, where they are too many to draw."""
    if canvas.detail == 1:
        count = int(np.diff(np.searchsorted(spans.all.start, canvas.window))[0])
        words, font = (
            f"{counted(count, noun)}: zoom in to see each",
            {"size": 11, "color": style.INK},
        )
        canvas.text(
            canvas.window[0], lane.middle, words, style.INK, font=font, xanchor="left", xshift=6
        )


def axis_unit(tracks: Tracks) -> str:
    """What the axis counts."""
    return "step" if tracks.rows.count == tracks.rows.steps else "stored row"


def _alternating(canvas: Canvas, lane: Lane, ranges: Ranges, paints: tuple[Paint, Paint]) -> None:
    for parity, paint in enumerate(paints):
        parted = paint if len(ranges.start) <= _MOST_TIPS else paint._replace(line="")
        canvas.blocks(lane, ranges.where(ranges.index % 2 == parity), parted)


def _count_tips(canvas: Canvas, lane: Lane, ranges: Ranges, noun: str, steps: np.ndarray) -> None:
    if len(steps) <= _MOST_TIPS * canvas.detail:
        pairs = zip(ranges.index.tolist(), steps.tolist(), strict=True)
        canvas.tips(lane, ranges, [f"{noun} {i:,}: {counted(n, 'step')}" for i, n in pairs])
