"""Back-to-back windows over a new shuffle of the rows in each epoch, as CleanRL cuts."""

from batchviz.slicing.gathering.building import in_shuffle, window_edges
from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.geometry import Geometry, Ints
from batchviz.slicing.parameters import DRAW, SIZE, SingleRowOk
from batchviz.slicing.rule import Rule


def cut(geometry: Geometry, size: int, draw: Ints | None) -> Gathered:
    """Return one epoch's windows of `size` rows, the last of which may be short.

    Args:
        draw: The permutation of the rows.
    """
    return in_shuffle(geometry, window_edges(geometry.extent, size), draw)


RULE = Rule(
    "shuffled",
    "Shuffled (CleanRL)",
    cut,
    parameters=(SIZE, SingleRowOk(False), DRAW),
    noun="minibatch",
    cuts_first_axis=True,
    setting="minibatch_size",
    reads_seq_lens=False,
)
