"""RLlib's `batch[start:stop]`, on which most of its other rules are built."""

from batchviz.slicing.cuts import Cuts
from batchviz.slicing.geometry import Geometry, Ints, SlicingError
from batchviz.slicing.rule import Recording, Rule
from batchviz.slicing.windows import back_to_back, getitem


def cut(geometry: Geometry, size: int | None, windows: Ints | None, by_sequence: bool) -> Cuts:
    """Take the given windows, or else back-to-back windows of one size."""
    if windows is not None:
        start, stop = windows.T
    elif size is not None:
        start, stop = back_to_back((by_sequence and geometry.sequences) or geometry.count, size)
    else:
        raise SlicingError("`rllib.getitem` needs `size` or `windows`.")
    return Cuts(geometry, getitem(geometry, start, stop, by_sequence))


RULE = Rule(
    "rllib.getitem",
    "RLlib batch[a:b]",
    cut,
    defaults={"windows": None, "by_sequence": False},
    size_optional=True,
    recordings=(Recording(since=(1, 7)),),
)
