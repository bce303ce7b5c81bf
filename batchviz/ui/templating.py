"""HTML from templates that escape everything, so that users' text is never markup.

Streamlit's own labels and messages are Markdown, which fetches images: they get no users' text.
"""

import json
import math
import time
from collections.abc import Mapping
from typing import Any

import streamlit as st
from markupsafe import Markup

from batchviz.model.digits import spelled
from batchviz.model.words import printable
from batchviz.present.templating import environment, message_html
from batchviz.runs.curves import number_in
from batchviz.runs.trends import Trend
from batchviz.ui.controls_named import with_controls

_LONGEST_CHIP = 12
_SECONDS_IN = {"d": 86400, "h": 3600, "min": 60}


def style() -> None:
    """Put the style sheets on the page."""
    sheets = (_TEMPLATES.get_template(name).render() for name in ("app.css", "team.css"))
    st.html(f"<style>{''.join(sheets)}</style>")


def show(template: str, macro: str, *arguments: Any, **keywords: Any) -> None:
    """Put a macro on the page, from the app's `templates/` or the shared ones."""
    st.html(rendered(template, macro, *arguments, **keywords))


def rendered(template: str, macro: str, *arguments: Any, **keywords: Any) -> str:
    """Return the HTML of a macro."""
    module = _TEMPLATES.get_template(f"{template}.html").module
    return str(getattr(module, macro)(*arguments, **keywords))


def _chip_text(name: str) -> str:
    """Return a batch's name at its shortest: its number, or else its first letters."""
    number = number_in(name)
    return printable(name.partition(".")[0][:_LONGEST_CHIP]) if number is None else str(number)


def _measure_text(value: float | None, trend: Trend) -> str:
    """Return a trend's value as its chart's axis has it: 14.7%, 2,048 or 0.736."""
    if value is None or not math.isfinite(value):
        return "NaN"
    if trend.is_share:
        return f"{spelled(100 * value, 3)}%"
    text = spelled(value, 3)
    return f"{int(text):,}" if text.lstrip("-").isdecimal() else text


def link_attributes(patch: Mapping[str, str]) -> Markup:
    """Return the attributes of a button that changes these parameters of the view."""
    return Markup('type="button" data-go="{}"').format(json.dumps(patch))


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    for unit, length in _SECONDS_IN.items():
        if seconds >= length:
            return f"{seconds // length:.0f} {unit} ago"
    return "just now"


_TEMPLATES = environment(__package__)
_TEMPLATES.filters.update(link=link_attributes, when=_ago, chip=_chip_text, measure=_measure_text)
_TEMPLATES.filters["message"] = lambda message: message_html(with_controls(message))
