"""What is around every page: the navigation, the choice of batch, and noticing changes."""

import time
from collections.abc import Hashable

import streamlit as st
from streamlit.navigation.page import StreamlitPage
from streamlit.runtime.scriptrunner import get_script_run_ctx

from batchviz import plugins
from batchviz.app_files import APP_ROOT
from batchviz.ui.history import live
from batchviz.ui.state import presence, session
from batchviz.ui.state.view import View
from batchviz.ui.templating import show, style
from batchviz.ui.widgets import components, menus
from batchviz.workspace import State, WorkspaceError, current

PAGES = {
    "overview": "monitor_heart",
    "slices": "content_cut",
    "timesteps": "troubleshoot",
    "episodes": "movie",
    "responses": "subject",
    "live": "sensors",
    "compare": "compare_arrows",
    "share": "forum",
    "workspace": "inventory_2",
    "open": "add",
}
# The pages that suit only an environment's steps, and only a language model's responses.
_FOR_STEPS, _FOR_RESPONSES = ("timesteps", "episodes"), ("responses",)
# Seconds between looks for others' changes: quick while the visitor is waiting for something.
_QUICK_POLL, _POLL = 0.3, 1.0
# A page that is slow to draw, such as Live on a long run, rests for this many times as long.
_PAUSE_PER_WORK, _SLOWEST_POLL = 2, 3.0
# How long a first visit waits for the captures that arrived while no app ran to be checked.
_PATIENCE_SECONDS = 5


def main() -> None:
    """Run the page that the visitor is on, or say why the workspace cannot be used."""
    plugins.load_installed()
    st.set_page_config("batchviz", components.static("icon.svg"), "wide", initial_sidebar_state=215)
    style()
    try:
        _run_page()
    except WorkspaceError as error:
        show("states", "problems", [str(error)])
    st.session_state.pop("switching", None)


def _run_page() -> None:
    pages = {
        name: st.Page(
            APP_ROOT / "pages" / f"{name}.py",
            title="Open or drop files" if name == "open" else name.title(),
            icon=f":material/{icon}:",
            default=name == "overview",
        )
        for name, icon in PAGES.items()
    }
    page = st.navigation(list(pages.values()), position="hidden")
    name = page.url_path or "overview"
    if "view" not in st.session_state:
        _arrive(name)
    presence.follow_leader(name)
    unfinished = st.session_state.get("switching", {}).get(name, name)
    if (wanted := st.session_state.pop("next_page", unfinished)) != name and wanted in pages:
        _switch(pages, name, wanted)
    with st.sidebar:
        show("welcome", "brand")
        links = st.container()
        picker = st.container(key="batch-picker")
        st.page_link(pages["open"], width="stretch")
        colleagues = st.container()
    session.note_visit(name)
    unseen = st.container(key="unseen")
    with unseen:
        components.bridge()
    seen = _change_token(name)
    began = time.monotonic()
    page.run()
    took = time.monotonic() - began
    # Only now is it known what kind of batch is open.
    unsuited = _FOR_STEPS if session.is_on_responses() else _FOR_RESPONSES
    if name in unsuited and session.is_on_responses():
        _switch(pages, name, "responses")
    with links:
        for own, each in pages.items():
            if own not in (*unsuited, "open"):
                st.page_link(each, width="stretch")
    with picker:
        menus.current_entry()
    with unseen:
        components.address(page.url_path)
    presence.record_place(name)
    with colleagues:
        is_urgent = name == "live" or State.DECODING in seen
        pause = max(_QUICK_POLL if is_urgent else _POLL, min(_PAUSE_PER_WORK * took, _SLOWEST_POLL))
        _poll_every(round(pause, 1), name, seen)


def _switch(pages: dict[str, StreamlitPage], old: str, new: str) -> None:
    """Go to another page, for good.

    A poll that the browser has already sent names the old page, and Streamlit 1.69 would go back
    there for it. It ignores the poll of a fragment that it does not know. Any other such message
    cuts the switch short, so `switching` holds it until a page has been drawn to its end.
    """
    st.session_state.switching = {old: new}
    if context := get_script_run_ctx():
        context.fragment_storage.clear()
    st.switch_page(pages[new])


def _arrive(page: str) -> None:
    """Send a visitor with no link to what the command line named, or to a new faulty capture."""
    workspace = current()
    if session.view() != View() or page != "overview":
        return
    if run := workspace.named_run:
        if bad := workspace.first_bad(run, _PATIENCE_SECONDS):
            session.go(View(entry=bad, run=run))
        else:
            session.go(View(run=run, follow=True), "live")
    elif workspace.opened:
        session.go(View(entry=workspace.opened[0]))
    elif workspace.followed:
        session.go(View(follow=True), "live")
    elif workspace.awaited and (bad := workspace.first_bad(workspace.awaited, _PATIENCE_SECONDS)):
        session.go(View(entry=bad))


def _change_token(page: str) -> tuple[Hashable, ...]:
    """Return a value that changes when someone else changes what this page shows."""
    workspace = current()
    if page == "live":
        return () if live.is_paused() else (workspace.revision,)
    entry = workspace.entries.get(session.view().entry)
    if not entry or page in ("workspace", "open", "compare"):
        return (workspace.revision, *workspace.problems)
    return entry.state, entry.name, workspace.notes.revision


def _poll_every(seconds: float, page: str, seen: tuple[Hashable, ...]) -> None:
    def poll() -> None:
        _poll(page, seen)

    poll.__qualname__ = f"poll of {page}"  # Streamlit knows a fragment by this. See `_switch`.
    st.fragment(poll, run_every=seconds)()


def _poll(page: str, seen: tuple[Hashable, ...]) -> None:
    """Draw who else is here, and run the whole page again if what it shows has changed."""
    try:
        presence.colleagues()
        has_changed = _change_token(page) != seen or presence.is_behind()
    except WorkspaceError:  # The whole page will meet it too, and show it.
        has_changed = True
    if has_changed:
        st.rerun()
