"""Steps that are in no slice."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.slices.messages import BATCH_FAULTS, hint, rows_in, rule_mismatch
from batchviz.model import Batch
from batchviz.model.describe import sentences
from batchviz.model.schema import Axis
from batchviz.model.words import counted, located
from batchviz.slicing import Audit, Gathered

_CAUSES = (*BATCH_FAULTS, "empty-slice", "misaligned-slice")


def run(context: CheckContext) -> Iterator[Finding]:
    audit, plan = context.audit, context.audit.plan
    # Where a rule cuts in the wrong places, what it misses is part of that fault.
    is_consequence = audit.outcome in ("empty", "misaligned") and plan.size is not None
    if not audit.dropped or (is_consequence and not audit.drops_much):
        return
    detail = f"No {plan.rule.noun} holds {_left_out(context.batch, audit)}."
    if not len(plan):
        detail = f"The rule makes no {plan.rule.noun} at all from this batch."
    why, remedy = rule_mismatch(context) if isinstance(plan.cuts, Gathered) else ("", "")
    is_alarm = audit.drops_much and not is_consequence
    fraction = audit.dropped / audit.steps
    share = f"{fraction:.0%}" if fraction >= 0.01 else "under 1%"
    fix = "" if is_consequence else "Nothing, if so few do not matter to you."
    sizeless = "Make the bounds cover every row."
    causes: tuple[str, ...] = ()
    if plan.origin == "observed":  # Rows that are drawn twice take the places of others.
        sizeless, causes = "Make the minibatches cover every row.", ("repeated-rows",)
    lost, among = audit.dropped, f"{counted(audit.steps, 'step')} ({share})"
    if context.batch.responses and plan.cuts.geometry.layout == "BT":
        lost = int(np.diff(audit.dropped_ranges).sum())
        among = f"{counted(context.batch.responses.count, 'response')} ({share} of the tokens)"
    yield Finding(
        f"{lost:,} of {among} {'is' if lost == 1 else 'are'} never trained on",
        sentences(detail, "" if is_consequence else why),
        hint(plan, remedy, sizeless) if is_alarm else fix,
        unit="slice",
        count=audit.dropped,
        expected=audit.steps,
        actual=audit.steps - audit.dropped,
        severity=Severity.WARNING if is_alarm else Severity.NOTE,
        follows=_CAUSES if is_consequence else causes,
    )


def _left_out(batch: Batch, audit: Audit) -> str:
    """Return the dropped steps in words: as whole envs or times if they are so, or else as rows."""
    start, stop = audit.dropped_ranges.T
    is_apart = start[1:] != stop[:-1]
    start, stop = start[np.append(True, is_apart)], stop[np.append(is_apart, True)]
    envs = len(batch.segment_starts)
    steps = batch.row_count // max(envs, 1)
    is_by_env = np.array_equal(batch.segment_starts, np.arange(envs) * steps)
    if envs < 2 or not steps or not is_by_env or set(batch.schema.axes) != {Axis.TIME, Axis.ENV}:
        return rows_in(start, stop)
    if not (start % steps).any() and not (stop % steps).any():
        dropped = np.concatenate(list(map(np.arange, start // steps, stop // steps)))
        return f"any step of {located('env', dropped)}"
    first, last = int(start[0]), int(stop[0]) - 1
    same_times = batch.segment_starts + first, batch.segment_starts + last + 1
    if np.array_equal((start, stop), same_times):
        return (
            f"t = {first:,} of any env"
            if first == last
            else f"t = {first:,} to {last:,} of any env"
        )
    return f"{rows_in(start, stop)}, counted env by env with {steps:,} rows each"


CHECK = Check(
    "dropped-rows",
    Severity.WARNING,
    fires="Over 10% of the steps are in no slice.",
    why="They were collected but are never learned from. They are often the same ones in every "
    "update, such as the last steps, the last envs or the short episodes.",
    fix="Choose a size that divides the batch's steps, or nearly does.",
    silent="A small tail is a note. Samples of a replay buffer, and an update that was stopped "
    "early, leave no step out.",
    topic="slicing",
    reads_values=False,
    run=run,
)
