"""Notes: writing them, their threads, and their places on the timeline."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import streamlit as st

from batchviz.figures import Flag, Focus, focus_on, timeline
from batchviz.figures.tracks import tracks_of
from batchviz.model.tree import members
from batchviz.ui import components
from batchviz.ui.markup import show
from batchviz.ui.scene import Scene
from batchviz.ui.view import Params, settings_text
from batchviz.workspace import Note, Pin, WorkspaceError, current
from batchviz.workspace.notes import MAX_AUTHOR, MAX_TEXT

_MOST_THREADS = 60


def on(scene: Scene) -> list[Note]:
    """The notes on the scene's entry."""
    return current().notes.on(scene.entry.id) if scene.entry else []


def noted_timeline(scene: Scene) -> None:
    """The timeline, with the open notes on it."""
    flags = [flag for note in on(scene) if not note.resolved and (flag := _flag(scene, note))]
    components.steered(scene, timeline(scene.result, scene.focus, flags))


def composer(scene: Scene) -> None:
    """The form for a new note."""
    if not (entry := scene.entry):
        return
    pins = _pins(scene)

    def add() -> None:
        pin = pins.get(st.session_state["pin"], next(iter(pins.values())))
        _write(lambda author, text: current().notes.add(entry.id, author, text, pin), "note")

    with st.container(horizontal=True):
        st.text_input(
            "Your name",
            key="author",
            max_chars=MAX_AUTHOR,
            placeholder="Anonymous",
            persist_state="session",
            width=170,
        )
        st.selectbox("Pin it to", list(pins), key="pin")
    with st.form("new note", clear_on_submit=True, border=False):
        st.text_area(
            "Note",
            key="note",
            max_chars=MAX_TEXT,
            height=68,
            label_visibility="collapsed",
            placeholder="What did you see?",
        )
        st.form_submit_button("Add note", type="primary", on_click=add)


def threads(scene: Scene) -> None:
    """The notes with their replies: open ones first, then the newest. A report's come last."""
    for note in sorted(on(scene), key=lambda note: (note.resolved, -note.id))[:_MOST_THREADS]:
        with st.container(border=True):
            show("share", "thread", note, _pin_words(note.pin), _link(scene, note))
            _answers(note)
    if sent := scene.result.batch.context.get("notes"):
        show("share", "sent_notes", [members(note) for note in sent[:_MOST_THREADS]])


def _answers(note: Note) -> None:
    notes, key = current().notes, f"reply {note.id}"
    with (
        st.form(f"answer {note.id}", clear_on_submit=True, border=False),
        st.container(horizontal=True, gap="xsmall"),
    ):
        st.text_input("Reply", key=key, placeholder="Reply", label_visibility="collapsed")
        st.form_submit_button(
            "Reply",
            on_click=_write,
            args=(lambda author, text: notes.reply(note.id, author, text), key),
        )
        st.form_submit_button(
            "Reopen" if note.resolved else "Resolve",
            on_click=notes.resolve,
            args=(note.id, not note.resolved),
        )


def _write(store: Callable[[str, str], int], key: str) -> None:
    try:
        store(st.session_state.get("author", ""), st.session_state[key])
    except WorkspaceError as error:
        st.toast(str(error))


def _pins(scene: Scene) -> dict[str, Pin]:
    """What a note could be about, the most particular first."""
    result, focus = scene.result, scene.focus
    batch, pins = result.batch, []

    def pin(**what: object) -> None:
        pins.append(Pin(batch=batch.index, policy=batch.policy, **what))  # type: ignore[arg-type]

    if focus.slice is not None:
        settings = settings_text(result.settings.to_dict())
        pin(kind="slice", start=focus.slice, stop=focus.slice + 1, settings=settings)
    if focus.step is not None:
        pin(kind="steps", start=focus.step, stop=focus.step + 1)
    pin(kind="batch")
    first, stop = tracks_of(result).rows.steps_before(np.array(focus.window)).tolist()
    if first < stop:
        pin(kind="steps", start=first, stop=stop)
    for finding in result.findings:
        pin(kind="finding", code=finding.code, column=finding.column)
    return {_pin_words(each).replace("`", ""): each for each in pins}


def _pin_words(pin: Pin) -> str:
    start, last = pin.start or 0, (pin.stop or 1) - 1
    return {
        "batch": "the whole batch",
        "finding": f"finding {pin.code}" + (f" in {pin.column}" if pin.column else ""),
        "slice": f"slice {start:,}",
        "steps": f"steps {start:,}–{last:,}" if last > start else f"step {start:,}",
    }[pin.kind]


def _position(scene: Scene, pin: Pin) -> int | None:
    for position, batch in enumerate(scene.diagnosis.batches):
        if batch.index == pin.batch and pin.policy in (None, batch.policy):
            return position
    return None


def _finding_focus(scene: Scene, pin: Pin) -> Focus:
    found = (f for f in scene.result.findings if (f.code, f.column) == (pin.code, pin.column))
    with suppress(StopIteration):
        return focus_on(scene.result, next(found))
    return Focus()


def _flag(scene: Scene, note: Note) -> Flag | None:
    """Where a note lies. One on a slice of another slicing is shown as on the whole batch."""
    pin, text = note.pin, f"{note.author}: {note.text}"
    if pin.batch != scene.result.batch.index or pin.policy not in (None, scene.result.batch.policy):
        return None
    if pin.kind == "steps":
        return Flag(text, "step", pin.start or 0, pin.stop or 0)
    if pin.kind == "slice" and pin.settings == settings_text(scene.result.settings.to_dict()):
        return Flag(text, "slice", pin.start or 0, pin.stop or 0)
    focus = _finding_focus(scene, pin)
    for unit, index in (("slice", focus.slice), ("step", focus.step)):
        if index is not None:
            return Flag(text, unit, index, index + 1)
    return Flag(text)


def _link(scene: Scene, note: Note) -> Params | None:
    """The view that a note was written about."""
    pin = note.pin
    if (position := _position(scene, pin)) is None:
        return None
    result, more = scene.diagnosis.results[position], {"batch": str(position)}
    if pin.kind == "slice":
        return scene.link(Focus(slice=pin.start), settings=pin.settings or "", **more)
    if pin.kind == "steps":
        rows = tracks_of(result).rows.of_steps(np.array([pin.start or 0, (pin.stop or 1) - 1]))
        margin = max(int(rows[1] - rows[0]) // 10, 20)
        return scene.link(
            Focus((max(int(rows[0]) - margin, 0), int(rows[1]) + margin), pin.start), **more
        )
    return scene.link(_finding_focus(scene, pin) if position == scene.position else Focus(), **more)
