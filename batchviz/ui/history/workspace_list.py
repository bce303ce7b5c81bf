"""Everything in the workspace: finding, comparing, renaming, downloading and deleting."""

import math

import streamlit as st

from batchviz.present.view_params import parse_number
from batchviz.ui.state import session
from batchviz.ui.templating import show
from batchviz.ui.widgets import menus
from batchviz.ui.widgets.forms import show_forms
from batchviz.workspace import Entry, WorkspaceError, current

# About one screen of rows.
PAGE_SIZE = 25
# The menu's choices besides the runs. No run's name is empty, or has a space at its start.
_ALL, _NO_RUN = "", " none"


def title() -> None:
    """Draw how much is stored, and why files are not being taken in."""
    workspace = current()
    show(
        "workspace",
        "title",
        workspace.entries.count(),
        workspace.used,
        workspace.room,
        workspace.budget,
        workspace.problems,
    )


def listing() -> None:
    """Draw one page of the entries that match the search and the run, newest first.

    Streamed batches that arrive meanwhile are only counted, so that no row moves under the pointer.
    """
    entries, search = current().entries, session.option("search")
    run = {_ALL: None, _NO_RUN: ""}.get(session.option("list_run"), session.option("list_run"))
    until = parse_number(session.option("list_until")) or 0
    count = entries.count(run, search, until=until) if until else 0
    if not count:
        until = entries.last_position()
        count = entries.count(run, search, until=until)
        session.set_options(list_until=str(until))
    pages = max(math.ceil(count / PAGE_SIZE), 1)
    page = min(parse_number(session.option("list_page")) or 1, pages)
    _controls(page, pages, newer=entries.count_newer(run, search, until))

    chosen = entries.get(session.view().entry)
    if chosen and chosen.removed:
        chosen = None
    with st.container():
        if chosen:
            _manage(chosen)
    found = entries.page(run, search, offset=(page - 1) * PAGE_SIZE, limit=PAGE_SIZE, until=until)
    show("workspace", "entries", found, chosen, search)


def _controls(page: int, pages: int, newer: int) -> None:
    """Draw the search, the menu of runs, the page's number and the button for newer batches."""
    runs = {_ALL: "All runs and files", _NO_RUN: "Files in no run"}
    names = [run.name for run in current().entries.runs() if run.batches]
    runs |= {
        name: f"Run {name}" for name in [*names, session.option("list_run")] if name not in runs
    }
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="browsing"):
        session.synced_widget(
            st.text_input,
            "Search",
            session.option("search"),
            lambda words: _list_afresh(search=words),
            placeholder="Words in a name, a run, a verdict or a code",
            icon=":material/search:",
            label_visibility="collapsed",
        )
        menus.menu(
            "Run",
            runs,
            session.option("list_run"),
            lambda run: _list_afresh(list_run=run),
            label_visibility="collapsed",
            width=260,
        )
        if pages > 1:
            session.synced_widget(
                st.number_input,
                f"Page (of {pages:,})",
                page,
                lambda number: session.set_options(list_page=str(number)),
                key="Page",
                min_value=1,
                width=230,
            )
        # Unseen while there are none, but it keeps its place.
        label = f"Show {newer:,} newer"
        st.button(label, key="newer", disabled=not newer, on_click=_list_afresh, width=150)


def _list_afresh(**options: str) -> None:
    """Go to the first page, with all that has arrived by now."""
    session.set_options(list_page="", list_until="", **options)


def _manage(entry: Entry) -> None:
    """Draw the controls to rename, download and delete the selected entry."""
    with st.container(border=True, horizontal=True, vertical_alignment="center", key="managing"):
        show_forms("workspace", "renaming", entry)
        with st.container(width="content"):
            show("share", "originals", entry)
        with st.popover("Delete", key=f"delete {entry.id}"):
            show("workspace", "confirmation", entry)
            st.button("Delete for everyone", type="primary", on_click=_delete, args=(entry,))


def _delete(entry: Entry) -> None:
    try:
        current().entries.delete(entry.id)
    except WorkspaceError as error:
        show("states", "problems", [str(error)])
