"""A policy that loses its randomness between one batch and the next."""

import math
import statistics
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.model import Trait
from batchviz.model.words import code
from batchviz.runs import BatchRecord, Run
from batchviz.runs.entropy import Entropy

# In fewer steps, a policy that explores can by chance take only its likeliest actions.
_LEAST_STEPS = 32
# "Before" is the median of this many batches, which discounts a lucky one.
_RECENT = 5
# In nats: a policy with two actions at 93% and 7%, and one with less than 1 in 1,000 on the other.
_EXPLORING, _DETERMINISTIC = 0.25, 0.005
# A collapse leaves at most a tenth of the entropy, or of a continuous action's spread. It may take
# two updates, but the last one alone divides it by at least the second number.
_FALL, _LAST_FALL = 10, 4
# Over more batches than this, which a Recorder may skip, ordinary learning can fall as far.
_MOST_SKIPPED = 10


class Fall(NamedTuple):
    """The entropy before a collapse, and the trainer's steps since then; 0 if those are unknown."""

    before: float
    elapsed: int


def run(context: CheckContext) -> Iterator[Finding]:
    now = context.record.entropy
    if now is None or not math.isfinite(now.nats):
        raise NotApplicable("log-probabilities or logits")
    if now.steps < _LEAST_STEPS or Trait.REPLAY in context.batch.traits:
        raise NotApplicable(f"a rollout of {_LEAST_STEPS} steps or more")
    source = f"going by {code(now.column)}"
    if fall := fall_of_entropy(context.run, context.record):
        is_far_apart = fall.elapsed > _MOST_SKIPPED * context.batch.steps
        yield Finding(
            "The policy's entropy has collapsed since the last batch",
            detail=f"It fell from about {fall.before:.3g} to {now.nats:.3g} nats, {source}.",
            hint="Look at the update before this batch: its gradient norm, its KL and the scale of "
            "its advantages. If this batch is an evaluation, record it under another run.",
            column=now.column,
            expected=fall.before,
            actual=now.nats,
            severity=Severity.NOTE if is_far_apart else Severity.WARNING,
        )
    elif context.run.latest(context.record.stream) is None and _is_deterministic(now):
        yield Finding(
            "The policy is all but deterministic",
            detail=f"Its entropy is {now.nats:.2g} nats, {source}.",
            hint="That is normal once it has learned, and in an evaluation.",
            column=now.column,
            actual=now.nats,
            severity=Severity.NOTE,
        )


def fall_of_entropy(past: Run, record: BatchRecord) -> Fall | None:
    """Return the fall of a batch's entropy since the batches before it, if it is a collapse."""
    if (now := record.entropy) is None:
        return None
    same_stream = (each for each in reversed(past.records) if each.stream == record.stream)
    earlier = list(islice(same_stream, _RECENT))
    history = [each.entropy.nats for each in earlier if each.entropy and _alike(each.entropy, now)]
    if not history:
        return None
    before, last_step = statistics.median(history), earlier[0].step
    elapsed = 0 if record.step is None or last_step is None else record.step - last_step
    return Fall(before, elapsed) if _has_collapsed(before, history[0], now) else None


def _is_deterministic(entropy: Entropy) -> bool:
    # Exactly 0 is what trainers with no probabilities, such as DQN, fill the column with.
    return not entropy.continuous_dimensions and 0 < entropy.nats < _DETERMINISTIC


def _alike(earlier: Entropy, now: Entropy) -> bool:
    """Return whether an earlier entropy is sound, and can be set against this one."""
    return math.isfinite(earlier.nats) and earlier.column == now.column


def _has_collapsed(before: float, last: float, now: Entropy) -> bool:
    """Return whether this batch is the first whose entropy is a collapse from `before`."""
    if now.continuous_dimensions:
        # A Gaussian's entropy is the sum of the logs of its deviations, plus a constant.
        floor = before - now.continuous_dimensions * math.log(_FALL)
        is_sudden = last - now.nats > now.continuous_dimensions * math.log(_LAST_FALL)
        return now.nats < floor <= last and is_sudden
    is_sudden = abs(now.nats) < last / _LAST_FALL
    return before > _EXPLORING and abs(now.nats) < before / _FALL <= last and is_sudden


CHECK = Check(
    "collapsed-policy",
    Severity.WARNING,
    fires="In a series of batches, the policy's entropy falls to nothing from one batch to the "
    "next: to under a tenth for discrete actions, or to a tenth of the spread for continuous ones.",
    why="One update has made the policy deterministic. It no longer explores, and its gradient all "
    "but vanishes, so it seldom recovers.",
    fix="Lower the learning rate, clip the gradient, normalise the advantages, and check the sign "
    "of the entropy bonus.",
    silent="A slow decline, and samples from a replay buffer. A deterministic policy in a single "
    "batch is a note, and so is a fall between batches that are recorded far apart.",
    topic="entropy",
    follows=("non-finite",),
    safe_titles=True,
    run=run,
)
