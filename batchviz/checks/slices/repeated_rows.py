"""Steps that are in several slices of one pass."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.slices.messages import asked, capital, hint
from batchviz.model.words import counted


def run(context: CheckContext) -> Iterator[Finding]:
    audit, plan = context.audit, context.audit.plan
    if not audit.repeated:
        return
    where, noun = np.flatnonzero(audit.repeating), plan.rule.noun
    steps = f"{counted(audit.repeated, 'step')} {'is' if audit.repeated == 1 else 'are'}"
    if plan.rule.repeats:
        title = f"{steps} used more often than the others"
        detail, fix = f"{capital(plan.rule.repeats)}.", "Nothing: this is intended."
    elif plan.origin == "observed":
        passes = "once" if plan.epochs == 1 else f"{plan.epochs:,} times, once for each epoch"
        title = f"{steps} trained on more often than the others"
        detail = f"Each step should be used {passes}, but {noun} {where[0]:,} takes some again."
        remedy = "Draw each epoch's minibatches from one permutation, not with replacement."
        fix = hint(plan, sizeless=remedy)
    else:
        title = f"{steps} in more than one {noun}"
        detail = f"{capital(noun)} {where[0]:,} takes {asked(plan, where[0])}, overlapping another."
        fix = hint(plan, sizeless="Start each range where the one before stops.")
    yield Finding(
        title,
        detail,
        fix,
        unit="slice",
        where=where,
        count=audit.repeated,
        expected=0,
        actual=audit.repeated,
        severity=Severity.NOTE if audit.repetition_intended else Severity.WARNING,
        follows=() if audit.repetition_intended or plan.size is None else None,
    )


CHECK = Check(
    "repeated-rows",
    Severity.WARNING,
    fires="Steps are in several slices of one pass over the batch.",
    why="They count twice in the update. Old RLlib rules do this when a slice ends inside a "
    "sequence: the next one starts that sequence again.",
    fix="Choose a size that holds a whole number of sequences.",
    silent="Wrapping round to fill the last minibatch, and burn-in, are notes. Samples of a "
    "replay buffer may repeat any step.",
    follows=("empty-slice", "misaligned-slice"),
    topic="slicing",
    reads_values=False,
    run=run,
)
