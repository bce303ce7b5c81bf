"""What the still images share: their frame, texts, markers, strokes and ticks."""

import html
import math
from typing import Any

from pybase64 import b64encode_as_string

from batchviz.figures import style

WIDTH = 980
"""That of a notebook's cell, in pixels."""
HATCH = "url(#hatch)"
# The room for the legend, above the plot.
_ABOVE = 22
_SIGNS = {
    "triangle-down": "▼",
    "triangle-down-open": "▽",
    "triangle-up": "▲",
    "circle-open": "○",
    "star": "★",
    "x": "×",
}
_HATCH_PATTERN = (
    '<pattern id="hatch" width="4" height="4" patternUnits="userSpaceOnUse" '
    f'patternTransform="rotate(45)"><path d="M0 0v4" stroke="{style.DEEP_GREY}"/></pattern>'
)


def address(body: str, height: float, legend: list[tuple[str, str, str]]) -> str:
    """Return the `data:` address of an image. The legend has a sign, a colour and a name a key."""
    keys = "".join(
        f'<tspan dx="14" fill="{colour}">{key}</tspan> {html.escape(name)}'
        for key, colour, name in legend
    )
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 -{_ABOVE} {WIDTH} {_ABOVE + height}" '
        f'font-family="system-ui,sans-serif" font-size="12" fill="{style.MUTED}">{_HATCH_PATTERN}'
        f'<rect y="-{_ABOVE}" width="100%" height="100%" fill="{style.PAPER}"/>{body}'
        f'<text x="{WIDTH - 26}" y="-8" text-anchor="end">{keys}</text></svg>'
    )
    return "data:image/svg+xml;base64," + b64encode_as_string(svg.encode())


def sign(symbol: str) -> str:
    """Return the character for one of plotly's markers."""
    if symbol not in _SIGNS:
        raise ValueError(f"A still image cannot draw the marker {symbol!r}.")
    return _SIGNS[symbol]


def stroke(line: dict[str, Any]) -> str:
    """Return the attributes for one of plotly's lines."""
    plain = f'stroke="{line.get("color") or "none"}" stroke-width="{line.get("width", 1)}"'
    if line.get("dash", "solid") == "solid":
        return plain
    return f'{plain} stroke-dasharray="3"'


def text(x: float, y: float, words: str, colour: str = style.MUTED, anchor: str = "middle") -> str:
    """Return a text centred on `y`. It comes escaped for plotly, and is escaped anew for XML."""
    place = f'x="{x:.1f}" y="{y + 4}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{html.escape(html.unescape(words))}</text>'


def ticks(start: float, stop: float) -> range:
    """Return round numbers along an axis, but none at its very end, where it would be cut off."""
    gap = style.round_gap(stop - start)
    return range(math.ceil(start / gap) * gap, math.ceil(stop) - gap // 4, gap)
