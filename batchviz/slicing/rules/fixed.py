"""Back-to-back windows of rows, in the order in which they are stored."""

import numpy as np

from batchviz.slicing.cuts import Cuts
from batchviz.slicing.geometry import Geometry
from batchviz.slicing.parameters import SIZE, Switch
from batchviz.slicing.rule import Rule
from batchviz.slicing.windows import back_to_back, cut_rows


def cut(geometry: Geometry, size: int, single_row_ok: bool = False) -> Cuts:
    """Return windows of `size` rows, the last of which may be short.

    Args:
        single_row_ok: The trainer does not normalise the advantage of a lone row, as
            Stable-Baselines3's PPO does not. It changes no window; the audit reads it.
    """
    start, stop = back_to_back(geometry.extent, size)
    return cut_rows(geometry, start, np.minimum(stop, geometry.extent))


RULE = Rule(
    "fixed",
    "In order",
    cut,
    parameters=(SIZE, Switch("single_row_ok", False)),
    noun="minibatch",
    cuts_first_axis=True,
    setting="minibatch_size",
)
