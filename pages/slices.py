"""What will the trainer do with it?"""

import streamlit as st

from batchviz.ui import header, session, slicing_controls, slicing_pictures, welcome
from batchviz.ui.panels import panel
from batchviz.ui.scene import current_scene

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
