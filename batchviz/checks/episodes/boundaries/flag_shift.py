"""Whether done flags are all stored a row or two away from where their episodes end."""

import numpy as np

from batchviz.model import Batch
from batchviz.model.laws import Links
from batchviz.model.words import counted

SHIFT_HINT = "Store each flag in the row of the step that returned it."
# Likeliest first. A flag stored before or after `step()` is one row off; both slips make two.
SHIFTS = (-1, 1, -2, 2)
# The share of moved flags that must lie on an end. A few may be wrong for some other reason.
_FEWEST_FITTING = 0.9


def fitting_shift(batch: Batch, ends: np.ndarray) -> int | None:
    """By how many steps the flags would have to move to lie on `ends`; `None` if no shift fits.

    A flag that moves onto the last step of a segment fits too, as nothing shows what follows it.
    """
    flags = np.flatnonzero(batch.episodes.ended)
    segment_ends = last_steps(batch, batch.episodes.neighbours)
    for shift in SHIFTS:
        moved = flags + shift * batch.schema.value("envs", 1)
        moved = moved[(moved >= 0) & (moved < batch.steps)]
        fits = np.isin(moved, ends)
        if fits.any() and (fits | np.isin(moved, segment_ends)).mean() >= _FEWEST_FITTING:
            return shift
    return None


def last_steps(batch: Batch, links: Links) -> np.ndarray:
    """The steps that no link leads on from."""
    is_last = np.ones(batch.steps, bool)
    is_last[links[0]] = False
    return np.flatnonzero(is_last)


def describe_shift(shift: int) -> str:
    """The sentence that says how far off the flags are."""
    late, move = ("late", "earlier") if shift < 0 else ("early", "later")
    rows = counted(abs(shift), "row")
    return f"The flags are {rows} {late}: moving them {rows} {move} would fit."
