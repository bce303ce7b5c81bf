"""The foot of the Overview: what became of each check, and which to ignore."""

import streamlit as st

from batchviz.ui.state.scene import Scene
from batchviz.ui.state.session import synced_widget
from batchviz.ui.templating import show


def outcomes(scene: Scene) -> None:
    """Draw the checks that passed, that could not run and that are ignored."""
    show("checks", "checks", scene.result)


def ignoring(scene: Scene) -> None:
    """Draw the menu of checks to ignore."""
    ignored = scene.result.settings.ignore
    synced_widget(
        st.multiselect,
        "Ignore checks",
        list(ignored),
        lambda codes: scene.change(ignore=codes),
        options=list(dict.fromkeys([*scene.result.checks, *ignored])),
        width=420,
    )
