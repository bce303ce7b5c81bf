"""The buttons that download the report, the summary and the script."""

import streamlit as st

from batchviz import report
from batchviz.report.reproduction import has_script
from batchviz.ui.share import downloads
from batchviz.ui.state import session
from batchviz.ui.state.scene import Scene
from batchviz.ui.templating import show


def report_button(scene: Scene) -> None:
    """Draw the button that downloads the default report of this view."""
    with st.container(width="content"):
        show("share", "report_button", downloads.address(scene, "report"))


def download_buttons(scene: Scene) -> None:
    """Draw what the report will hold, and a button for each download."""
    # Off again on every other batch, and after every other page, so that no data leaves by habit.
    key = f"with data {session.visit_number()} {session.count_changes('batch', scene.position)}"
    with_data = st.toggle(
        "Include the data", key=key, help="Observations, actions and rewards too."
    )
    kinds = {
        "Download report": "report-with-data" if with_data else "report",
        "Markdown summary": "summary",
    }
    if has_script(scene.result):
        kinds["Script for RLlib"] = "script"
    addresses = {label: downloads.address(scene, kind) for label, kind in kinds.items()}
    # One piece, so that the button never offers other than what the words beside it say.
    show("share", "downloads", report.contents(scene.diagnosis, with_data), with_data, addresses)
    if scene.entry:
        show("share", "originals", scene.entry)
