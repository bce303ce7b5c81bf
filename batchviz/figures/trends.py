"""A small chart for each trend of a run. A click on one gives the id of the nearest batch."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from batchviz.checks import Severity
from batchviz.figures import style
from batchviz.figures.style import MARKS, Figure, Mark, Trace, axis
from batchviz.runs.curves import Curve, RunCurves
from batchviz.runs.trends import Trend

_MOST_COLUMNS = 5
# In pixels: a row of charts, and the part of it that is taken by titles and by ticks.
_ROW_HEIGHT, _TITLE_HEIGHT, _TICKS_HEIGHT = 132, 24, 26
# The shares of a chart's width that are left for its ticks, and between it and the next.
_TICKS_WIDTH, _GUTTER = 0.19, 0.04
# As many dots as a small chart keeps apart, and about as many stretches as it has pixels.
_MOST_DOTS, _MOST_STRETCHES = 60, 150
_LONGEST_TITLE = 30
_COLOURS = (style.BLUE, style.VIOLET, style.MID_AMBER, style.SLATE, style.MID_BLUE, style.INK)
_RANKS: dict[str, int] = {Severity.WARNING: 1, Severity.ERROR: 2}
_BREAKAWAY = Mark("circle-open", style.RED, "breaks away")


def trend_charts(
    run: RunCurves, trends: Sequence[Trend], selected: str = "", other: RunCurves | None = None
) -> Figure:
    """Return the charts of some of a run's trends, in rows.

    Args:
        selected: The id of the batch to mark in each chart.
        other: A run to draw in grey behind this one.
    """
    rows = math.ceil(len(trends) / _MOST_COLUMNS)
    columns = max(math.ceil(len(trends) / rows), _MOST_COLUMNS - 2)
    lines = list(dict.fromkeys(curve.line for curve in run.curves))
    chosen = [
        x for x, point in zip(run.x.tolist(), run.points, strict=True) if point.id == selected
    ]
    traces: list[Trace] = []
    layout: dict[str, Any] = {"annotations": [], "shapes": []}
    for number, trend in enumerate(trends):
        suffix = str(number + 1) if number else ""
        x_axis, y_axis = f"x{suffix}", f"y{suffix}"
        curves = [curve for curve in run.curves if curve.trend.key == trend.key]
        drawn = _behind(other, trend) if other else []
        for curve in curves:
            drawn += _traces(run, curve, _COLOURS[lines.index(curve.line) % len(_COLOURS)])
        traces += [trace | {"xaxis": x_axis, "yaxis": y_axis} for trace in drawn]

        across, up = _domains(*divmod(number, columns), rows, columns)
        layout[f"xaxis{suffix}"] = axis(domain=across, anchor=y_axis, **_x_options(run, other))
        layout[f"yaxis{suffix}"] = axis(domain=up, anchor=x_axis, showgrid=True, nticks=4)
        if trend.is_share:
            layout[f"yaxis{suffix}"].update(tickformat=".0%", rangemode="tozero")
        layout["annotations"].append(_title(trend, curves, across[0], up[1]))
        upright = {"type": "line", "xref": x_axis, "yref": "paper", "y0": up[0], "y1": up[1]}
        dotted = {"color": style.MUTED, "width": 1, "dash": "dot"}
        layout["shapes"] += [upright | {"x0": x, "x1": x, "line": dotted} for x in chosen]
    return style.figure(
        traces,
        rows * _ROW_HEIGHT,
        "Trends of the run",
        margin={"l": 0, "r": 0, "t": 0, "b": 0, "autoexpand": False},
        font={"color": style.MUTED, "size": 11},
        hoverdistance=-1,  # So that a click anywhere in a chart picks the nearest batch.
        **layout,
    )


def _domains(row: int, column: int, rows: int, columns: int) -> tuple[list[float], list[float]]:
    """Return the shares of the figure's width and height between which a chart lies."""
    across = [(column + _TICKS_WIDTH) / columns, (column + 1 - _GUTTER) / columns]
    bottom, height = (rows - 1 - row) * _ROW_HEIGHT, rows * _ROW_HEIGHT
    return across, [
        (bottom + _TICKS_HEIGHT) / height,
        (bottom + _ROW_HEIGHT - _TITLE_HEIGHT) / height,
    ]


def _x_options(run: RunCurves, other: RunCurves | None) -> dict[str, Any]:
    """Return what the x axes share, so that a trend with gaps lines up with the others."""
    x = np.concatenate([run.x, other.x]) if other else run.x
    width = max(float(np.ptp(x)), 4.0)  # Fewer would put ticks between whole numbers.
    span = [x.min() - 0.04 * width, x.min() + 1.04 * width]
    is_young = width < x.max() / 100  # Rounded to thousands, its ticks would all read the same.
    return {"range": span, "nticks": 3 if is_young else 5, "tickformat": ",d" if is_young else "~s"}


def _title(trend: Trend, curves: Sequence[Curve], x: float, y: float) -> dict[str, Any]:
    colour = style.RED if any(curve.breakaway for curve in curves) else style.INK
    text, font = style.literal(trend.title, _LONGEST_TITLE), {"color": colour, "size": 13}
    return style.paper_text(text, x=x, y=y, xanchor="left", yanchor="bottom", font=font)


def _traces(run: RunCurves, curve: Curve, colour: str) -> list[Trace]:
    """Return a curve's line, the marks on its faulty batches, and the one where it breaks away."""
    ranks = np.array([_RANKS.get(run.points[index].severity, 0) for index in curve.points])
    kept = _thinned(curve, ranks)
    points = [run.points[index] for index in curve.points[kept]]
    x, y = run.x[curve.points[kept]].tolist(), style.numbers(curve.values[kept])
    where = "%{text}, step %{x:,}" if run.unit == "step" else "%{text}"
    line = _line(
        x, y, colour, [point.id for point in points], [style.literal(p.name) for p in points]
    )
    line["hovertemplate"] = f"{where}: %{{y:,}}<extra>{style.literal(curve.line)}</extra>"
    traces = [line]
    quiet: dict[str, Any] = {"hoverinfo": "skip", "cliponaxis": False}
    for severity in (Severity.WARNING, Severity.ERROR):
        bad = [index for index, point in enumerate(points) if point.severity == severity]
        if bad:
            across, up = [x[index] for index in bad], [y[index] for index in bad]
            traces.append(style.markers(MARKS[severity], across, up, size=7, **quiet))
    if curve.breakaway:
        value = curve.values[curve.breakaway.at]
        height = float(value) if math.isfinite(value) else curve.breakaway.before
        ring = style.markers(
            _BREAKAWAY, [float(run.x[curve.broken_point])], [height], size=15, **quiet
        )
        ring["marker"]["line"] = {"width": 2}
        traces.append(ring)
    return traces


def _behind(other: RunCurves, trend: Trend) -> list[Trace]:
    """Return the grey lines of the run that this one is compared with."""
    traces = []
    for curve in other.curves:
        if curve.trend.key == trend.key:
            kept = _thinned(curve)
            x, y = other.x[curve.points[kept]].tolist(), style.numbers(curve.values[kept])
            traces.append(_line(x, y, style.DEEP_GREY) | {"hoverinfo": "skip"})
    return traces


def _line(
    x: list[float],
    y: list[float | None],
    colour: str,
    ids: Sequence[str] = (),
    names: Sequence[str] = (),
) -> Trace:
    """Return a line, with a gap wherever x goes back, as when a job resumes from a checkpoint."""
    columns: dict[str, list[Any]] = {"x": [*x], "y": [*y]}
    if ids:
        columns.update(customdata=[*ids], text=[*names])
    for index in reversed(np.flatnonzero(np.diff(x) < 0).tolist()):
        for values in columns.values():
            values.insert(index + 1, None)
    return columns | {
        "type": "scatter",
        "mode": "lines+markers" if len(x) <= _MOST_DOTS else "lines",
        "line": {"color": colour, "width": 1.5},
        "marker": {"size": 4},
    }


def _thinned(curve: Curve, ranks: np.ndarray | None = None) -> np.ndarray:
    """Return the indices of the values to draw: each stretch's extremes, and any break's sides.

    Args:
        ranks: How bad each value's batch is. The worst of each stretch is drawn too.
    """
    count = len(curve.values)
    if count <= 2 * _MOST_STRETCHES:
        return np.arange(count)
    width = math.ceil(count / _MOST_STRETCHES)
    stretches = np.pad(curve.values, (0, -count % width), "edge").reshape(-1, width)
    starts = np.arange(len(stretches)) * width
    kept = [[0, count - 1], starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)]
    if ranks is not None and ranks.any():
        worst = np.pad(ranks, (0, -count % width)).reshape(-1, width)
        kept.append((starts + worst.argmax(axis=1))[worst.any(axis=1)])
    if curve.breakaway:
        kept.append([curve.breakaway.at - 1, curve.breakaway.at])
    return np.unique(np.concatenate(kept).clip(0, count - 1))
