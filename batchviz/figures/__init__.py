"""Plotly figures as plain dicts, binned to the screen, for the app, the report and the notebook.

They are made in light colours. `script()` draws one in a page, in dark colours if the page is dark.
"""

from importlib.resources import files

from batchviz.figures.focus import Focus, focus_on, opening, picked
from batchviz.figures.style import Figure
from batchviz.figures.timeline import Flag, timeline

__all__ = ["Figure", "Flag", "Focus", "focus_on", "opening", "picked", "script", "timeline"]


def script() -> str:
    """JavaScript that defines `drawFigure(element, figure, handlers)`. It needs plotly.js."""
    return (files(__name__) / "draw.js").read_text(encoding="utf-8")
