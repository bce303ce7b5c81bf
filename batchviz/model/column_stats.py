"""The distribution of each dimension of a column, from a sample of its rows if it is large."""

from dataclasses import dataclass, replace

import numpy as np

from batchviz.model.caching import weak_cache
from batchviz.model.column import Column
from batchviz.model.dimensions import dimension_count, has_usual_cell

BINS = 24
# A column is read whole up to so many rows and numbers, which takes some ten milliseconds.
_MOST_ROWS, _MOST_NUMBERS = 1 << 16, 1 << 20
# However large its cells are, a sample has this many rows.
_LEAST_ROWS = 32
# A sample is read as runs of neighbouring rows, since a read from disk costs more than its bytes.
_MOST_RUNS, _SHORTEST_RUN = 64, 8
# Whole numbers that span more than this are measurements or ids, and are not counted one by one.
_MOST_COUNTED = 1000


@dataclass(frozen=True, eq=False)
class ColumnStats:
    """Arrays have one entry for each dimension. Padding and cells of an odd shape are left out.

    Attributes:
        rows: How many rows were read.
        is_sample: Whether the column has more rows than that.
        least, mean, most, deviation: Of the finite numbers; NaN if there is none.
        non_finite: How many numbers are NaN or infinite.
        at_ends: How many numbers equal the least or the most.
        is_whole: Whether all finite numbers are whole.
        histogram: (dimensions, BINS) counts in equal bins from `least` to `most`.
        counts: For each dimension of whole numbers in a short range, how often each occurs.
    """

    rows: int
    is_sample: bool
    least: np.ndarray
    mean: np.ndarray
    most: np.ndarray
    deviation: np.ndarray
    non_finite: np.ndarray
    at_ends: np.ndarray
    is_whole: np.ndarray
    histogram: np.ndarray
    counts: dict[int, dict[int, int]]


@weak_cache
def column_stats(column: Column) -> ColumnStats | None:
    """Return the statistics of each `Dimension`; `None` if the column has no numbers.

    Those of a pooled column, such as an image, are of all its numbers together.
    """
    if not (dimensions := dimension_count(column)):
        return None
    runs = _runs_to_read(column)
    cells = np.concatenate([column.take(_real(column, rows)) for rows in runs])
    if not cells.size:
        return None
    stats = stats_of(cells.reshape(-1, dimensions))
    return replace(stats, rows=len(cells), is_sample=sum(map(len, runs)) < column.row_count)


def stats_of(table: np.ndarray) -> ColumnStats:
    """Return the statistics of (rows, dimensions) numbers."""
    values = np.array(table.T, float, order="C")
    finite = np.isfinite(values)
    values[~finite] = np.nan
    count = np.count_nonzero(finite, axis=1)
    with np.errstate(all="ignore"):
        least, most = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        above_least = np.where(finite, values - least[:, None], 0)
        mean_above = above_least.sum(axis=1) / count
        squares = np.square(above_least - mean_above[:, None]).sum(axis=1, where=finite)
        is_whole = (values == np.rint(values)).all(axis=1, where=finite) & (count > 0)
        counted = np.flatnonzero(is_whole & (most - least < _MOST_COUNTED)).tolist()
        return ColumnStats(
            rows=len(table),
            is_sample=False,
            least=least,
            mean=least + mean_above,
            most=most,
            deviation=np.sqrt(squares / count),
            non_finite=values.shape[1] - count,
            at_ends=((values == least[:, None]) | (values == most[:, None])).sum(axis=1),
            is_whole=is_whole,
            histogram=_histogram(above_least / (most - least)[:, None], finite),
            counts={i: _counts(above_least[i, finite[i]], int(least[i])) for i in counted},
        )


def _runs_to_read(column: Column) -> list[np.ndarray]:
    """Return all rows as one run or, of a large column, one run from each of its equal parts."""
    cell_size = column.width
    wanted = max(min(_MOST_ROWS, _MOST_NUMBERS // cell_size), _LEAST_ROWS)
    if column.row_count <= wanted:
        return [np.arange(column.row_count)]
    runs = min(wanted // _SHORTEST_RUN, _MOST_RUNS)
    length, part = wanted // runs, column.row_count // runs
    # At equal distances, the runs could all fall on the same envs, or on padding.
    offsets = np.random.default_rng(0).integers(0, part - length + 1, runs)
    return [np.arange(length) + run * part + offset for run, offset in enumerate(offsets)]


def _real(column: Column, rows: np.ndarray) -> np.ndarray:
    """Return those of the rows that are no padding, and have the usual shape."""
    if column.map and column.map.count != column.row_count:
        rows = rows[column.steps(rows) >= 0]
    return rows[has_usual_cell(column, rows)]


def _histogram(shares: np.ndarray, finite: np.ndarray) -> np.ndarray:
    """Return (dimensions, BINS) counts, from how far each number lies from least to most."""
    bins = np.fmin(np.fmax(shares * BINS, 0), BINS - 1).astype(np.int64)
    bins += np.arange(len(shares))[:, None] * BINS
    return np.bincount(bins[finite], minlength=len(shares) * BINS).reshape(-1, BINS)


def _counts(above_least: np.ndarray, least: int) -> dict[int, int]:
    counts = np.bincount(above_least.astype(np.int64))
    return {least + int(offset): int(counts[offset]) for offset in np.flatnonzero(counts)}
