"""Menus of the workspace's entries, and of the batches in one."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import streamlit as st

from batchviz.diagnosis import Diagnosis
from batchviz.model.words import printable
from batchviz.present.terminal import mark
from batchviz.ui.state import session
from batchviz.workspace import Entry, current

# As many entries of each kind as one can look through in a menu.
RECENT = 25
# A menu is sent again on every zoom, so it lists this many before, after, and with faults.
_MOST_BATCHES = 300


def menu(
    label: str,
    labels: Mapping[str, str],
    chosen: str | None,
    on_change: Callable[[str], None],
    **options: Any,
) -> None:
    """Draw a menu of the keys of `labels`. With `chosen` not among them, it starts empty."""
    session.synced_widget(
        st.selectbox,
        label,
        chosen,
        lambda picked: on_change(picked or ""),
        options=list(labels),
        format_func=lambda key: printable(labels.get(key, key)),
        placeholder="Choose one",
        **options,
    )


def current_entry() -> None:
    """Draw the menu of entries in the sidebar."""
    entries = current().entries
    recent = [*entries.page("", limit=RECENT), *entries.page(limit=RECENT)]
    entry_menu("Batch", recent, session.view().entry, session.return_to)


def entry_menu(
    label: str, listed: list[Entry], chosen: str, on_change: Callable[[str], None], **options: Any
) -> None:
    """Draw a menu of some entries and the chosen one. Those of one title show their ids too."""
    if (open_entry := current().entries.get(chosen)) and not open_entry.removed:
        listed = [*listed, open_entry]
    titles = {entry.id: entry.title for entry in listed}
    uses = Counter(titles.values())
    labels = {id: f"{text} ({id[:6]})" if uses[text] > 1 else text for id, text in titles.items()}
    if labels:
        menu(label, labels, chosen, on_change, **options)


def batch_menu(
    label: str,
    diagnosis: Diagnosis,
    position: int,
    on_change: Callable[[int], None],
    **options: Any,
) -> None:
    """Draw a menu of a file's batches and policies, with their verdicts, if it has several."""
    results = diagnosis.results
    if len(results) < 2:
        return
    near = range(max(position - _MOST_BATCHES, 0), min(position + _MOST_BATCHES, len(results)))
    faulty = set(diagnosis.faulty[:_MOST_BATCHES])
    names = {
        index: f"{mark(result)} {result.label}: {result.verdict}".replace("`", "")
        for index, result in enumerate(results)
        if index in near or result in faulty
    }
    session.synced_widget(
        st.selectbox,
        label,
        position,
        on_change,
        options=list(names),
        format_func=names.get,
        **options,
    )
