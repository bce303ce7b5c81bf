"""The colours and the layout that all figures share. Red is for faults only."""

import html
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pybase64 import b64decode, b64encode_as_string

from batchviz.checks import Severity
from batchviz.model.digits import rounded_up, spelled_apart
from batchviz.model.words import printable

Figure = dict[str, Any]
Trace = dict[str, Any]

DARK: dict[str, str] = {}
"""The dark colour for each light one."""


def _themed(light: str, dark: str) -> str:
    DARK[light] = dark
    return light


PAPER = _themed("#ffffff", "#11151c")
INK = _themed("#1c2433", "#e3e8f0")
MUTED = _themed("#626d82", "#9aa6ba")
FAINT = _themed("#e9edf3", "#232b38")
GREY = _themed("#c3cad6", "#3d4758")
DEEP_GREY = _themed("#98a2b3", "#5f6b80")
SLATE = _themed("#8fa3bf", "#566b8c")
BLUE = _themed("#3a6fb7", "#4c84d0")
MID_BLUE = _themed("#6f9bd4", "#7fa9e3")
PALE_BLUE = _themed("#e3edf9", "#1b2c45")
RED = _themed("#c62828", "#f26b6b")
PALE_RED = _themed("#fdeaea", "#3b1c21")
AMBER = _themed("#9c5f00", "#e9b04f")
MID_AMBER = _themed("#f0c078", "#a67a2e")
PALE_AMBER = _themed("#fdf0da", "#33280f")
VIOLET = _themed("#7a4fc4", "#b394ee")
GREEN = _themed("#12915a", "#5fd39b")
CATEGORY_COLOURS = (
    MID_BLUE,
    _themed("#e8b45c", "#b9893a"),
    _themed("#62bda5", "#3f9c84"),
    _themed("#b08fe0", "#8f6cc9"),
    _themed("#2c558f", "#3563a8"),
    _themed("#b5c865", "#8b9e42"),
    _themed("#e79fc6", "#b8709a"),
    _themed("#8c7460", "#7d6855"),
)
# An image cannot follow the page's theme, so these suit both.
IMAGE_CURVES = ("#4c84d0", "#d9952b", "#2fa383", "#9a72dc")
IMAGE_GREY, IMAGE_RED = "#8792a6", "#e04a4a"
CLEAR = "rgba(0,0,0,0)"
SHADE = "rgba(110,140,190,0.16)"


class Paint(NamedTuple):
    """How a stretch of rows is drawn; `name` puts it in the legend."""

    fill: str
    line: str = ""
    name: str = ""
    dash: str = "solid"
    hatch: str = ""


class Mark(NamedTuple):
    """How a single place is drawn."""

    symbol: str
    colour: str
    name: str


MARKS = {
    Severity.ERROR: Mark("triangle-down", RED, "error"),
    Severity.WARNING: Mark("triangle-up", AMBER, "warning"),
    Severity.NOTE: Mark("circle-open", MUTED, "worth knowing"),
}
NOTE = Mark("star", VIOLET, "note")
FOLLOWS = Mark("triangle-down-open", MUTED, "follows from it")
# As many numbers as fit along an axis.
_MOST_TICKS = 9
# float32 keeps seven digits. Numbers that differ only past the third are sent as float64.
_LEAST_SPREAD = 1e-3


def literal(text: object, most: int = 200) -> str:
    """Return a user's text, shortened, and escaped from plotly's HTML and its `%{...}`."""
    text = printable(text)
    text = text if len(text) <= most else text[: most - 1] + "…"
    return html.escape(text, quote=False).replace("%{", "&#37;{")


def numbers(values: np.ndarray) -> list[float | None]:
    """Return values as short JSON numbers; `None` for those that are not finite."""
    return [float(f"{value:.5g}") if math.isfinite(value) else None for value in values.tolist()]


def packed(values: np.ndarray) -> dict[str, str]:
    """Return many numbers in plotly's binary form, which is far quicker to write than JSON."""
    finite = values[np.isfinite(values)]
    size = float(abs(finite).max(initial=0))
    spread = float(finite.max()) - float(finite.min()) if finite.size else 0
    needs_double = size > float(np.finfo("f4").max) or 0 < spread < _LEAST_SPREAD * size
    dtype = "f8" if needs_double else "f4"
    data = b64encode_as_string(values.astype(f"<{dtype}").tobytes())
    return {"dtype": dtype, "bdata": data, "shape": ",".join(map(str, values.shape))}


def unpacked(data: dict[str, str]) -> np.ndarray:
    """Return the numbers that `packed` was given."""
    shape = [int(length) for length in data["shape"].split(",")]
    return np.frombuffer(b64decode(data["bdata"]), f"<{data['dtype']}").reshape(shape)


def round_gap(length: float) -> int:
    """Return the distance between the ticks of a long axis: 1, 2 or 5 times a power of ten."""
    return int(rounded_up(max(length / _MOST_TICKS, 1)))


def axis(**options: Any) -> dict[str, Any]:
    """Return an axis with no grid that cannot be zoomed."""
    return {"fixedrange": True, "showgrid": False, "zeroline": False, "gridcolor": FAINT} | options


def value_axis(values: np.ndarray, **options: Any) -> dict[str, Any]:
    """Return a short axis for a curve, with a tick at its least and at its greatest value."""
    finite = values[np.isfinite(values)]
    ends = sorted({float(finite.min()), float(finite.max())}) if finite.size else []
    ticks = {"tickvals": ends, "ticktext": spelled_apart(ends, least=3), "tickfont": {"size": 11}}
    return axis(showgrid=True, ticks="", ticklabelstandoff=8, **ticks, **options)


def paper_text(text: str, **place: Any) -> dict[str, Any]:
    """Return an annotation whose place is given in shares of the plot's width and height."""
    words = {"text": text, "showarrow": False, "font": {"size": 12}}
    return words | {"xref": "paper", "yref": "paper"} | place


def with_legend(traces: Sequence[Trace]) -> list[Trace]:
    """Return the traces, with the first of each name standing in the legend."""
    names = [trace.get("name") for trace in traces]
    return [
        trace | {"showlegend": bool(name) and names.index(name) == number}
        for number, (trace, name) in enumerate(zip(traces, names, strict=True))
    ]


def line(x: np.ndarray, y: np.ndarray) -> Trace:
    """Return the trace of a curve. NaN leaves a gap."""
    points = {"type": "scatter", "mode": "lines", "x": packed(x), "y": packed(y)}
    return points | {"line": {"color": BLUE, "width": 1.3}}


def markers(mark: Mark, x: Sequence[float], y: Sequence[float | None], **options: Any) -> Trace:
    """Return a trace of marks."""
    marker = {"symbol": mark.symbol, "color": mark.colour, "size": options.pop("size", 11)}
    trace = {"type": "scatter", "mode": "markers", "x": x, "y": y, "marker": marker}
    return trace | {"name": mark.name} | options


def figure(traces: list[Trace], height: int, label: str, **layout: Any) -> Figure:
    """Return a figure in the shared style. `label` says what it shows, for a screen reader."""
    shared = {
        "height": height,
        "paper_bgcolor": CLEAR,
        "plot_bgcolor": CLEAR,
        "font": {"color": MUTED, "size": 13},
        "showlegend": False,
        "dragmode": False,
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": PAPER, "bordercolor": GREY, "font": {"color": INK}},
        "legend": {
            "orientation": "h",
            "x": 1,
            "xanchor": "right",
            "y": 1,
            "yanchor": "bottom",
            "itemclick": False,
            "itemdoubleclick": False,
            "font": {"size": 12},
        },
    }
    meta = {"dark": DARK, "label": label} | layout.pop("meta", {})
    return {"data": traces, "layout": shared | layout | {"meta": meta}}
