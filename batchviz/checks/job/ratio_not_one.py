"""A first minibatch on which the policy disagrees with the rollout that it has just made."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.job.facts import TOPIC, at, audit_of
from batchviz.model.describe import sentences
from batchviz.model.words import counted

# Relative to 1 + |log-probability|. float32 on a CPU agrees to 1e-6 whatever the batch size.
# Half precision, and the TF32 of a GPU, keep three digits in each layer.
_FULL_TOLERANCE = 1e-4
_HALF_TOLERANCE = 3e-2
# Undoing a tanh loses the digits of the few actions that are near a bound.
_MOST_ROUNDED = 0.03


def run(context: CheckContext) -> Iterator[Finding]:
    audit = audit_of(context)
    ratio = audit["ratio"]
    # Until the first update, even an actor that lags on purpose has the learner's weights.
    if not ratio or not (ratio["is_on_policy"] or audit["update"] == 1):
        raise NotApplicable("the first ratio after an on-policy rollout")
    new, old = np.asarray(ratio["new"]), np.asarray(ratio["old"])
    if old.any():  # Padding is stored as 0.
        new, old = new[old != 0], old[old != 0]
    tolerance = _FULL_TOLERANCE if ratio["is_full_precision"] else _HALF_TOLERANCE
    differs = np.abs(new - old) > tolerance * (1 + np.abs(old))
    if differs.mean() <= _MOST_ROUNDED:
        return
    ratios = np.exp(new - old)
    detail = (
        f"No weight has changed since the rollout, yet in {differs.sum():,} of "
        f"{counted(len(new), 'row')} the new log-probability is not the stored one. Ratios run "
        f"from {np.nanmin(ratios):.4g} to {np.nanmax(ratios):.4g}."
    )
    yield Finding(
        "The ratio is not 1 in the first minibatch",
        sentences(detail, at(ratio["place"])),
        _hint(new, old),
        count=int(differs.sum()),
        expected=1,
        actual=ratios[np.nanargmax(np.abs(new - old))],
    )


def _hint(new: np.ndarray, old: np.ndarray) -> str:
    if not old.any():
        return "The stored log-probabilities are all 0. Write them at each step."
    if np.allclose(np.exp(new), old, atol=1e-3):
        return "Probabilities are stored. Store their logarithms."
    if np.allclose(new, -old, atol=1e-3):
        return "The stored log-probabilities have the wrong sign."
    return (
        "Give the policy what it had in the rollout: the same observation and normaliser, the "
        "unclipped action, the same recurrent state, and no dropout. Clear the memory after "
        "each update."
    )


CHECK = Check(
    "ratio-not-one",
    Severity.ERROR,
    fires="Under `batchviz run`, new and stored log-probabilities differ in the first minibatch "
    "after an on-policy rollout.",
    why="The weights are the same, so the inputs are not. The clipped objective then clips noise, "
    "and the gradient is that of another policy.",
    fix="Compute both from the same observation, action and recurrent state, with no dropout.",
    silent="Rounding, and an actor that lags behind the learner on purpose, as in APPO and IMPALA.",
    follows=("differs-from-env", "misaligned-slice", "log-prob-mismatch"),
    topic=TOPIC,
    safe_titles=True,
    run=run,
)
