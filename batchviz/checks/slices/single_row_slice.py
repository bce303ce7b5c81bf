"""Minibatches of one row."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.slices.messages import hint, slices


def run(context: CheckContext) -> Iterator[Finding]:
    plan, where = context.audit.plan, np.flatnonzero(context.audit.single_row)
    if len(where):
        neighbour = plan.rule.noun if plan.origin == "observed" else "range"
        yield Finding(
            f"{slices(plan, where, 'has', 'have')} only one row",
            "One advantage has no standard deviation, so normalising it gives NaN.",
            hint(plan, sizeless=f"Join that row to the {neighbour} before it."),
            unit="slice",
            where=where,
            expected=plan.size
            if plan.size != 1 and not plan.rule.size_counts_slices
            else "at least 2",
            actual=1,
        )


CHECK = Check(
    "single-row-slice",
    Severity.WARNING,
    fires="A minibatch has one row.",
    why="Normalising its advantages divides by the standard deviation of one value. The NaN then "
    "reaches every weight.",
    fix="Choose a size that does not leave one step over.",
    silent="A size of 1 in a trainer that is not known, a short last minibatch of two or more "
    "rows, and a trainer that guards against it (`single_row_ok`), as SB3's PPO does.",
    topic="slicing",
    reads_values=False,
    run=run,
)
