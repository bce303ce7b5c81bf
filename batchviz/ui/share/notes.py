"""Notes: writing them, their threads, and the timeline that shows them."""

from functools import partial

from markupsafe import Markup

from batchviz.figures import NoteMarker, timeline
from batchviz.present.pins import note_markers
from batchviz.ui.share import pins
from batchviz.ui.state.scene import Scene
from batchviz.ui.templating import link_attributes, show
from batchviz.ui.widgets import components
from batchviz.ui.widgets.forms import show_forms
from batchviz.workspace import Note, current
from batchviz.workspace.index.notes import MAX_AUTHOR, MAX_TEXT, pin_as_json


def notes_on(scene: Scene) -> list[Note]:
    """Return the notes on the scene's entry, oldest first. Those of a report are among them."""
    return current().notes.on(scene.entry.id) if scene.entry else []


def markers(scene: Scene) -> list[NoteMarker]:
    """Return a marker for each open note on the scene's batch."""
    return note_markers(scene.result, notes_on(scene))


def noted_timeline(scene: Scene) -> None:
    """Draw the timeline, with the open notes on it."""
    components.interactive_chart(scene, timeline(scene.result, scene.focus, markers(scene)))


def composer_and_threads(scene: Scene) -> None:
    """Draw the form for a new note, and the threads: the open ones first, the newest first."""
    if not scene.entry:
        show("states", "hint", "Notes need a stored batch; typed lengths are kept in the link.")
        return
    choices = {name: pin_as_json(pin) for name, pin in pins.choices(scene).items()}
    notes = sorted(notes_on(scene), key=lambda note: (note.resolved, -note.id))
    limits = {"author": MAX_AUTHOR, "text": MAX_TEXT}
    show_forms("notes", "notes", scene, choices, notes, partial(_link_to, scene), limits)


def _link_to(scene: Scene, note: Note) -> Markup | None:
    patch = pins.link(scene, note.pin)
    return link_attributes(patch) if patch else None
