"""Slices with no rows in some column."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.slices.messages import (
    BATCH_FAULTS,
    asked,
    columns,
    first_of,
    hint,
    rule_mismatch,
    slices,
)
from batchviz.model import Role
from batchviz.model.describe import sentences
from batchviz.model.words import counted
from batchviz.slicing import Cause, Plan


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields one finding for each reason why slices are empty, the earliest slice's first."""
    audit = context.audit
    if not audit.empty.any():
        return
    places = {cause: np.flatnonzero(audit.cause == cause) for cause in _EXPLAIN}
    causes = [cause for cause, where in places.items() if len(where)]
    for cause in sorted(causes, key=lambda cause: places[cause][0]):
        yield _EXPLAIN[cause](context, audit.plan, places[cause])


def _past_end(context: CheckContext, plan: Plan, where: np.ndarray) -> Finding:
    """The finding on slices that lie past the end of some columns, or of all."""
    first, rows = int(where[0]), plan.cuts.geometry.rows
    short = [column for column in rows if not plan.rows(column)[first]] or list(rows)
    some = len(short) < len(rows)
    title = f"{slices(plan, where, 'is', 'are')} empty"
    if some:
        is_observation = context.batch.columns[short[0]].role is Role.OBSERVATION
        lacks = "observations" if is_observation else f"rows of {columns(context, short)}"
        title += f": {'it has' if len(where) == 1 else 'they have'} no {lacks}"
    end = max((rows[column] for column in short), default=0)
    why, fix = rule_mismatch(context)
    return Finding(
        title,
        sentences(
            f"{first_of(plan, where)} asks for {asked(plan, first)}, past the end "
            f"of {columns(context, short) if some else 'every column'} ({counted(end, 'row')}).",
            f"Its `len()` still says {plan.count[first]:,}." if plan.count[first] else "",
            why,
        ),
        hint(plan, fix, f"Keep the bounds within {counted(end, 'row')}."),
        columns=tuple(short),
        column=short[0] if some else None,
        expected=plan.count[first],
        actual=0,
        unit="slice",
        where=where,
    )


def _inside_sequence(context: CheckContext, plan: Plan, where: np.ndarray) -> Finding:
    """The finding on slices that lie inside one sequence."""
    first, geometry = int(where[0]), plan.cuts.geometry
    seq_index = plan.cuts.of_slice(first).first_seq[0]  # type: ignore[index]
    steps = np.diff(geometry.offsets[seq_index : seq_index + 2]).sum()
    return Finding(
        f"{slices(plan, where, 'is', 'are')} empty",
        f"{first_of(plan, where)} starts and stops inside sequence {seq_index:,}, "
        f"which has {counted(steps, 'step')}, "
        f"and {plan.rule.library or 'the rule'} moves both ends back to that sequence's start.",
        hint(plan, sizeless="Make each window span a sequence."),
        unit="slice",
        where=where,
        expected="at least 1",
        actual=0,
        follows=(),
    )


def _equal_bounds(context: CheckContext, plan: Plan, where: np.ndarray) -> Finding:
    """The finding on slices that stop no later than they start."""
    first = int(where[0])
    why, fix = rule_mismatch(context)
    return Finding(
        f"{slices(plan, where, 'is', 'are')} empty",
        sentences(
            f"{first_of(plan, where)} asks for {asked(plan, first)}, "
            "which stops no later than it starts.",
            why,
        ),
        hint(plan, fix, "Make each stop greater than its start."),
        unit="slice",
        where=where,
        expected="at least 1",
        actual=0,
        follows=("empty-batch", "empty-sequence"),
    )


def _no_rows(context: CheckContext, plan: Plan, where: np.ndarray) -> Finding:
    """The finding on slices whose list of rows is empty."""
    why, fix = rule_mismatch(context)
    return Finding(
        f"{slices(plan, where, 'is', 'are')} empty",
        why or f"{first_of(plan, where)} is given no rows, so a mean over it is NaN.",
        hint(plan, fix, f"Make no more {counted(2, plan.rule.noun)[2:]} than there are rows."),
        unit="slice",
        where=where,
        expected="at least 1",
        actual=0,
        follows=("empty-batch",),
    )


def _no_state(context: CheckContext, plan: Plan, where: np.ndarray) -> Finding:
    """The finding on slices that have rows but no initial state."""
    geometry = plan.cuts.geometry
    if plan.cuts.reaches_back:
        detail = "RLlib takes the state from the row before the slice, and there is no such row."
        fix = "Turn `zero_init_states` on."
    else:
        states = counted(geometry.state_rows or 0, "state")
        detail = f"{first_of(plan, where)} lies past the last of the batch's {states}."
        fix = "Store one state for each sequence."
    title = f"{slices(plan, where, 'has', 'have')} no initial state"
    return Finding(
        title, detail, hint(plan, fix), unit="slice", where=where, expected="at least 1", actual=0
    )


_EXPLAIN = {
    Cause.PAST_END: _past_end,
    Cause.INSIDE_SEQUENCE: _inside_sequence,
    Cause.EQUAL_BOUNDS: _equal_bounds,
    Cause.NO_STATE: _no_state,
    Cause.NO_ROWS: _no_rows,
}

CHECK = Check(
    "empty-slice",
    Severity.ERROR,
    fires="A slice has no rows in some column: it lies past the column's end, lies inside one "
    "sequence, has equal bounds, or is given no rows.",
    why="Slicing raises nothing, and `len()` and `seq_lens` can look normal. The model then fails "
    "on a shape, or the loss is NaN.",
    fix="Make the columns equally long, and the size no smaller than the longest sequence.",
    follows=BATCH_FAULTS,
    topic="slicing",
    reads_values=False,
    run=run,
)
