"""The Episodes page: the table, and the selected episode with its images and curves."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import streamlit as st
from markupsafe import Markup

from batchviz.figures import Focus
from batchviz.figures.episode_curves import episode_curves
from batchviz.figures.maps import usual_dimension
from batchviz.model import Batch, Column, Role, Trait
from batchviz.model.caching import weak_cache_by_key
from batchviz.model.digits import spelled_apart
from batchviz.model.dimensions import Dimension, dimension_count, is_pooled
from batchviz.model.outcomes import Outcomes, outcomes_of
from batchviz.model.schema import Order
from batchviz.model.tracks import has_episodes
from batchviz.model.words import printable
from batchviz.present.episode_table import episode_page, summary
from batchviz.ui.batch import maps
from batchviz.ui.batch.images import data_url, describe_stack, is_image
from batchviz.ui.state.scene import Scene
from batchviz.ui.templating import link_attributes, show
from batchviz.ui.widgets import components

# The player is sent this many steps at a time: a few seconds' worth, and under 300 kB a camera.
_CLIP_STEPS = 64
# As many cameras as fit side by side.
_MOST_CAMERAS = 2
_CURVES = (Role.REWARD, Role.VALUE, Role.ADVANTAGE, Role.ACTION)


@dataclass(frozen=True)
class Selection:
    """An episode, and a time in it."""

    outcomes: Outcomes
    episode: int
    time: int

    @classmethod
    def of(cls, scene: Scene) -> "Selection":
        """Return the episode of the selected step, or else the table's first."""
        outcomes, view = outcomes_of(scene.result.batch), scene.view
        step = scene.focus.step
        if step is None or (view.sort and not view.focus):
            return cls(outcomes, int(outcomes.ordered(view.sort)[0]), 0)
        return cls(outcomes, *outcomes.tracks.place(step))

    @property
    def length(self) -> int:
        """How many steps the episode has."""
        return int(self.outcomes.lengths[self.episode])

    def steps_at(self, times: np.ndarray) -> np.ndarray:
        """Return the episode's steps at these times, or at the nearest times that it has."""
        tracks = self.outcomes.tracks
        return tracks.steps_in(self.episode * tracks.width + times.clip(0, self.length - 1))


def can_show(scene: Scene) -> bool:
    """Return whether the batch has episodes. If it has none, say why."""
    batch = scene.result.batch
    if has_episodes(batch):
        return True
    if not batch.steps:
        reason = "This batch has no steps."
    elif Trait.TOKENS in batch.traits:
        reason = "A batch of tokens has responses in place of episodes."
    elif batch.schema.order is Order.SHUFFLED:
        reason = "These rows are shuffled and have no episode ids, so they make up no episodes."
    else:
        reason = (
            "Nothing in this batch says where episodes end. If a column holds done flags or "
            "episode ids, give it that role under “Read as” on the Overview."
        )
    show("states", "hint", reason)
    return False


def totals(scene: Scene) -> None:
    """Draw how the episodes end, and how their returns and lengths are spread."""
    show("episodes", "summary", summary(scene.result.batch))


def table(scene: Scene, selection: Selection) -> None:
    """Draw the page of the table that holds the selected episode."""

    def link(step: int) -> Markup:
        return link_attributes(scene.link(_focus_on(scene, step)))

    def sorting(sort: str) -> Markup:
        return link_attributes(scene.link(Focus(), sort=sort))

    page = episode_page(scene.result, scene.view.sort, selection.episode)
    show("episodes", "table", page, selection.episode, scene.view.sort or "episode", link, sorting)


def playback(scene: Scene, selection: Selection) -> None:
    """Draw the player, if the batch has images, and the curves, which move in step with it."""
    batch, cameras = scene.result.batch, _cameras(scene.result.batch)
    chosen = Dimension.named(batch, scene.view.dimension) or _first_feature(scene)
    with st.container(horizontal=True, vertical_alignment="center", key="choosing-curve"):
        show("episodes", "heading", selection.episode, selection.length)
        maps.dimension_menu(scene, "Curve", chosen)
    columns = (batch.step_column(role) for role in _CURVES)
    dimensions = [Dimension(column) for column in columns if column and dimension_count(column)]
    if chosen and chosen not in dimensions:
        dimensions.append(chosen)
    seek = partial(_seek, scene, selection)
    if cameras:
        components.player(_clip(scene, selection, cameras, dimensions), seek)
    if not dimensions:
        show("states", "hint", "There are no values to draw.")
        return
    tracks, episode = selection.outcomes.tracks, selection.episode
    figure = episode_curves(tracks, episode, selection.length, dimensions, selection.time)
    components.chart(figure, "episode-curves", pick=seek)


def at_selection(scene: Scene, selection: Selection) -> Scene:
    """Return the scene with the selection's step selected."""
    return scene.focused(_focus_on(scene, int(selection.steps_at(np.array([selection.time]))[0])))


def _focus_on(scene: Scene, step: int) -> Focus:
    return Focus(scene.focus.window, step).revealing(scene.result)


def _seek(scene: Scene, selection: Selection, time: float) -> None:
    scene.look(_focus_on(scene, int(selection.steps_at(np.array([round(time)]))[0])))


def _first_feature(scene: Scene) -> Dimension | None:
    """Return what to draw until a curve is chosen: what is at fault, or the first feature."""
    if scene.result.is_faulty:
        return usual_dimension(scene.result)
    column = scene.result.batch.step_column(Role.OBSERVATION)
    if column and dimension_count(column) and not is_pooled(column):
        return Dimension(column)
    return None


def _cameras(batch: Batch) -> list[Column]:
    """Return the columns of images, the observation's first. The next observation repeats it."""
    columns = [
        column
        for column in batch.columns.values()
        if column.map and column.is_numeric and is_image(column.cell_type.shape)
    ]
    columns = [c for c in columns if c.role in (Role.OBSERVATION, Role.INFO, None)]
    return sorted(columns, key=lambda column: column.role is not Role.OBSERVATION)[:_MOST_CAMERAS]


def _clip(
    scene: Scene, selection: Selection, cameras: list[Column], dimensions: list[Dimension]
) -> dict[str, Any]:
    """Return what `player.js` needs for the stretch of the episode that holds the selected time."""
    first = selection.time // _CLIP_STEPS * _CLIP_STEPS
    steps = selection.steps_at(np.arange(first, min(first + _CLIP_STEPS, selection.length)))
    stacks = {printable(c.path): describe_stack(c.cell_type.shape or ()) for c in cameras}
    return {
        "caption": "; ".join(f"{name}: {text}" for name, text in stacks.items() if text),
        "episode": f"{scene.view.entry} {scene.position} {selection.episode}",
        "length": selection.length,
        "time": selection.time,
        "first": first,
        "count": len(steps),
        "cameras": [[printable(c.path), _frames(c, tuple(steps))] for c in cameras],
        "readings": [[printable(d.label), spelled_apart(d.at(steps))] for d in dimensions],
    }


@weak_cache_by_key(keep=1)
def _frames(column: Column, steps: tuple[int, ...]) -> list[str]:
    """Return each step's image as an address; an empty one where the step has no image."""
    cells = (column.cell(row) for row in column.rows(np.array(steps)).tolist())
    return [data_url(cell) if is_image(np.shape(cell)) else "" for cell in cells]
