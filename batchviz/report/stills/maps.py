"""A map as an image. It draws the rows of `figures.maps`, and leaves out the curve under them."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pybase64 import b64encode_as_string

from batchviz.figures import Figure, style
from batchviz.figures.style import Trace
from batchviz.report.stills import svg

# In pixels: the room for the axis and the footnote, and the size of the colour bar.
_BELOW, _BAR_WIDTH, _BAR_SHADES = 42, 8, 64


@dataclass(frozen=True)
class _Plot:
    """The area of the rows, in pixels, and the times and rows that it spans."""

    width: float
    height: float
    times: tuple[float, float]
    rows: int

    def x(self, time: float) -> float:
        start, stop = self.times
        return round((time - start) / (stop - start) * self.width, 1)

    def y(self, row: float) -> float:
        return round((row + 0.5) / self.rows * self.height, 1)


def still_map(figure: Figure) -> str:
    """Return a map as the `data:` address of an SVG image."""
    layout, (heatmap, *overlays) = figure["layout"], figure["data"]
    margin, rows = layout["margin"], layout["yaxis"]
    plot = _Plot(
        width=svg.WIDTH - margin["l"] - margin["r"],
        height=round((layout["height"] - margin["t"] - margin["b"]) * (1 - rows["domain"][0])),
        times=tuple(layout["xaxis"]["range"]),
        rows=len(rows["labelalias"]),
    )
    overlays = [trace for trace in overlays if "yaxis" not in trace]
    cells = style.unpacked(heatmap["z"])
    right = plot.x(plot.times[0] + heatmap["dx"] * cells.shape[1])
    parts = [_raster(cells, heatmap, 0, right, plot.height)]
    parts += [part for trace in overlays for part in _overlay(trace, plot)]
    parts += _colour_bar(heatmap, plot)
    for row in range(0, plot.rows, rows["dtick"]):
        parts.append(svg.text(-8, plot.y(row), rows["labelalias"][str(row)], style.INK, "end"))
    for time in svg.ticks(*plot.times):
        parts.append(svg.text(plot.x(time), plot.height + 12, f"{time:,}"))
    for words in layout["annotations"]:
        if words["y"] == 0:
            x = words["x"] * plot.width + words.get("xshift", 0)
            y = plot.height + 12 - words.get("yshift", 0)
            parts.append(svg.text(x, y, words["text"], anchor="end"))
    legend = [_key(trace) for trace in overlays if trace["showlegend"]]
    body = f'<g transform="translate({margin["l"]})">{"".join(parts)}</g>'
    return svg.address(body, plot.height + _BELOW, legend)


def _raster(values: np.ndarray, heatmap: Trace, left: float, width: float, height: float) -> str:
    """Return (rows, columns) numbers as a stretched image, in a heat map's colours."""
    from PIL import Image

    pixels = np.zeros((*values.shape, 4), np.uint8)
    if (is_drawn := np.isfinite(values)).any():
        stops, colours = zip(*heatmap["colorscale"], strict=True)
        low, high = heatmap.get("zmin", 0), heatmap.get("zmax", 1)
        shares = (values[is_drawn] - low) / (high - low)
        channels = np.array([list(bytes.fromhex(colour[1:])) for colour in colours]).T
        shades = [np.interp(shares, stops, channel) for channel in channels]
        pixels[is_drawn] = np.column_stack([*shades, np.full(len(shares), 255)])
    Image.fromarray(pixels).save(encoded := io.BytesIO(), "png")
    return (
        f'<image x="{left}" width="{width}" height="{height}" preserveAspectRatio="none" '
        'style="image-rendering:pixelated" '
        f'href="data:image/png;base64,{b64encode_as_string(encoded.getvalue())}"/>'
    )


def _overlay(trace: Trace, plot: _Plot) -> Iterator[str]:
    """Yield markers, or a path whose pieces `None` parts."""
    points = list(zip(trace["x"], trace["y"], strict=True))
    if trace["mode"] == "markers":
        sign, colour, _ = _key(trace)
        yield from (svg.text(plot.x(time), plot.y(row), sign, colour) for time, row in points)
        return
    path = " ".join("M" if t is None else f"{plot.x(t)},{plot.y(row)}" for t, row in points)
    fill = svg.HATCH if "fillpattern" in trace else trace.get("fillcolor", "none")
    yield f'<path d="M{path.removesuffix("M")}" fill="{fill}" {svg.stroke(trace["line"])}/>'


def _key(trace: Trace) -> tuple[str, str, str]:
    """Return a trace's sign, colour and name in the legend."""
    if trace["mode"] == "markers":
        return svg.sign(trace["marker"]["symbol"]), trace["marker"]["color"], trace["name"]
    if "fillpattern" in trace:
        return "▨", style.DEEP_GREY, trace["name"]
    if "fillcolor" in trace:
        return "▁", trace["fillcolor"], trace["name"]
    return "▍", trace["line"]["color"], trace["name"]


def _colour_bar(heatmap: Trace, plot: _Plot) -> Iterator[str]:
    """Yield the bar with its numbers, and the name of what the colours show."""
    if "zmin" not in heatmap:
        return
    low, high, left = heatmap["zmin"], heatmap["zmax"], plot.width + 10
    yield svg.text(0, -12, f"Coloured by {heatmap['meta']}", anchor="start")
    shades = np.linspace(high, low, _BAR_SHADES)[:, None]
    yield _raster(shades, heatmap, left, _BAR_WIDTH, plot.height)
    ticks = heatmap["colorbar"]
    for value, text in zip(ticks["tickvals"], ticks["ticktext"], strict=True):
        y = 6 + (high - value) / (high - low) * (plot.height - 12)
        yield svg.text(left + _BAR_WIDTH + 4, y, text, anchor="start")
