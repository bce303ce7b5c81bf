"""Targets of the form `reward + gamma * next value`, where that next value is stored too."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from batchviz.checks.base import Finding
from batchviz.checks.derived.evidence_builders import against
from batchviz.checks.derived.regression import median
from batchviz.checks.derived.timeline import Timeline
from batchviz.checks.estimates.mistake import Mistake
from batchviz.checks.estimates.sums import gae_mistakes
from batchviz.checks.estimates.sums.gae import TOLERANCE
from batchviz.model import Column, Role, laws
from batchviz.model.name_hints import is_named_later
from batchviz.model.words import code

_FEWEST_STEPS = 3
_EXACT = 1e-4

_WHOLE_BATCH = Mistake(
    "Every row bootstraps from the best value of the whole batch.", "Take the maximum with `dim=1`."
)
_NO_CUT = Mistake(
    "It bootstraps where the episode has terminated.",
    "Multiply the next value by `1 - terminated`.",
)
_INVERTED = Mistake(
    "It bootstraps only where the episode has ended.", "Multiply by `1 - done`, not by `done`."
)


class OneStep(NamedTuple):
    """By position: the stored targets less the rewards, and gamma times the next value."""

    next_value: Column
    added: np.ndarray
    bootstraps: np.ndarray


def find(sample: Timeline) -> OneStep | None:
    """The column with no role that the targets bootstrap from, wherever they do."""
    targets, rewards = sample.numbers(Role.VALUE_TARGET), sample.numbers(Role.REWARD)
    if targets is None or rewards is None:
        return None
    added = targets - rewards
    takes_in = np.abs(added) > 1e-6 * (1 + np.abs(targets))
    if np.count_nonzero(takes_in) < _FEWEST_STEPS:
        return None
    for column, numbers in _next_values(sample):
        gammas = added[takes_in] / numbers[takes_in]
        gamma = median(gammas)
        if numbers.std() and median(np.abs(gammas - gamma)) < _EXACT and laws.discount(gamma):
            return OneStep(column, added, gamma * numbers)
        # One number for the whole batch, which is the best of all its rows.
        gamma = median(added[takes_in]) / numbers.max()
        if (
            numbers.std()
            and np.ptp(added[takes_in] / numbers.max()) < _EXACT
            and laws.discount(gamma)
        ):
            return OneStep(column, added, gamma * numbers)
    return None


def _next_values(sample: Timeline) -> Iterator[tuple[Column, np.ndarray]]:
    """Each column with no role: as it is, or its best entry if named like the next Q-values."""
    yield from sample.other_numbers()
    for column in sample.batch.columns_without_role:
        if (
            column.is_numeric
            and not column.mismatch
            and column.width > 1
            and is_named_later(column)
        ):
            yield column, sample.cells(column).max(axis=1).astype(float)


def finding(sample: Timeline, target: OneStep) -> Finding | None:
    """The finding on targets that bootstrap at other steps than all but the terminal ones."""
    is_terminal = sample.terminated
    right = np.where(is_terminal, 0, target.bootstraps)
    is_wrong = np.abs(target.added - right) > TOLERANCE * np.abs(target.bootstraps).mean()
    if not sample.batch.columns_with(Role.TERMINATED):  # One flag may mark time limits too.
        is_wrong &= ~is_terminal | is_wrong[is_terminal].all()
    is_wrong &= ~(sample.truncated & sample.of(sample.batch.episodes.ends_by(Role.TERMINATED)))
    if not is_wrong.any() or sample.ended.all():
        return None
    if (
        np.ptp(target.added[~sample.ended]) < _EXACT * np.abs(target.added).max()
        and target.added[~sample.ended].any()
    ):
        mistake = _WHOLE_BATCH
    elif not (is_wrong & ~is_terminal).any():
        mistake = _NO_CUT
    elif not (is_wrong & ~sample.truncated).any():
        mistake = gae_mistakes.TRUNCATION
    elif not target.added[~sample.ended].any():
        mistake = _INVERTED
    elif not target.added[is_wrong & ~is_terminal].any():
        mistake = gae_mistakes.ONE_ROW_OFF
    else:  # Double Q-learning bootstraps from another entry than the best, now and then.
        return None
    name, steps = sample.batch.columns_with(Role.VALUE_TARGET)[0].path, sample.where(is_wrong)
    order = np.argsort(~is_wrong, kind="stable")[: 2 * len(steps) + 20]
    return Finding(
        f"{code(name)} is not the reward plus the discounted {code(target.next_value.path)} at "
        f"{sample.located(steps)}",
        *mistake,
        column=name,
        where=steps,
        evidence=against(
            "What the target adds to the reward",
            "gamma times the next value",
            target.bootstraps[order],
            {"as stored": target.added[order], "as it should be": right[order]},
        ),
    )
