"""Returns that are neither advantages plus values nor discounted rewards."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Needs, NotApplicable, Severity
from batchviz.checks.derived.evidence_builders import against
from batchviz.checks.derived.regression import distance_from_standard
from batchviz.checks.derived.timeline import previous, series
from batchviz.checks.estimates.sums import one_step
from batchviz.checks.estimates.sums.summing import StoredSums
from batchviz.model import Role, Trait, laws
from batchviz.model.words import code

_HINT = "Compute `returns = advantages + values` before normalising the advantages."
# Standardised advantages have a mean of 0 and a spread of 1 to within this. Raw ones never do.
_STANDARD = 2e-3
# Two right estimates of one advantage correlate by more than this, in so many rows.
_UNRELATED, _FEWEST_CORRELATED = 0.15, 100


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields at most one finding: row by row if there are advantages, and else along time."""
    batch = context.batch
    returns = series(batch, Role.VALUE_TARGET)
    if returns is None or Trait.TOKENS in batch.traits:
        raise NotApplicable("returns")
    advantages, values = series(batch, Role.ADVANTAGE), series(batch, Role.VALUE)
    if len(returns) < laws.FEWEST_FITTED_STEPS:
        raise NotApplicable(f"{laws.FEWEST_FITTED_STEPS} steps")
    if advantages is not None and values is not None:
        finding = _row_by_row(context, returns, advantages, values)
    elif advantages is not None or (values is not None and batch.schema.value("estimator")):
        return  # The check on advantages has held them to GAE.
    elif (target := one_step.find(context.dynamics.sample)) is not None:
        finding = one_step.finding(context.dynamics.sample, target)
    else:
        finding = _along_time(context, returns, values)
    if finding:
        yield finding


def _row_by_row(
    context: CheckContext, returns: np.ndarray, advantages: np.ndarray, values: np.ndarray
) -> Finding | None:
    """The finding on returns that are not made of the advantages and the values."""
    some = np.s_[:: len(returns) // 2048 + 1]
    rounding = 1e-5 * (np.abs(returns).max() + np.abs(values).max())
    if np.abs(returns - values - advantages).max() <= rounding:
        if distance_from_standard(advantages) > _STANDARD:
            return None
        detail = (
            "They are the values plus the normalised advantages, so the critic learns no scale."
        )
    elif (fit := laws.exact_fit(returns[some], advantages[some], values[some])) is not None:
        of_advantage, of_value = fit.weights * [advantages.std(), values.std()] / returns.std()
        if of_advantage > 0 and (of_value > _STANDARD**2 or not values.std()):
            return None
        if of_advantage < 0 and not context.batch.schema.value("estimator"):
            return None  # It is the advantages whose sign is flipped.
        if abs(of_value) <= _STANDARD**2 and not context.batch.schema.value("estimator"):
            return None  # Returns stand in for advantages, as in REINFORCE.
        detail = "They are the advantages alone, without the values."
        if abs(of_value) > _STANDARD**2:
            detail = "One of the two is subtracted."
    elif not _is_unrelated(returns - values, advantages):
        return _along_time(context, returns, values, must_tell=False)
    else:
        detail = "They are unrelated to them, and are no discounted rewards either."
        if _is_a_right_sum(context, returns, values):
            return None
    name = context.batch.columns_with(Role.VALUE_TARGET)[0].path
    return Finding(
        f"{code(name)} is not the raw advantages plus the values",
        detail,
        _HINT,
        column=name,
        where=np.arange(len(returns)),
        evidence=against(
            "Returns less values should rise with the advantages, on the rewards' scale",
            "advantage",
            advantages,
            {f"{code(name)} less the value": returns - values},
        ),
    )


def _is_unrelated(first: np.ndarray, second: np.ndarray) -> bool:
    return len(first) >= _FEWEST_CORRELATED and abs(np.corrcoef(first, second)[0, 1]) < _UNRELATED


def _candidates(
    context: CheckContext, returns: np.ndarray, values: np.ndarray | None
) -> list[StoredSums]:
    """The returns as a sum with no critic, and as one with."""
    batch = context.batch
    rewards, column = series(batch, Role.REWARD), batch.columns_with(Role.VALUE_TARGET)[0]
    if rewards is None or not batch.schema.is_in_time or Trait.PARTIAL in batch.traits:
        return []
    baselines = [np.zeros(batch.steps), *([] if values is None else [values])]
    return [
        StoredSums(context, column, returns, returns - each, rewards, each) for each in baselines
    ]


def _is_a_right_sum(context: CheckContext, returns: np.ndarray, values: np.ndarray) -> bool:
    return any(each.fitted_discounts() for each in _candidates(context, returns, values))


def _along_time(
    context: CheckContext, returns: np.ndarray, values: np.ndarray | None, must_tell: bool = True
) -> Finding | None:
    """The finding on returns that are no sum of the rewards that follow.

    Args:
        must_tell: Whether to raise `Needs` if it cannot tell, as nothing else has tested them.
    """
    if not (candidates := _candidates(context, returns, values)) or _is_a_log(context, returns):
        return None
    try:
        for summed in reversed(candidates):
            if discounts := summed.fitted_discounts():
                return summed.finding(discounts, is_given=False)
        return candidates[-1].finding(None, is_given=False)
    except Needs:
        if must_tell:
            raise Needs("returns of a known kind") from None
        return None


def _is_a_log(context: CheckContext, returns: np.ndarray) -> bool:
    """Whether `returns` are the episodes' scores so far, or at their ends, kept for a log."""
    sample = context.dynamics.sample
    if sample.batch.columns_with(Role.LOG_PROB, Role.VALUE, Role.LOGITS):
        return False
    scores, rewards = sample.of(returns), sample.numbers(Role.REWARD)
    goes_on = previous(sample.inside)
    is_running = np.allclose((scores - previous(scores, 0.0) - rewards)[goes_on], 0, atol=1e-3)
    return is_running or not scores[sample.inside].any()


CHECK = Check(
    "target-mismatch",
    Severity.ERROR,
    fires="Returns are neither raw advantages plus values nor discounted rewards. Beside "
    "advantages it holds row by row, so after shuffling too. Without them, the returns are held "
    "to the same sum as advantages are.",
    why="The critic learns the wrong target, and every later advantage inherits the error.",
    fix="Add the values to the advantages before normalising those, and sum backwards in time.",
    silent="Advantages that were normalised afterwards, values under PopArt or a normaliser, "
    "normalised returns, and episode scores that are kept for a log.",
    follows=("misaligned-column", "advantage-mismatch", "episode-boundary", "column-length"),
    topic="returns",
    safe_titles=True,
    run=run,
)
