"""The distributions of a few dimensions in two batches, one over the other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from batchviz.figures import style
from batchviz.figures.style import Figure, Trace, axis
from batchviz.model import Column
from batchviz.model.column_stats import BINS, column_stats
from batchviz.model.dimensions import Dimension

_MOST_CHARTS = 4
_LONGEST_TITLE = 36


def histograms_before_and_after(
    dimensions: Sequence[Dimension], earlier: Mapping[str, Column]
) -> Figure:
    """Return a chart for each of the first few dimensions, with the earlier batch's in grey.

    Each outline is as tall as its chart, so that a narrow one and a wide one can both be seen.
    """
    traces: list[Trace] = []
    layout: dict[str, Any] = {"annotations": []}
    for number, dimension in enumerate(dimensions[:_MOST_CHARTS]):
        suffix = str(number + 1) if number else ""
        on = {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}", "showlegend": number == 0}
        before = Dimension(earlier[dimension.column.path], dimension.index)
        traces.append(_outline(before, "before", style.DEEP_GREY) | on)
        traces.append(_outline(dimension, "after", style.BLUE) | on)
        domain = [(number + 0.03) / _MOST_CHARTS, (number + 0.92) / _MOST_CHARTS]
        layout[f"xaxis{suffix}"] = axis(domain=domain, anchor=on["yaxis"], nticks=5)
        layout[f"yaxis{suffix}"] = axis(anchor=on["xaxis"], visible=False, range=[0, 1.05])
        name = style.literal(dimension.name, _LONGEST_TITLE)
        place = {"x": domain[0], "y": 1, "xanchor": "left", "yanchor": "bottom"}
        layout["annotations"].append(style.paper_text(name, font={"color": style.INK}, **place))
    margin = {"l": 0, "r": 0, "t": 26, "b": 24}
    label = "Histograms of the dimensions that changed most"
    return style.figure(traces, 130, label, margin=margin, showlegend=True, **layout)


def _outline(dimension: Dimension, name: str, colour: str) -> Trace:
    """Return a histogram as a filled outline. That of a constant is an upright line."""
    x: list[float] = []
    y: list[float] = []
    stats, index = column_stats(dimension.column), dimension.index
    if stats and stats.histogram[index].any():
        heights = stats.histogram[index] / stats.histogram[index].max()
        x = np.linspace(stats.least[index], stats.most[index], BINS + 1).repeat(2).tolist()
        y = [0, *heights.repeat(2).round(3).tolist(), 0]
    line = {"color": colour, "width": 2}
    trace = {"type": "scatter", "mode": "lines", "fill": "tozeroy", "hoverinfo": "skip"}
    return trace | {"name": name, "x": x, "y": y, "line": line}
