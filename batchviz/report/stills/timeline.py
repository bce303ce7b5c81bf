"""A timeline as an image. It draws what `figures.canvas` makes, and raises on anything else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from batchviz.figures import Figure, style
from batchviz.figures.style import Trace
from batchviz.report.stills import svg

# In pixels: the room for the axis.
_BELOW = 24
# The mean width of a letter at 12 pixels, to tell whether a text fits in its box.
_LETTER_WIDTH = 6.8
_ANCHORS = {"left": "start", "right": "end", None: "middle"}

Scale = Callable[[float], float]


@dataclass(frozen=True)
class _Plot:
    """The area inside a figure's margins."""

    layout: dict[str, Any]
    width: float
    height: float

    def scale(self, axis: str | None = None) -> Scale:
        """Return the function from rows to pixels on an axis; by default that of the view."""
        start, stop = self.layout["xaxis2" if axis == "x2" else "xaxis"]["range"]

        def pixel(row: float) -> float:
            # Far outside the view any place will do, and a small number draws faster.
            share = min(max((row - start) / (stop - start), -1), 2)
            return round(share * self.width, 1)

        return pixel


def still_timeline(figure: Figure) -> str:
    """Return the rows that a figure has in view, as a `data:` address of an SVG image.

    Raises:
        ValueError: The figure has a kind of trace, marker or shape that is not drawn here.
    """
    layout, margin = figure["layout"], figure["layout"]["margin"]
    plot = _Plot(layout, svg.WIDTH - margin["l"] - margin["r"], layout["yaxis"]["range"][0])
    parts = [_shape(shape, plot) for shape in layout["shapes"] if shape.get("layer") == "below"]
    for trace in figure["data"]:
        parts += _trace(trace, plot.scale(trace.get("xaxis")))
    parts += [_shape(shape, plot) for shape in layout["shapes"] if shape.get("layer") != "below"]
    labels = [*_lane_labels(plot), *_annotations(plot), *_ticks(plot)]
    body = (
        f'<svg x="{margin["l"]}" width="{plot.width}" height="{plot.height}">{"".join(parts)}</svg>'
        f'<g transform="translate({margin["l"]})">{"".join(labels)}</g>'
    )
    return svg.address(body, plot.height + _BELOW, _legend(figure))


def _trace(trace: Trace, x: Scale) -> list[str]:
    """Return the SVG elements of a trace."""
    kind = trace.get("type"), trace.get("mode")
    if kind == ("scatter", "lines") and trace.get("fill"):
        return [_blocks(trace, x)]
    if kind == ("bar", None) and "base" in trace:
        return list(_boxes(trace, x))
    if kind == ("scatter", "markers"):
        sign, colour = svg.sign(trace["marker"]["symbol"]), trace["marker"]["color"]
        points = zip(trace["x"], trace["y"], strict=True)
        return [svg.text(x(row), y, sign, colour) for row, y in points]
    is_tooltip, is_legend_key = kind == ("scatter", "none"), trace.get("x") == [None]
    if is_tooltip or is_legend_key:
        return []
    raise ValueError(f"A still image cannot draw a trace of type and mode {kind}.")


def _blocks(trace: Trace, x: Scale) -> str:
    points = zip(trace["x"], trace["y"], strict=True)
    path = " ".join("M" if row is None else f"{x(row)},{y}" for row, y in points)
    fill = svg.HATCH if trace.get("fillpattern") else trace["fillcolor"]
    return f'<path d="M{path.removesuffix("M")}" fill="{fill}" {svg.stroke(trace["line"])}/>'


def _boxes(trace: Trace, x: Scale) -> Iterator[str]:
    marker, height = trace["marker"], trace["width"]
    boxes = zip(trace["base"], trace["x"], trace["y"], trace["text"], strict=True)
    for start, rows, y, text in boxes:
        left, right = x(start), x(start + rows)
        place = f'x="{left}" y="{y - height / 2}" width="{right - left:.1f}" height="{height}"'
        yield f'<rect {place} rx="4" fill="{marker["color"]}" {svg.stroke(marker["line"])}/>'
        if len(text) * _LETTER_WIDTH < right - left:
            yield svg.text((left + right) / 2, y, text, trace["textfont"]["color"])


def _shape(shape: dict[str, Any], plot: _Plot) -> str:
    x = plot.scale(shape.get("xref"))
    left, right, top, bottom = x(shape["x0"]), x(shape["x1"]), shape["y0"], shape["y1"]
    if shape["type"] == "rect":
        path = f"M{left},{top}H{right}V{bottom}H{left}z"
    elif shape["type"] == "line":
        path = f"M{left},{top}L{right},{bottom}"
    else:
        raise ValueError(f"A still image cannot draw the shape {shape['type']!r}.")
    return f'<path d="{path}" fill="{shape.get("fillcolor", "none")}" {svg.stroke(shape["line"])}/>'


def _lane_labels(plot: _Plot) -> Iterator[str]:
    axis = plot.layout["yaxis"]
    for y, text in zip(axis["tickvals"], axis["ticktext"], strict=True):
        yield svg.text(-10, y, text, style.INK, "end")


def _annotations(plot: _Plot) -> Iterator[str]:
    """Yield the axis's name, and the texts in view, each with a halo that keeps it legible."""
    x = plot.scale()
    for words in plot.layout["annotations"]:
        if words.get("xref") == "paper":
            yield svg.text(-30, plot.height + 10, words["text"], style.MUTED, "end")
        elif 0 <= x(words["x"]) <= plot.width:
            left = x(words["x"]) + words.get("xshift", 0)
            colour, anchor = words["font"]["color"], _ANCHORS[words.get("xanchor")]
            text = svg.text(left, words["y"], words["text"], colour, anchor)
            yield f'<g stroke="{style.PAPER}" stroke-width="4" paint-order="stroke">{text}</g>'


def _ticks(plot: _Plot) -> Iterator[str]:
    x = plot.scale()
    for row in svg.ticks(*plot.layout["xaxis"]["range"]):
        yield svg.text(x(row), plot.height + 10, f"{row:,}")


def _legend(figure: Figure) -> list[tuple[str, str, str]]:
    keys = []
    for trace in figure["data"]:
        if not trace["showlegend"]:
            continue
        marker = trace["marker"]
        if "symbol" in marker:
            sign = svg.sign(marker["symbol"])
        elif marker["color"] == style.CLEAR:
            sign = "□"
        else:
            sign = "▨" if marker["pattern"]["shape"] else "■"
        outline = marker.get("line", {}).get("color")
        colour = marker["color"] if outline in (None, style.PAPER) else outline
        keys.append((sign, colour, trace["name"]))
    return keys
