"""Slices whose columns hold different steps, or other steps than their `seq_lens` say."""

from collections.abc import Iterator
from typing import Any, NamedTuple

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
from batchviz.checks.slices.misaligned_rows import gathered_misalignment
from batchviz.model import Role
from batchviz.model.describe import sentences
from batchviz.model.words import counted
from batchviz.slicing import Audit, Plan
from batchviz.slicing.auditing import GatheredAudit


class _Misalignment(NamedTuple):
    """The fields of a finding that depend on how the slices are misaligned."""

    title: str
    detail: str
    expected: Any
    actual: Any
    fix: str = ""


def run(context: CheckContext) -> Iterator[Finding]:
    audit = context.audit
    plan, where = audit.plan, np.flatnonzero(audit.misaligned)
    if not len(where):
        return
    if isinstance(audit, GatheredAudit) and (found := gathered_misalignment(context, audit)):
        yield found
        return
    title, detail, expected, actual, remedy = (
        _other_steps(context, plan, where)
        or _other_lengths(context, plan, where)
        or _without_state(audit, where)
        or _other_sequences(plan, where)
    )
    why, fix = rule_mismatch(context)
    yield Finding(
        title,
        sentences(detail, why),
        hint(plan, fix or remedy, "Make the columns agree with each other."),
        unit="slice",
        where=where,
        expected=expected,
        actual=actual,
        # If the rule is to blame, this ranks under the empty slices that it also makes.
        follows=(*BATCH_FAULTS, "empty-slice") if why else None,
    )


def _other_steps(context: CheckContext, plan: Plan, where: np.ndarray) -> _Misalignment | None:
    """What is wrong if one row is another step in each column, as if some are unpadded."""
    geometry, last = plan.cuts.geometry, int(where[-1])
    row = plan.cuts.of_slice(last).start[:1]
    steps = {int(geometry.steps_before(row, n)[0]): paths for n, paths in geometry.groups.items()}
    if len(steps) < 2:
        return None
    (step, these), (other_step, those) = max(steps.items()), min(steps.items())
    one = _by_role(context, these, Role.OBSERVATION, "observations")
    other = _by_role(context, those, Role.REWARD, "rewards")
    return _Misalignment(
        f"{slices(plan, where, 'pairs', 'pair')} {one} with other steps' {other}",
        f"Nothing raises, but {plan.rule.noun} {last:,} starts at step {step:,} in "
        f"{columns(context, these)}, and at step {other_step:,} in {columns(context, those)}.",
        expected=other_step,
        actual=step,
    )


def _by_role(context: CheckContext, paths: list[str], role: Role, plural: str) -> str:
    """`plural` if one of the columns has the role, and otherwise their names."""
    has_role = any(context.batch.columns[path].role is role for path in paths)
    return plural if has_role else columns(context, paths)


def _other_lengths(context: CheckContext, plan: Plan, where: np.ndarray) -> _Misalignment | None:
    """What is wrong if the first slice's columns differ in length."""
    first = int(where[0])
    rows = {int(plan.rows(paths[0])[first]): paths for paths in plan.cuts.geometry.groups.values()}
    if len(rows) < 2:
        return None
    (fewest, short), (most, long) = min(rows.items()), max(rows.items())
    return _Misalignment(
        f"{slices(plan, where, 'has', 'have')} columns of different lengths",
        f"{first_of(plan, where)} has {counted(fewest, 'row')} of "
        f"{columns(context, short)}, but {most:,} of {columns(context, long)}.",
        expected=most,
        actual=fewest,
    )


def _without_state(audit: Audit, where: np.ndarray) -> _Misalignment | None:
    """What is wrong if the first slice starts inside a sequence, away from its state."""
    plan, first = audit.plan, int(where[0])
    if not audit.stateless[first]:
        return None
    geometry = plan.cuts.geometry
    starts = plan.cuts.of_slice(first).start
    inside = starts[geometry.is_mid_sequence(starts)][:1]
    detail = "The rows are shuffled one by one"
    if len(inside) and not plan.is_example:
        step = geometry.steps_before(inside)
        sequence = geometry.sequence_at(step)
        offset = (step - geometry.row_of(sequence))[0]
        detail = f"{first_of(plan, where)} takes up sequence {sequence[0]:,} at its step {offset:,}"
    return _Misalignment(
        f"{slices(plan, where, 'cuts', 'cut')} through sequences",
        f"{detail}, but the batch has a state only for the first step of each sequence.",
        expected=None,
        actual=None,
        fix="Cut between sequences, as the rule `whole_sequences` does.",
    )


def _other_sequences(plan: Plan, where: np.ndarray) -> _Misalignment:
    """What is wrong with slices whose rows or states are not those of their `seq_lens`."""
    first, geometry = int(where[0]), plan.cuts.geometry
    pieces = plan.cuts.of_slice(first)
    own = np.concatenate([ends[:1] for ends in pieces.sequences or ()])
    own = np.minimum(own, geometry.sequences)
    start, stop = geometry.row_of(own, geometry.width_of(geometry.extent))
    sequences = own[1] - own[0]
    states = plan.cuts.state_rows()
    expected: Any
    actual: Any
    if (start, stop) != (pieces.start[0], pieces.stop[0]):
        expected, actual = (start, stop), (pieces.start[0], pieces.stop[0])
        detail = (
            f"takes {asked(plan, first)}, but its `seq_lens` are those of rows {start:,}:{stop:,}"
        )
    elif states is not None and states[first] < sequences:
        expected, actual = sequences, states[first]
        detail = f"has {counted(actual, 'initial state')} for {counted(sequences, 'sequence')}"
    else:
        expected, actual = plan.count[first], int(plan.rows(next(iter(geometry.rows)))[first])
        detail = (
            f"has {counted(actual, 'row')} for {counted(sequences, 'sequence')} "
            f"whose `seq_lens` total {expected:,}"
        )
    return _Misalignment(
        f"{slices(plan, where, 'does not match its', 'do not match their')} `seq_lens`",
        f"{first_of(plan, where)} {detail}.",
        expected,
        actual,
    )


CHECK = Check(
    "misaligned-slice",
    Severity.ERROR,
    fires="Within a slice, columns hold different steps or were gathered with different indices; "
    "or its rows disagree with its `seq_lens`, or cut through a sequence that has one state.",
    why="Often nothing raises: the model learns from observations paired with other steps' "
    "rewards, or from sequences that start in the wrong place.",
    fix="Pad all per-step columns or none, and keep `zero_padded` and `max_seq_len` true to them.",
    silent="A last slice that is cut short alike in every column, and burn-in filler.",
    follows=BATCH_FAULTS,
    topic="slicing",
    reads_values=False,
    run=run,
)
