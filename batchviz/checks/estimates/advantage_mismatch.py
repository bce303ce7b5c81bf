"""Stored advantages that are not GAE of the stored rewards and values."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Needs, NotApplicable, Severity
from batchviz.checks.derived.continuity import consecutive_pairs
from batchviz.checks.estimates import gae_mistakes
from batchviz.checks.estimates.gae import TOLERANCE, Estimate
from batchviz.model import Batch, Column, Role, Trait
from batchviz.model.describe import sentences
from batchviz.model.words import code, located

_TIME_ORDER = "steps in time order"
_DISCOUNTS = "--gamma and --lambda"
# Up to so many steps, an (N, N) column may be one value for each of N agents or reward terms.
_MOST_VALUES_A_STEP = 8
# A scale and a shift can be found to fit any two steps.
_FEWEST_KNOWN_STEPS = 3


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields at most one finding: a broadcast shape, wrong values, or a missing bootstrap."""
    batch = context.batch
    stored = batch.step_column(Role.ADVANTAGE)
    if stored and batch.steps > _MOST_VALUES_A_STEP and stored.cell_type.shape == (batch.steps,):
        yield Finding(
            f"{code(stored.path)} has shape {stored.shape}: one value for each pair of steps",
            "That comes of subtracting an (N,) array from an (N, 1) one, which broadcasts.",
            "Give returns and values the same shape before subtracting them.",
            column=stored.path,
            expected=(batch.steps,),
            actual=stored.shape,
        )
        return
    estimate = _estimate(context)
    differences = estimate.differences()
    if (differences > TOLERANCE).any():
        yield from _wrong_values(context, estimate, differences)
    elif len(steps := gae_mistakes.truncated_as_terminal(batch, estimate)):
        yield _finding(batch, estimate, steps, gae_mistakes.TRUNCATION)


def _wrong_values(
    context: CheckContext, estimate: Estimate, differences: np.ndarray
) -> Iterator[Finding]:
    """The finding on advantages that are not GAE, if a misreading cannot be the reason.

    Raises:
        Needs: No known mistake fits, and the order of the steps or the discounts are in doubt.
    """
    batch, settings = context.batch, context.settings
    mistake = gae_mistakes.fitting_mistake(batch, estimate)
    if mistake is gae_mistakes.UNKNOWN:
        if not batch.schema.is_in_time:
            raise Needs(_TIME_ORDER)
        if not batch.step_column(Role.ADVANTAGE) or None in (settings.gamma, settings.lambda_):
            # Fitted discounts prove the recursion inside episodes, and no more than that.
            ended = batch.episodes.ended
            if estimate.with_ends(estimate.successor, np.zeros_like(ended), unknown=ended).fits():
                return
            raise Needs(_DISCOUNTS, settings=("gamma", "lambda_"))
    steps = np.flatnonzero(differences > TOLERANCE)
    finding = _finding(batch, estimate, steps, mistake)
    gap = f"The gap reaches {differences.max():.0%} of their spread."
    yield replace(
        finding,
        detail=sentences(gap, finding.detail),
        expected=finding.actual + estimate.corrections()[steps[0]],
    )


def _finding(
    batch: Batch, estimate: Estimate, steps: np.ndarray, mistake: gae_mistakes.Mistake
) -> Finding:
    column, numbers = _blamed(batch, estimate)
    return Finding(
        f"{code(column.path)} differs from GAE (gamma {estimate.gamma:g}, "
        f"lambda {estimate.lambda_:g}) at {located('step', steps)}",
        mistake.detail,
        mistake.hint,
        column=column.path,
        where=steps,
        actual=numbers[steps[0]],
    )


def _blamed(batch: Batch, estimate: Estimate) -> tuple[Column, np.ndarray]:
    """The column that was tested, and its number at each step.

    That is the advantages, unless it took the value targets to make up for a missing column.
    """
    advantages = batch.columns_with(Role.ADVANTAGE)
    if estimate.targets is not None and (estimate.values is None or not advantages):
        return batch.columns_with(Role.VALUE_TARGET)[0], estimate.targets
    return advantages[0], estimate.stored


def _estimate(context: CheckContext) -> Estimate:
    """Correct GAE for the batch: cut where an episode terminates, and open where it is truncated.

    Gamma and lambda are those of the settings, or else those that were fitted. A batch with no
    advantages has its value targets less its values tested, if those were found to obey GAE.

    Raises:
        NotApplicable: The batch has no advantages.
        Needs: It has, but lacks something else that GAE is made from.
    """
    batch, schema = context.batch, context.batch.schema
    gamma, lambda_ = schema.value("gamma"), schema.value("lambda")
    rewards, stored = _series(batch, Role.REWARD), _series(batch, Role.ADVANTAGE)
    values, targets = _series(batch, Role.VALUE), _series(batch, Role.VALUE_TARGET)
    if batch.columns_with(Role.ADVANTAGE):
        gamma = gamma if context.settings.gamma is None else context.settings.gamma
        lambda_ = lambda_ if context.settings.lambda_ is None else context.settings.lambda_
    elif values is not None and targets is not None and schema.value("estimator"):
        stored = targets - values
    else:
        raise NotApplicable("advantages")
    if not batch.columns_with(Role.REWARD):
        raise Needs("a column of rewards (--role reward=COLUMN)")
    if not batch.columns_with(Role.VALUE, Role.VALUE_TARGET):
        raise Needs("a column of values (--role value=COLUMN)")
    if rewards is None or stored is None or (values is None and targets is None):
        raise Needs("rewards, values and advantages, each one finite number a step")
    if gamma is None or lambda_ is None:
        raise Needs(_DISCOUNTS, settings=("gamma", "lambda_"))
    if Trait.PARTIAL in batch.traits:
        raise Needs("a whole rollout")
    earlier, later = consecutive_pairs(batch)
    successor = np.full(batch.steps, -1)
    successor[earlier] = later
    ended, truncated = batch.episodes.ended, batch.episodes.truncated
    estimate = Estimate.without_ends(gamma, lambda_, rewards, stored, values, targets)
    estimate = estimate.with_ends(successor, terminal=ended & ~truncated, unknown=truncated)
    if estimate.known.sum() < _FEWEST_KNOWN_STEPS:
        raise Needs(_TIME_ORDER)
    return estimate


def _series(batch: Batch, role: Role) -> np.ndarray | None:
    """(steps,) a role's column as floats; `None` unless it is one finite number a step."""
    column, series = batch.step_column(role), batch.series(role)
    if column is None or series is None or math.prod(column.cell_type.shape or ()) != 1:
        return None
    return series.astype(float) if len(series) and np.isfinite(series).all() else None


CHECK = Check(
    "advantage-mismatch",
    Severity.ERROR,
    fires="The stored advantages differ from GAE of the stored rewards and values by over 1% of "
    "their spread. Gamma and lambda are fitted, unless you give them. Where a batch keeps value "
    "targets but no values, those are held to the same recursion. It names the known slip that "
    "fits: no cut at episode ends, the flag one row off, or truncation taken as termination.",
    why="The policy is pushed towards the wrong actions, with no error and a plausible loss.",
    fix="Cut at terminations, bootstrap at truncations, and use the flag that the step returned.",
    silent="A shift and scale, a last fragment with no bootstrap value, and SB3's folding of the "
    "bootstrap into the reward. Rows that nothing shows to be in time order are not checked.",
    follows=("episode-boundary", "column-length", "mask-mismatch", "seq-lens-mismatch"),
    topic="advantages",
    safe_titles=True,
    run=run,
)
