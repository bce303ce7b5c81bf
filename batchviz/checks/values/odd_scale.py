"""Numbers on a scale that no healthy run has."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.evidence_builders import against, around, histogram
from batchviz.checks.derived.regression import (
    has_enough_rows,
    residuals,
    unexplained,
    with_constant,
)
from batchviz.checks.derived.timeline import following, previous
from batchviz.checks.values import observation_scale
from batchviz.model import Role
from batchviz.model.name_hints import priority_part
from batchviz.model.words import code

_FEWEST_STEPS = 32
_FEWEST_UNREWARDED = 256
# A critic may overshoot, and a batch may miss a rare, large reward. It does neither by this much.
_VALUE_OVERSHOOT, _LEAST_BLOWN_VALUE = 10, 1000
_LONGEST_HORIZON = 1000
_NEARLY_ALL = 0.98
# Whole numbers explain some of a continuous action's effect: not all of it, and not none.
_LEFT_BY_FRACTIONS = (0.1, 0.8)
_WIDER = 1.5  # Between the 1 of noise and the 2 of truncation.


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding for each kind of odd scale."""
    dynamics = context.dynamics
    if len(dynamics.sample) < _FEWEST_STEPS:
        return
    kinds = (
        _blown_values,
        _whole_actions,
        _running_total,
        _no_reward,
        _rising_weights,
        *observation_scale.KINDS,
    )
    yield from filter(None, (kind(dynamics) for kind in kinds))


def _blown_values(dynamics: Dynamics) -> Finding | None:
    batch, values = dynamics.sample.batch, dynamics.sample.numbers(Role.VALUE)
    if values is None or (size := np.abs(values).mean()) < _LEAST_BLOWN_VALUE:
        return None
    if (rewards := batch.series(Role.REWARD)) is None or not rewards.any():
        return None
    horizon = 1 / max(1 - batch.schema.value("gamma", 1), 1 / _LONGEST_HORIZON)
    if not size > _VALUE_OVERSHOOT * (most := float(np.abs(rewards).max()) * horizon):
        return None
    name = batch.columns_with(Role.VALUE)[0].path
    return Finding(
        f"{code(name)} is far beyond what the rewards can sum to",
        f"It is about {size:.3g} in size, and the discounted rewards can reach {most:.3g}.",
        "The critic has diverged: look at its targets, its learning rate and its inputs' scale.",
        column=name,
        expected=most,
        actual=size,
        evidence=histogram("The values", name, "steps", values),
    )


def _whole_actions(dynamics: Dynamics) -> Finding | None:
    """The finding on continuous actions that lost their fractions."""
    sample = dynamics.sample
    column = sample.batch.step_column(Role.ACTION)
    if column is None or not column.is_numeric or (column.space and column.space.discrete):
        return None
    if not column.width or ((actions := sample.cells(column).astype(float)) % 1).any():
        return None
    if column.space and column.stacks[0].dtype.kind in "iu" and _has_fractions(column.space.high):
        detail = "Its space is continuous."
    elif column.width > 1 and not actions.any() and dynamics.is_predictable:
        detail = "Every one is zero, as all between -1 and 1 become."
    elif actions.min() < 0 and _were_truncated(dynamics, actions[:, 0]):
        detail = "The observations show that the env got the fractions too."
    else:
        return None
    return Finding(
        f"{code(column.path)} holds continuous actions as whole numbers",
        detail,
        "Allocate the array as `float32`.",
        column=column.path,
        evidence=histogram("The stored actions", column.path, "steps", actions[:, 0]),
    )


def _has_fractions(bounds: np.ndarray | None) -> bool:
    return bounds is not None and bounds.dtype.kind == "f"


def _were_truncated(dynamics: Dynamics, actions: np.ndarray) -> bool:
    """Whether the effects of action 0 vary most, as it stands for twice the others' range."""
    obs, sample = dynamics.obs, dynamics.sample
    if obs is None or not obs.is_continuous or not (dynamics.next_obs or dynamics.is_predictable):
        return False
    then = dynamics.next_obs.scaled if dynamics.next_obs else following(obs.scaled)
    used = ~sample.ended if dynamics.next_obs else sample.inside
    design, is_zero = with_constant(obs.scaled, actions)[used], actions[used] == 0
    if not has_enough_rows(design) or min(is_zero.sum(), (~is_zero).sum()) < _FEWEST_STEPS:
        return False
    errors = np.abs(residuals(design, then[used]))
    effects = np.abs(residuals(design[:, [*range(design.shape[1] - 2), -1]], then[used]))
    feature = np.argmin(errors.mean(axis=0) / effects.mean(axis=0))
    at_zero, elsewhere = (np.median(errors[rows, feature]) for rows in (is_zero, ~is_zero))
    share = errors[:, feature].mean() / effects[:, feature].mean()
    return bool(
        _LEFT_BY_FRACTIONS[0] < share < _LEFT_BY_FRACTIONS[1] and at_zero > _WIDER * elsewhere
    )


def _running_total(dynamics: Dynamics) -> Finding | None:
    """The finding on rewards that only ever grow within an episode, from about one step's worth."""
    sample, rewards = dynamics.sample, dynamics.sample.numbers(Role.REWARD)
    if rewards is None or not sample.batch.schema.is_in_time:
        return None
    growth = np.abs(following(rewards)) - np.abs(rewards)
    if sample.inside.sum() < _FEWEST_STEPS or np.mean(growth[sample.inside] > 0) < _NEARLY_ALL:
        return None
    firsts = np.flatnonzero(previous(sample.adjacent & ~sample.inside) & sample.inside)
    if not len(firsts) or not 0.5 < np.median(np.abs(rewards[firsts]) / growth[firsts]) < 2:
        return None
    name = sample.batch.columns_with(Role.REWARD)[0].path
    return Finding(
        f"{code(name)} looks like each episode's total so far",
        "It grows at every step of an episode, and falls back to one step's worth at each start.",
        "Store the reward that `step()` returned, not the sum that you keep for the log.",
        column=name,
        evidence=around(sample, firsts, "The rewards, and the ends", {code(name): rewards}),
    )


def _no_reward(dynamics: Dynamics) -> Finding | None:
    batch, rewards = dynamics.sample.batch, dynamics.sample.numbers(Role.REWARD)
    if (
        rewards is None
        or rewards.any()
        or batch.steps < _FEWEST_UNREWARDED
        or np.any(batch.series(Role.REWARD))
    ):
        return None
    name = batch.columns_with(Role.REWARD)[0].path
    return Finding(
        f"{code(name)} is zero at every step",
        "That is normal while a sparse reward has not been found, but nothing is learned from it.",
        column=name,
        severity=Severity.NOTE,
    )


def _rising_weights(dynamics: Dynamics) -> Finding | None:
    """The finding on a prioritised sample whose importance weights grow with the priorities."""
    named = {
        priority_part(column): (column, each) for column, each in dynamics.sample.other_numbers()
    }
    if "weight" not in named or "priority" not in named:
        return None
    (column, weights), (_, priorities) = named["weight"], named["priority"]
    if min(weights.min(), priorities.min()) <= 0 or np.array_equal(weights, priorities):
        return None
    is_power = unexplained(with_constant(np.log(priorities)), np.log(weights)) < 1e-6
    if (
        not is_power
        or weights[np.argmax(priorities)] < weights.max()
        or np.isclose(weights.sum(), 1)
    ):
        return None
    return Finding(
        f"{code(column.path)} grows with the priority",
        "Importance weights are meant to undo the priorities' bias, and these add to it.",
        "Use `(N * p) ** -beta`.",
        column=column.path,
        evidence=against(
            "The weights should fall", "priority", priorities, {code(column.path): weights}
        ),
    )


CHECK = Check(
    "odd-scale",
    Severity.WARNING,
    fires="Values are far beyond what the rewards can sum to; most of an observation sits at a "
    "clipping bound, or float32 cannot resolve it; `next_obs` or each first observation is on "
    "another scale; continuous actions or observations are stored as whole numbers; rewards are "
    "running totals; or importance weights grow with their priorities.",
    why="The network sees noise or a constant where the signal should be.",
    fix="Normalise once and alike, store floats as floats, and keep each step's own reward.",
    silent="Pixels, large but ordinary units, sparse rewards and constant dimensions. A "
    "batch with no reward at all is a note.",
    follows=("non-finite", "frozen-observations", "episode-boundary", "autoreset-step"),
    topic="scale",
    safe_titles=True,
    run=run,
)
