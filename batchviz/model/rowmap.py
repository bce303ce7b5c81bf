"""Where each step is stored, as runs, so that ten million steps cost a few numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where each piece begins when pieces of these lengths lie end to end."""
    return np.cumsum(lengths) - lengths


@dataclass(frozen=True, eq=False)
class RowMap:
    """Run `k` holds `length[k]` steps from `step[k]` on, in rows `row[k]`, `row[k] + stride` ...

    Steps ascend. A step that no run holds, and a row that holds no step, map to -1.
    """

    step: np.ndarray
    row: np.ndarray
    length: np.ndarray
    stride: int = 1

    @classmethod
    def of_runs(
        cls, row: ArrayLike, length: ArrayLike, stride: int = 1, step: ArrayLike | None = None
    ) -> "RowMap":
        """Runs that hold consecutive steps, unless `step` says where each begins."""
        lengths = np.asarray(length, np.int64)
        steps = starts_of(lengths) if step is None else np.asarray(step, np.int64)
        used = lengths > 0
        return cls(steps[used], np.asarray(row, np.int64)[used], lengths[used], max(stride, 1))

    @classmethod
    def identity(cls, count: int) -> "RowMap":
        """Step `i` is row `i`."""
        step, row, length = np.array([[0], [0], [count]], np.int64)[:, : int(count > 0)]
        return cls(step, row, length)

    @classmethod
    def of_mask(cls, mask: np.ndarray) -> "RowMap":
        """The rows where `mask` is on, in C order. No run passes the end of the last axis."""
        edges = np.diff(np.atleast_2d(mask), axis=1, prepend=False, append=False)
        segment, position = np.nonzero(edges)
        return cls.of_runs(segment[::2] * mask.shape[-1] + position[::2], np.diff(position)[::2])

    @cached_property
    def count(self) -> int:
        """How many steps the runs hold."""
        return int(self.length.sum())

    def rows(self, steps: np.ndarray) -> np.ndarray:
        """The row of each step."""
        if not len(self.step):
            return np.full(len(steps), -1)
        is_one = len(self.step) == 1
        run = 0 if is_one else np.maximum(np.searchsorted(self.step, steps, "right") - 1, 0)
        offset = steps - self.step[run]
        held = (offset >= 0) & (offset < self.length[run])
        return np.where(held, self.row[run] + offset * self.stride, -1)

    def steps(self, rows: np.ndarray) -> np.ndarray:
        """The step in each row."""
        return np.where(rows >= 0, self._inverse.rows(self._unstrided(rows)), -1)

    def steps_before(self, rows: np.ndarray) -> np.ndarray:
        """How many steps lie before each row, in a map whose rows ascend by one."""
        if not len(self.row):
            return np.zeros(len(rows), np.int64)
        run = (np.searchsorted(self.row, rows, "right") - 1).clip(0)
        return self.step[run] + (rows - self.row[run]).clip(0, self.length[run])

    def gaps(self, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """`[start, stop)` of the stretches, among so many steps, that no run holds."""
        start, stop = np.append(0, self.step + self.length), np.append(self.step, steps)
        return start[start < stop], stop[start < stop]

    def gather(self, per_row: np.ndarray, steps: int) -> np.ndarray:
        """From one value per row to one per step, zero where a step has no row."""
        if len(self.step) == 1 and self.count == steps:
            values = per_row[self.row[0] :: self.stride][:steps]
            if len(values) == steps:
                return values
        if self._is_time_major and self.count == steps <= len(per_row):
            by_time = per_row[:steps].reshape(-1, self.stride, *per_row.shape[1:])
            return by_time.swapaxes(0, 1).reshape(steps, *per_row.shape[1:])
        rows = np.repeat(self.row - starts_of(self.length) * self.stride, self.length)
        rows += np.arange(0, self.count * self.stride, self.stride)
        if self.count == steps and (not steps or rows.max() < len(per_row)):
            return per_row[rows]
        held = rows < len(per_row)
        values = np.zeros((steps, *per_row.shape[1:]), per_row.dtype)
        own = self.steps(rows[held])
        values[own[own < steps]] = per_row[rows[held]][own < steps]
        return values

    @cached_property
    def _is_time_major(self) -> bool:
        """Whether the rows are a full (time, envs) grid, with one run for each env."""
        if len(self.row) != self.stride:
            return False
        return bool((self.row == np.arange(self.stride)).all() and np.ptp(self.length) == 0)

    def _unstrided(self, rows: np.ndarray) -> np.ndarray:
        """Renumbers rows so that those of one run are consecutive."""
        if self.stride == 1:
            return rows
        return (rows % self.stride << 36) + rows // self.stride

    @cached_property
    def _inverse(self) -> "RowMap":
        keys = self._unstrided(self.row)
        order = np.argsort(keys, kind="stable")
        return RowMap(keys[order], self.step[order], self.length[order])
