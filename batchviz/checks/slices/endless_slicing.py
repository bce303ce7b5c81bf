"""A rule that never ends on this batch."""

from collections.abc import Iterator

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.slices.messages import capital, hint


def run(context: CheckContext) -> Iterator[Finding]:
    plan = context.audit.plan
    if plan.status == "hang":
        effect = "loops forever"
        if not plan.rule.feeds_loss:  # Then the slices are stored.
            effect += " and keeps allocating memory"
        yield Finding(
            "Slicing never ends",
            f"{capital(plan.reason or '')}, so {plan.rule.library or 'the trainer'} {effect}.",
            hint(plan),
            unit="slice",
        )


CHECK = Check(
    "endless-slicing",
    Severity.ERROR,
    fires="The rule never ends on this batch.",
    why="Training hangs with no error, and may take memory until the process is killed.",
    fix="Choose a size that divides the batch's steps and holds its longest sequence.",
    topic="slicing",
    reads_values=False,
    run=run,
)
