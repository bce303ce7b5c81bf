"""The visitor's own state. Nothing in it is shared, so one person never moves another's view."""

from collections.abc import Callable, Mapping
from typing import Any

import streamlit as st

from batchviz.ui.view import View


def view() -> View:
    """The current view; at first, the one in the address."""
    if "view" not in st.session_state:
        st.session_state.view = View.from_params(st.query_params.to_dict())
    return st.session_state.view


def go(to: View, page: str | None = None) -> None:
    """Makes a view the current one, on another page if one is named."""
    st.session_state.view = to
    if page:
        st.session_state.next_page = page


def follow_link(patch: Mapping[str, str]) -> None:
    """Does what a link inside the app says: it changes some parameters, and maybe the page."""
    go(view().patched(patch), patch.get("page"))


def bound(
    widget: Callable[..., Any],
    label: str,
    value: Any,
    on_change: Callable[[Any], None],
    **options: Any,
) -> None:
    """A widget that shows a value of the view, and hands a new one to `on_change`."""
    key = options.pop("key", label)
    # Writing it needlessly would wipe out what is being typed; a menu has its labels to refresh.
    if key not in st.session_state or st.session_state[key] != value or "options" in options:
        st.session_state[key] = value
    widget(label, key=key, on_change=lambda: on_change(st.session_state[key]), **options)
