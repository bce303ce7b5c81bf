"""Plotly figures as plain dicts, binned to the screen, for the app, the report and the notebook.

They are made in light colours. `script()` draws one in a page, in dark colours if the page is dark.
"""

from importlib.resources import files

from batchviz.figures.focus import Focus, focus_on, opening, picked
from batchviz.figures.style import Figure
from batchviz.figures.timeline import NoteMarker, timeline

__all__ = ["Figure", "Focus", "NoteMarker", "focus_on", "opening", "picked", "script", "timeline"]


def script() -> str:
    """Return the JavaScript for `drawFigure(element, figure, handlers)`, which needs plotly.js."""
    parts = (files(__name__) / name for name in ("draw.js", "maps/map.js"))
    return "".join(part.read_text(encoding="utf-8") for part in parts)
