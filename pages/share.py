"""Notes for colleagues, and a report for anyone."""

import streamlit as st

from batchviz.ui import header, welcome
from batchviz.ui.share import notes, sharing
from batchviz.ui.tokens import responses
from batchviz.ui.widgets.panels import panel

if scene := welcome.scene_or_welcome():
    header.title_row(scene)
    if scene.result.batch.responses:
        responses.rows(responses.Selection(scene))
    else:
        with panel("timeline"):
            notes.noted_timeline(scene)
    left, right = st.columns([6, 5])
    with left:
        notes.composer_and_threads(scene)
    with right, panel("report"):
        sharing.download_buttons(scene)
