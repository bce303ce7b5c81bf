"""When did it go wrong?"""

import streamlit as st

from batchviz.ui import header, welcome
from batchviz.ui.history import live
from batchviz.ui.share import notes
from batchviz.ui.state.scene import current_scene
from batchviz.ui.tokens import responses
from batchviz.ui.widgets.panels import panel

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
