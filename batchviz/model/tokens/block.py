"""A few responses side by side as a table, which is how all work on tokens is done."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from batchviz.model.column import Column

# The tokens of one block: few enough that a handful of its tables stay in the processor's cache.
BLOCK_TOKENS = 1 << 17
NONE = -1
"""Stands for a token where a response has no such token."""


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive responses, lined up at their token 0.

    Attributes:
        responses: Which of the batch's they are.
        trained, attended: (responses, tokens) booleans, as wide as the widest is stored.
    """

    responses: slice
    trained: np.ndarray
    attended: np.ndarray

    @property
    def tokens(self) -> range:
        """The tokens that its tables cover."""
        return range(self.trained.shape[1])

    def read(self, column: Column, tokens: range | None = None) -> np.ndarray:
        """(responses, tokens) a per-token column, with 0 where it has nothing."""
        return read_tokens(column, self.responses, self.tokens if tokens is None else tokens)

    def read_floats(self, column: Column) -> np.ndarray:
        """Like `read`, with NaN where a column of floats has nothing."""
        if column.stacks[0].dtype.kind != "f":
            return self.read(column).astype(np.float32)
        return read_tokens(column, self.responses, self.tokens, np.nan)


def read_tokens(column: Column, responses: slice, tokens: range, fill: float = 0) -> np.ndarray:
    """(responses, tokens) of a column that has one number for each token."""
    assert column.spans is not None
    return column.spans.read(column.stacks[0], column.row_axes, responses, tokens, fill)


def block_slices(widths: np.ndarray) -> Iterator[slice]:
    """Cuts responses of these widths into runs that fit a block once they are padded alike."""
    start = 0
    while start < len(widths):
        ahead = widths[start : start + BLOCK_TOKENS // max(int(widths[start]), 1)]
        sizes = np.maximum.accumulate(ahead) * np.arange(1, len(ahead) + 1)
        stop = start + max(int(np.searchsorted(sizes, BLOCK_TOKENS, "right")), 1)
        yield slice(start, stop)
        start = stop


def first_true(table: np.ndarray) -> np.ndarray:
    """(responses,) the first token at which a boolean table is on, or `NONE`."""
    first = table.argmax(axis=1)
    return np.where(at(table, first), first, NONE)


def last_true(table: np.ndarray) -> np.ndarray:
    """(responses,) the last token at which a boolean table is on, or `NONE`."""
    # Eight tokens a byte: NumPy searches backwards many times slower than forwards.
    packed = np.packbits(table, axis=1, bitorder="little")
    last_byte = packed.shape[1] - 1 - (packed[:, ::-1] != 0).argmax(axis=1)
    byte = at(packed, last_byte)
    return np.where(byte > 0, last_byte * 8 + np.frexp(byte)[1] - 1, NONE)


def count_true(table: np.ndarray) -> np.ndarray:
    """(responses,) at how many tokens a boolean table is on."""
    return table.view(np.uint8).sum(axis=1, dtype=np.int32).astype(np.int64)


def at(table: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """(responses,) a table's value at one token of each response."""
    return table[np.arange(len(table)), tokens]
