"""A timeline figure as a still image, for places that run no script."""

import html
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pybase64 import b64encode_as_string

from batchviz.figures import Figure, style

_WIDTH = 980
_LETTER_WIDTH = 6.8
_SIGNS = {"triangle-down": "▼", "diamond": "◆", "circle-open": "○", "star": "★", "x": "×"}
_HATCH = (
    '<pattern id="hatch" width="4" height="4" patternUnits="userSpaceOnUse" '
    f'patternTransform="rotate(45)"><path d="M0 0v4" stroke="{style.DEEP_GREY}"/></pattern>'
)

Scale = Callable[[float], float]


@dataclass(frozen=True)
class _Axes:
    """From rows to pixels, across a plot that is `width` wide."""

    layout: dict[str, Any]
    width: float

    def __call__(self, name: str | None = None) -> Scale:
        start, stop = self.layout["xaxis2" if name == "x2" else "xaxis"]["range"]
        # Far outside the view, any place will do, and a small number draws faster.
        return lambda row: round(min(max((row - start) / (stop - start), -1), 2) * self.width, 1)


def picture(figure: Figure) -> str:
    """The figure's view, as the address of an SVG image that lies in the address itself."""
    layout, margin = figure["layout"], figure["layout"]["margin"]
    width, height = _WIDTH - margin["l"] - margin["r"], layout["yaxis"]["range"][0]
    axes = _Axes(layout, width)
    shapes = [(s.get("layer"), _shape(s, axes(s.get("xref")))) for s in layout["shapes"]]
    plot = [
        *(shape for layer, shape in shapes if layer == "below"),
        *(part for trace in figure["data"] for part in _trace(trace, axes(trace.get("xaxis")))),
        *(shape for layer, shape in shapes if layer != "below"),
    ]
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 -22 {_WIDTH} {height + 46}" '
        f'font-family="system-ui,sans-serif" font-size="12" fill="{style.MUTED}">{_HATCH}'
        f'<rect y="-22" width="100%" height="100%" fill="{style.PAPER}"/>'
        f'<svg x="{margin["l"]}" width="{width}" height="{height}">{"".join(plot)}</svg>'
        f'<g transform="translate({margin["l"]})">{"".join(_labels(axes, height))}</g>'
        f'<text x="{_WIDTH - margin["r"] - 14}" y="-8" text-anchor="end">'
        f"{_legend(figure)}</text></svg>"
    )
    return "data:image/svg+xml;base64," + b64encode_as_string(svg.encode())


def _trace(trace: dict[str, Any], x: Scale) -> Iterator[str]:
    marker = trace.get("marker", {})
    if trace.get("fill"):
        points = zip(trace["x"], trace["y"], strict=True)
        path = " ".join("M" if row is None else f"{x(row)},{y}" for row, y in points)
        fill = "url(#hatch)" if trace.get("fillpattern") else trace["fillcolor"]
        yield f'<path d="M{path.removesuffix("M")}" fill="{fill}" {_stroke(trace["line"])}/>'
    elif "base" in trace:
        for start, rows, y, text in zip(*map(trace.get, ("base", "x", "y", "text")), strict=True):
            left, right, height = x(start), x(start + rows), trace["width"]
            place = f'x="{left}" y="{y - height / 2}" width="{right - left:.1f}" height="{height}"'
            yield f'<rect {place} rx="4" fill="{marker["color"]}" {_stroke(marker["line"])}/>'
            if len(text) * _LETTER_WIDTH < right - left:
                yield _text((left + right) / 2, y, text, trace["textfont"]["color"])
    elif "symbol" in marker:
        for row, y in zip(trace["x"], trace["y"], strict=True):
            yield _text(x(row), y, _SIGNS.get(marker["symbol"], "●"), marker["color"])


def _shape(shape: dict[str, Any], x: Scale) -> str:
    path = f"M{x(shape['x0'])},{shape['y0']}H{x(shape['x1'])}V{shape['y1']}H{x(shape['x0'])}"
    path += "z" * (shape["type"] == "rect")
    return f'<path d="{path}" fill="{shape.get("fillcolor", "none")}" {_stroke(shape["line"])}/>'


def _labels(axes: _Axes, height: float) -> Iterator[str]:
    layout, x = axes.layout, axes()
    for y, text in zip(layout["yaxis"]["tickvals"], layout["yaxis"]["ticktext"], strict=True):
        yield _text(-10, y, text, style.INK, "end")
    for words in layout["annotations"]:
        if words.get("xref") == "paper":
            yield _text(-30, height + 10, words["text"], style.MUTED, "end")
        elif 0 <= x(words["x"]) <= axes.width:
            anchor = {"right": "end", "left": "start"}.get(words.get("xanchor"), "middle")
            left, colour = x(words["x"]) + words.get("xshift", 0), words["font"].get("color")
            text = _text(left, words["y"], words["text"], colour or style.INK, anchor)
            yield f'<g stroke="{style.PAPER}" stroke-width="4" paint-order="stroke">{text}</g>'
    start, stop = layout["xaxis"]["range"]
    gaps = (digit * 10**power for power in range(15) for digit in (1, 2, 5))
    gap = next(gap for gap in gaps if stop - start <= 9 * gap)
    for row in range(-(-start // gap) * gap, stop - gap // 4, gap):
        yield _text(x(row), height + 10, f"{row:,}", style.MUTED)


def _legend(figure: Figure) -> str:
    keys = []
    for trace in (trace for trace in figure["data"] if trace["showlegend"]):
        marker = trace["marker"]
        sign = _SIGNS.get(
            marker.get("symbol"), "▨" if marker.get("pattern", {}).get("shape") else "■"
        )
        outline = marker.get("line", {}).get("color")
        colour = marker["color"] if outline in (None, style.PAPER) else outline
        sign = "□" if marker["color"] == style.CLEAR else sign
        keys.append(f'<tspan dx="14" fill="{colour}">{sign}</tspan> {html.escape(trace["name"])}')
    return "".join(keys)


def _stroke(line: dict[str, Any]) -> str:
    dashes = ' stroke-dasharray="3"' * (line.get("dash", "solid") != "solid")
    return f'stroke="{line.get("color") or "none"}" stroke-width="{line.get("width", 1)}"{dashes}'


def _text(x: float, y: float, text: str, colour: str, anchor: str = "middle") -> str:
    place = f'x="{x:.1f}" y="{y + 4}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{html.escape(html.unescape(text))}</text>'
