"""Noting which rows a trainer puts in each minibatch, for the capture of their batch."""

from __future__ import annotations

import operator
import sys
from array import array
from collections.abc import Mapping
from typing import Any

# How a trainer numbers the rows of its batch.
STORED = "stored"  # As the recorded columns hold them, with their leading axes flattened.
BY_ENV = "env"  # `env * steps + t`, however the columns hold them.
BY_SEQUENCE = "sequence"  # The numbers are those of whole sequences.

# At 4 bytes a row, the lists of one batch stay under 40 MB. Later minibatches are not noted.
MOST_ROWS = 10_000_000
MOST_MINIBATCHES = 200_000


class _RowLists:
    """The rows of some minibatches, end to end, and how many each has."""

    def __init__(self, rows: Any = (), sizes: Any = ()) -> None:
        self.rows, self.sizes = array("i", rows), array("i", sizes)

    def add(self, rows: array[int]) -> None:
        self.rows.extend(rows)
        self.sizes.append(len(rows))

    def table(self) -> dict[str, Any]:
        return {"rows": _compact(self.rows), "sizes": _compact(self.sizes)}


class Minibatches:
    """The minibatches of one batch, in the order in which they were trained on.

    Attributes:
        numbering: `STORED`, `BY_ENV` or `BY_SEQUENCE`.
        is_complete: Whether these are all of them. If not, no row is said to be left out or
            repeated. Turn it off for an update that was cut short, and for samples of a buffer.
        sources: By path, where in the source code a column is gathered, as in `train.py:88`.
    """

    def __init__(self, numbering: str = STORED) -> None:
        self.numbering = numbering
        self.is_complete = True
        self.sources: dict[str, str] = {}
        self._is_full = False
        self._lists = _RowLists()
        self._columns: dict[str, _RowLists] = {}
        self._levels: dict[str, array[int]] = {}
        self._breaks = array("i")

    def __len__(self) -> int:
        return len(self._lists.sizes)

    def add(
        self,
        rows: Any,
        *,
        epoch: int | None = None,
        minibatch: int | None = None,
        rank: int | None = None,
        seq_lens: Any = None,
        columns: Mapping[str, Any] | None = None,
    ) -> None:
        """Note one minibatch, or one micro-batch. If this raises, nothing of it is noted.

        Args:
            rows: Its indices, as a list, a range, a slice, an array or a tensor; or a mask.
            epoch: The pass over the batch that it belongs to.
            minibatch: For a micro-batch, the optimizer step that it is part of.
            rank: The process or device that gets it.
            seq_lens: The steps in each of its sequences, which the trainer pads to the longest.
            columns: By path, the indices of each column that was gathered with other ones.
        """
        indices = _indices(rows)
        own = {str(column): _indices(each) for column, each in (columns or {}).items()}
        given = {"epoch": epoch, "minibatch": minibatch, "rank": rank}
        levels = {name: array("i", [n]) for name, n in given.items() if n is not None}
        lengths = _indices(() if seq_lens is None else seq_lens)
        start = len(self._lists.rows)
        listed = (start + len(indices)) * (1 + len(self._columns.keys() | own.keys()))
        if not self._has_room(listed):
            return
        for column in own.keys() - self._columns.keys():  # So far, it had the common rows.
            self._columns[column] = _RowLists(self._lists.rows, self._lists.sizes)
        for column, lists in self._columns.items():
            lists.add(own.get(column, indices))
        for name in levels.keys() - self._levels.keys():
            self._levels[name] = array("i", [0]) * len(self)
        for name, numbers in self._levels.items():
            numbers.extend(levels.get(name, [0]))
        for length in lengths:
            self._breaks.append(start)
            start += length
        self._lists.add(indices)

    def _has_room(self, listed: int) -> bool:
        """Return whether this many rows in all may be kept. Once they may not, none are added."""
        self._is_full = self._is_full or listed > MOST_ROWS or len(self) >= MOST_MINIBATCHES
        return not self._is_full

    def table(self) -> dict[str, Any]:
        """Return what a capture stores under the setting `minibatches`; see docs/capture.md."""
        is_complete = self.is_complete and not self._is_full
        table = {**self._lists.table(), "numbering": self.numbering, "complete": is_complete}
        table.update({name: _compact(numbers) for name, numbers in self._levels.items()})
        if self._breaks:
            table["breaks"] = _compact(self._breaks)
        if self._columns:
            table["columns"] = {column: lists.table() for column, lists in self._columns.items()}
        if self.sources:
            table["sources"] = dict(self.sources)
        return table


def _indices(rows: Any) -> array[int]:
    """Return indices in any usual form as one flat array."""
    if isinstance(rows, slice):
        rows = range(rows.start or 0, rows.stop, rows.step or 1)
    if hasattr(rows, "tolist"):
        rows = (rows.reshape(-1) if hasattr(rows, "reshape") else rows).tolist()
    if isinstance(rows, list) and rows and isinstance(rows[0], bool):
        rows = [index for index, is_on in enumerate(rows) if is_on]
    return array("i", rows if isinstance(rows, list) else map(operator.index, rows))


def _compact(numbers: array[int]) -> Any:
    """Return a copy as a NumPy array, or as a list in a program that does not use NumPy."""
    numpy = sys.modules.get("numpy")
    return numpy.array(numbers, "int32") if numpy else numbers.tolist()
