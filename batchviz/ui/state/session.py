"""The visitor's own state. Nothing in it is shared, so one person never moves another's view."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import streamlit as st

from batchviz.ui.state.view import View

# By page, what its address holds besides the view.
_PAGE_OPTIONS = {
    "live": ("paused", "other_run"),
    "workspace": ("search", "list_run", "list_page", "list_until"),
}
# The labels that one menu remembers: many times what it lists.
_MOST_LABELS = 2000


def option(name: str) -> str:
    """Return an option of a page, such as the search; at first, as the address gives it."""
    return _options()[name]


def set_options(**values: str) -> None:
    """Change some options of a page."""
    _options().update(values)


def address(page: str) -> dict[str, str]:
    """Return the parameters of a link to what the visitor sees on a page."""
    names = _PAGE_OPTIONS.get(page, ())
    return view().params | {name: option(name) for name in names if option(name)}


def go_to_address(page: str, params: Mapping[str, str]) -> None:
    """Go to what `address` gave for a page, as for another visitor."""
    set_options(**{name: params.get(name, "") for name in _PAGE_OPTIONS.get(page, ())})
    go(View.from_params(params), page)


def _options() -> dict[str, str]:
    if "options" not in st.session_state:
        names = [name for names in _PAGE_OPTIONS.values() for name in names]
        st.session_state.options = {name: st.query_params.get(name, "") for name in names}
    return st.session_state.options


def view() -> View:
    """Return the current view; at first, the one in the address."""
    if "view" not in st.session_state:
        st.session_state.view = View.from_params(st.query_params.to_dict())
    return st.session_state.view


def go(to: View, page: str | None = None) -> None:
    """Make a view the current one, on another page if one is named."""
    left = view()
    if left.entry != to.entry and not left.follow:
        st.session_state.setdefault("last_views", {})[left.entry] = left
    st.session_state.view = to
    if page:
        st.session_state.next_page = page


def return_to(entry_id: str) -> None:
    """Open an entry as the visitor last saw it."""
    go(_last_view_of(entry_id))


def follow_link(patch: Mapping[str, str]) -> None:
    """Change the parameters that a link inside the app names, and maybe the page."""
    start, names = view(), _PAGE_OPTIONS.get(patch.get("page", ""), ())
    set_options(**{name: patch[name] for name in names if name in patch})
    if (entry := patch.get("entry")) and entry != start.entry:
        start = replace(_last_view_of(entry), run=start.run)
    go(start.patched(patch), patch.get("page"))


def count_changes(name: str, value: object) -> int:
    """Return how often the value given under this name has changed, this time included.

    A widget with that number in its key starts afresh on each change, even on a change back.
    """
    count, last = st.session_state.get(f"changes of {name}", (0, value))
    if value != last:
        count += 1
    st.session_state[f"changes of {name}"] = count, value
    return count


def note_visit(page: str) -> None:
    """Record which page and entry the visitor is on."""
    st.session_state.visit = count_changes("place", (page, view().entry, view().seq_lens))
    if page != "workspace":  # Its list is held still only while the visitor is on it.
        set_options(list_until="")


def note_responses(has_responses: bool) -> None:
    """Record whether the batch that is open is a language model's."""
    st.session_state.entry_with_responses = view().entry if has_responses else None


def is_on_responses() -> bool:
    """Return whether the batch that is open was a language model's when it was last shown."""
    return st.session_state.get("entry_with_responses") == view().entry


def visit_number() -> int:
    """Return a number that grows whenever the visitor turns to another page or entry."""
    return st.session_state.get("visit", 0)


def _last_view_of(entry_id: str) -> View:
    return st.session_state.get("last_views", {}).get(entry_id, View(entry=entry_id))


def synced_widget(
    widget: Callable[..., Any],
    label: str,
    value: Any,
    on_change: Callable[[Any], None],
    **options: Any,
) -> None:
    """Draw a widget that shows a value of the view, and hands a new one to `on_change`."""
    state, name = st.session_state, options.pop("key", label)
    choices = list(options.get("options", ()))
    if widget is st.selectbox and value not in choices:
        value = None
    text = options.get("format_func", str)(value) if value is not None else ""
    labelled = _remember_labels(name, choices, options.get("format_func", str))

    def changed(key: str) -> None:
        picked = sent = state[key]
        # A browser sends a choice by its label. Streamlit hands on one that the menu no longer has.
        if choices and isinstance(picked, str) and picked not in choices:
            is_typed = options.get("accept_new_options", False)
            picked = labelled.get(picked, picked if is_typed else value)
        # A browser goes on sending a replaced widget's value, which Streamlit takes for a change.
        if picked != value:
            on_change(picked)
        state[f"handled {name}"] = key, sent

    was_drawn = f"serial {name}" in state
    serial, old_value, old_text = state.get(f"serial {name}", (0, value, text))
    key = f"{name} {serial}"
    held = state.get(key, old_value)  # A browser may remember what Streamlit has forgotten.
    if was_drawn and held != value == old_value and state.get(f"handled {name}") != (key, held):
        # The browser's next message has cut the callback short, and Streamlit never repeats one.
        changed(key)
        st.rerun()
    # When the view moves by itself, the widget is made anew: a browser that still holds the old
    # value would otherwise send it back, as if the visitor had just chosen it.
    if held != value or (value == old_value and text != old_text):
        serial += 1
    state[f"serial {name}"] = serial, value, text
    key = f"{name} {serial}"
    # The value is the widget's default, and not put in the state, which is sent only once. If that
    # run is cut short, the browser falls back on the default and reports it as a choice.
    if widget is st.selectbox:
        options["index"] = None if value is None else choices.index(value)
    else:
        options["default" if widget is st.multiselect else "value"] = value
    widget(label, key=key, on_change=changed, args=(key,), **options)


def _remember_labels(menu: str, choices: list[Any], label: Callable[[Any], str]) -> dict[str, Any]:
    """Return the choice for each label that a menu has shown lately, these included."""
    labelled = st.session_state.setdefault(f"labels of {menu}", {})
    labelled.update((label(choice), choice) for choice in choices)
    for oldest in list(labelled)[:-_MOST_LABELS]:
        del labelled[oldest]
    return labelled
