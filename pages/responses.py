"""What did the model write, and what is it trained on?"""

import streamlit as st

from batchviz.ui import header, responses, session, welcome

if scene := welcome.scene_or_welcome():
    if not scene.result.batch.responses:
        session.go(scene.view, "overview")
        st.rerun()
    header.title_row(scene)
    header.brief_findings(scene)
    browser = responses.Browser(scene)
    responses.rows(browser)
    responses.selected_response(browser)
    responses.group(browser)
    responses.log_probs(browser)
