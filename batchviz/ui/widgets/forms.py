"""Forms that lose no keystroke: to a redraw, to another page, to a reload or to a restart.

Streamlit's own fields are rebuilt when the page around them changes, and switched off while the
server is away. These are plain HTML, which static/forms.js keeps and sends to server/forms.py.
"""

from typing import Any

from streamlit.components.v2 import component

from batchviz.ui.templating import rendered
from batchviz.ui.widgets.components import static

_forms = component("forms", js=static("requests.js", "forms.js"), isolate_styles=False)


def show_forms(template: str, macro: str, *arguments: Any) -> None:
    """Put a macro that has forms on the page. Sending one of them runs the page again."""
    html = rendered(template, macro, *arguments)
    _forms(key=f"forms-{macro}", data=html, on_saved_change=lambda: None)
