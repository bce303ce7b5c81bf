"""How a stored column relates to what the env gave, row by row."""

from typing import NamedTuple

import numpy as np

from batchviz.checks.job.relations import Relation

# Relative to a value. float32 has seven digits.
_TOLERANCE = 1e-5
# A running normaliser turns few ups into downs. Unrelated columns disagree on half of them.
_MOST_TURNED = 0.2
# A column is the same but for some rows if it has under this share of a constant's misses.
_MOST_MISSES = 0.5
# Numbers of an observation that are compared where the widths differ, and rows to pair them by.
_MOST_NUMBERS = 64
_PAIRING_ROWS = 512

# Fewer ups and downs could agree by chance.
_FEWEST_MOVES = 16
# Each entry of a table is used this often on average, or else any column would pass for one.
_FEWEST_USES = 4

# Distances that rank the exact relations, and the least of any that is not exact.
_RESCALED_DISTANCE = 0.001
INEXACT = 0.01


class Fit(NamedTuple):
    """A relation, with a distance from 0 (the same) to 1 (unrelated), and the rows that differ."""

    relation: Relation
    distance: float
    wrong: np.ndarray


def fit(stored: np.ndarray, truth: np.ndarray, dtype: np.dtype) -> Fit | None:
    """Return how (rows, numbers) that were stored as `dtype` follow from the truth, if they do."""
    if len(truth) < 2 or (pair := _paired(stored, truth)) is None:
        return None
    stored, truth = pair
    wrong = differing_rows(stored, truth)
    none = np.zeros_like(wrong)
    if not wrong.any():
        return Fit(Relation.EQUAL, 0, wrong)
    if _is_cut(stored, truth, dtype):
        return Fit(Relation.CUT, 0, wrong)
    if is_constant(stored) and not is_constant(truth):
        return None
    turned = _turned(stored, truth)
    if is_rising(stored, truth):
        return Fit(Relation.RESCALED, _RESCALED_DISTANCE, none)
    misses = wrong.mean() / _chance_of_a_miss(truth)
    # A normaliser that starts late leaves the first rows as they were.
    is_normalised = 2 * (wrong[1:] & wrong[:-1]).sum() > wrong.sum() >= _FEWEST_MOVES / 2
    is_normalised = is_normalised and _turned(stored[wrong], truth[wrong]) <= _MOST_TURNED
    if misses <= _MOST_MISSES and not is_normalised:
        return Fit(Relation.PARTLY, INEXACT + misses / 2, wrong)
    return Fit(Relation.NORMALISED, INEXACT + turned, none) if turned <= _MOST_TURNED else None


def is_close(stored: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return where two arrays are equal but for rounding."""
    is_near = np.abs(stored - truth) <= _TOLERANCE * np.abs(truth) + 1e-30
    return is_near | (stored == truth) | (np.isnan(stored) & np.isnan(truth))


def differing_rows(stored: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return (rows,) where two arrays of (rows, numbers) differ by more than rounding."""
    return np.logical_not(is_close(stored, truth).all(axis=1))


def is_constant(rows: np.ndarray) -> bool:
    """Return whether every row is the same."""
    return bool((rows == rows[0]).all())


def is_rising(stored: np.ndarray, truth: np.ndarray) -> bool:
    """Return whether each number is a rising function of its partner, or the other way round.

    Scaling, clipping, squashing, taking the sign and rounding to half precision all are.
    """
    if is_constant(truth):
        return is_constant(stored) and bool((stored[0] * truth[0] > 0).all())
    for ours, theirs in zip(stored.T, truth.T, strict=True):
        if not (_is_function(ours, theirs) or _is_function(theirs, ours)):
            return False
    return True


def is_lookup(stored: np.ndarray, truth: np.ndarray) -> bool:
    """Return whether a few stored values each stand for one true row, as indices into a table."""
    _, firsts, which = np.unique(stored[:, 0], return_index=True, return_inverse=True)
    is_table = stored.shape[1] == 1 and 1 < len(firsts) <= len(stored) // _FEWEST_USES
    return is_table and not is_constant(truth) and bool((truth[firsts[which]] == truth).all())


def _is_function(inputs: np.ndarray, outputs: np.ndarray) -> bool:
    """Return whether the outputs never fall as the inputs rise, and are equal where those are."""
    slack = _TOLERANCE * np.abs(outputs).max()
    if (np.sign(np.diff(inputs)) * np.diff(outputs) < -slack).any():  # Cheaper than sorting.
        return False
    order = np.argsort(inputs)
    rises, is_tie = np.diff(outputs[order]), np.diff(inputs[order]) == 0
    return bool((rises >= -slack).all() and (rises[is_tie] <= slack).all())


def _is_cut(stored: np.ndarray, truth: np.ndarray, dtype: np.dtype) -> bool:
    """Return whether a cast to an integer type has lost fractions, or wrapped values round."""
    if dtype.kind == "b" or (dtype.kind == "f" and (stored == np.sign(truth)).all()):
        return False
    whole = np.trunc(truth)
    if (stored == whole).all():
        return True
    return dtype.kind in "iu" and bool((stored == whole.astype(np.int64).astype(dtype)).all())


def _turned(stored: np.ndarray, truth: np.ndarray) -> float:
    """Return the share of the truth's ups and downs from row to row that the stored rows lack."""
    moves = np.sign(np.diff(truth, axis=0))
    is_move = moves != 0
    if is_move.sum() < _FEWEST_MOVES:
        return 1.0
    return float((np.sign(np.diff(stored, axis=0)) != moves)[is_move].mean())


def _chance_of_a_miss(truth: np.ndarray) -> float:
    """Return how often the commonest value is wrong, or 1 if that is never."""
    counts = np.unique(truth.sum(axis=1), return_counts=True)[1]
    return float(1 - counts.max() / len(truth)) or 1.0


def _paired(stored: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the two with equal widths, so that each number faces its partner, or None.

    A wider column may be one-hot, a stack of frames, or have features added. A narrower one may
    leave some out.
    """
    width, true_width = stored.shape[1], truth.shape[1]
    if width == true_width:
        return stored, truth
    if true_width == 1 and np.isin(stored, (0, 1)).all() and (stored.sum(axis=1) == 1).all():
        return stored.argmax(axis=1)[:, None].astype(float), truth
    if width > true_width:
        truth = truth[:, :_MOST_NUMBERS]
        return stored[:, _partners(truth, stored)], truth
    if width > 1:
        stored = stored[:, :_MOST_NUMBERS]
        truth = truth[:, _partners(stored, truth)]
        return (stored, truth) if is_close(stored, truth).all() else None
    return None


def _partners(narrow: np.ndarray, wide: np.ndarray) -> np.ndarray:
    """Return, for each number of `narrow`, the one of `wide` that changes most like it."""

    def changes(rows: np.ndarray) -> np.ndarray:
        signs = np.sign(np.diff(rows[-_PAIRING_ROWS:], axis=0))
        return np.nan_to_num(signs / np.linalg.norm(signs, axis=0))

    likeness = changes(narrow).T @ changes(wide)
    # Among equals, as constant numbers are, the one with the same values.
    is_same = narrow[-1][:, None] == wide[-1]
    return (likeness + 1e-6 * is_same).argmax(axis=1)
