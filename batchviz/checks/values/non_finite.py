"""NaN or infinity on a real step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Needs, Severity
from batchviz.model import AxisKind, Batch, Column, Role, Trait
from batchviz.model.describe import describe_step, sentences, subject_of
from batchviz.model.name_hints import holds_action_mask, holds_logits, holds_statistics
from batchviz.model.words import code, located

# Within one step, what comes first. What is computed afterwards, backwards in time, comes last.
_ORDER = (Role.OBSERVATION, Role.STATE_IN, Role.LOGITS, Role.VALUE, Role.ACTION, Role.REWARD)
_COMPUTED = (Role.ADVANTAGE, Role.VALUE_TARGET)
_FROM_NETWORK = (Role.LOGITS, Role.VALUE, Role.ACTION, Role.LOG_PROB, Role.STATE_IN)
_FREE_FORM = (Role.INFO, Role.METADATA, Role.SEQ_LENS)
_HINTS: dict[Role | None, str] = {
    Role.OBSERVATION: "Look in the environment and its wrappers for an overflow or a zero divisor.",
    Role.REWARD: "Look in the reward function for a zero divisor, or for a value left unset.",
    Role.ADVANTAGE: "Look for normalising by a standard deviation of zero, or of a single row.",
}
_NETWORK_HINT = "The network gave it, so look at the update before this batch, and at its inputs."


@dataclass(frozen=True, eq=False)
class _Bad:
    """A column's bad rows on real steps or sequences, the earliest in time first.

    Attributes:
        places: The step or the sequence of each row.
        time: How many steps into its env the first one lies.
    """

    column: Column
    rows: np.ndarray
    places: np.ndarray
    time: float


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding for each column, the earliest first, since that one causes the others."""
    batch = context.batch
    floats = [column for column in batch.columns.values() if _holds_floats(column)]
    columns = [column for column in floats if column.indexed_by is not AxisKind.NOTHING]
    if columns and not any(column.has_values for column in columns):
        raise Needs("the values")
    found, padded = [], []
    for column in columns:
        if not column.has_values or not len(rows := _bad_rows(column)):
            continue
        if bad := _on_real_steps(batch, column, rows):
            found.append(bad)
        elif column.indexed_by is AxisKind.PADDED_ROWS:
            padded.append(column)
    found.sort(key=_earliness)
    for bad in found:
        yield _finding(batch, bad, is_first=bad is found[0])
    if padded:
        yield Finding(
            f"{subject_of(padded, batch, 'has', 'have')} NaN or infinity in the padding only",
            "That is harmless if the loss selects real steps; multiplying by a mask keeps NaN.",
            column=padded[0].path,
            severity=Severity.NOTE,
        )
    for column in floats:
        if column.indexed_by is AxisKind.NOTHING and (finding := _beside_the_steps(column)):
            yield finding


def _holds_floats(column: Column) -> bool:
    """Whether a column has floats, and a role that does not leave it free to hold anything."""
    return column.role not in _FREE_FORM and any(s.dtype.kind in "fc" for s in column.stacks)


def _beside_the_steps(column: Column) -> Finding | None:
    """The finding on NaN in a column that is not lined up with the steps, if it has any.

    Infinity is no fault there, since bounds and best scores start at it.
    """
    if not column.has_values:
        return None
    rows = _rows_where(column, np.isnan)
    if not len(rows):
        return None
    return Finding(
        f"{code(column.path)} is NaN at {located('row', rows)}",
        f"Its {column.row_count:,} rows are not lined up with the batch's steps, so training may "
        "or may not use them.",
        "If it does, find where the column is computed.",
        column=column.path,
        count=len(rows),
        expected="a number",
        actual=np.nan,
        severity=Severity.NOTE if holds_statistics(column) else Severity.WARNING,
        follows=("non-finite",),
    )


def _is_fine(column: Column, values: np.ndarray) -> np.ndarray:
    """Whether each value is finite, or is the minus infinity that rules an action out."""
    fine = np.isfinite(values)
    if fine.all():
        return fine
    has_one_per_action = column.role is Role.LOG_PROB and column.width > 1
    if has_one_per_action or holds_logits(column) or holds_action_mask(column):
        return fine | np.isneginf(values)
    return fine


def _bad_rows(column: Column) -> np.ndarray:
    return _rows_where(column, lambda values: ~_is_fine(column, values))


def _rows_where(column: Column, is_bad: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The rows in which `is_bad` holds for any float."""
    found = [np.zeros(0, np.int64)]
    for rows, values in column.blocks():
        if values.dtype.kind in "fc" and (bad := is_bad(values)).any():
            found.append(rows[bad.reshape(len(rows), -1).any(axis=1)])
    return np.concatenate(found)


def _on_real_steps(batch: Batch, column: Column, rows: np.ndarray) -> _Bad | None:
    """Those of the bad rows that are no padding and no unused slot; `None` if there are none."""
    if column.map is None:
        return _Bad(column, rows, rows, np.inf)
    steps = column.steps(rows)
    rows, steps = rows[steps >= 0], steps[steps >= 0]
    if not len(steps):
        return None
    times = steps
    if Trait.PARALLEL in batch.traits:  # Envs ran side by side, so count from each one's start.
        envs = np.searchsorted(batch.segment_starts, steps, "right") - 1
        times = steps - batch.segment_starts[envs]
    order = np.lexsort((steps, times))
    first_time = times.min() + (column.role is Role.NEXT_OBSERVATION)
    return _Bad(column, rows[order], steps[order], first_time)


def _earliness(bad: _Bad) -> tuple[bool, bool, float, int]:
    """A sort key: collected columns before computed ones, known before unknown, then by time."""
    role = bad.column.role
    within_step = _ORDER.index(role) if role in _ORDER else len(_ORDER)
    return role in _COMPUTED, role is None, bad.time, within_step


def _holds_nan(bad: _Bad) -> np.ndarray:
    """(bad rows,) whether each holds NaN. The others hold infinity alone."""
    return np.isin(bad.rows, _rows_where(bad.column, np.isnan))


def _finding(batch: Batch, bad: _Bad, is_first: bool) -> Finding:
    """The finding on one column. Unless it `is_first`, it follows from an earlier one."""
    column, row = bad.column, int(bad.rows[0])
    values = np.ravel(column.cell(row))
    wrong = np.flatnonzero(~_is_fine(column, values))
    noun = "step" if column.map else "sequence"
    entry = np.unravel_index(wrong[0], np.shape(column.cell(row)))
    entries = f"That is {len(wrong):,} of the {len(values):,} values there."
    is_nan = _holds_nan(bad)
    kinds = [("NaN", bad.places[is_nan]), ("infinite", bad.places[~is_nan])]
    faults = [
        f"{kind} at {located(noun, at)}" for kind, at in kinds[:: 1 if is_nan[0] else -1] if len(at)
    ]
    return Finding(
        f"{code(column.path)} is {', and '.join(faults)}",
        sentences(
            entries if len(values) > 1 else "",
            describe_step(batch, column, bad.rows) if column.map else "",
            "One such value turns the loss, and then every weight, into NaN." if is_first else "",
        ),
        _hint(column.role),
        column=column.path,
        unit="step" if column.map else "sequence",
        where=bad.places,
        rows=bad.rows,
        entry=tuple(map(int, entry)),
        expected="a finite number",
        actual=values[wrong[0]],
        follows=() if is_first else ("non-finite",),
    )


def _hint(role: Role | None) -> str:
    if role is Role.NEXT_OBSERVATION:
        role = Role.OBSERVATION
    if role in _FROM_NETWORK:
        return _NETWORK_HINT
    return _HINTS.get(role, "Find where it is computed, at the first such step.")


CHECK = Check(
    "non-finite",
    Severity.ERROR,
    fires="A real step holds NaN or infinity. The earliest in time is told first, and other "
    "columns follow from it. NaN in an array that is not lined up with the steps is a warning.",
    why="One such value turns the loss, and then every weight, into NaN.",
    fix="Start at the earliest: an observation or reward points at the environment, a logit or "
    "value at the update before.",
    silent="Minus infinity in logits, and infinity in an array beside the steps, such as bounds. "
    "In padding, and in statistics beside the steps, it is a note.",
    topic="NaN",
    safe_titles=True,
    run=run,
)
