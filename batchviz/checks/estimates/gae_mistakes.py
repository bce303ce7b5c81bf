"""The well-known ways of getting GAE wrong, and whether stored advantages fit one of them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from batchviz.checks.estimates.gae import TOLERANCE, Estimate
from batchviz.model import Batch

# An error below this share of the omitted bootstrap is rounding: that bootstrap was exactly zero.
_NO_BOOTSTRAP = 1e-3


class Mistake(NamedTuple):
    """What a finding says was done wrong, and what to do about it."""

    detail: str
    hint: str


TRUNCATION = Mistake(
    "Truncation is taken as termination: nothing is bootstrapped where a time limit ends an "
    "episode.",
    "At a truncated step, add gamma times the value of the final observation.",
)
NO_CUT = Mistake(
    "They fit GAE with no cut at episode ends: value flows back from each episode into the one "
    "before.",
    "Multiply both the next value and the running advantage by `1 - done`.",
)
ONE_ROW_OFF = Mistake(
    "They fit GAE with the done flag read one row off.",
    "Cut at step t with the flag that step t returned, not with its neighbour's. If it is the "
    "flags that are misread here, correct them with `--assume flags=first` or `flags=last`.",
)
UNKNOWN = Mistake(
    "",
    "Check gamma and lambda, that rewards and values were not changed afterwards, and that the "
    "rows are in time order (`--time-axis`, if there are two leading axes).",
)


def fitting_mistake(batch: Batch, correct: Estimate) -> Mistake:
    """The mistake at episode ends that gives the stored advantages, or else `UNKNOWN`."""
    ended, truncated = batch.episodes.ended, batch.episodes.truncated
    if not ended.any():
        return UNKNOWN
    earlier, later = batch.episodes.neighbours
    next_row = np.full(batch.steps, -1)
    next_row[earlier] = later
    uncut = correct.with_ends(next_row, terminal=np.zeros_like(ended), unknown=truncated)
    candidates = [
        (NO_CUT, uncut),
        (NO_CUT, replace(uncut, bootstraps=uncut.bootstraps & ~ended)),
        (NO_CUT, replace(uncut, traces=uncut.traces & ~ended)),
    ]
    for shift in (1, -1):
        unknown = np.roll(truncated, shift) | (next_row < 0)
        terminal = np.roll(ended & ~truncated, shift) & ~unknown
        candidates.append((ONE_ROW_OFF, correct.with_ends(next_row, terminal, unknown)))
    return next((mistake for mistake, estimate in candidates if estimate.fits()), UNKNOWN)


def truncated_as_terminal(batch: Batch, correct: Estimate) -> np.ndarray:
    """The truncated steps, if none of them was bootstrapped and that matters; else no steps.

    The value of the final observation is not stored, so the step's own stands in for it.
    """
    ended, truncated = batch.episodes.ended, batch.episodes.truncated
    no_steps = np.zeros(0, np.int64)
    if correct.values is None or not truncated.any():
        return no_steps
    all_terminal = correct.with_ends(correct.successor, ended, unknown=np.zeros_like(ended))
    error = np.abs(all_terminal.one_step_errors()[truncated]).max()
    omitted = correct.gamma * np.abs(correct.values[truncated]).max()
    spread = np.std(correct.rewards - correct.values) + np.std(correct.stored)
    if omitted > TOLERANCE * spread and error < _NO_BOOTSTRAP * omitted:
        return np.flatnonzero(truncated)
    return no_steps
