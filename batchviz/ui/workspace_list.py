"""Everything in the workspace: finding, renaming, downloading and deleting."""

import math

import streamlit as st

from batchviz.ui import session
from batchviz.ui.templating import show
from batchviz.workspace import Entry, WorkspaceError, current

# About one screen of rows.
PAGE_SIZE = 25
_ALL, _UPLOADS = "All runs and files", "Files in no run"


def title() -> None:
    """Shows how much is stored, and why files are not being taken in."""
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
    """Shows one page of the entries that match the search and the run, newest first."""
    entries = current().entries
    runs = {_ALL: None, _UPLOADS: ""}
    runs |= {f"Run {run.name}": run.name for run in entries.runs() if run.batches}
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="browsing"):
        search = st.text_input(
            "Search",
            placeholder="Words in a name, a run or a verdict",
            icon=":material/search:",
            label_visibility="collapsed",
        )
        run = runs.get(st.selectbox("Run", list(runs), label_visibility="collapsed", width=300))
        count = entries.count(run, search)
        pages = math.ceil(count / PAGE_SIZE)
        page = st.number_input(f"Page (of {pages:,})", 1, pages, width=230) if pages > 1 else 1
    found = entries.page(run, search, offset=(page - 1) * PAGE_SIZE, limit=PAGE_SIZE)
    for entry in found:
        if entry.id == session.view().entry:
            _manage(entry)
    show("workspace", "entries", found, session.view().entry, search)


def _manage(entry: Entry) -> None:
    """Shows the controls to rename, download and delete the selected entry."""
    with st.container(border=True, horizontal=True, vertical_alignment="center", key="managing"):
        session.synced_widget(st.text_input, "Name", entry.name, lambda name: _rename(entry, name))
        with st.container(width="content"):
            show("share", "originals", entry)
        with st.popover("Delete", key=f"delete {entry.id}"):
            show("workspace", "confirmation", entry)
            st.button(
                "Delete for everyone",
                type="primary",
                on_click=_delete,
                args=(entry,),
            )


def _delete(entry: Entry) -> None:
    try:
        current().entries.delete(entry.id)
    except WorkspaceError as error:
        show("states", "problems", [str(error)])


def _rename(entry: Entry, name: str) -> None:
    try:
        current().entries.rename(entry.id, name)
    except WorkspaceError as error:
        show("states", "problems", [str(error)])
