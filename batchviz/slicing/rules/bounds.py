"""Ranges of rows that the user gave, or that were recorded with the batch."""

from batchviz.slicing.cuts import Cuts
from batchviz.slicing.geometry import Geometry, Ints, SlicingError
from batchviz.slicing.rule import Rule
from batchviz.slicing.windows import by_rows, by_sequences


def cut(geometry: Geometry, bounds: Ints | None) -> Cuts:
    """Take each range from every column, as Python's slicing does."""
    if bounds is None or bounds.min(initial=0) < 0:
        raise SlicingError("The rule `bounds` needs ranges of rows from 0 up, such as 0:4,4:8.")
    return cut_rows(geometry, *bounds.T)


def cut_rows(geometry: Geometry, start: Ints, stop: Ints) -> Cuts:
    """Take exact rows. Where a row is a sequence, its length and its state go with it."""
    if geometry.layout == "BT" and geometry.sequences:
        return Cuts(geometry, by_sequences(geometry, start, stop, 1))
    return Cuts(geometry, by_rows(geometry, start, stop))


RULE = Rule(
    "bounds", "Given bounds", cut, size_param=None, setting="bounds", defaults={"bounds": None}
)
