"""Fills in a batch's Schema: the user's word first, then the library's, the laws, names, habits.

Every decision is made here, from a bounded `Sample` of the data. `frames` builds what was decided.
"""

from batchviz.layouts.inference.axes import arrange, time_axis_of_items
from batchviz.layouts.inference.completing import completed
from batchviz.layouts.inference.doubts import doubt_about
from batchviz.layouts.inference.hints import hinted_role, is_not_per_step, is_shifted
from batchviz.layouts.inference.pipeline import infer_episodes, infer_table
from batchviz.layouts.inference.rows.ring import is_ring_counter
from batchviz.layouts.inference.time_axis import find_time_axis

__all__ = [
    "arrange",
    "completed",
    "doubt_about",
    "find_time_axis",
    "hinted_role",
    "infer_episodes",
    "infer_table",
    "is_not_per_step",
    "is_ring_counter",
    "is_shifted",
    "time_axis_of_items",
]
