"""RLlib's `utils.sgd.minibatches`, used by the old stack's simple optimizer."""

from dataclasses import replace

import numpy as np

from batchviz.slicing.cuts import Cuts, Failure, taken
from batchviz.slicing.geometry import Geometry, Ints
from batchviz.slicing.rule import Recording, Rule
from batchviz.slicing.windows import back_to_back, by_sequences, gather, getitem, whole


def cut(geometry: Geometry, size: int) -> Cuts:
    """Gather sequences until they hold `size` steps, then trim `seq_lens` to the rows taken."""
    if not size:
        return Cuts(geometry, whole(geometry))
    if not geometry.sequences:
        return Cuts(geometry, getitem(geometry, *back_to_back(geometry.count, size)))
    if geometry.longest >= size:
        seq_index, steps = geometry.first_longer_than(size - 1)
        reason = (
            f"sequence {seq_index:,} has {steps:,} step{'s' * (steps != 1)}, "
            f"and every sequence must be shorter than the minibatch of {size:,}"
        )
        raise Failure("AssertionError", reason, seq_index)
    first, stop = gather(geometry, size, retry_cut=not geometry.zero_padded)
    groups = by_sequences(geometry, first, stop, geometry.claimed_width)
    end = groups.stop if geometry.zero_padded else groups.start + size
    rows = _first_column_rows(geometry, groups.start, end)
    pieces = replace(groups, stop=end, steps=rows)
    too_many = rows > groups.steps
    if too_many.any():
        index = int(too_many.argmax())
        reason = (
            f"minibatch {index:,} has {rows[index]:,} rows, padding included, "
            f"but its `seq_lens` total only {groups.steps[index]:,}"
        )
        raise Failure("AssertionError", reason, done=Cuts(geometry, pieces[:index]))
    return Cuts(geometry, pieces)


def _first_column_rows(geometry: Geometry, start: Ints, stop: Ints) -> Ints:
    """RLlib takes `len()` of the first column, which for a tuple or a dict counts its members."""
    column, length = next(iter(geometry.rows.items()), ("", 0))
    if not geometry.is_nested(column):
        return taken(start, stop, length)
    paths = [path.split("/") for path in geometry.rows]
    members = {path[1] for path in paths if path[0] == paths[0][0] and path[1:]}
    return np.full(len(start), len(members) or 2)  # Without its leaves' paths, it is a pair.


RULE = Rule(
    "rllib.sgd_minibatches",
    "RLlib simple optimizer",
    cut,
    noun="minibatch",
    setting="minibatch_size",
    recordings=(Recording(since=(1, 4)),),
)
