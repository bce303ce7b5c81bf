"""How Ray 1.3 cuts a batch for its replay buffers.

Mirrors `SampleBatch.timeslices` and `_get_slice_indices` in `policy/sample_batch.py` of Ray 1.3.0.
"""

import numpy as np

from batchviz.slicing.cuts import NO_PIECES, Cuts, Failure, Pieces
from batchviz.slicing.geometry import Geometry
from batchviz.slicing.recordings import Recording
from batchviz.slicing.rule import Plan, Rule, Script
from batchviz.slicing.rules.rllib.common import RLLIB, padding_mismatch
from batchviz.slicing.windows import back_to_back, by_rows, cannot_fit, gather, numbered


def cut(geometry: Geometry, size: int) -> Cuts:
    """Return slices of `size` rows. After one that ends inside a sequence, the next repeats it."""
    if geometry.longest > size:  # It is cut, retried from its start, and cut again.
        raise cannot_fit(geometry, size, None)
    if not size:
        if geometry.count or geometry.sequences:
            raise Failure(None, f"a slice of 0 uses up none of the {geometry.count:,} steps")
        return Cuts(geometry, NO_PIECES)
    if not geometry.sequences:
        return Cuts(geometry, by_rows(geometry, *back_to_back(geometry.count, size)))
    first, stop = gather(geometry, size, retry_cut=True)
    start = geometry.row_of(first)
    first = geometry.sequence_at(start)  # Skips sequences of no steps.
    steps = np.full(len(start), size)
    return Cuts(geometry, Pieces(numbered(len(start)), start, start + size, steps, first, stop))


def call(plan: Plan) -> str:
    return f"slices = batch.timeslices({plan.size})\n"


RULE = Rule(
    "rllib.legacy_timeslices",
    "RLlib 1.3 timeslices",
    cut,
    library=RLLIB,
    feeds_loss=False,
    explain=padding_mismatch,
    recordings=(Recording("1.3.0", since=(1, 3), until=(1, 3)),),
    script=Script(call, seq_lens_keywords="_seq_lens=np.array(seq_lens), _dont_check_lens=True"),
)
