"""One episode's curves, one above the other, with a line at the selected step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from batchviz.figures import style
from batchviz.figures.maps.cells import Cells
from batchviz.figures.maps.colouring import Colouring
from batchviz.figures.style import Figure, axis, literal
from batchviz.model.dimensions import Dimension
from batchviz.model.tracks import Tracks

# In pixels.
_CURVE_HEIGHT, _TITLE_HEIGHT = 46, 26
_MARGIN = {"l": 72, "r": 8, "t": 0, "b": 24, "autoexpand": False}
# In a longer episode, a dot for each step would only thicken the line.
_MOST_DOTS = 60


def episode_curves(
    tracks: Tracks, episode: int, length: int, dimensions: Sequence[Dimension], time: int
) -> Figure:
    """Return a curve for each dimension. A click gives the time in the episode."""
    cells = Cells(tracks, np.array([episode]), (0, length))
    height = len(dimensions) * (_CURVE_HEIGHT + _TITLE_HEIGHT)
    traces = []
    layout: dict[str, Any] = {"annotations": []}
    for number, dimension in enumerate(dimensions):
        middles, values = cells.extremes(Colouring.of_dimension(dimension))
        curve = style.line(middles, values)
        suffix = str(number + 1) if number else ""
        bottom = (len(dimensions) - 1 - number) / len(dimensions)
        top = bottom + _CURVE_HEIGHT / height
        layout[f"yaxis{suffix}"] = style.value_axis(values, domain=[bottom, top])
        title = literal(dimension.label, 50)
        if cells.steps_read < cells.bin_width:
            title += f" · a sample of {cells.steps_read:,} in every {cells.bin_width:,} steps"
        place = {"x": 0, "y": top, "xanchor": "left", "yanchor": "bottom", "bgcolor": style.PAPER}
        layout["annotations"].append(style.paper_text(title, **place))
        if (np.nan_to_num(values) % 1 == 0).all():  # Nothing lies between two actions.
            curve["line"]["shape"] = "hvh"
        traces.append(
            curve
            | {
                "yaxis": f"y{suffix}",
                "mode": "lines+markers" if length <= _MOST_DOTS else "lines",
                "marker": {"size": 4},
                "hovertemplate": "%{x:,.0f} steps in: %{y:.7~g}<extra></extra>",
            }
        )
    below = {"x": 0, "y": 0, "xanchor": "right", "yanchor": "top", "xshift": -14}
    layout["annotations"].append(style.paper_text("steps in", **below))
    cursor = {"type": "line", "x0": time, "x1": time, "y0": 0, "y1": 1, "yref": "paper"}
    times = {"range": [-0.5, length - 0.5], "dtick": style.round_gap(length), "tickformat": ",d"}
    return style.figure(
        traces,
        height + _MARGIN["b"],
        f"Curves of episode {episode:,}",
        margin=_MARGIN,
        hovermode="x",
        hoverdistance=-1,
        xaxis=axis(anchor="free", position=0, ticks="", tickfont={"size": 12}, **times),
        shapes=[cursor | {"line": {"color": style.INK, "width": 1.2, "dash": "dot"}}],
        **layout,
    )
