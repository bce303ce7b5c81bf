"""Who else has the app open and on what, and following a colleague's view."""

import itertools
import time
from dataclasses import dataclass
from threading import Lock
from typing import NamedTuple

import streamlit as st
from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from batchviz.ui.state import session
from batchviz.ui.templating import show
from batchviz.workspace import current
from batchviz.workspace.index.notes import MAX_AUTHOR

# An open page reports every few seconds, even on a slow link.
_GONE_SECONDS = 15
# As many as the sidebar has room for.
_MOST_SHOWN = 8


class Place(NamedTuple):
    """A page, and the parameters of its address."""

    page: str
    params: dict[str, str]

    @property
    def chosen(self) -> "Place":
        """The place without the batch, if that moves by itself as on Live."""
        if not self.params.get("follow"):
            return self
        return Place(self.page, self.params | {"entry": ""})


@dataclass(frozen=True)
class Visitor:
    """One open tab, as the others see it.

    Attributes:
        leader: The number of the visitor whom it follows, if any.
        seen: When it last reported, by `time.monotonic`.
        session_id: Streamlit's name for its connection.
    """

    number: int
    name: str
    place: Place
    leader: int | None
    seen: float
    session_id: str

    @property
    def is_gone(self) -> bool:
        """Whether the tab was closed or reloaded, or has lost its link."""
        is_connected = runtime.get_instance().is_active_session(self.session_id)
        return not is_connected or self.seen < time.monotonic() - _GONE_SECONDS


_lock = Lock()
_visitors: dict[int, Visitor] = {}
_numbers = itertools.count(1)


def set_name(name: str) -> None:
    """Set what the others call this visitor."""
    st.session_state.name = str(name)


def follow(number: int) -> None:
    """Start to follow another visitor; with 0, stop."""
    st.session_state.leader = number or None
    st.session_state.leaders_place = None


def follow_leader(page: str) -> None:
    """Move to the leader's view if that has changed, or stop following if the visitor has moved.

    It is called before the page is drawn, when only the visitor can have changed the view.
    """
    state = st.session_state
    if not (leader := _leader()):
        return
    last, now = state.get("place"), Place(page, session.address(page))
    has_moved = last is not None and last.chosen != now.chosen
    if has_moved and state.leaders_place is not None:
        state.leader = None
    elif leader.place.chosen != state.leaders_place:
        state.leaders_place, state.place = leader.place.chosen, None
        session.go_to_address(*leader.place)


def record_place(page: str) -> None:
    """Record what the visitor sees, once the page has been drawn."""
    st.session_state.place = Place(page, session.address(page))


def is_behind() -> bool:
    """Return whether the visitor follows someone who has moved on."""
    leader = _leader()
    return leader is not None and leader.place.chosen != st.session_state.leaders_place


def colleagues() -> None:
    """Tell the others of this visitor, and draw who they are."""
    state = st.session_state
    if "visitor" not in state:
        state.visitor = next(_numbers)
    leader = _leader()
    name = state.get("name", "").strip()[:MAX_AUTHOR] or f"Guest {state.visitor}"
    with _lock:
        for gone in [each for each in _visitors.values() if each.is_gone]:
            del _visitors[gone.number]
        if state.get("place") and (context := get_script_run_ctx()):
            followed = leader.number if leader else None
            _visitors[state.visitor] = Visitor(
                state.visitor, name, state.place, followed, time.monotonic(), context.session_id
            )
        others = [each for each in _visitors.values() if each.number != state.visitor]
    shown = sorted(others, key=lambda each: (each.number != state.get("leader"), each.number))
    rows = [(each, _subject(each.place)) for each in sorted(shown[:_MOST_SHOWN], key=_number)]
    show("presence", "colleagues", rows, len(others), name, state.visitor, state.get("leader"))


def _number(visitor: Visitor) -> int:
    return visitor.number


def _leader() -> Visitor | None:
    return _visitors.get(st.session_state.get("leader") or 0)


def _subject(place: Place) -> str:
    """Return what a visitor is looking at: a run that they follow, or a batch."""
    entry = current().entries.get(place.params.get("entry", ""))
    if not entry:
        return place.params.get("run", "")
    return entry.run if place.params.get("follow") else entry.title
