"""The minibatches of the old stack's simple optimizer.

Mirrors `minibatches` in `utils/sgd.py` and `SampleBatch._get_slice_indices` of Ray 2.61.0.
"""

from dataclasses import replace

import numpy as np

from batchviz.slicing.cuts import Cuts, Failure, taken
from batchviz.slicing.geometry import Geometry, Ints
from batchviz.slicing.recordings import Recording
from batchviz.slicing.rule import Mismatch, Plan, Rule, Script
from batchviz.slicing.rules.rllib.common import RLLIB, SGD_MINIBATCH_SIZE, unit_mismatch
from batchviz.slicing.windows import back_to_back, by_sequences, gather, getitem, whole


def cut(geometry: Geometry, size: int) -> Cuts:
    """Return groups of sequences that reach `size` steps, with `seq_lens` trimmed to their rows."""
    if not size:
        return Cuts(geometry, whole(geometry))
    if not geometry.sequences:
        return Cuts(geometry, getitem(geometry, *back_to_back(geometry.count, size)))
    if geometry.longest >= size:
        seq_index, steps = geometry.first_longer_than(size - 1)
        length = "1 step" if steps == 1 else f"{steps:,} steps"
        reason = (
            f"sequence {seq_index:,} has {length}, "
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
    """Return `len()` of each slice's first column: its rows, or if it is nested, its members."""
    column, length = next(iter(geometry.rows.items()), ("", 0))
    if not geometry.is_nested(column):
        return taken(start, stop, length)
    paths = [path.split("/") for path in geometry.rows]
    members = {path[1] for path in paths if path[0] == paths[0][0] and path[1:]}
    return np.full(len(start), len(members) or 2)  # Without its leaves' paths, it is a pair.


def explain(plan: Plan) -> Mismatch | None:
    geometry = plan.geometry
    first_column = next(iter(geometry.rows), "")
    if geometry.sequences and geometry.layout == "flat" and geometry.is_nested(first_column):
        return Mismatch(
            "RLlib trims `seq_lens` to `len()` of the first column, which is nested, so that "
            "counts its members and not its rows.",
            "Flatten the observations, or put a plain column first.",
        )
    return unit_mismatch(plan)


_CALL = """\
from ray.rllib.utils.sgd import minibatches

batch["state_out_0"] = np.zeros(0)  # Without a state, RLlib shuffles the rows.
slices = minibatches(batch, {size}, shuffle=False)
"""


def call(plan: Plan) -> str:
    return _CALL.format(**plan.arguments)


RULE = Rule(
    "rllib.sgd_minibatches",
    "RLlib simple optimizer",
    cut,
    noun="minibatch",
    setting="minibatch_size",
    former_setting=SGD_MINIBATCH_SIZE,
    library=RLLIB,
    explain=explain,
    recordings=(Recording(since=(1, 4)),),
    script=Script(call),
)
