"""When did it go wrong?"""

import streamlit as st

from batchviz.ui import header, live, notes, responses, welcome
from batchviz.ui.panels import panel
from batchviz.ui.scene import current_scene

if feed := live.feed():
    live.controls(feed)
    if feed.entries:
        with panel("trends"):
            live.history(feed)
    if scene := current_scene():
        with panel("batch"):
            live.batch(scene)
            header.brief_findings(scene)
            if scene.result.batch.responses:
                responses.glance(scene)
            else:
                notes.noted_timeline(scene)
else:
    live.waiting()
    with st.container(horizontal=True, key="cards"):
        welcome.demo_card()
