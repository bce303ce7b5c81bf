"""Notes for colleagues, and a report for anyone."""

import streamlit as st

from batchviz.ui import heading, notes, sharing, start
from batchviz.ui.panels import panel

if scene := start.scene_or_start():
    heading.header(scene)
    with panel("timeline"):
        notes.noted_timeline(scene)
    left, right = st.columns([6, 5])
    with left:
        with panel("new-note"):
            notes.composer(scene)
        notes.threads(scene)
    with right, panel("report"):
        sharing.downloads(scene)
