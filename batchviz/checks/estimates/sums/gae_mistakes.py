"""The well-known ways of getting GAE wrong where episodes end, and whether advantages fit one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from batchviz.checks.base import Severity
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.regression import median
from batchviz.checks.derived.timeline import Timeline
from batchviz.checks.estimates.mistake import Mistake
from batchviz.checks.estimates.sums.gae import TOLERANCE, Estimate
from batchviz.model import Batch, Column, Role
from batchviz.model.column import AxisKind
from batchviz.model.name_hints import holds_bootstrap_value, is_named_later
from batchviz.model.schema import FlagsMark

# An error below this share of what a bootstrap adds is rounding.
_EXACT = 1e-3
_CLEARLY = 3
_FIT_ERROR = 2e-5

TRUNCATION = Mistake(
    "Truncation is taken as termination: nothing is bootstrapped where a time limit ends an "
    "episode.",
    "At a truncated step, add gamma times the value of the final observation.",
)
NO_CUT = Mistake(
    "They fit a sum with no cut at episode ends: value flows back from each episode into the one "
    "before.",
    "Multiply both the next value and the running sum by `1 - done`.",
)
ONE_ROW_OFF = Mistake(
    "They fit a sum with the done flag read one row off.",
    "Cut at step t with the flag that step t returned, not with its neighbour's. If it is the "
    "flags that are misread here, correct them with `--assume flags=first` or `flags=last`.",
)
ANY_ENV = Mistake(
    "They fit a sum that is cut in every env whenever one of them ends.",
    "Multiply by each env's own `1 - done`; do not branch on `done.any()`.",
)
RUN_ON = Mistake(
    "They run on across a time limit or another reset: value flows back from the next episode.",
    "Cut the running sum on `terminated or truncated`, and bootstrap from the final observation.",
)
FROM_RESET = Mistake(
    "At a time limit they bootstrap from the value of the next episode's first observation.",
    "Bootstrap from the value of the final observation, which the env returns in `info`.",
)
LAST_VALUE = Mistake(
    "Nothing is bootstrapped where the rollout stops in the middle of an episode.",
    "Start the sum from the value of the observation after the last step, not from 0.",
)
NEVER_SUMMED = Mistake(
    "The last step of the rollout was left at zero: the loop starts one step too early.",
    "Loop over `reversed(range(T))`, and bootstrap its first turn from the last value.",
)
SWAPPED = Mistake("Gamma and lambda are swapped.", "Check the order of the two arguments.")
MAYBE_SWAPPED = Mistake("Most often they are the other way round.", SWAPPED.hint)
NO_GAMMA_IN_TRACE = Mistake(
    "That lambda is an odd number, but gamma times it is round: the running sum seems to decay by "
    "lambda alone.",
    "Use `A[t] = delta + gamma * lambda * A[t + 1]`.",
)
AT_ENDS = Mistake(
    "They are right inside episodes, but take in something more where an episode terminates.",
    "At a terminal step the advantage is the reward less the value, and no more.",
)
UNKNOWN = Mistake(
    "",
    "Check gamma and lambda, that rewards and values were not changed afterwards, and that the "
    "rows are in time order (`--time-axis`, if there are two leading axes).",
)


class OpenEnds(NamedTuple):
    """A mistake at steps whose future is not stored."""

    mistake: Mistake
    steps: np.ndarray
    severity: Severity = Severity.ERROR


def fitting_mistake(timeline: Timeline, correct: Estimate) -> Mistake | None:
    """The mistake that gives the stored advantages, if any does."""
    tried = chain(_candidates(timeline, correct), _candidates(timeline, correct.with_free_units()))
    return next((mistake for mistake, estimate in tried if estimate.fits()), None)


def _candidates(timeline: Timeline, correct: Estimate) -> Iterator[tuple[Mistake, Estimate]]:
    batch = timeline.batch
    if correct.values is not None:
        yield SWAPPED, replace(correct, gamma=correct.lambda_, lambda_=correct.gamma)
    ended, truncated = batch.episodes.ended, batch.episodes.truncated
    if not ended.any():
        return
    next_row = _next_rows(batch)
    uncut = correct.with_ends(next_row, terminal=np.zeros_like(ended), unknown=truncated)
    yield NO_CUT, uncut
    yield NO_CUT, replace(uncut, bootstraps=uncut.bootstraps & ~ended)
    yield NO_CUT, replace(uncut, traces=uncut.traces & ~ended)
    envs = batch.schema.value("envs", 1)
    for shift in (envs, -envs):
        unknown = np.roll(truncated, shift) | (next_row < 0)
        terminal = np.roll(ended & ~truncated, shift) & ~unknown
        yield ONE_ROW_OFF, correct.with_ends(next_row, terminal, unknown)
    times = np.empty(batch.steps, int)
    times[timeline.steps] = timeline.time_of(np.arange(batch.steps))
    yield ANY_ENV, correct.with_ends(next_row, np.isin(times, times[ended]), np.zeros_like(ended))


def other_discounts(gamma: float, lambda_: float) -> Mistake:
    """The mistake of advantages that fit these discounts, and not the given ones."""
    detail = f"They fit gamma {gamma:g} and lambda {lambda_:g}."
    return Mistake(detail, "Check that the discounts reach the code that sums the rewards.")


def lacks_gamma_in_trace(estimate: Estimate) -> bool:
    """Whether a fitted lambda is no number that anyone types, while gamma and their product are."""

    def is_round(number: float, digits: int) -> bool:
        return abs(number - round(number, digits)) < _FIT_ERROR

    gamma, lambda_ = estimate.gamma, estimate.lambda_
    return is_round(gamma, 3) and is_round(gamma * lambda_, 2) and not is_round(lambda_, 3)


def _next_rows(batch: Batch) -> np.ndarray:
    """(steps,) the step that is stored next for the same env, or -1."""
    earlier, later = batch.episodes.neighbours
    next_row = np.full(batch.steps, -1)
    next_row[earlier] = later
    return next_row


def at_open_ends(dynamics: Dynamics, correct: Estimate) -> OpenEnds | None:
    """The mistake at time limits, or where the rollout stops, of advantages that are otherwise GAE.

    The right bootstrap is not stored there, but a wrong one can be recognised.
    """
    if correct.values is None:
        return None
    sample, batch = dynamics.sample, dynamics.sample.batch
    next_row, truncated = _next_rows(batch), batch.episodes.truncated
    futures, worth = correct.futures(), correct.worth()
    least = TOLERANCE * correct.spread()

    def matches(steps: np.ndarray, future: np.ndarray | float, other: np.ndarray) -> bool:
        """Whether these steps took in this future, which differs from the other by enough."""
        size = np.abs(future - other).max(initial=0)
        return bool(size > least and np.abs(futures[steps] - future).max() < _EXACT * size)

    limits = np.flatnonzero(truncated)
    if matches(limits, 0.0, correct.values[limits]):
        finals = np.flatnonzero(sample.of(truncated))
        if not dynamics.bootstrap_in_reward(finals):
            return OpenEnds(TRUNCATION, limits)
    if not dynamics.has_reset_rows:  # After such a flag comes the final observation, rightly.
        unflagged = dynamics.time_limits if batch.episodes.has_flags else dynamics.restarts
        resets = np.union1d(limits, sample.steps[np.union1d(unflagged, np.flatnonzero(sample.cut))])
        resets = resets[next_row[resets] >= 0]
        after = next_row[resets]
        if matches(resets, worth[after], correct.values[after]):
            return OpenEnds(RUN_ON, resets)
        if matches(resets, correct.values[after], correct.values[resets]):
            return OpenEnds(RUN_ON if correct.lambda_ == 1 else FROM_RESET, resets)
        # With the right bootstrap, which is near the step's own value, but the sum left uncut.
        extra, trace = futures[resets] - correct.values[resets], (worth - correct.values)[after]
        if (
            len(resets) > 1
            and least < median(np.abs(extra)) > _CLEARLY * np.abs(extra - trace).max()
        ):
            return OpenEnds(RUN_ON, resets)
    tails = np.flatnonzero((next_row < 0) & ~batch.episodes.ended)
    is_blank = (
        len(tails)
        and (correct.stored[tails] == (correct.stored[tails[0]] if len(tails) > 1 else 0)).all()
    )
    if (
        is_blank
        and len(np.unique(correct.values[tails])) == len(tails)
        and correct.values[tails].all()
    ):
        return OpenEnds(NEVER_SUMMED, tails, Severity.WARNING)
    lasts = _unfinished(batch, np.flatnonzero(next_row < 0))
    if matches(lasts, 0.0, correct.values[lasts]):
        severity = Severity.ERROR if _keeps_last_value(batch) else Severity.NOTE
        return OpenEnds(LAST_VALUE, lasts, severity)
    return None


def _keeps_last_value(batch: Batch) -> bool:
    """Whether a value after the last step is stored, and is not zero."""
    values = batch.columns_with(Role.VALUE)
    if values and values[0].indexed_by is AxisKind.STEPS_PLUS_ONE:
        return True
    return any(holds_bootstrap_value(c) and _is_set(c) for c in batch.columns.values())


def _unfinished(batch: Batch, lasts: np.ndarray) -> np.ndarray:
    """Those of the envs' last steps that are known not to end an episode.

    Start flags do not show that, unless the flags after the last step are stored too.
    """
    marks_first = batch.schema.value("flags") == FlagsMark.FIRST
    if not marks_first and not batch.columns_with(Role.EPISODE_START):
        return lasts[~batch.episodes.ended[lasts] & batch.episodes.has_flags]
    for column in batch.columns.values():
        fits = is_named_later(column) and column.is_numeric and column.row_count == len(lasts)
        if fits and not holds_bootstrap_value(column) and np.isin(column.scalars, (0, 1)).all():
            return lasts[column.scalars == 0]
    return lasts[:0]


def _is_set(column: Column) -> bool:
    return column.is_numeric and bool(column.scalars.any())
