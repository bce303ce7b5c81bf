"""What changed between another batch and the open one."""

from dataclasses import replace
from functools import lru_cache

import streamlit as st

from batchviz.api.compare import compare
from batchviz.figures import Focus, timeline
from batchviz.figures.charts import length_histogram
from batchviz.model import BatchvizError
from batchviz.ui import components, pickers, session
from batchviz.ui.markup import short_name, show
from batchviz.ui.scene import Scene
from batchviz.ui.view import View
from batchviz.workspace import State, current

_MOST_CHANGES = 150
_changes = lru_cache(maxsize=2)(compare)


def choose_earlier(scene: Scene) -> Scene | None:
    """The menus for the batch to compare with, and that batch if there is one."""
    view, workspace = scene.view, current()
    other = view.other or _likely_earlier(scene)
    earlier, problem = None, "Open or drop a second batch, and choose it here."
    try:
        if other:
            diagnosis = scene.diagnosis if other == view.entry else workspace.diagnosis(other)
            position = view.other_batch
            if position is None and other == view.entry:
                position = abs(scene.position - 1) % len(diagnosis.results)
            earlier = Scene(View(other, batch=position), workspace.entries.get(other), diagnosis)
    except BatchvizError as error:
        problem = str(error)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="comparing"):
        pickers.entry_menu(
            "Compare with",
            other,
            lambda chosen: session.go(replace(view, other=chosen, other_batch=None)),
            width=480,
        )
        if earlier:
            pickers.batch_menu(
                "its batch",
                earlier.diagnosis,
                earlier.position,
                lambda position: session.go(replace(view, other=other, other_batch=position)),
                width=320,
            )
    if not earlier:
        show("states", "hint", problem)
    elif not view.other:
        session.go(replace(view, other=other))
    return earlier


def changes(earlier: Scene, scene: Scene) -> None:
    """The differences, largest first."""
    with st.spinner("Comparing every value"):
        found = _changes(earlier.result, scene.result)
    show("share", "changes", found[:_MOST_CHANGES], len(found), _name(earlier), _name(scene))


def timelines(earlier: Scene, scene: Scene) -> None:
    """Both timelines, which zoom together, and both distributions of `seq_lens`."""
    focus = Focus(scene.view.focus.window if scene.view.focus else None)
    for when, each in (("Before", earlier), ("After", scene)):
        show("stories", "caption", when, f"{_name(each)} · {each.result.verdict}")
        figure = timeline(each.result, focus)
        components.chart(figure, when, zoom=lambda rows: scene.look(Focus(tuple(rows))))
    before, after = (each.result.batch.sequences for each in (earlier, scene))
    if before and after:
        show("stories", "caption", "seq_lens", "")
        components.chart(length_histogram({"before": before, "after": after}), "lengths")


def _name(scene: Scene) -> str:
    name = short_name(scene.diagnosis.name)
    return f"{name}, batch {scene.result.batch.index}" if len(scene.diagnosis.results) > 1 else name


def _likely_earlier(scene: Scene) -> str:
    """Another batch of the same file; else the last healthy one before it, in its run if any."""
    entry = scene.entry
    if entry and len(scene.diagnosis.results) > 1:
        return entry.id
    others = [
        other
        for other in current().entries.page(entry.run or None if entry else None, limit=200)
        if other.state is State.READY and other.id != scene.view.entry
    ]
    others.sort(key=lambda other: (bool(other.severity), bool(entry and other.time > entry.time)))
    return others[0].id if others else ""
