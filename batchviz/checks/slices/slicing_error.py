"""A rule that would raise on this batch."""

from collections.abc import Iterator

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.slices.messages import BATCH_FAULTS, capital, hint
from batchviz.model.words import code


def run(context: CheckContext) -> Iterator[Finding]:
    plan = context.audit.plan
    if plan.status == "error":
        yield Finding(
            f"{plan.rule.library or 'Slicing'} raises {code(plan.error)}",
            f"{capital(plan.reason or '')}.",
            plan.fix or hint(plan),
            unit="slice",
            follows=BATCH_FAULTS if plan.culprit is None else (),
        )


CHECK = Check(
    "slicing-error",
    Severity.ERROR,
    fires="The library would raise while it cuts this batch.",
    why="Training stops deep inside the library, with a message that seldom names the cause.",
    fix="Choose one of the sizes in the hint, or mend the column that the finding names.",
    follows=BATCH_FAULTS,
    topic="slicing",
    reads_values=False,
    run=run,
)
