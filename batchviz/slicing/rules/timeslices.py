"""RLlib's `SampleBatch.timeslices`, used by old-stack replay buffers and the multi-GPU split."""

from batchviz.slicing.cuts import NO_PIECES, Cuts, Failure
from batchviz.slicing.geometry import Geometry, SlicingError
from batchviz.slicing.rule import Recording, Rule
from batchviz.slicing.windows import back_to_back, evenly, getitem


def cut(geometry: Geometry, size: int | None, num_slices: int | None) -> Cuts:
    """Cut windows until one stops exactly on the last step."""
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


RULE = Rule(
    "rllib.timeslices",
    "RLlib timeslices",
    cut,
    defaults={"num_slices": None},
    size_optional=True,
    recordings=(Recording(since=(1, 6)),),
    feeds_loss=False,
)
