"""A view together with its diagnosis: what every piece of a page is handed."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import streamlit as st

from batchviz.diagnosis import Diagnosis, Result, Settings
from batchviz.diagnosis.from_lengths import diagnose_lengths
from batchviz.figures import Focus, opening
from batchviz.model import BatchvizError, SettingsError
from batchviz.planning import usual_slicing
from batchviz.present.view_params import Params, focus_params, settings_param
from batchviz.ui.state import session
from batchviz.ui.state.view import View
from batchviz.ui.templating import show
from batchviz.workspace import Entry, State, current

# Shared by all visitors; a few suffice for going back and forth between two inputs.
_diagnose_lengths = lru_cache(maxsize=4)(diagnose_lengths)
# A small file is read in this time, and is spared the flash of a progress bar.
_PATIENCE_SECONDS = 0.6


@dataclass(frozen=True)
class Scene:
    """One batch as one visitor sees it.

    Attributes:
        entry: `None` for typed lengths.
    """

    view: View
    entry: Entry | None
    diagnosis: Diagnosis

    @cached_property
    def position(self) -> int:
        """Which of the diagnosis's results is shown."""
        results, wanted = self.diagnosis.results, self.view.batch
        if wanted is None or wanted >= len(results):
            return results.index(self.diagnosis.worst)
        return wanted

    @property
    def result(self) -> Result:
        """The batch, with its plan and findings."""
        return self.diagnosis.results[self.position]

    @cached_property
    def focus(self) -> Focus:
        """What is in view and selected."""
        return self.view.focus.fitted(self.result) if self.view.focus else opening(self.result)

    def focused(self, focus: Focus) -> "Scene":
        """Return the scene with another focus. The visitor's view stays as it is."""
        return replace(self, view=replace(self.view, focus=focus))

    def link(self, focus: Focus, **more: str) -> Params:
        """Return the parameters that lead to another focus on this batch."""
        return {"batch": str(self.position), **focus_params(focus), **more}

    def look(self, focus: Focus) -> None:
        """Move to another focus."""
        session.follow_link(self.link(focus))

    def with_changes(self, **changes: Any) -> Params:
        """Return the parameters that change some settings; `None` unsets one."""
        given = self.diagnosis.settings.to_dict() | changes
        return {"batch": str(self.position), "settings": settings_param(given), "slice": ""}

    def change(self, **changes: Any) -> None:
        """Change some settings, for this visitor alone."""
        session.follow_link(self.with_changes(**changes))


def current_scene(*, sliced: bool = False) -> Scene | None:
    """Return the visitor's scene, or else draw why it cannot be shown and return `None`.

    Settings that do not fit the batch are taken back, with a message.

    Args:
        sliced: Whether to assume the usual slicing rule where none is known.
    """
    view = session.view()
    if not view.entry and not view.seq_lens:
        return None
    entry = current().wait(view.entry, _PATIENCE_SECONDS) if view.entry else None
    if entry and entry.state is State.DECODING:
        show("states", "reading", entry)
        return None
    try:
        with st.spinner("Running the checks"):
            scene = _scene(_as_sent(view, entry), entry, sliced)
    except BatchvizError as error:
        valid = st.session_state.pop("last_valid_settings", {}).get((view.entry, view.seq_lens))
        if valid not in (None, view.settings):
            show("states", "problems", [f"{error} Nothing was changed."])
            session.go(replace(view, settings=valid))
            return current_scene(sliced=sliced)
        is_ready = entry and not entry.removed and entry.state is State.READY
        if isinstance(error, SettingsError) or (is_ready and view.settings):
            undo = {"settings" if view.entry else "seq_lens": ""}
            show("states", "wrong_setting", str(error), undo)
        else:
            show("states", "unavailable", entry, str(error))
    else:
        st.session_state.last_valid_settings = {(view.entry, view.seq_lens): view.settings}
        session.note_responses(scene.result.batch.responses is not None)
        return scene
    return None


def _scene(view: View, entry: Entry | None, sliced: bool) -> Scene:
    def diagnosis(settings: Settings | None) -> Diagnosis:
        if view.entry:
            return current().diagnosis(view.entry, settings)
        return _diagnose_lengths(view.seq_lens, settings or Settings())

    scene = Scene(view, entry, diagnosis(view.given_settings()))
    if scene.result.plan or not sliced:
        return scene
    usual = usual_slicing(scene.result.batch, scene.diagnosis.settings)
    if not scene.result.settings.rule:
        # A size alone implies the usual rule, and the result and its report then say so.
        usual = replace(usual, rule=None)
    return Scene(replace(view, batch=scene.position), entry, diagnosis(usual))


def _as_sent(view: View, entry: Entry | None) -> View:
    """Return the view; for a report that has just been opened, the one that its sender had."""
    if not entry or view != View(entry=view.entry, run=view.run):
        return view
    report = current().diagnosis(entry.id).report
    sent = report.view if report else {}
    patch: Params = {key: sent[key] for key in ("batch", "rows", "step", "slice") if key in sent}
    if patch:
        session.follow_link(patch)
    return session.view()
