"""Ranks with different numbers of micro-batches in one optimizer step."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.evidence import Evidence
from batchviz.checks.slices.messages import capital, hint, rule_mismatch
from batchviz.model.describe import sentences
from batchviz.model.words import counted, located
from batchviz.slicing import Gathered
from batchviz.slicing.gathering.ranks import first_uneven_update

_FIX = "Have the ranks agree on the greatest count, and split or add micro-batches to reach it."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields one finding, on the first optimizer step whose ranks differ."""
    audit, plan = context.audit, context.audit.plan
    if not isinstance(plan.cuts, Gathered) or not audit.uneven_ranks.any():
        return
    step = first_uneven_update(plan.cuts, audit.uneven_ranks)
    fewest, most = int(step.counts.min()), int(step.counts.max())
    waiting, done = step.ranks[step.counts > fewest], step.ranks[step.counts == fewest]
    why, fix = rule_mismatch(context)
    yield Finding(
        f"{capital(located('rank', waiting))} will wait for ever on {located('rank', done)}",
        sentences(
            f"In optimizer step {step.number:,}, rank {step.ranks[step.counts.argmax()]:,} has "
            f"{counted(most, 'micro-batch')} and rank {done[0]:,} has {fewest:,}. Each one's "
            "backward pass needs every rank.",
            why,
        ),
        hint(plan, fix or _FIX),
        unit="slice",
        where=step.unmatched,
        expected=most,
        actual=fewest,
        evidence=Evidence.of(
            f"Micro-batches in optimizer step {step.number:,}",
            "rank",
            step.ranks,
            {"micro-batches": step.counts},
            "bars",
            faults=np.asarray(done),
        ),
    )


CHECK = Check(
    "uneven-ranks",
    Severity.ERROR,
    fires="Within one optimizer step, the ranks have different numbers of micro-batches.",
    why="Every backward pass is a collective. The ranks with more wait for the others until a "
    "timeout, with no error that says why.",
    fix=_FIX,
    silent="Equal counts with unequal sizes.",
    topic="slicing",
    reads_values=False,
    run=run,
)
