"""A rule that never ends on this batch."""

from collections.abc import Iterator

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.slices.messages import capital, hint


def run(context: CheckContext) -> Iterator[Finding]:
    plan = context.audit.plan
    if plan.status == "hang":
        effect = "loops forever and keeps allocating memory"
        if plan.rule.library and plan.rule.feeds_loss:  # It yields each, and keeps none.
            effect = f"hands out an empty {plan.rule.noun} again and again"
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
