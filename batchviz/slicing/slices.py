"""What the slices of every plan can tell, be they ranges (`Cuts`) or lists of rows (`Gathered`)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property

from batchviz.slicing.geometry import Geometry, Ints

# `[a, b]` is rows a to b - 1; `[None, n]` is n filler rows.
Runs = list[list[int | None]]
# What stands for a row of padding among the rows of a slice.
PADDING = -1


class Slices(ABC):
    """The defaults are those of plain ranges of rows.

    Attributes:
        geometry: The batch as it is when cut, which the rows refer to.
        is_example: Whether the trainer draws at random, and this is one draw, made up.
        is_complete: Whether these are all the slices that the trainer cuts, and not a sample.
        reaches_back: Whether a slice may start before its first sequence on purpose.
    """

    geometry: Geometry
    is_example: bool = False
    is_complete: bool = True
    reaches_back = False

    @abstractmethod
    def __len__(self) -> int: ...

    @cached_property
    @abstractmethod
    def count(self) -> Ints:
        """What `len()` says of each slice."""

    @abstractmethod
    def rows(self, length: int) -> Ints:
        """Return the rows that each slice has of a column this long."""

    @abstractmethod
    def runs(self, index: int, length: int) -> Runs | None:
        """Return the input rows that one slice has of a column this long."""

    @abstractmethod
    def padded_rows(self, index: int) -> Ints:
        """Return one slice's rows as the network gets them, with `PADDING` for any filler."""

    @abstractmethod
    def seq_lens(self, index: int) -> list[int] | None:
        """Return the steps in each sequence of one slice, if slices are made of sequences."""

    @cached_property
    def is_scattered(self) -> bool:
        """Whether a slice's rows lie all over the batch, and not in a range or two."""
        return False

    def scattered_rows(self, index: int, most: int | None = None) -> Ints | None:
        """Return a slice's rows, or its first ones, if they are better told so than as ranges."""
        return None

    def place(self, index: int) -> dict[str, int]:
        """Return one slice's number at each level that the plan has, outermost first."""
        return {}

    def of_column(self, column: str) -> Slices:
        """Return one column's slices, which are these unless it was gathered on its own."""
        return self

    def state_rows(self) -> Ints | None:
        """Return the initial states that each slice has, if they are cut apart from its rows."""
        return None

    def state_runs(self, index: int) -> Runs | None:
        """Return the initial states of one slice."""
        return None
