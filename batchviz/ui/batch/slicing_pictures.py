"""The pictures of the Slices page: the map or the timeline, and the selected slice."""

from dataclasses import replace

import numpy as np
import streamlit as st
from markupsafe import Markup

from batchviz.figures.maps import Colouring
from batchviz.figures.maps import slices as colourings
from batchviz.figures.positions import positions_of
from batchviz.model.caching import weak_cache
from batchviz.planning.spans import plan_rows
from batchviz.present.slice_facts import slice_facts, slice_sequences
from batchviz.present.slice_table import notable_slices, slice_table
from batchviz.slicing import Gathered
from batchviz.ui.batch import maps
from batchviz.ui.share import notes
from batchviz.ui.state import session
from batchviz.ui.state.scene import Scene
from batchviz.ui.templating import link_attributes, show
from batchviz.ui.tokens import ranks
from batchviz.ui.widgets import panels

# The table and the sequences are sent again on every zoom, so they are kept to a screen or two.
_MOST_SLICES, _MOST_SEQUENCES = 40, 24
# The slices on each side of the selected one that the table lists with it.
_NEIGHBOURS = 2

_notable_slices = weak_cache(notable_slices)


def picture(scene: Scene) -> None:
    """Draw the timeline or, for slices that are lists of rows, their facts and a choice of maps."""
    if ranks.picture(scene):
        return
    result, facts = scene.result, slice_facts(scene.result)
    cuts = result.audit.plan.cuts
    if facts:
        show("slices", "facts", facts)
    if not facts or not isinstance(cuts, Gathered) or not result.batch.steps:
        notes.noted_timeline(scene)
        return
    selected = selected_slice(scene)
    labels = _picture_labels(scene, cuts, selected)
    chosen = scene.view.picture if scene.view.picture in labels else next(iter(labels))
    with st.container(horizontal=True, vertical_alignment="center", key="choosing-slices"):
        links = {label: {"picture": name} for name, label in labels.items()}
        with st.container(width="content"):
            show("pictures", "switch", links, labels[chosen])
        if result.audit.plan.is_example and chosen in ("slices", "selected", "timeline"):
            show("slices", "example")
        if chosen == "slices" and (result.audit.dropped or result.audit.repeated):
            show("slices", "blank", result.audit.plan.rule.noun)
    if chosen == "timeline":
        notes.noted_timeline(scene)
    else:
        maps.interactive_map(scene, _colouring(scene, cuts, chosen, selected or 0))


def _picture_labels(scene: Scene, cuts: Gathered, selected: int | None) -> dict[str, str]:
    """Return the label of each picture that suits the plan, by name. The first is the default."""
    audit = scene.result.audit
    plan, noun = audit.plan, audit.plan.rule.noun
    labels = {"slices": f"by {noun}", "uses": "times trained on"}
    if cuts.epochs > 1:
        labels["slices"] += ", first epoch"
    if not cuts.is_complete and plan.origin == "predicted":
        labels = {"reach": "what can be drawn", "slices": f"one {noun}"}
    elif not len(cuts.row_list):
        del labels["slices"]
    elif audit.drops_much or (audit.repeated and not audit.repetition_intended):
        labels = {"uses": labels["uses"], **labels}  # It shows the finding.
    if selected is not None and len(plan) > 1:
        labels["selected"] = f"only {noun} {selected:,}"
    if not cuts.is_scattered:
        labels["timeline"] = "timeline"
    return labels


def _colouring(scene: Scene, cuts: Gathered, name: str, selected: int) -> Colouring:
    if name == "selected":
        return colourings.by_one_slice(scene.result, cuts, selected)
    if name == "reach":
        return colourings.by_reach(scene.result)
    if name == "uses":
        return colourings.by_uses(scene.result, cuts)
    return colourings.by_slice(scene.result, cuts)


def selected_slice(scene: Scene) -> int | None:
    """Return the slice that is selected or, on a map, the first that holds the selected step."""
    focus, batch, plan = scene.focus, scene.result.batch, scene.result.audit.plan
    if focus.slice is not None or focus.step is None or not isinstance(plan.cuts, Gathered):
        return focus.slice
    rows = plan_rows(batch, plan, batch.rows.rows(np.array([focus.step])))
    if not 0 <= rows[0] < plan.cuts.geometry.extent:
        return None
    first = int(plan.cuts.first_slices(rows)[0])
    return first if first >= 0 else None


def details(scene: Scene) -> None:
    """Draw the table of slices and, beside it, the sequences of the selected or the first one."""
    if ranks.has_ranks(scene):  # That picture has all of this.
        return
    plan, index = scene.result.audit.plan, selected_slice(scene) or 0
    sequences = slice_sequences(scene.result, index, _MOST_SEQUENCES) if len(plan) else None
    if sequences is None:
        with st.container(horizontal=True):
            with panels.panel("slices"):
                _table(scene)
            panels.lengths(scene)
        return
    left, right = st.columns([5, 3])
    with left, panels.panel("slices"):
        _table(scene)
    with right:
        with panels.panel("sequences"):
            show("slices", "sequences", plan.rule.noun, index, sequences)
        panels.lengths(scene)


def _table(scene: Scene) -> None:
    """Draw the slices in view or, if those are too many, the ends and the first of each fault."""
    result, selected = scene.result, selected_slice(scene)
    plan = result.audit.plan
    in_view = None
    if not isinstance(plan.cuts, Gathered):
        in_view = positions_of(result).slices.within(scene.focus.rows, _MOST_SLICES)
    numbers = set(_notable_slices(result) if in_view is None else in_view.index.tolist())
    if in_view is None and selected is not None:
        numbers.update(
            range(len(plan))[max(selected - _NEIGHBOURS, 0) : selected + _NEIGHBOURS + 1]
        )

    def link(number: int) -> Markup:
        focus = replace(scene.focus, step=None, slice=number).revealing(result)
        return link_attributes(scene.link(focus))

    show(
        "slices",
        "table",
        plan,
        slice_table(result, sorted(numbers)),
        in_view is not None,
        selected,
        link,
    )
    if len(numbers) < len(plan):
        _number_field(scene, selected)


def _number_field(scene: Scene, selected: int | None) -> None:
    """Draw the field that selects any slice by its number."""
    plan = scene.result.audit.plan

    def select(number: int | None) -> None:
        scene.look(replace(scene.focus, step=None, slice=number).revealing(scene.result))

    with st.container(horizontal=True, vertical_alignment="center", key="choosing-number"):
        options = {"min_value": 0, "max_value": len(plan) - 1, "step": 1, "width": 240}
        session.synced_widget(st.number_input, "Go to", selected, select, **options)
