"""Stored advantages that are not GAE of the stored rewards and values."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Needs, NotApplicable, Severity
from batchviz.checks.derived.continuity import is_n_step
from batchviz.checks.derived.timeline import series
from batchviz.checks.estimates.sums.summing import StoredSums
from batchviz.model import Role, Trait
from batchviz.model.words import code

# Up to so many steps, an (N, N) column may be one value for each of N agents or reward terms.
_MOST_VALUES_A_STEP = 8


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields at most one finding: a broadcast shape, a wrong rule, or wrong values."""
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
    if not batch.columns_with(Role.ADVANTAGE) and not batch.schema.value("estimator"):
        raise NotApplicable("advantages")
    given = context.settings.gamma, context.settings.lambda_
    is_given = given != (None, None)
    summed = _summed(context)
    if Trait.PARTIAL in batch.traits or is_n_step(batch):
        raise Needs("a whole rollout")
    fitted = batch.schema.value("gamma"), batch.schema.value("lambda")
    if None in fitted and None in given and batch.schema.is_in_time:
        fitted = summed.fitted_discounts() or fitted
    if summed.values is not None and not summed.values.any():
        given = given[0], 1.0
    gamma, lambda_ = (
        own if own is not None else other for own, other in zip(given, fitted, strict=True)
    )
    discounts = None if gamma is None or lambda_ is None else (gamma, lambda_)
    if finding := summed.finding(discounts, is_given=is_given):
        yield finding


def _summed(context: CheckContext) -> StoredSums:
    """The advantages; in a batch with none, its value targets less its values, if those are GAE.

    Raises:
        NotApplicable: The batch has no advantages.
        Needs: It has, but lacks something else that they are made from.
    """
    batch = context.batch
    rewards, stored = series(batch, Role.REWARD), series(batch, Role.ADVANTAGE)
    values, targets = series(batch, Role.VALUE), series(batch, Role.VALUE_TARGET)
    if not batch.columns_with(Role.ADVANTAGE):
        if values is None or targets is None:
            raise NotApplicable("advantages")
        stored = targets - values
    if not batch.columns_with(Role.REWARD):
        if stored is None or values is None or not batch.schema.is_in_time:
            raise Needs("a column of rewards (--role reward=COLUMN)")
        # If the reward never changes, the recursion holds without it.
        column = batch.columns_with(Role.ADVANTAGE, Role.VALUE_TARGET)[0]
        summed = StoredSums(context, column, stored, stored, np.zeros(batch.steps), values)
        if summed.fitted_discounts() is None:
            raise Needs("a column of rewards (--role reward=COLUMN)")
        return summed
    if not batch.columns_with(Role.VALUE, Role.VALUE_TARGET):
        if stored is not None and rewards is not None and batch.schema.is_in_time:
            column = batch.columns_with(Role.ADVANTAGE)[0]
            summed = StoredSums(context, column, stored, stored, rewards, np.zeros(batch.steps))
            if summed.fitted_discounts():
                return summed
        raise Needs("a column of values (--role value=COLUMN)")
    if rewards is None or stored is None or (values is None and targets is None):
        raise Needs("rewards, values and advantages, each one finite number a step")
    # It takes the value targets to make up for a missing column, and then those are blamed.
    if targets is not None and (values is None or not batch.columns_with(Role.ADVANTAGE)):
        column = batch.columns_with(Role.VALUE_TARGET)[0]
        return StoredSums(context, column, targets, stored, rewards, values, targets)
    return StoredSums(
        context, batch.columns_with(Role.ADVANTAGE)[0], stored, stored, rewards, values
    )


CHECK = Check(
    "advantage-mismatch",
    Severity.ERROR,
    fires="The stored advantages differ from GAE of the stored rewards and values by over 1% of "
    "their spread, or no gamma and lambda explain them. Those are fitted, unless you give them. "
    "It names the slip that fits: a flipped sign; a sum that runs forwards or across envs; a wrong "
    "TD error; gamma and lambda swapped; no cut at ends or at time limits; the flag one row off; "
    "and a bootstrap that is missing, or comes from the reset observation.",
    why="The policy is pushed towards the wrong actions, with no error and a plausible loss.",
    fix="Cut at terminations, bootstrap at truncations, and use the flag that the step returned.",
    silent="Normalised advantages and values, scaled rewards, n-step and Monte Carlo returns, and "
    "SB3's folding of the bootstrap into the reward. A last value of 0 is a note unless the right "
    "one is stored. V-trace, and rows that nothing shows to be in time order, are not checked.",
    follows=(
        "misaligned-column",
        "episode-boundary",
        "autoreset-step",
        "reset-as-next-obs",
        "column-length",
        "mask-mismatch",
        "seq-lens-mismatch",
    ),
    topic="advantages",
    safe_titles=True,
    run=run,
)
