"""What will the trainer do with it?"""

import streamlit as st

from batchviz.ui import header, welcome
from batchviz.ui.batch import slicing_controls, slicing_pictures
from batchviz.ui.state import session
from batchviz.ui.state.scene import current_scene
from batchviz.ui.widgets.panels import panel

top, typed, middle = st.container(), st.container(), st.container()
with top:
    if scene := current_scene(sliced=True):
        header.title_row(scene)
if scene:
    with middle:
        header.brief_findings(scene)
        with panel("timeline"):
            slicing_controls.controls(scene, optional=False)
            slicing_pictures.picture(scene)
        sizes = panel("sizes")
        slicing_pictures.details(scene)
with st.container() if session.view().entry else typed:
    welcome.typed_lengths()
if scene:
    with sizes:  # Last, since it plans every size.
        slicing_controls.size_strip(scene)
