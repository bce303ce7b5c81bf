"""What did the model write, and what is it trained on?"""

import streamlit as st

from batchviz.ui import header, welcome
from batchviz.ui.state import session
from batchviz.ui.tokens import responses

if scene := welcome.scene_or_welcome():
    if not scene.result.batch.responses:
        session.go(scene.view, "overview")
        st.rerun()
    header.title_row(scene)
    header.brief_findings(scene)
    selection = responses.Selection(scene)
    responses.rows(selection)
    responses.selected_response(selection)
    responses.group(selection)
    responses.log_probs(selection)
