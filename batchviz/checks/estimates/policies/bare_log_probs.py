"""What log-probabilities must obey even where the distribution itself is not stored."""

from typing import NamedTuple

import numpy as np

from batchviz.checks.base import Severity
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.regression import (
    has_enough_rows,
    median,
    quantile,
    weights_of,
    with_constant,
)
from batchviz.checks.derived.timeline import Timeline
from batchviz.checks.estimates.mistake import Mistake
from batchviz.model import Role
from batchviz.model.arrays import distinct

_ROUNDING = 1e-3
# With so many steps for each action, all of a policy's likely actions have been seen.
_STEPS_PER_ACTION = 30
# An event that is expected this often and never happens was ruled out: chance gives e ** -20.
SURELY_EXPECTED = 20
_FEWEST_CLIPPED = 5
# Two envs may agree by chance for a few moments.
FEWEST_MOMENTS = 8
# A sample's mean probability may fall a little short of the uniform one, but not by a fifth.
_FAR_BELOW_UNIFORM = 0.8
_LOG_PROB = "Store `dist.log_prob(action)` of the action that was taken."
ABOVE_ZERO = Mistake("It is above 0, and no probability is above 1.", _LOG_PROB)


class Impossible(NamedTuple):
    """A mistake, and the positions that show it."""

    mistake: Mistake
    positions: np.ndarray
    severity: Severity = Severity.ERROR


def impossible(dynamics: Dynamics, log_probs: np.ndarray, actions: np.ndarray) -> Impossible | None:
    """The mistake that (positions,) log-probabilities show, given (positions, parts) actions."""
    column = dynamics.sample.batch.columns_with(Role.ACTION)[0]
    is_discrete = not (actions % 1).any() and not (column.space and not column.space.discrete)
    if shared := _shared_by_envs(dynamics.sample, log_probs, actions):
        return shared
    if not is_discrete:
        return _clipped_afterwards(dynamics, log_probs, actions)
    if len(above := np.flatnonzero(log_probs > _ROUNDING)):
        if log_probs.min() < 0:
            return Impossible(ABOVE_ZERO, above)
        detail = "It is the probability, not its logarithm, or else its sign is flipped."
        if log_probs.max() > 1:
            detail = "It is never below 0, so its sign is flipped."
        return Impossible(Mistake(detail, _LOG_PROB), above)
    return _improbable(dynamics, np.exp(log_probs), actions) if actions.shape[1] == 1 else None


def _shared_by_envs(
    sample: Timeline, log_probs: np.ndarray, actions: np.ndarray
) -> Impossible | None:
    """The mistake, if at each moment all envs have one log-probability for their own actions."""
    first, second = sample.first_two_streams(log_probs)
    if len(first) < FEWEST_MOMENTS or sample.agents is not None or (first != second).any():
        return None
    if 2 * len(distinct(first)) <= len(first) or np.array_equal(*sample.first_two_streams(actions)):
        return None
    mistake = Mistake(
        f"At each moment it is the same in all {len(sample.heads):,} envs, "
        "although their actions differ.",
        "Sum over the action's dimensions alone: `.sum(-1)`, not `.sum()`.",
    )
    return Impossible(mistake, np.arange(len(sample)))


def _improbable(dynamics: Dynamics, probs: np.ndarray, actions: np.ndarray) -> Impossible | None:
    """The mistake in the probabilities of one choice, if no sampled actions would have them."""
    choices = int(actions.max() - actions.min()) + 1
    is_joint = dynamics.sample.agents is not None  # It may be that of all agents' actions.
    if len(probs) < _STEPS_PER_ACTION * choices or is_joint:
        return None
    if probs.std() < _ROUNDING:  # A placeholder, or a fixed policy.
        return None
    everywhere = np.arange(len(probs))
    if choices == 1:
        detail = "The action is always the same, although it often had only an even chance or so."
        hint = "Store the action that was drawn: its array may never be written."
        is_impossible = (1 - probs).sum() > SURELY_EXPECTED
        return (
            Impossible(Mistake(detail, hint), everywhere, Severity.WARNING)
            if is_impossible
            else None
        )
    # On average a sampled action has at least the probability of a uniform choice.
    if probs.mean() < _FAR_BELOW_UNIFORM / choices and probs.max() < 1 / choices:
        detail = f"No action has a probability of even 1 in {choices:,}, the number of choices."
        hint = "Take the softmax over the actions (`dim=-1`), not over the batch."
        return Impossible(Mistake(detail, hint), everywhere, Severity.WARNING)
    # Of two choices, the less likely one is taken as often as the probabilities say.
    leaning = probs[probs > 0.5 + _ROUNDING]
    if (
        dynamics.sample.is_on_policy
        and choices == 2
        and probs.min() >= 0.5
        and (1 - leaning).sum() > SURELY_EXPECTED
    ):
        detail = "It is always that of the likelier action, which sampling would often pass over."
        hint = "Sample the action, with no argmax, and store its own log-probability."
        return Impossible(Mistake(detail, hint), everywhere, Severity.WARNING)
    return None


def _clipped_afterwards(
    dynamics: Dynamics, log_probs: np.ndarray, actions: np.ndarray
) -> Impossible | None:
    """The mistake, if actions at their bound are less likely than a Gaussian's would be there."""
    bound = np.abs(actions).max()
    is_clipped = (np.abs(actions) == bound).any(axis=1)
    if np.count_nonzero(is_clipped) < _FEWEST_CLIPPED or dynamics.obs is None:
        return None
    # A Gaussian whose mean is linear in the observation has a log-density that is quadratic.
    inputs = np.hstack([actions[:, :4], dynamics.obs.scaled[:, :8]])
    first, second = np.triu_indices(inputs.shape[1])
    design = with_constant(inputs, inputs[:, first] * inputs[:, second])
    if not has_enough_rows(design[~is_clipped]):
        return None
    errors = log_probs - design @ weights_of(design[~is_clipped], log_probs[~is_clipped])
    usual = max(quantile(np.abs(errors[~is_clipped]), 0.9), _ROUNDING)
    if median(errors[is_clipped]) > -3 * usual:
        return None
    mistake = Mistake(
        "Where the action sits at its bound, it is that of an action beyond: the action was "
        "clipped afterwards.",
        "Store the action as it was drawn, and clip only what goes to the env.",
    )
    return Impossible(mistake, np.flatnonzero(is_clipped))
