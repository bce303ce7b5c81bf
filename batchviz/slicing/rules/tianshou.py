"""The minibatches of Tianshou's on-policy algorithms.

Mirrors `Batch.split` in `data/batch.py` of Tianshou 2.1.0, which is that of 1.2.0 too.
"""

import numpy as np

from batchviz.slicing.cuts import Failure
from batchviz.slicing.gathering.building import in_order, in_shuffle, window_edges
from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.geometry import Geometry, Ints
from batchviz.slicing.parameters import DRAW, SignedInteger, SingleRowOk, Switch
from batchviz.slicing.rule import Rule

WHOLE_BATCH = -1


def cut(
    geometry: Geometry,
    size: int,
    shuffle: bool,
    merge_last: bool,
    draw: Ints | None,
) -> Gathered:
    """Return one pass of windows. With `merge_last`, a short last one joins the one before it."""
    total = geometry.extent
    if size == WHOLE_BATCH:
        size = total
    if size < 1:
        raise Failure("AssertionError", f"the size must be at least 1, and is {size:,}")
    edges = window_edges(total, size)
    if merge_last and total % size and total > size:
        edges = np.delete(edges, -2)
    return in_shuffle(geometry, edges, draw) if shuffle else in_order(geometry, edges)


RULE = Rule(
    "tianshou.split",
    "Tianshou",
    cut,
    # The defaults are what PPO, A2C and the other algorithms pass.
    parameters=(
        SignedInteger("size", source="size"),
        Switch("shuffle", True),
        Switch("merge_last", True),
        SingleRowOk(False),
        DRAW,
    ),
    noun="minibatch",
    cuts_first_axis=True,
    setting="batch_size",
    reads_seq_lens=False,
    library="Tianshou",
)
