"""The slices of a trainer that gathers rows by index."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from batchviz.slicing.cuts import Pieces, merge, ranges_of
from batchviz.slicing.gathering.row_lists import Listed, Passes, RowList, listed_range
from batchviz.slicing.geometry import Geometry, Ints, SlicingError, running_total
from batchviz.slicing.rollout import distinct
from batchviz.slicing.slices import PADDING, Runs, Slices

# What a slice may belong to, outermost first. Slices that agree in all three are the micro-batches
# of one minibatch on one rank, in order.
LEVELS = ("epoch", "minibatch", "rank")
# Slices that wrap round have two ranges each. With more than this on average, they are scattered.
MOST_RANGES_A_SLICE = 2


class SequenceView(NamedTuple):
    """How a model reshapes a slice that was cut with no regard to sequences.

    Attributes:
        length: It takes each so many rows for a sequence.
        env_steps: The list of rows has this many of each env in turn.
    """

    length: int
    env_steps: int


@dataclass(frozen=True, eq=False)
class Gathered(Slices):
    """Slices that are consecutive stretches of one list of rows.

    Where the geometry's layout is "BT", a row is a whole sequence.

    Attributes:
        geometry: The batch as it is when cut, which the rows refer to.
        row_list: The rows of all slices, one slice after another.
        edges: (slices + 1,) the position at which each slice starts, and then the list's length.
        breaks: For a recurrent trainer, the positions at which a new sequence starts, ascending.
            One also starts with each slice.
        pad_to: The rows that each sequence is filled out to: a number, the "longest" of its
            slice, or None for no padding.
        view: For a recurrent trainer that leaves it to the model to find the sequences.
        levels: For any of `LEVELS`, each slice's number at that level.
        epochs: How often each row is meant to be used.
        unreachable: For a sample, the ranges of rows, shape (n, 2), that no sample can hold.
        by_column: The slices of each column that was gathered with other rows than the rest.
    """

    geometry: Geometry
    row_list: RowList
    edges: Ints
    _: KW_ONLY
    breaks: Ints | None = None
    pad_to: int | Literal["longest"] | None = None
    view: SequenceView | None = None
    levels: Mapping[str, Ints] = field(default_factory=dict)
    epochs: int = 1
    is_example: bool = False
    is_complete: bool = True
    unreachable: Ints = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    by_column: Mapping[str, Gathered] = field(default_factory=dict)

    @classmethod
    def of_rows(
        cls, geometry: Geometry, slices: Sequence[ArrayLike], epochs: int = 1, **levels: ArrayLike
    ) -> Gathered:
        """Return the slices that have these lists of rows.

        Args:
            **levels: For any of `epoch`, `minibatch` and `rank`, one number for each slice.
        """
        lists = [np.asarray(rows, np.int64).ravel() for rows in slices]
        rows = np.concatenate([np.zeros(0, np.int64), *lists])
        if len(rows) and not 0 <= rows.min() <= rows.max() < geometry.extent:
            raise SlicingError(f"A slice names a row outside the batch's {geometry.extent:,}.")
        numbers = {name: np.asarray(each, np.int64) for name, each in levels.items()}
        for name, each in numbers.items():
            if name not in LEVELS or each.shape != (len(lists),):
                raise SlicingError(f"A level is one of {LEVELS}, with a number for each slice.")
        edges = running_total(np.array([len(each) for each in lists], np.int64))
        return cls(geometry, Listed(rows, geometry.extent), edges, levels=numbers, epochs=epochs)

    @classmethod
    def of_sequences(
        cls, geometry: Geometry, slices: Sequence[ArrayLike], epochs: int = 1, **levels: ArrayLike
    ) -> Gathered:
        """Like `of_rows`, for lists of whole sequences, however the batch stores them."""
        return cls.of_rows(geometry.with_sequences_as_rows(), slices, epochs, **levels)

    def __len__(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def sizes(self) -> Ints:
        """The rows in each slice, without padding."""
        return np.diff(self.edges)

    @cached_property
    def count(self) -> Ints:
        """The steps in each slice."""
        seq_lens = self._lengths_of_rows
        return self.sizes if seq_lens is None else self.sum_per_slice(seq_lens[self.all_rows])

    @cached_property
    def all_rows(self) -> Ints:
        """The whole list of rows, which takes time and memory for each of them."""
        return self.row_list.rows_at(listed_range(0, len(self.row_list)))

    def rows_of(self, index: int, most: int | None = None) -> Ints:
        """Return the rows of one slice in order, without padding; with `most`, its first ones."""
        start, stop = self.edges[index : index + 2].tolist()
        if most is not None:
            stop = min(stop, start + most)
        return self.row_list.rows_at(listed_range(start, stop))

    def first_slices(self, rows: Ints) -> Ints:
        """Return the first slice that holds each row; -1 if none does."""
        return np.searchsorted(self.edges, self.row_list.first_positions(rows), "right") - 1

    def sum_per_slice(self, per_position: np.ndarray) -> Ints:
        """Return each slice's sum of one number, or one flag, for each position."""
        return np.diff(running_total(per_position)[self.edges])

    def rows(self, length: int) -> Ints:
        """Return the rows that each slice has of a column this long."""
        if length >= self.geometry.extent:
            return self.sizes
        return self.sum_per_slice(self.all_rows < length)

    def runs(self, index: int, length: int) -> Runs:
        """Return the input rows that one slice has of a column this long, and its padding."""
        rows = self.padded_rows(index)
        return merge(
            (None, 1) if row == PADDING else (row, row + 1) for row in rows[rows < length].tolist()
        )

    def seq_lens(self, index: int) -> list[int] | None:
        """Return the steps in each sequence of one slice, if slices are made of sequences."""
        if self._lengths_of_rows is not None:
            return self._lengths_of_rows[self.rows_of(index)].tolist()
        return None if self.breaks is None else np.diff(self.sequence_edges(index)).tolist()

    def sequence_edges(self, index: int) -> Ints:
        """Return the positions at which one slice's sequences start, and then the slice's end."""
        start, stop = self.edges[index : index + 2]
        breaks = self.edges[:0] if self.breaks is None else self.breaks
        inside = breaks[slice(*np.searchsorted(breaks, [start, stop]))]
        return np.union1d(inside, [start, stop])

    def padded_rows(self, index: int) -> Ints:
        """Return one slice's rows as the network gets them, with `PADDING` after each sequence."""
        rows = self.rows_of(index)
        if self.pad_to is None or not len(rows):
            return rows
        lengths = np.diff(self.sequence_edges(index))
        width = self.width(lengths)
        padded = np.full_like(listed_range(0, len(lengths) * width), PADDING)
        padded[(np.arange(width) < lengths[:, None]).ravel()] = rows
        return padded

    def width(self, lengths: Ints) -> int:
        """Return the rows that each sequence takes in a padded slice that has these lengths."""
        return self.pad_to if isinstance(self.pad_to, int) else int(lengths.max(initial=0))

    @cached_property
    def padding(self) -> Ints:
        """The rows of padding that the trainer adds to each slice."""
        padding = np.zeros(len(self), np.int64)
        has_rows = self.sizes > 0
        if self.pad_to is None or self.breaks is None or not has_rows.any():
            return padding
        edges = distinct(self.breaks, self.edges)
        first_sequences = np.searchsorted(edges, self.edges)
        widths: Ints | int
        if isinstance(self.pad_to, int):
            widths = self.pad_to
        else:
            widths = np.maximum.reduceat(np.diff(edges), first_sequences[:-1][has_rows])
        padding[has_rows] = np.diff(first_sequences)[has_rows] * widths - self.sizes[has_rows]
        return padding

    def place(self, index: int) -> dict[str, int]:
        """Return one slice's number at each level that the plan has, outermost first.

        If other slices share them all, it is a micro-batch, and its number among those is added.
        """
        place = {name: int(self.levels[name][index]) for name in LEVELS if name in self.levels}
        if self._micro_batches is not None:
            place["micro-batch"] = int(self._micro_batches[index])
        return place

    @cached_property
    def _micro_batches(self) -> Ints | None:
        """Each slice's number among those of its minibatch and rank; None if each is alone."""
        if self.levels.keys() <= {"epoch"}:
            return None
        group = np.unique(np.stack(list(self.levels.values())), axis=1, return_inverse=True)[1]
        group = group.ravel()
        order = np.argsort(group, kind="stable")
        numbers = np.empty_like(group)
        numbers[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order])
        return numbers if numbers.any() else None

    def of_slice(self, index: int) -> Pieces:
        """Return one slice as ranges of consecutive rows."""
        lengths = np.diff(ranges_of(self.rows_of(index))).ravel()
        return self._pieces(running_total(lengths) + self.edges[index])

    def scattered_rows(self, index: int, most: int | None = None) -> Ints | None:
        is_single_rows = self.is_scattered and self.breaks is None and self.sizes[index] > 1
        return self.rows_of(index, most) if is_single_rows else None

    def of_column(self, column: str) -> Gathered:
        return self.by_column.get(column, self)

    @cached_property
    def is_scattered(self) -> bool:
        """Whether a slice's rows lie all over the batch, and not in a range or two."""
        if isinstance(self.row_list, Passes) and self.row_list.is_shuffled:
            return len(self.row_list) > 1
        return self.row_list.jumps(MOST_RANGES_A_SLICE * len(self)) is None

    @cached_property
    def pieces(self) -> Pieces:
        """All slices as ranges of consecutive rows. A shuffled plan has about one for each row."""
        jumps = self.row_list.jumps(len(self.row_list))
        return self._pieces(self.edges if jumps is None else distinct(self.edges, jumps))

    def _pieces(self, edges: Ints) -> Pieces:
        """Return the pieces between some positions, each of which has consecutive rows."""
        start = self.row_list.rows_at(edges[:-1])
        stop = start + np.diff(edges)
        steps = self.geometry.steps_before(stop) - self.geometry.steps_before(start)
        return Pieces(np.searchsorted(self.edges, edges[:-1], "right") - 1, start, stop, steps)

    @cached_property
    def _lengths_of_rows(self) -> Ints | None:
        """The steps in each row, if a row is a whole sequence."""
        geometry = self.geometry
        if geometry.layout != "BT" or not geometry.sequences:
            return None
        return np.diff(geometry.row_of(np.arange(geometry.extent + 1)))
