"""Faults by column: which column is at fault where, above rewards, values and advantages."""

import numpy as np

from batchviz.checks import Severity
from batchviz.diagnosis import Result
from batchviz.figures import lanes, style
from batchviz.figures.canvas import Canvas
from batchviz.figures.focus import Focus
from batchviz.figures.positions import Positions, positions_of
from batchviz.figures.spans import Spans, bin_edges, runs
from batchviz.figures.style import Figure, Paint, literal
from batchviz.model import Batch, Column, Role
from batchviz.model.caching import weak_cache, weak_cache_by_key
from batchviz.model.digits import spelled_apart
from batchviz.model.dimensions import Dimension
from batchviz.model.roles import STRUCTURE

# As many lanes as leave the table of steps on the screen. A few columns with no finding are shown
# for contrast.
_MOST_COLUMNS, _MOST_SOUND_COLUMNS = 16, 4
# Fewer bins than the timeline has, since there are many lanes to send.
_CURVE_BINS, _COLUMN_BINS = 300, 200
# A lane with more separate faulty stretches than this joins its bins in fours, to stay small.
_MOST_STRETCHES, _JOINED_BINS = 20, 4
# The steps whose extremes are kept together: a million steps leave some 4,000 blocks to read.
_BLOCK = 256
_CURVES = {Role.REWARD: style.BLUE, Role.VALUE: style.VIOLET, Role.ADVANTAGE: style.MUTED}
_FILLS = {Severity.NOTE: style.DEEP_GREY, Severity.WARNING: style.AMBER, Severity.ERROR: style.RED}


class Envelope:
    """One number a step, with the extremes of each block, so that a view reads few of them."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        starts = np.arange(0, len(values), _BLOCK)
        self.low, self.high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)

    def extremes(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (bins,) the least and the greatest value between steps; NaN where there is none.

        Where bins are wider than blocks, their edges are rounded to those of the blocks.
        """
        low = high = self.values
        if edges[-1] - edges[0] > _BLOCK * len(edges):
            low, high, edges = self.low, self.high, np.append(edges[:-1], edges[-1] + _BLOCK - 1)
            edges //= _BLOCK
        has_steps = np.diff(edges) > 0
        found = np.full((2, len(has_steps)), np.nan)
        if has_steps.any():
            inside, starts = slice(edges[0], edges[-1]), edges[:-1][has_steps] - edges[0]
            found[0, has_steps] = np.fmin.reduceat(low[inside], starts)
            found[1, has_steps] = np.fmax.reduceat(high[inside], starts)
        found[np.isinf(found)] = np.nan
        return found[0], found[1]


@weak_cache
def _envelopes(batch: Batch) -> dict[Role, Envelope]:
    series = {role: batch.series(role) for role in _CURVES} if batch.steps else {}
    return {role: Envelope(values) for role, values in series.items() if values is not None}


@weak_cache_by_key(keep=1)  # It holds a number a step.
def _envelope_of(batch: Batch, dimension: Dimension) -> Envelope:
    return Envelope(dimension.at(np.arange(batch.steps)))


def column_lanes(result: Result, focus: Focus, dimension: Dimension | None = None) -> Figure:
    """Return a lane for each column, the faulty ones first, and one for each curve.

    Args:
        dimension: What to draw a curve of, beside the reward, the value and the advantage.
    """
    positions, focus = positions_of(result), focus.fitted(result)
    canvas = Canvas(positions.extent, focus.rows)
    lanes.strip(canvas, positions)
    lanes.findings(canvas, positions, [f for f in positions.findings if f.unit != "slice"])
    lanes.episodes(canvas, positions)
    for column in _columns(result):
        _column(canvas, positions, column, result.batch.rows_present(column))
    for role, envelope in _envelopes(result.batch).items():
        _curve(canvas, positions, role, envelope, _CURVES[role])
    if dimension and result.batch.steps:
        envelope = _envelope_of(result.batch, dimension)
        _curve(canvas, positions, literal(dimension.label, 18), envelope, style.GREEN)
    lanes.selection(canvas, positions, Focus(step=focus.step))
    return canvas.figure("Findings by column and step", lanes.axis_unit(positions))


def _columns(result: Result) -> list[Column]:
    blamed = {path for finding in result.findings for path in finding.columns}
    columns = [column for column in result.batch.columns.values() if column.map]
    faulty = [column for column in columns if column.path in blamed]
    drawn_elsewhere = (*STRUCTURE, *_CURVES, Role.INFO)
    sound = [c for c in columns if c.path not in blamed and c.role not in drawn_elsewhere]
    return [*faulty, *sound[: max(_MOST_SOUND_COLUMNS - len(faulty), 1)]][:_MOST_COLUMNS]


def _column(canvas: Canvas, positions: Positions, column: Column, reach: int) -> None:
    """Draw a column's lane: its missing rows, and its findings with the worst on top."""
    lane = canvas.lane("columns", literal(column.path, 20), 12, gap=5)
    count = positions.rows.count
    canvas.blocks(lane, lanes.whole(0, count), Paint(style.PALE_BLUE, name="no finding"))
    if column.path in positions.rows.gaps:
        lanes.gaps(canvas, lane, positions.rows.gaps[column.path])
    elif column.mismatch and reach < count:
        lanes.gaps(canvas, lane, Spans([reach], [count]))
    edges = bin_edges(canvas.drawn, _COLUMN_BINS)
    for severity, fill in _FILLS.items():
        hit = np.zeros(len(edges) - 1, bool)
        for finding, spans in positions.places.items():
            if finding.severity is severity and column.path in finding.columns:
                is_shown = finding.unit != "slice" and finding.blames_steps
                hit |= spans.touching(edges) & is_shown
        found = runs(hit, edges)
        if len(found.start) > _MOST_STRETCHES:
            joined = np.logical_or.reduceat(hit, range(0, len(hit), _JOINED_BINS))
            found = runs(joined, np.append(edges[:-1:_JOINED_BINS], edges[-1]))
        canvas.blocks(lane, found, Paint(fill))


def _curve(
    canvas: Canvas, positions: Positions, name: str, envelope: Envelope, colour: str
) -> None:
    """Draw each step's value or, in bins, a line between each bin's extremes."""
    lane = canvas.lane("curves", name, 28, gap=7)
    edges = bin_edges(canvas.drawn, _CURVE_BINS)
    low, high = envelope.extremes(positions.rows.map.steps_before(edges))
    if np.isnan(low + high).all():
        return
    least, most = np.nanmin(low), np.nanmax(high)
    is_exact = bool((np.diff(edges) == 1).all())
    values = low if is_exact else np.column_stack((low, high)).ravel()
    if most > least:
        share = (values - least) / (most - least)
    else:
        share = np.where(np.isnan(values), np.nan, 0.5)
    y = (lane.bottom - share * (lane.bottom - lane.top)).round(1)
    trace = {
        "type": "scatter",
        "mode": "lines",
        "x": (edges[:-1] + 0.5).repeat(1 if is_exact else 2).tolist(),
        "y": style.numbers(y),
        "line": {"color": colour, "width": 1.2},
        "hoverinfo": "text" if is_exact else "skip",
    }
    canvas.add(trace | {"hovertext": spelled_apart(values) if is_exact else ""})
    ends = spelled_apart([least, most], least=3)
    span = " to ".join(ends) if most > least else f"all {ends[0]}"
    scale = f'<span style="font-size:10px;opacity:.7">{span}</span>'
    canvas.lanes[-1] = lane, f"{name}<br>{scale}"
