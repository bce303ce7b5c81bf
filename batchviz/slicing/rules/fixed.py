"""Back-to-back windows of rows, in the order in which they are stored."""

import numpy as np

from batchviz.slicing.cuts import Cuts
from batchviz.slicing.geometry import Geometry
from batchviz.slicing.parameters import SIZE, SingleRowOk
from batchviz.slicing.rule import Rule
from batchviz.slicing.windows import back_to_back, cut_rows


def cut(geometry: Geometry, size: int) -> Cuts:
    """Return windows of `size` rows, the last of which may be short."""
    start, stop = back_to_back(geometry.extent, size)
    return cut_rows(geometry, start, np.minimum(stop, geometry.extent))


RULE = Rule(
    "fixed",
    "In order",
    cut,
    parameters=(SIZE, SingleRowOk(False)),
    noun="minibatch",
    cuts_first_axis=True,
    setting="minibatch_size",
)
