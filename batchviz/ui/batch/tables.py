"""The table of columns, for what the visitor has in view and selected."""

from batchviz.model import Trait
from batchviz.present.column_table import column_table
from batchviz.present.distributions import distributions
from batchviz.ui.state.scene import Scene
from batchviz.ui.templating import link_attributes, show

# The table is sent again on every zoom, so it is kept to a few screens.
_MOST_COLUMNS = 80


def columns(scene: Scene) -> None:
    """Draw what the columns hold or, with a slice selected, how many rows it gets of each."""
    result, view = scene.result, scene.view
    is_withheld = Trait.VALUES_WITHHELD in result.batch.traits
    if scene.focus.slice is not None or is_withheld or not scene.entry:
        show("tables", "columns", column_table(result, _MOST_COLUMNS, scene.focus.slice))
        return
    table, rows = distributions(result, view.unfolded), result.batch.row_count
    show("distributions", "columns", table, rows, link_attributes, view.unfolded, view.dimension)
