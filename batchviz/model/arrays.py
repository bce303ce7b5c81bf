"""Arrays whose values are not in memory, and reading any array by rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

# Large enough to hide the cost of a read, and small enough for the processor's cache.
BLOCK_BYTES = 1 << 22
# Past this size, joining arrays by copying them would noticeably raise the peak of memory.
_MOST_COPIED_BYTES = 1 << 26


class LazyArray:
    """An array that is read in pieces. Reads may come from several threads."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def read(self, *window: slice) -> np.ndarray:
        """The values inside `window`: one slice, in bounds and with no step, per leading axis."""
        raise NotImplementedError

    def __len__(self) -> int:
        return self.shape[0]


@dataclass(eq=False)
class Withheld(LazyArray):
    """An array known only by shape and dtype: a meta tensor, or a column left out of a report."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def read(self, *window: slice) -> np.ndarray:
        return np.broadcast_to(np.zeros((), self.dtype), self.shape)[window]


Dense: TypeAlias = np.ndarray | LazyArray


class Joined(LazyArray):
    """Arrays of one cell shape, end to end, left where they are."""

    def __init__(self, parts: Sequence[Dense], dtype: np.dtype) -> None:
        self.parts = parts
        self.offsets = np.cumsum([0, *map(len, parts)])
        self.shape = (int(self.offsets[-1]), *parts[0].shape[1:])
        self.dtype = dtype

    def read(self, *window: slice) -> np.ndarray:
        start, stop, _ = (window[0] if window else slice(None)).indices(len(self))
        first = int(np.searchsorted(self.offsets, start, "right")) - 1
        pieces = [np.empty((0, *self.shape[1:]), self.dtype)]
        for index in range(first, int(np.searchsorted(self.offsets, stop))):
            offset = int(self.offsets[index])
            pieces.append(read_rows(self.parts[index], max(start - offset, 0), stop - offset))
        return np.concatenate(pieces)[(slice(None), *window[1:])]


def join(parts: Sequence[Dense]) -> Dense:
    """Concatenates arrays of one cell shape, reading none from disk and copying no large one."""
    if len(parts) == 1:
        return parts[0]
    dtype = np.result_type(*{part.dtype for part in parts})
    if any(isinstance(part, Withheld) for part in parts):
        return Withheld((sum(map(len, parts)), *parts[0].shape[1:]), dtype)
    loaded = [part for part in parts if isinstance(part, np.ndarray)]
    if len(loaded) == len(parts) and sum(part.nbytes for part in loaded) < _MOST_COPIED_BYTES:
        return np.concatenate(loaded)
    return Joined(parts, dtype)


def whole(array: Dense) -> np.ndarray:
    """All of an array, in memory."""
    return array.read() if isinstance(array, LazyArray) else array


def read_rows(array: Dense, start: int, stop: int, row_axes: int = 1) -> np.ndarray:
    """Rows `[start, stop)`, clamped. With several row axes, rows run through them in C order."""
    stop = min(stop, math.prod(array.shape[:row_axes]))
    cell = array.shape[row_axes:]
    if start >= stop:
        return np.empty((0, *cell), array.dtype)
    if row_axes == 1:
        return _window(array, slice(start, stop))
    width = math.prod(array.shape[1:row_axes])
    if row_axes > 2:
        slabs = _window(array, slice(start // width, (stop - 1) // width + 1))
        return slabs.reshape(len(slabs) * width, *cell)[start % width :][: stop - start]
    (first, head), (last, tail) = divmod(start, width), divmod(stop - 1, width)
    if first == last:
        return _window(array, slice(first, first + 1), slice(head, tail + 1))[0]
    if head == 0 and tail == width - 1:
        return _window(array, slice(first, last + 1)).reshape(stop - start, *cell)
    cuts = (start, (first + 1) * width, last * width, stop)
    return np.concatenate([read_rows(array, cuts[i], cuts[i + 1], 2) for i in range(3)])


def blocks(array: Dense, row_axes: int = 1) -> Iterator[tuple[int, np.ndarray]]:
    """Every row in stored order, as `(first row, values)` of a few megabytes each."""
    size = _block_rows(array, row_axes)
    for start in range(0, math.prod(array.shape[:row_axes]), size):
        yield start, read_rows(array, start, start + size, row_axes)


def take_rows(array: Dense, rows: np.ndarray, row_axes: int = 1) -> np.ndarray:
    """The given rows, in the given order. From disk, only blocks that hold one are read."""
    if isinstance(array, np.ndarray):
        if array.flags.c_contiguous:  # `take` is several times as fast, but copies any other array.
            flat = array.reshape(math.prod(array.shape[:row_axes]), *array.shape[row_axes:])
            return flat.take(rows, axis=0)
        if row_axes == 1:
            return array[rows]
        return array[np.unravel_index(rows, [max(n, 1) for n in array.shape[:row_axes]])]
    taken = np.empty((len(rows), *array.shape[row_axes:]), array.dtype)
    if not len(rows):
        return taken
    order = np.argsort(rows, kind="stable")
    cuts = np.flatnonzero(np.diff(rows[order] // _block_rows(array, row_axes))) + 1
    for group in np.split(order, cuts):
        start, stop = int(rows[group[0]]), int(rows[group[-1]]) + 1
        taken[group] = read_rows(array, start, stop, row_axes)[rows[group] - start]
    return taken


def distinct(values: np.ndarray) -> np.ndarray:
    """`np.unique` of numbers with no NaN. Sorting is many times as fast as its hashing."""
    ordered = np.sort(values, axis=None)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(ordered) else ordered


def _window(array: Dense, *window: slice) -> np.ndarray:
    return array.read(*window) if isinstance(array, LazyArray) else array[window]


def _block_rows(array: Dense, row_axes: int) -> int:
    """How many rows make a block: with two row axes, whole lines of the second if they fit."""
    row_bytes = math.prod(array.shape[row_axes:]) * array.dtype.itemsize
    rows = max(BLOCK_BYTES // max(row_bytes, 1), 1)
    width = math.prod(array.shape[1:row_axes])
    return rows - rows % width if 0 < width <= rows else rows
