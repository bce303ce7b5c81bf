"""The lengths of a batch: all that a slicing rule looks at."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchviz.slicing.rollout import Rollout, distinct

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

# Rows, steps and sizes stay below this, so that sums of them fit 64 bits.
MAX_NUMBER = 10**11


class SlicingError(ValueError):
    """A call that cannot be planned: a wrong rule or parameter, or a job past the limits."""


def as_lengths(values: ArrayLike, name: str) -> Ints:
    """Return lengths as integers: fractions rounded down, negative ones and NaN counted as 0."""
    try:
        lengths = np.fmax(np.asarray(values, dtype=float).ravel(), 0)
    except (TypeError, ValueError, OverflowError):
        raise SlicingError(f"`{name}` must be a list of numbers.") from None
    if lengths.sum() > MAX_NUMBER:
        raise SlicingError(f"`{name}` is past the limit of {MAX_NUMBER:,} steps.")
    return lengths.astype(np.int64)


def _length(value: float) -> int:
    """Return a length as an integer from 0 to `MAX_NUMBER`; NaN counts as 0."""
    return int(min(value, MAX_NUMBER)) if value > 0 else 0


def running_total(lengths: Ints | Flags) -> Ints:
    """Return where each length starts, and then the total: shape (n + 1,)."""
    return np.concatenate(([0], np.cumsum(lengths)))


class Geometry:
    """How long a batch's sequences and columns are, and what it claims about its padding.

    The arguments may contradict each other, as they do in a malformed batch.

    Args:
        seq_lens: Steps in each sequence, or None for a batch without sequences.
        rows: The length of each data column's first axis, in column order.
        nested: The columns that sit inside a tuple or a dict.
        state_rows: The length of the initial-state column, or None if there is none.
        layout: "flat" if a row is a step, "BT" if a row is a whole sequence.
        zero_padded: Whether the batch claims to be padded.
        max_seq_len: The padded width it claims; None stands for the longest sequence.
        rollout: Its envs and episodes; None stands for one env, with an episode for each sequence.
    """

    def __init__(
        self,
        seq_lens: ArrayLike | None = None,
        rows: Mapping[str, int] | None = None,
        nested: Collection[str] = (),
        state_rows: int | None = None,
        layout: str = "flat",
        zero_padded: bool = False,
        max_seq_len: int | None = None,
        rollout: Rollout | None = None,
    ) -> None:
        if rows is None:
            raise SlicingError("A geometry needs `rows`: the length of each column, by name.")
        if layout not in ("flat", "BT"):
            raise SlicingError(f"`layout` is 'flat' or 'BT', not {layout!r}.")
        lengths = as_lengths([] if seq_lens is None else seq_lens, "seq_lens")
        self.seq_lens: Ints | None = lengths if len(lengths) else None
        self.rows = {name: _length(length) for name, length in rows.items()}
        self.nested = tuple(nested)
        self.state_rows = None if state_rows is None else _length(state_rows)
        self.layout = layout
        self.zero_padded = bool(zero_padded)
        self.max_seq_len = None if max_seq_len is None else _length(max_seq_len)
        self.rollout = rollout
        self.sequences = len(lengths)
        self.longest = int(lengths.max(initial=0))
        self.offsets = running_total(lengths)

    @classmethod
    def of_lengths(cls, seq_lens: ArrayLike) -> Geometry:
        """Return the healthy, unpadded recurrent batch that has these sequences."""
        lengths = as_lengths(seq_lens, "seq_lens")
        return cls(lengths, {"obs": int(lengths.sum())}, state_rows=len(lengths) or None)

    @classmethod
    def of_rollout(cls, steps: int, envs: int = 1, ends: ArrayLike = ()) -> Geometry:
        """Return the healthy batch of envs that ran side by side. A row is `env * steps + t`.

        Args:
            steps: The steps of each env.
            ends: `(t, env)` of each episode's last step.
        """
        if not (steps >= 0 and envs >= 1 and steps * envs <= MAX_NUMBER):
            raise SlicingError(f"A rollout has 1 env or more, and 0 to {MAX_NUMBER:,} steps.")
        try:
            t, env = np.asarray(ends, np.int64).reshape(-1, 2).T
        except (TypeError, ValueError, OverflowError):
            raise SlicingError("`ends` must be pairs `(t, env)` of whole numbers.") from None
        if ((t < 0) | (t >= steps) | (env < 0) | (env >= envs)).any():
            raise SlicingError(f"An end lies outside the {steps:,} steps of the {envs:,} envs.")
        rollout = Rollout(int(steps), int(envs), distinct(env * int(steps) + t))
        return cls(rows={"obs": steps * envs}, rollout=rollout)

    def to_dict(self) -> dict[str, Any]:
        """Return the arguments that rebuild this geometry, less its rollout, as plain data."""
        return self._arguments() | {
            "seq_lens": None if self.seq_lens is None else self.seq_lens.tolist(),
            "nested": list(self.nested),
        }

    def replace(self, **changes: Any) -> Geometry:
        """Return a copy with some arguments changed."""
        arguments: dict[str, Any] = {**self._arguments(), "rollout": self.rollout, **changes}
        if "seq_lens" in changes:
            return Geometry(**arguments)
        # The offsets are shared: trying many sizes must not add up the lengths each time.
        del arguments["seq_lens"]
        copy = Geometry(**arguments)
        copy.seq_lens, copy.sequences = self.seq_lens, self.sequences
        copy.longest, copy.offsets = self.longest, self.offsets
        return copy

    def with_sequences_as_rows(self) -> Geometry:
        """Return the batch as a trainer sees it that takes whole sequences by their number."""
        if self.layout == "BT" or not self.sequences:
            return self
        return self.replace(layout="BT", rows=dict.fromkeys(self.rows, self.sequences))

    def with_steps_as_rows(self) -> Geometry:
        """Return the batch as a trainer sees it that flattens (sequences, steps) to one axis."""
        if self.layout == "flat" or not self.sequences:
            return self
        width = self.max_seq_len or self.longest
        rows = {column: length * width for column, length in self.rows.items()}
        return self.replace(layout="flat", rows=rows, zero_padded=True)

    def _arguments(self) -> dict[str, Any]:
        names = ("seq_lens", "rows", "nested", "state_rows", "layout", "zero_padded", "max_seq_len")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        return f"Geometry({self.count} steps, {self.sequences} sequences, {len(self.rows)} columns)"

    @cached_property
    def count(self) -> int:
        """RLlib's `len()`: the total of `seq_lens`, else the first column that has rows."""
        if self.sequences:
            return int(self.offsets[-1])
        return next(filter(None, self.rows.values()), 0)

    @cached_property
    def groups(self) -> dict[int, list[str]]:
        """The columns of each length, in column order. Equally long columns are cut alike."""
        groups: dict[int, list[str]] = {}
        for column, length in self.rows.items():
            groups.setdefault(length, []).append(column)
        return groups

    @property
    def extent(self) -> int:
        """The rows of the longest column."""
        return max(self.groups, default=0)

    @property
    def states_by_sequence(self) -> bool:
        """Whether RLlib cuts the initial states by sequence number, not like a data column."""
        return self.layout == "flat" and self.sequences > 0

    @property
    def has_states_to_lose(self) -> bool:
        """Whether rows can be cut off from their state, which is kept once for each sequence."""
        return self.states_by_sequence and self.state_rows is not None and self.longest > 1

    def is_mid_sequence(self, row: Ints) -> Flags:
        """Flag the rows of a flat batch that hold a step of a sequence other than its first."""
        step = self.steps_before(row)
        return step != self.row_of(self.sequence_at(step))

    @property
    def claimed_width(self) -> int | None:
        """The rows that each sequence is said to take, or None if they are said to be packed."""
        if not self.zero_padded:
            return None
        return self.longest if self.max_seq_len is None else self.max_seq_len

    def width_of(self, length: int) -> int | None:
        """Return the rows that a sequence really takes in a column this long; None if packed.

        The length decides where it fits a packed or a padded column; else the batch's claim does.
        """
        if self.layout == "BT":
            return 1
        if length == self.count:
            return None
        width, rest = divmod(length, self.sequences)
        if width >= self.longest and not rest:
            return width
        return self.claimed_width

    def is_nested(self, column: str) -> bool:
        """Return whether a column, given by its path, sits inside a tuple or a dict."""
        return column in self.nested or column.partition("/")[0] in self.nested

    def row_of(self, seq_index: Ints, width: int | None = None) -> Ints:
        """Return the first row of each sequence, packed or padded to a width."""
        return self.offsets.take(seq_index, mode="clip") if width is None else seq_index * width

    def sequence_at(self, step: Ints) -> Ints:
        """Return the sequence holding each step; after the last step, the number of sequences."""
        return np.searchsorted(self.offsets, step, side="right") - 1

    def steps_before(self, row: Ints, length: int | None = None) -> Ints:
        """Return the real steps before each row of a column this long; by default, the longest."""
        if not self.sequences:
            return row
        width = self.width_of(self.extent if length is None else length)
        if not width:
            return np.minimum(row, self.count)
        seq_index, within = np.divmod(row, width)
        return np.minimum(self.row_of(seq_index) + within, self.row_of(seq_index + 1))

    def first_longer_than(self, steps: int) -> tuple[int, int]:
        """Return the index and the length of the first sequence over a number of steps."""
        lengths = np.diff(self.offsets)
        seq_index = int(np.argmax(lengths > steps))
        return seq_index, int(lengths[seq_index])
