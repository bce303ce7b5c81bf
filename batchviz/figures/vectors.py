"""A vector at a few neighbouring steps, one strip each, lined up entry by entry."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from batchviz.diagnosis.alignment import Alignment
from batchviz.figures import style
from batchviz.figures.style import Figure, Mark, Trace, axis
from batchviz.model.digits import spelled_apart

# As many entries as get two pixels each, and as many as leave room for a gap between them.
MOST_ENTRIES, _MOST_PARTED_ENTRIES = 512, 220
# More markers than this would cover the strips.
_MOST_MARKS = 100
_STRIP_HEIGHT = 19
_MARKS = {
    "non_finite": Mark("x", style.RED, "NaN or inf"),
    "outside": Mark("triangle-up", style.RED, "outside the space"),
}


class Strip(NamedTuple):
    """One step's vector.

    Attributes:
        values: (entries,) flattened.
        outside: (entries,) whether each is outside the declared space.
    """

    label: str
    values: np.ndarray
    outside: np.ndarray


def vector_strips(strips: Sequence[Strip], odd: int, alignment: Alignment | None) -> Figure:
    """Return a heat map of the strips, around the first fault of `strips[odd]`.

    With an alignment, the shorter strips get a gap where the longer have more entries.
    """
    width = max(len(strip.values) for strip in strips)
    grid = np.full((len(strips), width), np.nan)
    marked = {name: np.zeros(grid.shape, bool) for name in _MARKS}
    for row, strip in enumerate(strips):
        places = np.arange(len(strip.values))
        if alignment and len(places) + alignment.length == width:
            places[alignment.start :] += alignment.length
        grid[row, places] = strip.values
        marked["non_finite"][row, places] = ~np.isfinite(strip.values)
        marked["outside"][row, places] = strip.outside
    faulty = np.argmax(marked["non_finite"][odd] | marked["outside"][odd])
    middle = alignment.start if alignment else int(faulty)
    first = int(np.clip(middle - MOST_ENTRIES // 2, 0, max(width - MOST_ENTRIES, 0)))
    shown = slice(first, first + MOST_ENTRIES)
    traces = [_heatmap(grid[:, shown], first)]
    for name, mark in _MARKS.items():
        rows, entries = (each[:_MOST_MARKS] for each in np.nonzero(marked[name][:, shown]))
        if len(rows):
            traces.append(
                style.markers(
                    mark, (entries + first).tolist(), rows.tolist(), size=9, hoverinfo="skip"
                )
            )
    labels = {"tickvals": list(range(len(strips))), "ticktext": [s.label for s in strips]}
    last = min(shown.stop, width)
    gap = style.round_gap(last - first)
    top = 22 if len(traces) > 1 or alignment else 2
    return style.figure(
        traces,
        len(strips) * _STRIP_HEIGHT + top + 22,
        "The vector at each step",
        showlegend=len(traces) > 1,
        margin={"l": 110, "r": 70, "t": top, "b": 22, "autoexpand": False},
        xaxis=axis(range=[first - 0.5, last - 0.5], dtick=gap, tickformat=",~f", ticks=""),
        yaxis=axis(range=[len(strips) - 0.5, -0.5], ticklabelstandoff=6, ticks="", **labels),
        **(_outline(alignment, odd) if alignment else {}),
    )


def _heatmap(grid: np.ndarray, first: int) -> dict[str, object]:
    finite = grid[np.isfinite(grid)]
    ends = [float(finite.min()), float(finite.max())] if finite.size else []
    ticks: Trace = {
        "tickvals": ends,
        "ticktext": spelled_apart(ends, least=3),
        "tickfont": {"size": 11},
    }
    ticks["ticklabeloverflow"] = "allow"
    return {
        "type": "heatmap",
        "z": style.packed(np.where(np.isfinite(grid), grid, np.nan)),
        "x0": first,
        "ygap": 3,
        "xgap": 1 if grid.shape[1] <= _MOST_PARTED_ENTRIES else 0,
        "colorscale": [[0, style.PALE_BLUE], [1, style.BLUE]],
        "colorbar": {"thickness": 8, "outlinewidth": 0, "ypad": 7, "len": 1, "x": 1} | ticks,
        "hoverongaps": False,
        "hovertemplate": "[%{x}] = %{z:.7~g}<extra></extra>",
    } | dict(zip(("zmin", "zmax"), ends, strict=False))


def _outline(alignment: Alignment, row: int) -> dict[str, object]:
    """Return the layout that outlines and labels the extra or missing entries."""
    start, stop = alignment.start - 0.5, alignment.start + alignment.length - 0.5
    outline = {"color": style.RED, "width": 2, "dash": "solid" if alignment.extra else "dot"}
    words = f"{alignment.length:,} {'extra' if alignment.extra else 'missing'}"
    label = {"x": (start + stop) / 2, "y": 1, "yref": "paper", "yanchor": "bottom"}
    label |= {"text": words, "showarrow": False, "font": {"color": style.RED, "weight": 600}}
    box = {"type": "rect", "x0": start, "x1": stop, "y0": row - 0.5, "y1": row + 0.5}
    return {"shapes": [box | {"line": outline}], "annotations": [label]}
