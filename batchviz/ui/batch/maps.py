"""The map with its menus, and the Overview's choice between it and the timeline."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from batchviz.figures import Focus
from batchviz.figures.maps import Area, Colouring, batch_map, dimension_named, picked_step
from batchviz.model import Batch
from batchviz.model.dimensions import Dimension, dimension_count
from batchviz.model.tracks import track_kinds, tracks_of
from batchviz.model.words import printable
from batchviz.present.pictures import first_picture
from batchviz.present.view_params import area_params
from batchviz.settings import CUTTING
from batchviz.ui.batch import slicing_controls
from batchviz.ui.share import notes
from batchviz.ui.state import session
from batchviz.ui.state.scene import Scene
from batchviz.ui.templating import show
from batchviz.ui.widgets import components

# The menu is sent again on every zoom, so it lists the first dimensions of the first columns.
# Any other can be typed into it, or picked from the table of columns.
_LISTED_DIMENSIONS, _LISTED_COLUMNS = 400, 60


def map_or_timeline(scene: Scene) -> None:
    """Draw the picture that the visitor chose, or else the one that suits the batch."""
    picture = _picture(scene)
    with _menu_row("picture"):
        if scene.result.batch.steps:
            links = {name: {"picture": name} for name in ("map", "timeline")}
            with st.container(width="content"):
                show("pictures", "switch", links, picture)
        if picture == "map":
            colouring = _menus(scene)
        else:
            slicing_controls.controls(scene)
    if picture == "map":
        interactive_map(scene, colouring)
    else:
        notes.noted_timeline(scene)


def interactive_map(scene: Scene, colouring: Colouring | None, key: str = "map") -> None:
    """Draw the map of a batch that has steps. Its zoom and clicks move the visitor's view."""
    result, area = scene.result, scene.view.area
    tracks = tracks_of(result.batch, scene.view.tracks)

    def zoom(to: Mapping[str, Any]) -> None:
        patch = area_params(Area(tuple(to["times"]), tuple(to["tracks"])))
        session.follow_link({"batch": str(scene.position), **patch})

    def pick(at: Mapping[str, Any]) -> None:
        step = picked_step(result, tracks, area, at["track"], at["time"])
        scene.look(Focus(scene.focus.window, step).revealing(result))

    figure = batch_map(result, colouring, tracks, area, scene.focus.step, notes.markers(scene))
    components.chart(figure, key, zoom=zoom, pick=pick)


def dimension_menu(scene: Scene, label: str, current: Dimension | None) -> None:
    """Draw the menu of dimensions, which sets the view's `dimension`."""
    listed = _listed_dimensions(scene.result.batch)
    if current and current not in listed:
        listed.insert(0, current)
    labels = {dimension.name: printable(dimension.label) for dimension in listed}
    session.synced_widget(
        st.selectbox,
        label,
        current.name if current else None,
        lambda name: session.follow_link({"dimension": name or ""}),
        options=list(labels),
        format_func=lambda name: labels.get(name, name),
        placeholder="any column",
        accept_new_options=True,
        width=300,
    )


def _picture(scene: Scene) -> str:
    """Return "map" or "timeline". A link to a way of slicing, a slice or rows is to the latter."""
    view = scene.view
    if not scene.result.batch.steps:
        return "timeline"
    if view.picture in ("map", "timeline"):
        return view.picture
    given = view.given_settings()
    is_cut = given and not given.to_dict().keys().isdisjoint(CUTTING)
    if not scene.entry or is_cut or (view.focus and view.focus.step is None):
        return "timeline"
    return first_picture(scene.result)


def _menu_row(name: str) -> Any:
    return st.container(horizontal=True, vertical_alignment="center", key=f"choosing-{name}")


def _menus(scene: Scene) -> Colouring | None:
    """Draw the menus for the map's colours and rows, and return the colouring in force."""
    batch = scene.result.batch
    dimension = dimension_named(scene.result, scene.view.dimension)
    if dimension:
        dimension_menu(scene, "Colour by", dimension)
    if len(kinds := track_kinds(batch)) > 1:
        session.synced_widget(
            st.selectbox,
            "Rows",
            tracks_of(batch, scene.view.tracks).kind,
            lambda kind: session.follow_link({"tracks": str(kind), "area": ""}),
            options=kinds,
            format_func=lambda kind: kind.plural,
            width=220,
        )
    return Colouring.of_dimension(dimension) if dimension else None


def _listed_dimensions(batch: Batch) -> list[Dimension]:
    columns = [column for column in batch.columns.values() if column.map][:_LISTED_COLUMNS]
    each = _LISTED_DIMENSIONS // max(len(columns), 1)
    return [
        Dimension(column, index)
        for column in columns
        for index in range(min(dimension_count(column), each))
    ]
