"""One step beside its neighbours, and the ways to get to another."""

import numpy as np
import streamlit as st
from markupsafe import Markup

from batchviz.diagnosis.alignment import Alignment, align
from batchviz.figures.column_lanes import column_lanes
from batchviz.figures.focus import Focus, next_finding, with_a_step
from batchviz.figures.vectors import Strip, vector_strips
from batchviz.model import Batch, Column, Role, Trait
from batchviz.model.dimensions import Dimension
from batchviz.present.steps_table import MOST_NUMBERS, StepCell, findings_at, steps_table
from batchviz.ui.batch import maps
from batchviz.ui.batch.images import data_url, is_image
from batchviz.ui.state.scene import Scene
from batchviz.ui.state.session import synced_widget
from batchviz.ui.templating import link_attributes, show
from batchviz.ui.widgets import components

# An observation and the next one. The images of each column add some 25 kB to the page.
_MOST_IMAGE_COLUMNS = 2
# A few lines of tokens on either side.
_TOKENS_AROUND = 100


def on_a_step(scene: Scene) -> Scene:
    """Return the scene with a step selected, as `with_a_step` chooses it."""
    return scene.focused(with_a_step(scene.result, scene.focus))


def controls(scene: Scene) -> None:
    """Draw the step's number, the buttons to other findings, and the findings at this step."""
    result, step = scene.result, scene.focus.step or 0
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="stepping"):
        synced_widget(
            st.number_input,
            "Step",
            step,
            lambda new: scene.look(Focus(scene.focus.window, new).revealing(result)),
            step=1,
            width=200,
        )
        for label, later in (("Previous finding", False), ("Next finding", True)):
            found = next_finding(result, scene.focus, later)
            st.button(label, disabled=not found, on_click=scene.look, args=(found,))
        maps.dimension_menu(scene, "Curve", Dimension.named(result.batch, scene.view.dimension))
        show("steps", "findings_here", result, findings_at(result, step, with_padding=True))


def faults_by_column(scene: Scene) -> None:
    """Draw the faults by column and step, with the curves."""
    dimension = Dimension.named(scene.result.batch, scene.view.dimension)
    components.interactive_chart(
        scene, column_lanes(scene.result, scene.focus, dimension), "column_lanes"
    )


def values(scene: Scene) -> None:
    """Draw one vector enlarged, the tokens if it is a batch of those, and the table of steps."""
    result, step, chosen = scene.result, scene.focus.step or 0, scene.view.column
    table = steps_table(result, step)
    vectors = [c for c, row in table.rows.items() if _is_vector(row, c.path in table.blamed)]
    vectors.sort(key=lambda column: (column.path != chosen, column.path not in table.blamed))
    if vectors:
        _enlarged(table.rows[vectors[0]], step)
    if Trait.TOKENS in result.batch.traits:
        _tokens(scene, step)
    image_columns = [column for column in table.rows if is_image(column.cell_type.shape)]
    image_columns.sort(key=lambda column: column.path != chosen)
    images = {
        cell: data_url(cell.numbers)
        for column in image_columns[:_MOST_IMAGE_COLUMNS]
        for cell in table.rows[column]
        if cell.numbers is not None and is_image(cell.shape)
    }
    enlarge = {
        column: link_attributes({"column": column.path})
        for column in [*vectors[1:], *image_columns[_MOST_IMAGE_COLUMNS:]]
    }

    def link(to_step: int) -> Markup:
        return link_attributes(scene.link(Focus(scene.focus.window, to_step).revealing(result)))

    show("tables", "steps", table, link, images, enlarge)


def _is_vector(row: list[StepCell], is_blamed: bool) -> bool:
    """Return whether a column is worth a strip. An image is, if one of its entries is at fault."""
    sizes = [cell.numbers.size for cell in row if cell.numbers is not None]
    is_long = max(sizes, default=0) > (1 if is_blamed else MOST_NUMBERS)
    has_bad_entry = any(cell.blame and not cell.has_odd_shape for cell in row)
    return is_long and (has_bad_entry or not is_image(row[0].column.cell_type.shape))


def _alignment(row: list[StepCell], odd: StepCell) -> tuple[Alignment, StepCell] | None:
    """Return how an odd vector lines up with the nearest usual one, and that one's cell."""
    place = row.index(odd)
    for usual in [*reversed(row[:place]), *row[place + 1 :]]:
        if not usual.has_odd_shape:
            found = align(odd.value, usual.value)
            return (found, usual) if found.length else None
    return None


def _nearness(cell: StepCell, step: int) -> float:
    return -np.inf if cell.moment.step is None else -abs(cell.moment.step - step)


def _enlarged(row: list[StepCell], step: int) -> None:
    """Draw a column's vectors as strips, with the extra or missing entries of an odd one."""
    row = [cell for cell in row if cell.numbers is not None]
    here = max(
        row, key=lambda cell: (cell.moment.step == step, cell.has_odd_shape, _nearness(cell, step))
    )
    aligned = _alignment(row, here) if here.has_odd_shape else None
    strips = [
        Strip(
            f"<b>{cell.moment.label}</b>" if cell is here else cell.moment.label,
            np.ravel(cell.value).astype(float),
            cell.outside,
        )
        for cell in row
    ]
    show("steps", "vector", here, aligned, step)
    figure = vector_strips(strips, row.index(here), aligned[0] if aligned else None)
    components.chart(figure, "vector")


def _tokens(scene: Scene, step: int) -> None:
    """Draw the tokens around a step, in its own response, with those that the mask leaves out."""
    batch = scene.result.batch
    if not (column := _token_column(batch)) or (row := column.rows(np.array([step]))[0]) < 0:
        return
    first, stop = 0, column.row_count
    if column.row_axes == 2:
        first = row - row % column.shape[1]
        stop = first + column.shape[1]
    rows = np.arange(max(first, row - _TOKENS_AROUND), min(stop, row + _TOKENS_AROUND))
    tokens = zip(column.take(rows).ravel().tolist(), column.steps(rows).tolist(), strict=True)
    show("steps", "tokens", column, tokens, step)


def _token_column(batch: Batch) -> Column | None:
    columns = batch.columns_with(Role.ACTION, Role.OBSERVATION)
    return next((c for c in columns if c.map and c.is_numeric and c.cell_type.shape == ()), None)
