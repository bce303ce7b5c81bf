"""What did the agent do, episode by episode?"""

import streamlit as st

from batchviz.ui import header, welcome
from batchviz.ui.batch import episodes, inspector
from batchviz.ui.widgets.panels import panel

if (scene := welcome.scene_or_welcome()) and not scene.result.batch.responses:
    header.title_row(scene)
    if episodes.can_show(scene):
        selection = episodes.Selection.of(scene)
        with panel("totals"):
            episodes.totals(scene)
        with st.container(horizontal=True):
            with panel("episodes"):
                episodes.table(scene, selection)
            with panel("playback"):
                episodes.playback(scene, selection)
        with panel("step"):
            inspector.values(episodes.at_selection(scene, selection))
