"""The tables of columns and of slices, for what the visitor has in view and selected."""

from dataclasses import replace

import numpy as np
from markupsafe import Markup

from batchviz.figures.positions import positions_of
from batchviz.model import Trait
from batchviz.model.caching import weak_cache
from batchviz.present.column_table import column_table
from batchviz.present.distributions import distributions
from batchviz.present.slice_table import notable_slices, slice_table
from batchviz.ui.scene import Scene
from batchviz.ui.templating import link_attributes, show

# The tables are sent again on every zoom, so they are kept to a few screens.
_MOST_COLUMNS, _MOST_SLICES = 80, 40

_notable_slices = weak_cache(notable_slices)


def columns(scene: Scene) -> None:
    """Draw what the columns hold or, with a slice selected, how many rows it gets of each."""
    result, view = scene.result, scene.view
    is_withheld = Trait.VALUES_WITHHELD in result.batch.traits
    if scene.focus.slice is not None or is_withheld or not scene.entry:
        show("tables", "columns", column_table(result, _MOST_COLUMNS, scene.focus.slice))
        return
    table, rows = distributions(result, view.unfolded), result.batch.row_count
    show("distributions", "columns", table, rows, link_attributes, view.unfolded, view.dimension)


def slices(scene: Scene) -> None:
    """Draw the slices in view or, if those are too many, the ends and the first of each fault."""
    result, focus = scene.result, scene.focus
    in_view = positions_of(result).slices.within(focus.rows, _MOST_SLICES)
    numbers = _notable_slices(result) if in_view is None else np.unique(in_view.index).tolist()

    def link(number: int) -> Markup:
        selected = replace(focus, step=None, slice=number).revealing(result)
        return link_attributes(scene.link(selected))

    rows = slice_table(result, numbers)
    show("slices", "table", result.plan, rows, in_view is not None, focus.slice, link)
