"""Targets of the form `reward + gamma * next value`, where that next value is stored too."""

from typing import NamedTuple

import numpy as np

from batchviz.checks.base import Finding
from batchviz.checks.derived.pictures import against
from batchviz.checks.derived.timeline import Timeline
from batchviz.checks.estimates import gae_mistakes
from batchviz.checks.estimates.mistake import Mistake
from batchviz.model import Column, Role, laws
from batchviz.model.words import code, located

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
    for column, numbers in sample.other_numbers():
        gammas = added[takes_in] / numbers[takes_in]
        is_one = (
            len(gammas) >= 3
            and numbers.std() > 0
            and np.median(np.abs(gammas - np.median(gammas))) < 1e-4
        )
        if is_one and (gamma := laws.discount(float(np.median(gammas)))):
            return OneStep(column, added, gamma * numbers)
    return None


def finding(sample: Timeline, target: OneStep) -> Finding | None:
    """The finding on targets that bootstrap at other steps than all but the terminal ones."""
    is_terminal = sample.ended & ~sample.truncated
    right = np.where(is_terminal, 0, target.bootstraps)
    is_wrong = np.abs(target.added - right) > 0.01 * np.abs(target.bootstraps).mean()
    if not sample.batch.columns_with(Role.TERMINATED):  # One flag may mark time limits too.
        is_wrong &= ~is_terminal | is_wrong[is_terminal].all()
    is_wrong &= ~(sample.truncated & sample.of(sample.batch.episodes.ends_by(Role.TERMINATED)))
    if not is_wrong.any():
        return None
    if not (is_wrong & ~is_terminal).any():
        mistake = _NO_CUT
    elif not (is_wrong & ~sample.truncated).any():
        mistake = gae_mistakes.TRUNCATION
    else:
        mistake = _INVERTED if not target.added[~sample.ended].any() else gae_mistakes.ONE_ROW_OFF
    name, steps = sample.batch.columns_with(Role.VALUE_TARGET)[0].path, sample.where(is_wrong)
    order = np.argsort(~is_wrong, kind="stable")[: 2 * len(steps) + 20]
    return Finding(
        f"{code(name)} is not the reward plus the discounted {code(target.next_value.path)} at "
        f"{located('step', steps)}",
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
