"""Which dimensions of a column have moved between two batches by more than chance.

Neighbouring steps are alike, so a batch says far less about a mean than its number of steps
suggests. The error of each statistic is therefore taken from how much it varies between stretches
of the batch: the method of batch means. That needs sums by stretch, and a lone outlier needs every
row, so this reads the column itself where `column_stats` takes a sample.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from batchviz.model import Column
from batchviz.model.caching import weak_cache
from batchviz.model.digits import digits_to_tell_apart, spelled
from batchviz.model.dimensions import dimension_count

# A batch is cut into at most so many stretches, of at least so many steps.
_STRETCHES, _SHORTEST_STRETCH = 16, 4
# In standard errors. Thousands of dimensions may be compared, and none should be listed by chance.
_SIGNIFICANT = 6.0
# In standard deviations. A smaller shift does not matter, however many steps prove it.
_LEAST_SHIFT = 0.15
# Two constants are infinitely far apart, and count as this.
_LARGEST_SHIFT = 10.0
# A dimension that varies in this share of the stretches, and in at least so many, is no rare event.
_BUSY_SHARE, _LEAST_BUSY = 0.75, 4


@dataclass(frozen=True, eq=False)
class Moments:
    """Statistics of the finite numbers of each dimension. Each array is (dimensions,).

    Attributes:
        mean_error, variance_error: Standard errors.
        is_busy: Whether it varies throughout the batch.
    """

    mean: np.ndarray
    variance: np.ndarray
    least: np.ndarray
    most: np.ndarray
    mean_error: np.ndarray
    variance_error: np.ndarray
    is_busy: np.ndarray

    @property
    def is_constant(self) -> np.ndarray:
        """Whether each dimension has one value only."""
        return self.least == self.most


@weak_cache
def moments_of(column: Column) -> Moments | None:
    """Return a column's moments over all its real steps; `None` if it has no finite number."""
    if not (dimensions := dimension_count(column)):
        return None

    def blocks() -> Iterable[tuple[np.ndarray, np.ndarray]]:
        for rows, cells in column.blocks():
            if cells.shape[1:] == column.cell_type.shape and cells.dtype.kind in "biuf":
                steps = column.steps(rows) if column.map else rows
                is_real = steps >= 0
                if is_real.any():
                    yield steps[is_real], cells[is_real].reshape(is_real.sum(), -1, dimensions)

    return _moments(blocks(), column.map.count if column.map else column.row_count, dimensions)


def moments_of_numbers(numbers: np.ndarray) -> Moments | None:
    """Return the moments of a list of numbers, as one dimension."""
    return _moments([(np.arange(len(numbers)), numbers.reshape(-1, 1, 1))], len(numbers), 1)


def shifts(before: Moments, after: Moments) -> np.ndarray:
    """Return how far each dimension has moved, in standard deviations; 0 if it may be chance."""
    with np.errstate(all="ignore"):
        moved = abs(after.mean - before.mean)
        is_real = moved > _SIGNIFICANT * np.hypot(before.mean_error, after.mean_error)
        # On a log scale, a variance has the same relative error however large it has become.
        errors = (each.variance_error / each.variance for each in (before, after))
        is_real |= abs(np.log(after.variance / before.variance)) > _SIGNIFICANT * np.hypot(*errors)
        is_real |= (before.is_busy & after.is_constant) | (after.is_busy & before.is_constant)
        narrow, wide = np.sort(np.sqrt([before.variance, after.variance]), axis=0)
        distance = np.hypot(moved, wide - narrow) / np.where(narrow > 0, narrow, wide)
        return np.where(is_real & (distance >= _LEAST_SHIFT), distance.clip(max=_LARGEST_SHIFT), 0)


def described(before: Moments, after: Moments, dimension: int) -> tuple[str, str]:
    """Return one dimension's distribution in words, before and after."""
    pairs = [(before.mean, after.mean), (before.least, before.most), (after.least, after.most)]
    digits = max(digits_to_tell_apart([a[dimension], b[dimension]], least=3) for a, b in pairs)

    def words(moments: Moments) -> str:
        mean, least, most = (
            spelled(values[dimension], digits)
            for values in (moments.mean, moments.least, moments.most)
        )
        if moments.is_constant[dimension]:
            return f"always {least}"
        deviation = spelled(math.sqrt(moments.variance[dimension]), 3)
        return f"{mean} ± {deviation}, from {least} to {most}"

    return words(before), words(after)


def _moments(
    blocks: Iterable[tuple[np.ndarray, np.ndarray]], steps: int, dimensions: int
) -> Moments | None:
    """Return the moments of blocks, each as (steps,) and (steps, numbers a step, dimensions)."""
    stretches = int(np.clip(steps // _SHORTEST_STRETCH, 1, _STRETCHES))
    counts, sums, squares = np.zeros((3, stretches, dimensions))
    least, most = np.full((2, stretches, dimensions), np.nan)
    # Sums are taken from a value of the dimension's own, which keeps the digits of a large one.
    origin = np.full(dimensions, np.nan)
    with np.errstate(all="ignore"):
        for block_steps, cells in blocks:
            stretch_of = np.minimum(block_steps * stretches // max(steps, 1), stretches - 1)
            for stretch in np.unique(stretch_of):
                values = cells[stretch_of == stretch].reshape(-1, dimensions).astype(float)
                is_finite = np.isfinite(values)
                values[~is_finite] = np.nan
                least[stretch] = np.fmin(least[stretch], np.fmin.reduce(values))
                most[stretch] = np.fmax(most[stretch], np.fmax.reduce(values))
                origin = np.where(np.isnan(origin), least[stretch], origin)
                values -= origin
                values[~is_finite] = 0
                counts[stretch] += np.count_nonzero(is_finite, axis=0)
                sums[stretch] += values.sum(axis=0)
                squares[stretch] += np.einsum("ij,ij->j", values, values)
        if not counts.any():
            return None
        count = counts.sum(axis=0)
        mean = sums.sum(axis=0) / count
        squared_distances = squares - 2 * mean * sums + mean**2 * counts
        variance = (squared_distances.sum(axis=0) / count).clip(min=0)
        # No error is less than that of as many independent Gaussian steps.
        independent = np.minimum(count, steps)
        mean_error = np.maximum(_error(sums, counts), np.sqrt(variance / independent))
        least_error = variance * np.sqrt(2 / independent)
        busy = np.count_nonzero(most > least, axis=0)
        return Moments(
            mean=origin + mean,
            variance=variance,
            least=np.fmin.reduce(least),
            most=np.fmax.reduce(most),
            mean_error=mean_error,
            variance_error=np.maximum(_error(squared_distances, counts), least_error),
            is_busy=busy >= max(_BUSY_SHARE * stretches, _LEAST_BUSY),
        )


def _error(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the standard error of a mean, from each stretch's (stretches, dimensions) totals."""
    count, stretches = counts.sum(axis=0), len(counts)
    residuals = totals - counts * totals.sum(axis=0) / count
    return np.sqrt((residuals**2).sum(axis=0) * stretches / max(stretches - 1, 1)) / count
