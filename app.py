"""`streamlit run app.py` starts the same app as the `batchviz` command."""

import streamlit as st

from batchviz import server, ui

app = st.App(ui.main, **server.options())
