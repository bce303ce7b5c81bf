"""Where each response's tokens lie in a column, however it is padded or packed."""

from dataclasses import dataclass

import numpy as np

from batchviz.model.arrays import Dense, read_rows
from batchviz.model.rowmap import RowMap


@dataclass(frozen=True, eq=False)
class Spans:
    """Response `i` has the rows `[start[i], stop[i])`, and token `t` is in row `origin[i] + t`.

    Rows before the origin hold the prompt. The spans ascend, and do not overlap.
    """

    start: np.ndarray
    origin: np.ndarray
    stop: np.ndarray

    def locate(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The response that each row belongs to, and its token there."""
        responses = (np.searchsorted(self.start, rows, "right") - 1).clip(0)
        return responses, rows - self.origin[responses]

    def row_map(self, responses: np.ndarray, first: np.ndarray, lengths: np.ndarray) -> RowMap:
        """The rows of runs of steps, each given by its response, first token and length.

        Steps that lie outside their response's span get no row.
        """
        wanted = self.origin[responses] + first
        start = np.maximum(wanted, self.start[responses])
        stop = np.minimum(wanted + lengths, self.stop[responses])
        steps = np.cumsum(lengths) - lengths + start - wanted
        return RowMap.of_runs(start, stop - start, step=steps)

    def read(
        self, data: Dense, row_axes: int, responses: slice, tokens: range, fill: float = 0
    ) -> np.ndarray:
        """(responses, tokens) the numbers in a column, with `fill` where it has none.

        Where the column is stored in that shape, the result is a view of it.
        """
        low, high = int(self.start[responses][0]), int(self.stop[responses][-1])
        rows = read_rows(data, low, high, row_axes).reshape(-1)
        start, stop = self.start[responses] - low, self.stop[responses] - low
        first = self.origin[responses] - low + tokens.start
        count, width = len(start), len(tokens)
        is_covered = (first >= start).all() and (first + width <= stop).all()
        stride = len(rows) // count
        if is_covered and len(rows) == count * stride and (np.diff(first) == stride).all():
            table = rows.reshape(count, stride)[:, first[0] : first[0] + width]
            if table.shape[1] == width:
                return table
        table = np.full((count, width), fill, rows.dtype)
        begins, ends = np.maximum(start, first), np.minimum(stop, first + width)
        ends = np.minimum(ends, len(rows))
        bounds = zip(table, begins.tolist(), ends.tolist(), first.tolist(), strict=True)
        for line, begin, end, offset in bounds:
            if begin < end:
                line[begin - offset : end - offset] = rows[begin:end]
        return table
