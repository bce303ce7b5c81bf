"""How RLlib's old-stack replay buffers and its multi-GPU split cut.

Mirrors `SampleBatch.timeslices` in `policy/sample_batch.py` of Ray 2.61.0.
"""

from batchviz.slicing.cuts import NO_PIECES, Cuts, Failure
from batchviz.slicing.geometry import Geometry, SlicingError
from batchviz.slicing.parameters import SIZE, Integer
from batchviz.slicing.recordings import Recording
from batchviz.slicing.rule import Plan, Rule, Script
from batchviz.slicing.rules.rllib.common import RLLIB, unit_mismatch
from batchviz.slicing.windows import back_to_back, evenly, getitem


def cut(geometry: Geometry, size: int | None, num_slices: int | None) -> Cuts:
    """Return windows of `size` steps, or `num_slices` even shares of the steps.

    RLlib's loop ends only if a window stops exactly on the last step.
    """
    count = geometry.count
    if size is None and num_slices is None:
        raise SlicingError("`rllib.timeslices` needs `size` or `num_slices`.")
    if not count:
        return Cuts(geometry, NO_PIECES)
    if size is None:
        if not num_slices:
            raise Failure("ZeroDivisionError", f"{count:,} steps cannot be shared by 0 slices")
        return Cuts(geometry, getitem(geometry, *evenly(count, num_slices, longer_first=False)))
    if not size:
        raise Failure(None, f"a slice of 0 uses up none of the {count:,} steps")
    if count % size:
        reason = f"slices of {size:,} do not end exactly on the last of the {count:,} steps"
        if geometry.sequences:
            raise Failure("IndexError", f"{reason}, so RLlib looks for a sequence past the end")
        raise Failure(None, reason)
    return Cuts(geometry, getitem(geometry, *back_to_back(count, size)))


def call(plan: Plan) -> str:
    num_slices = plan.arguments["num_slices"]
    return f"slices = batch.timeslices(size={plan.size}, num_slices={num_slices})\n"


RULE = Rule(
    "rllib.timeslices",
    "RLlib timeslices",
    cut,
    parameters=(SIZE, Integer("num_slices", source="num_shards")),
    size_optional=True,
    library=RLLIB,
    feeds_loss=False,
    explain=unit_mismatch,
    recordings=(Recording(since=(1, 6)),),
    script=Script(call),
)
