"""What a note is pinned to: in words, and as a marker on the timeline."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from batchviz.checks import Finding
from batchviz.diagnosis import Diagnosis, Result
from batchviz.figures import Focus, NoteMarker, focus_on
from batchviz.model import DEFAULT_POLICY
from batchviz.model.notes import Note, Pin
from batchviz.model.words import code, listed
from batchviz.present.view_params import settings_param
from batchviz.settings import SLICING


def describe_pin(pin: Pin, diagnosis: Diagnosis) -> str:
    """Return what a note is about, such as "steps 4–7 of batch 2"."""
    place = ""
    if pin.kind == "finding":
        place = " in ".join(code(name) for name in (pin.code, pin.column) if name)
    elif (response := pinned_response(pin, diagnosis)) is not None:
        place = f"response {response:,}"
    elif pin.kind != "batch":
        noun = "slice" if pin.kind == "slice" else "step"
        start, stop = pin_range(pin)
        place = f"{noun} {start:,}" if stop == start + 1 else f"{noun}s {start:,}–{stop - 1:,}"
    if len(diagnosis.results) == 1:
        return place or "the whole batch"
    batch = f"batch {pin.batch}"
    if pin.policy not in (None, DEFAULT_POLICY):
        batch += f", policy {code(pin.policy)}"
    return f"{place} of {batch}" if place else batch


def pinned_response(pin: Pin, diagnosis: Diagnosis) -> int | None:
    """Return the response that a pin is on: in a language model's batch, the one with its rows."""
    batch = next((each.batch for each in diagnosis.results if is_pinned_to(pin, each)), None)
    if pin.kind != "steps" or not pin.rows or batch is None or not batch.responses:
        return None
    spans = batch.responses.spans
    found = np.flatnonzero((spans.start == pin.rows[0]) & (spans.stop == pin.rows[1]))
    return int(found[0]) if len(found) else None


def pinned_settings(pin: Pin) -> dict[str, Any] | None:
    """Return the settings that a note was written under; `None` if its pin does not say."""
    given, slicing = _parsed(pin.given), _parsed(pin.settings)
    if slicing is None:
        return given
    return {name: value for name, value in (given or {}).items() if name not in SLICING} | slicing


def describe_settings(pin: Pin) -> str:
    """Return those settings of a note that are one word or number, such as "size 128"."""
    settings = (pinned_settings(pin) or {}).items()
    short = [(name, value) for name, value in settings if isinstance(value, str | int | float)]
    return listed(f"{name.rstrip('_')} {value}" for name, value in short)


def _parsed(text: str | None) -> dict[str, Any] | None:
    try:
        settings = json.loads(text or "null")
    except (ValueError, RecursionError):
        return None
    return settings if isinstance(settings, dict) else None


def pin_range(pin: Pin) -> tuple[int, int]:
    """Return `[start, stop)` of a pin's steps or slices, which holds at least one."""
    start = pin.start or 0
    return start, max(pin.stop or 0, start + 1)


def is_pinned_to(pin: Pin, result: Result) -> bool:
    """Return whether a pin is on this batch and policy."""
    return pin.batch == result.batch.index and pin.policy in (None, result.batch.policy)


def slicing_param(result: Result) -> str:
    """Return the slicing settings as a pin stores them, for they give a slice its number."""
    settings = result.settings.to_dict()
    return settings_param({name: value for name, value in settings.items() if name in SLICING})


def pinned_finding(pin: Pin, result: Result) -> Finding | None:
    """Return the finding that a pin names, if the result has it."""
    named = (each for each in result.findings if (each.code, each.column) == (pin.code, pin.column))
    return next(named, None)


def finding_focus(pin: Pin, result: Result) -> Focus:
    """Return the focus on the finding that a pin names; the whole batch if there is none."""
    finding = pinned_finding(pin, result)
    return focus_on(result, finding) if finding else Focus()


def note_markers(result: Result, notes: Iterable[Note]) -> list[NoteMarker]:
    """Return a marker for each open note on this batch."""
    return [
        _marker(note, result)
        for note in notes
        if not note.resolved and is_pinned_to(note.pin, result)
    ]


def _marker(note: Note, result: Result) -> NoteMarker:
    """Return a note's marker. One on a slice of another slicing marks the whole batch."""
    pin, text = note.pin, f"{note.author}: {note.text}"
    if pin.kind == "steps":
        return NoteMarker(text, "step", *pin_range(pin))
    if pin.kind == "slice" and pin.settings in (None, slicing_param(result)):
        return NoteMarker(text, "slice", *pin_range(pin))
    focus = finding_focus(pin, result)
    if focus.slice is not None:
        return NoteMarker(text, "slice", focus.slice, focus.slice + 1)
    if focus.step is not None:
        return NoteMarker(text, "step", focus.step, focus.step + 1)
    return NoteMarker(text)
