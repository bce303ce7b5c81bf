"""A few of each step's numbers as plain floats, for laws and statistics."""

import numpy as np

MOST_FEATURES = 24
# So many steps show which entries vary most.
_PROBES = 64


def finite(values: np.ndarray) -> np.ndarray:
    """A copy as floats, with zero for NaN and infinity."""
    floats = values.astype(float, order="C")
    floats[~np.isfinite(floats)] = 0
    return floats


def varying(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The entries of (steps, entries) cells that vary most, and their `finite` values.

    The values are (steps, features), with each feature in one piece, which NumPy sums far faster.
    """
    entries = np.arange(cells.shape[1])
    if len(entries) > MOST_FEATURES:
        spreads = finite(cells[:: len(cells) // _PROBES + 1]).std(axis=0)
        entries = np.sort(np.argsort(-spreads, kind="stable")[:MOST_FEATURES])
    values = finite(cells.T[entries])
    varies = (values != values[:, :1]).any(axis=1)
    return entries[varies], values[varies].T


def has_all_digits(values: np.ndarray) -> np.ndarray:
    """Whether each number has more than three decimals, as computed ones do."""
    return np.abs(values - values.round(3)) > 1e-6
