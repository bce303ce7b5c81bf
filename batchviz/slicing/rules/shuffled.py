"""Back-to-back windows over a new shuffle of the rows in each epoch, as CleanRL cuts."""

from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.gathering.passes import in_shuffle, window_edges
from batchviz.slicing.geometry import Geometry, Ints
from batchviz.slicing.parameters import DRAW, SIZE, Switch
from batchviz.slicing.rule import Rule


def cut(geometry: Geometry, size: int, single_row_ok: bool, draw: Ints | None) -> Gathered:
    """Return one epoch's windows of `size` rows, the last of which may be short.

    Args:
        single_row_ok: As for the rule `fixed`.
        draw: The permutation of the rows.
    """
    return in_shuffle(geometry, window_edges(geometry.extent, size), draw)


RULE = Rule(
    "shuffled",
    "Shuffled (CleanRL)",
    cut,
    parameters=(SIZE, Switch("single_row_ok", False), DRAW),
    noun="minibatch",
    cuts_first_axis=True,
    setting="minibatch_size",
    reads_seq_lens=False,
)
