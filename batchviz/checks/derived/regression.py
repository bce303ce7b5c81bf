"""Least squares, for asking how well some columns explain another."""

from collections.abc import Callable

import numpy as np

# A fit means little with fewer rows than this for each of its terms.
ROWS_PER_TERM = 4
# Added to the diagonal, as a share of it, so that terms which repeat each other do no harm.
_RIDGE = 1e-10


def with_constant(*terms: np.ndarray) -> np.ndarray:
    """(rows, terms + 1) the terms side by side, and a column of ones."""
    return np.column_stack([*terms, np.ones(len(terms[0]))])


def has_enough_rows(design: np.ndarray) -> bool:
    """Whether a fit of these terms would mean anything."""
    return len(design) >= ROWS_PER_TERM * design.shape[1]


def weights_of(design: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The weights for which `design @ weights` is nearest to the target."""
    return np.linalg.solve(_squares(design), design.T @ target)


def _squares(design: np.ndarray) -> np.ndarray:
    squares = design.T @ design
    squares.flat[:: len(squares) + 1] = squares.diagonal() * (1 + _RIDGE) + _RIDGE**2
    return squares


def residuals(design: np.ndarray, target: np.ndarray) -> np.ndarray:
    """What the best fit leaves of the target, which may have several columns."""
    return target - design @ weights_of(design, target)


def explainer(design: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """`unexplained` for these terms, with the work that all targets share done once."""
    rows, inverse = len(design), np.linalg.inv(_squares(design))
    allowance = rows / max(rows - design.shape[1], 1)

    def left_of(target: np.ndarray) -> np.ndarray:
        centred = target - target.sum(axis=0) / rows
        left = centred - design @ (inverse @ (design.T @ centred))
        total = (centred * centred).sum(axis=0)
        is_varied = total > 1e-12 * rows * np.square(target[0])
        return np.where(is_varied, (left * left).sum(axis=0) / total * allowance, 1.0)

    return left_of


def unexplained(design: np.ndarray, target: np.ndarray) -> np.ndarray:
    """For each column of the target, the share of its variance that the terms leave.

    It allows for the number of terms, so it is about 1 for noise, and it is 1 for a constant.
    """
    return explainer(design)(target)


def quantile(values: np.ndarray, share: float) -> float:
    """The value that this share of the others lie below; NaN if there are none.

    On a few hundred values it is many times as fast as NumPy's own.
    """
    if not len(values):
        return np.nan
    rank = min(int(share * len(values)), len(values) - 1)
    return float(np.partition(values, rank)[rank])


def median(values: np.ndarray) -> float:
    """The middle one; NaN if there are none."""
    return quantile(values, 0.5)


def distance_from_standard(values: np.ndarray) -> float:
    """How far from mean 0 and spread 1, by either definition of the spread."""
    if len(values) < 2 or not np.isfinite(values).all():
        return np.inf
    spreads = values.std(dtype=float) * np.sqrt([1, len(values) / (len(values) - 1)])
    return max(abs(values.mean(dtype=float)), np.abs(spreads - 1).min())
