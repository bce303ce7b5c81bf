"""A run's batches as they arrive."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import lru_cache

import streamlit as st

from batchviz.runs.curves import RunCurves
from batchviz.ui.history import trends
from batchviz.ui.state import session
from batchviz.ui.state.scene import Scene
from batchviz.ui.state.view import View
from batchviz.ui.templating import show
from batchviz.ui.widgets import menus
from batchviz.workspace import Entry, RunSummary, Workspace, current

# As many as a menu and two rows of chips can show legibly.
_MOST_RUNS, _MOST_CHIPS = 200, 48
# The curves of this many batches are worked out in a fraction of a second.
_MOST_POINTS = 20_000
# A run that has sent nothing for longer than a slow training iteration is taken to have ended.
_QUIET_SECONDS = 120


@dataclass(frozen=True)
class Feed:
    """One run at one moment; `entries` are its latest, or those around an older selected one."""

    runs: list[RunSummary]
    run: RunSummary
    entries: list[Entry]
    curves: RunCurves


def is_paused() -> bool:
    """Return whether the visitor has paused the run that they are looking at."""
    run = session.view().run
    return bool(run) and session.option("paused") == run


def feed() -> Feed | None:
    """Return the run to show, or `None` if there is none. In a pause it is the one last returned.

    A visitor who follows the run is moved to its newest batch.
    """
    workspace, view = current(), session.view()
    held = st.session_state.get("feed")
    if is_paused() and held and view.run == held.run.name:
        return held
    runs = workspace.entries.runs()
    entry = workspace.entries.get(view.entry)
    if entry and entry.run.endswith(f"/{view.run}") and all(run.name != view.run for run in runs):
        # The run's folder has got a longer name, since another has its short one.
        session.go(view := replace(view, run=entry.run))
    name = view.run or (entry.run if entry and not view.follow else "")
    if name:
        run = next((run for run in runs if run.name == name), None)
    else:
        run = _default_run(runs, held)
    if not run:
        return None
    is_in_run = entry is not None and entry.run == run.name
    if not is_in_run or (view.follow and not is_paused()):
        newest = workspace.entries.newest(run.name)
        session.go(View(entry=newest.id if newest else "", run=view.run, follow=True))
    entries = workspace.entries.latest(run.name, _MOST_CHIPS)
    is_selected = entry and entry.id == session.view().entry
    if entry and is_selected and all(each.id != entry.id for each in entries):
        entries = workspace.entries.around(entry, _MOST_CHIPS // 2)
    st.session_state.feed = Feed(runs, run, entries, _curves(run.name))
    return st.session_state.feed


def controls(shown: Feed) -> None:
    """Draw the run's title and counts, the menus of runs, and the buttons."""
    run, view, paused = shown.run, session.view(), is_paused()
    names = [each.name for each in shown.runs[:_MOST_RUNS]]
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="header"):
        show("live", "title", run, shown.runs[0], paused, current().problems)
        menus.menu(
            "Run",
            {name: name for name in [*names, run.name]},
            run.name,
            lambda name: session.go(View(run=name, follow=True)),
            label_visibility="collapsed",
            width=210,
        )
        if len(shown.runs) > 1:
            others = {name: f"Against {name}" for name in names if name != run.name}
            menus.menu(
                "Compare with run",
                {"": "Against no other run"} | others,
                session.option("other_run") if session.option("other_run") in others else "",
                lambda name: _set_on_run(run, "other_run", name),
                label_visibility="collapsed",
                width=210,
            )
        first_bad = View(entry=run.first_bad or "", run=run.name)
        st.button(
            "First bad batch", disabled=not run.first_bad, on_click=session.go, args=(first_bad,)
        )
        newest = View(run=run.name, follow=True)
        st.button("Newest", disabled=view.follow or paused, on_click=session.go, args=(newest,))
        st.button(
            "Resume" if paused else "Pause",
            on_click=_set_on_run,
            args=(run, "paused", "" if paused else run.name),
        )


def history(shown: Feed) -> None:
    """Draw the trends, and a chip for each of the latest batches."""
    other_name = session.option("other_run")
    is_other = other_name != shown.run.name and any(run.name == other_name for run in shown.runs)
    other = _curves(other_name) if is_other else None
    trends.charts(
        shown.run.name, shown.curves, other_name, other if other and other.points else None
    )
    broken = {shown.curves.points[curve.broken_point or 0].id for curve in shown.curves.breakaways}
    show("live", "chips", shown.entries, session.view().entry, broken)


def batch(scene: Scene) -> None:
    """Draw the name of the batch that is shown under the trends, and the links from it."""
    compared = trends.beside_previous(scene.view.entry)
    show("live", "batch", scene.entry, scene.result.facts[1:], scene.view.follow, compared)


def waiting() -> None:
    """Draw how to send the first batch."""
    workspace = current()
    runs = workspace.entries.runs()
    folders = [folder.name for folder in workspace.followed]
    show("live", "waiting", session.view().run, folders, runs[:1], workspace.problems)


def _curves(run: str) -> RunCurves:
    workspace = current()
    return _shared_curves(workspace, run, workspace.entries.version_of(run))


@lru_cache(maxsize=4)
def _shared_curves(workspace: Workspace, run: str, version: Hashable) -> RunCurves:
    """Return a run's curves, which are worked out once a version for all visitors."""
    return RunCurves.of(workspace.entries.points(run, _MOST_POINTS))


def _default_run(runs: list[RunSummary], held: Feed | None) -> RunSummary | None:
    """Return the run to show unasked: a new one, else the one on screen for as long as it sends.

    An app that was started on folders is for their runs, and not for what was there before.
    """
    workspace = current()
    if workspace.followed:
        followed = workspace.entries.runs_in(workspace.followed)
        runs = [run for run in runs if run.name in followed or run.time > workspace.started]
    if not runs:
        return None
    if held is None:
        return runs[0]
    known = {run.name for run in held.runs}
    active = [run for run in runs if run.time > runs[0].time - _QUIET_SECONDS]
    new = [run for run in active if run.name not in known]
    on_screen = [run for run in active if run.name == held.run.name]
    return (new or on_screen or active)[0]


def _set_on_run(run: RunSummary, option: str, value: str) -> None:
    """Set an option of the page, and stay on this run even if a newer one starts."""
    session.set_options(**{option: value})
    session.go(replace(session.view(), run=run.name))
