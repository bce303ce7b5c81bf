"""`streamlit run app.py` starts the same app as the `batchviz` command."""

import streamlit as st

from batchviz import server

app = st.App(server.show, **server.options())
