"""A log-probability that is not that of the stored action."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Needs, NotApplicable, Severity
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.evidence_builders import against, histogram
from batchviz.checks.derived.timeline import Timeline
from batchviz.checks.estimates.mistake import Mistake
from batchviz.checks.estimates.policies import bare_log_probs, sampling
from batchviz.checks.estimates.policies.distributions import (
    Categorical,
    Gaussian,
    Policy,
    log_softmax,
    policies,
)
from batchviz.checks.evidence import Evidence
from batchviz.model import Column, Role
from batchviz.model.words import code

# Half precision has three digits, and a tanh near its bound cannot be undone.
_HALF_PRECISION = 0.02
_NEARLY_ALL = 0.97
_ROUNDING = 1e-3
# Tighter, as one of several actions' log-probabilities is near any number.
_SAME_NUMBER = 1e-4
_TEMPERATURES = (0.1, 0.2, 0.25, 0.3, 0.5, 0.6, 0.7, 0.75, 0.8, 0.9, 1.1, 1.2, 1.25, 1.5, 2, 3, 5)
_SAME_DISTRIBUTION = (
    "Take the log-probability of the stored action, from the distribution that drew it."
)

CLIPPED = Mistake(
    "It is wrong just where the action sits at its bound: the action was clipped afterwards.",
    "Store the action as it was drawn, and clip only what goes to the env.",
)
THE_MEAN = Mistake(
    "The stored action is the distribution's mean, and not the sample that it belongs to.",
    "Store the action that was drawn and given to the env.",
)
UNMASKED = Mistake(
    "It is taken without the action mask, although the action was drawn with it.",
    _SAME_DISTRIBUTION,
)
OTHER_ACTION = Mistake("It is that of another action.", _SAME_DISTRIBUTION)
OTHER_POLICY = Mistake(
    "It fits no action under the stored distribution, so one of the two is from another policy.",
    "Keep the log-probability from the forward pass that chose the action.",
)


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields at most one finding, from the stored distribution if there is one."""
    batch, sample = context.batch, context.dynamics.sample
    column, action = batch.step_column(Role.LOG_PROB), batch.step_column(Role.ACTION)
    if not column or not action or not column.is_numeric or not action.is_numeric:
        raise NotApplicable("actions and their log-probabilities")
    stored, actions = sample.cells(column).astype(float), sample.cells(action).astype(float)
    if (
        len(batch.columns_with(Role.ACTION)) > 1
        or not actions.size
        or not np.isfinite(actions).all()
    ):
        raise NotApplicable("actions in one column of finite numbers")
    if stored.shape[1] not in (1, actions.shape[1]) or np.isnan(stored).any():
        raise NotApplicable("one log-probability for each action")
    if finding := sampling.shared_noise(sample, actions):
        yield finding
        return
    if readings := policies(sample, actions):
        finding = _against_policy(sample, column, stored, readings)
    else:
        finding = _without_policy(context.dynamics, column, stored, actions)
    if finding:
        yield finding


def _without_policy(
    dynamics: Dynamics, column: Column, stored: np.ndarray, actions: np.ndarray
) -> Finding | None:
    if (found := bare_log_probs.impossible(dynamics, stored.sum(axis=1), actions)) is None:
        return None
    steps = dynamics.sample.where(found.positions)
    return Finding(
        f"{code(column.path)} cannot be that of the stored action at "
        f"{dynamics.sample.located(steps)}",
        *found.mistake,
        column=column.path,
        where=steps,
        severity=found.severity,
        evidence=_by_action(column, stored.sum(axis=1), actions, found.positions),
    )


def _by_action(
    column: Column, log_probs: np.ndarray, actions: np.ndarray, faults: np.ndarray
) -> Evidence:
    """The log-probabilities against the action, with those at fault apart from the others.

    If all are at fault, there is nothing to set them against, and their histogram shows them.
    """
    is_faulty = np.isin(np.arange(len(log_probs)), faults)
    if is_faulty.all() or not is_faulty.any():
        return histogram("The stored log-probabilities", column.path, "steps", log_probs)
    curves = {
        code(column.path): np.where(is_faulty, np.nan, log_probs),
        "at fault": np.where(is_faulty, log_probs, np.nan),
    }
    part = int(np.argmax(np.abs(actions[is_faulty]).mean(axis=0)))
    x_label = "action" if actions.shape[1] == 1 else f"action[{part}]"
    return against("Each log-probability against its action", x_label, actions[:, part], curves)


def _against_policy(
    sample: Timeline, column: Column, stored: np.ndarray, readings: list[Policy]
) -> Finding | None:
    """The finding on log-probabilities that no right reading of the parameters gives.

    Raises:
        Needs: The parameters may be those of a distribution that is not known here.
    """
    is_on_policy = sample.is_on_policy
    for policy in readings[: 1 if _was_masked(readings) else None]:
        for right in _right_forms(policy, stored, is_on_policy):
            is_equal = _equal(stored, right)
            if is_equal.mean() >= _NEARLY_ALL and not _are_clipped(policy, ~is_equal):
                return sampling.not_drawn(sample, policy) if is_on_policy else None
    policy, mistake = next(_fitting_mistakes(readings, stored), (readings[0], OTHER_POLICY))
    if mistake is OTHER_POLICY and not policy.is_sure:
        raise Needs("a known distribution")
    if (
        mistake is OTHER_POLICY
        and isinstance(policy, Categorical)
        and stored.max() > _HALF_PRECISION
    ):
        mistake = bare_log_probs.ABOVE_ZERO
    right = _shaped_like(policy.log_probs(), stored)
    if isinstance(policy, Gaussian) and policy.is_squashed:
        right = right - _shaped_like(policy.tanh_correction(), stored)
    positions = np.flatnonzero(~_equal(stored, right))
    steps, name = sample.where(positions), code(column.path)
    return Finding(
        f"{name} is not that of the action under {code(policy.column.path)} at "
        f"{sample.located(steps)}",
        *mistake,
        column=column.path,
        where=steps,
        expected=right[positions[0], 0],
        actual=stored[positions[0], 0],
        evidence=against(
            "Each stored log-probability against the one recomputed",
            "recomputed",
            right[:, 0],
            {name: stored[:, 0], "as it should be": right[:, 0]},
        ),
    )


def _was_masked(readings: list[Policy]) -> bool:
    """Whether the first reading has a mask that the actions plainly obey, unlike the last."""
    masked, plain = readings[0], readings[-1]
    if not isinstance(masked, Categorical) or not isinstance(plain, Categorical):
        return False
    expected_illegal = np.exp(plain.table)[np.isneginf(masked.logits)].sum()
    return bool(
        expected_illegal > bare_log_probs.SURELY_EXPECTED and np.isfinite(masked.log_probs()).all()
    )


def _shaped_like(by_part: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """Log-probabilities for each part of the action, summed if the stored ones are."""
    return by_part if by_part.shape == stored.shape else by_part.sum(axis=1, keepdims=True)


def _equal(stored: np.ndarray, by_part: np.ndarray) -> np.ndarray:
    """(positions,) whether the stored ones are these, to the precision that they have."""
    is_coarse = (stored.astype(np.float16) == stored).all()
    tolerance = (_HALF_PRECISION if is_coarse else _ROUNDING) * (1 + np.abs(stored))
    return (np.abs(stored - _shaped_like(by_part, stored)) <= tolerance).all(axis=1)


def _right_forms(policy: Policy, stored: np.ndarray, is_on_policy: bool) -> Iterator[np.ndarray]:
    """The ways in which a right trainer may store the log-probabilities."""
    plain = policy.log_probs()
    if isinstance(policy, Categorical):
        yield plain
        yield from _tempered(policy, stored)
        return
    if is_on_policy or not policy.is_squashed:  # In a ratio of two, the correction cancels.
        yield plain
    # Where tanh is saturated, the drawn action is lost, so any value is accepted.
    corrected = _shaped_like(plain - policy.tanh_correction(), stored)
    is_lost = policy.is_squashed & (np.abs(policy.actions) > 4).any(axis=1, keepdims=True)
    if is_lost.mean() < 0.5:
        for scaled in (0, np.log(policy.bound) * plain.shape[1] / stored.shape[1]):
            yield np.where(is_lost, stored, corrected - scaled)
        if is_on_policy and is_lost.any():
            yield np.where(is_lost, stored, _shaped_like(plain, stored))


def _tempered(policy: Categorical, stored: np.ndarray) -> Iterator[np.ndarray]:
    """The log-probabilities with some share of random actions, or at a usual temperature."""
    if policy.actions.shape[1] > 1:
        return
    probs, uniform = np.exp(policy.log_probs()), 1 / policy.logits.shape[-1]
    is_greedy = policy.logits.argmax(axis=-1) == policy.actions
    for own in (probs, is_greedy):
        share = np.median((np.exp(stored) - own) / (uniform - own))
        if 0 <= share < 1:
            yield np.log(own + share * (uniform - own))
    tempered = (policy.of_actions(log_softmax(policy.logits / t)) for t in _TEMPERATURES)
    yield from tempered


def _are_clipped(policy: Policy, is_wrong: np.ndarray) -> bool:
    """Whether the wrong rows are those in which a part of the action sits at its extreme."""
    if not isinstance(policy, Gaussian) or policy.is_squashed or np.count_nonzero(is_wrong) < 2:
        return False
    actions = policy.actions
    is_extreme = (actions == actions.min(axis=0)) | (actions == actions.max(axis=0))
    return bool(is_extreme[is_wrong].any(axis=1).all())


def _fitting_mistakes(
    readings: list[Policy], stored: np.ndarray
) -> Iterator[tuple[Policy, Mistake]]:
    for policy in readings:
        if isinstance(policy, Gaussian) and np.allclose(
            policy.actions, policy.mean, atol=_ROUNDING
        ):
            yield policy, THE_MEAN
    if _was_masked(readings) and _equal(stored, readings[-1].log_probs()).all():
        yield readings[0], UNMASKED
    for policy in readings:
        if _are_clipped(policy, ~_equal(stored, policy.log_probs())):
            yield policy, CLIPPED
        for wrong, mistake in _wrong_forms(policy):
            if _equal(stored, wrong).mean() >= _NEARLY_ALL:
                yield policy, mistake
    first = readings[0]
    if isinstance(first, Categorical) and first.is_sure:
        nearest = np.abs(first.table[:, 0] - stored).min(axis=1)
        if (nearest < _SAME_NUMBER).mean() >= _NEARLY_ALL:
            yield first, OTHER_ACTION


def _wrong_forms(policy: Policy) -> Iterator[tuple[np.ndarray, Mistake]]:
    """What each well-known slip would store."""
    plain, parts = policy.log_probs(), policy.actions.shape[1]
    probability = Mistake(
        "It is the probability, not its logarithm.", "Use `dist.log_prob(action)`."
    )
    yield np.exp(plain), probability
    yield np.exp(plain.sum(axis=1, keepdims=True)), probability
    yield (
        -plain,
        Mistake("Its sign is flipped.", "Store `log_prob`, not the negative log-likelihood."),
    )
    if parts > 1:
        summed = "Sum the log-probabilities over the action's dimensions: `.sum(-1)`."
        yield plain / parts, Mistake("It is the mean over the action's dimensions.", summed)
        yield plain[:, :1], Mistake("It is that of the action's first dimension alone.", summed)
    if isinstance(policy, Categorical):
        yield policy.of_actions(policy.logits), Mistake("It is the raw logit.", _SAME_DISTRIBUTION)
        yield (
            policy.table.max(axis=-1),
            Mistake("It is that of the likeliest action.", _SAME_DISTRIBUTION),
        )
        yield (
            policy.of_actions(log_softmax(np.exp(policy.table))),
            Mistake(
                "Softmax was applied twice.",
                "Pass probabilities as `probs=`, and logits as `logits=`.",
            ),
        )
    elif policy.is_squashed:
        yield plain, Mistake("The tanh correction is missing.", "Subtract `log(1 - tanh(u) ** 2)`.")
    else:
        yield (
            replace(policy, actions=policy.mean).log_probs(),
            Mistake("It is the density at the mean.", _SAME_DISTRIBUTION),
        )
        for std in (policy.std**2, policy.std**0.5, np.abs(np.log(policy.std))):
            yield (
                replace(policy, std=std).log_probs(),
                Mistake(
                    "The standard deviation is confused with the variance or its own logarithm.",
                    "`Normal` takes the standard deviation, `MultivariateNormal` the covariance.",
                ),
            )


CHECK = Check(
    "log-prob-mismatch",
    Severity.ERROR,
    fires="A log-probability is not that of the stored action under the stored logits or Gaussian. "
    "It names an action that was clipped afterwards, a missing tanh correction, a probability, a "
    "mean over dimensions, a softmax applied twice, and another action's. With no distribution "
    "stored, it finds log-probabilities that no policy over these actions could give.",
    why="The first ratio is not 1, so the update is clipped or misdirected from the start.",
    fix="Store the action as it was drawn, with the log-probability from the same forward pass.",
    silent="Positive densities, `neglogp` columns, masked logits, a temperature or epsilon, "
    "squashed Gaussians, summed or per-dimension values, and half precision. In PPO a missing tanh "
    "correction cancels.",
    follows=("misaligned-column", "non-finite", "illegal-action", "odd-scale"),
    topic="log-probabilities",
    safe_titles=True,
    run=run,
)
