"""What changed between another batch and the open one."""

from dataclasses import replace
from itertools import chain

import streamlit as st

from batchviz.diagnosis import Diagnosis
from batchviz.diagnosis.compare import compare, uncompared_columns
from batchviz.figures import Focus, timeline
from batchviz.figures.charts import length_histogram
from batchviz.figures.histograms import histograms_before_and_after
from batchviz.model import BatchvizError, SettingsError
from batchviz.model.words import printable
from batchviz.runs.trends import trends_of
from batchviz.ui.state import session
from batchviz.ui.state.scene import Scene
from batchviz.ui.state.view import View
from batchviz.ui.templating import show
from batchviz.ui.tokens import responses
from batchviz.ui.widgets import components, menus
from batchviz.workspace import Entry, current

# Past this many, nearly every column has changed, and the rest tell nothing new.
_MOST_CHANGES = 150
# A search with more matches than this needs another word.
_MOST_MATCHES = 100


def choose_earlier(scene: Scene) -> Scene | None:
    """Draw the menus for the batch to compare with, and return that batch if there is one."""
    view = scene.view
    other = view.other or _likely_earlier(scene)
    earlier, problem = None, "Open or drop a second batch, and choose it here."
    try:
        earlier = _scene_of(other, scene) if other else None
    except BatchvizError as error:
        problem = str(error)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="comparing"):
        menu_place = st.container(width=480)
        search = st.text_input(
            "Find a batch to compare with",
            key="compare search",
            placeholder="Find any batch",
            icon=":material/search:",
            label_visibility="collapsed",
            width=220,
        )
        with menu_place:
            menus.entry_menu(
                "Compare with",
                _candidates(scene, search),
                other,
                lambda chosen: session.go(replace(view, other=chosen, other_batch=None)),
            )
        if earlier:
            menus.batch_menu(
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
    """Draw the differences, largest first, and what was not compared."""
    with st.spinner("Comparing the batches"):
        found = compare(earlier.result, scene.result)
        uncompared = uncompared_columns(earlier.result, scene.result)
    show("compare", "changes", found, _MOST_CHANGES, _name(earlier), _name(scene))
    columns = earlier.result.batch.columns
    moved = [change.dimension for change in found if change.dimension]
    if moved:
        components.chart(histograms_before_and_after(moved, columns), "histograms")
    show("compare", "not_compared", uncompared, earlier.result, scene.result)


def trends(earlier: Scene, scene: Scene) -> None:
    """Draw what Live's trends are at both batches, if each is a file of its own."""
    before, after = (current().entries.trends_of(each.view.entry) for each in (earlier, scene))
    rows = [
        (trend, line, before[line][trend.key], measures[trend.key])
        for line, measures in after.items()
        for trend in trends_of(measures.keys() & before.get(line, {}).keys())
    ]
    if rows and earlier.view.entry != scene.view.entry:
        show("compare", "trends", rows)


def timelines(earlier: Scene, scene: Scene) -> None:
    """Draw both timelines, which zoom together, and both distributions of `seq_lens`."""
    if earlier.result.batch.responses and scene.result.batch.responses:
        _responses(earlier, scene)
        return
    focus = Focus(scene.view.focus.window if scene.view.focus else None)
    for when, each in (("Before", earlier), ("After", scene)):
        show("header", "caption", when, f"{_name(each)} · {each.result.verdict}")
        figure = timeline(each.result, focus)
        components.chart(figure, when, zoom=lambda rows: scene.look(Focus(tuple(rows))))
    before, after = (each.result.batch.sequences for each in (earlier, scene))
    if before and after:
        show("header", "caption", "seq_lens", "")
        components.chart(length_histogram({"before": before, "after": after}), "lengths")


def _responses(earlier: Scene, scene: Scene) -> None:
    """Draw the numbers and the rows of two batches of a language model."""
    for when, each in (("Before", earlier), ("After", scene)):
        show("header", "caption", when, f"{_name(each)} · {each.result.verdict}")
        responses.glance(each)


def _candidates(scene: Scene, search: str) -> list[Entry]:
    """Return the entries that match a search; with none, the latest of this run and of all."""
    entries = current().entries
    if search.strip():
        return entries.page(search=search, limit=_MOST_MATCHES)
    of_this_run = entries.page(scene.entry.run, limit=menus.RECENT) if scene.entry else []
    in_no_run = entries.page("", limit=menus.RECENT)
    return [*of_this_run, *in_no_run, *entries.page(limit=menus.RECENT)]


def _name(scene: Scene) -> str:
    name = printable(scene.entry.title if scene.entry else scene.diagnosis.name)
    label = scene.result.label.replace("`", "")
    label = label[0].lower() + label[1:]
    return f"{name}, {label}" if len(scene.diagnosis.results) > 1 else name


def _scene_of(entry_id: str, scene: Scene) -> Scene:
    view, is_same = scene.view, entry_id == scene.view.entry
    diagnosis = scene.diagnosis if is_same else _under_same_settings(entry_id, view)
    position = view.other_batch
    if position is None:
        position = _sibling(scene) if is_same else _same_policy(diagnosis, scene)
    return Scene(View(entry_id, batch=position), current().entries.get(entry_id), diagnosis)


def _under_same_settings(entry_id: str, view: View) -> Diagnosis:
    """Return another entry's diagnosis under the visitor's settings, or its own if they misfit.

    Otherwise a finding would be gained or lost just because one side alone was given a rule.
    """
    try:
        return current().diagnosis(entry_id, view.given_settings())
    except SettingsError as error:
        show("states", "problems", [f"The other batch is shown without your settings. {error}"])
        return current().diagnosis(entry_id)


def _likely_earlier(scene: Scene) -> str:
    """Return the id of this entry if it has another batch of this policy, else of a likely one."""
    if scene.entry and _sibling(scene) is not None:
        return scene.entry.id
    other = current().entries.baseline(scene.entry)
    return other.id if other else ""


def _sibling(scene: Scene) -> int | None:
    """Return the position of the file's previous batch of the same policy, or else of its next."""
    results, here, policy = scene.diagnosis.results, scene.position, scene.result.batch.policy
    positions = chain(range(here - 1, -1, -1), range(here + 1, len(results)))
    return next((i for i in positions if results[i].batch.policy == policy), None)


def _same_policy(diagnosis: Diagnosis, scene: Scene) -> int | None:
    """Return the position of the scene's policy in a diagnosis that has several policies."""
    policies = [batch.policy for batch in diagnosis.batches]
    policy = scene.result.batch.policy
    return policies.index(policy) if len(set(policies)) > 1 and policy in policies else None
