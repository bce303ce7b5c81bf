"""A column whose first axis fits nothing that it could count."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.model import AxisKind, Batch, Column, LengthMismatch, Role
from batchviz.model.describe import names, subject_of
from batchviz.model.words import code, counted, listed, located

# Up to Ray 1.8, RLlib's `right_zero_pad` skips nested columns.
_SKIPS_NESTED = re.compile(r"v?(0\.|1\.[0-8]\b)")


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields one finding for each group of columns that are wrong in the same way."""
    batch = context.batch
    fitting = cache(partial(_columns_that_fit, batch))
    alike: dict[object, tuple[LengthMismatch, list[Column]]] = {}
    for column in batch.columns.values():
        if (mismatch := column.mismatch) and (column.map or column.role is not Role.STATE_IN):
            episodes = None if mismatch.episodes is None else mismatch.episodes.tobytes()
            key = (mismatch.expected, mismatch.actual, episodes)
            alike.setdefault(key, (mismatch, []))[1].append(column)
    for mismatch, columns in alike.values():
        finding = _finding(context, mismatch, columns, fitting(mismatch.expected))
        yield replace(
            finding,
            column=columns[0].path,
            columns=tuple(column.path for column in columns),
            expected=mismatch.expected,
            actual=mismatch.actual,
        )


def _finding(
    context: CheckContext, mismatch: LengthMismatch, columns: list[Column], others: str
) -> Finding:
    """The finding on columns with one mismatch. `others` is what `_columns_that_fit` gives."""
    batch = context.batch
    if mismatch.episodes is not None:
        return _in_episodes(batch, mismatch, columns, mismatch.episodes)
    if len(mismatch.expected) > 1:
        title = f"{subject_of(columns, batch, 'has', 'have')} leading axes {mismatch.actual}"
        return Finding(
            f"{title}, not {mismatch.expected}",
            f"{others} {mismatch.expected}.",
            "Stack, transpose or trim all columns alike.",
            where=_first_missing(batch, columns[0]),
            count=abs(mismatch.surplus),
        )
    (actual,), (expected,) = mismatch.actual, mismatch.expected
    title = f"{subject_of(columns, batch, 'is', 'are')} {_amount(actual - expected)}"
    finding = Finding(
        title,
        f"{others} {counted(expected, 'row')}, but "
        f"{subject_of(columns, batch, 'has', 'have')} {actual:,}.",
        "Append to every column at each step, and cut or filter all of them together.",
        where=_first_missing(batch, columns[0]),
        count=abs(actual - expected),
    )
    sequences = batch.sequences
    if sequences and sequences.width and columns[0].map and actual == sequences.lengths.sum():
        return _never_padded(context, finding, columns, (len(sequences), sequences.width, actual))
    return finding


def _amount(surplus: int) -> str:
    """Such as "3 rows short" or "1 row too long"."""
    return f"{counted(abs(surplus), 'row')} {'short' if surplus < 0 else 'too long'}"


def _columns_that_fit(batch: Batch, leading_shape: tuple[int, ...]) -> str:
    """The start of a sentence on the columns of the right length: "`obs` and `rewards` have"."""
    fitting = [
        c
        for c in batch.columns.values()
        if not c.mismatch and c.indexed_by in (AxisKind.STEPS, AxisKind.PADDED_ROWS)
        if c.shape[: len(leading_shape)] == leading_shape
    ]
    return subject_of(fitting, batch, "has", "have") if fitting else "The batch has"


def _first_missing(batch: Batch, column: Column) -> np.ndarray:
    """The step at which the column runs out, or overruns the batch."""
    if column.map is None or not batch.steps:
        return np.zeros(0, np.int64)
    step = batch.rows.steps_before(np.array([batch.rows_present(column)]))
    return np.minimum(step, batch.steps - 1)


def _never_padded(
    context: CheckContext, finding: Finding, columns: list[Column], sizes: tuple[int, int, int]
) -> Finding:
    """The finding, reworded for columns that hold just the real steps of a padded batch.

    Args:
        sizes: The number of sequences, their padded width, and the columns' rows.
    """
    count, width, actual = sizes
    nested = all(len(column.keys) > 1 for column in columns)
    noun = "nested column" if nested else "column"
    if len(names(columns, context.batch)) == 1:
        fault = f"this {noun} still has {actual:,}: it was never padded"
    else:
        fault = f"these {noun}s still have {actual:,}: they were never padded"
    padded = "marked as padded" if context.batch.claims.zero_padded else "padded"
    hint = "Pad every per-step column to `max_seq_len`, or none."
    version = context.settings.rllib_version
    if nested and version is None:
        hint = "Pad nested columns too. RLlib skips them up to Ray 1.8, so check your version."
    elif nested and version and _SKIPS_NESTED.match(version):
        hint = "Pad nested columns too: RLlib skips them up to Ray 1.8, so upgrade to 1.9 or later."
    return replace(
        finding,
        detail=f"The batch is {padded} to {count * width:,} rows ({count:,} × {width}), "
        f"but {fault}.",
        hint=hint,
    )


def _in_episodes(
    batch: Batch, mismatch: LengthMismatch, columns: list[Column], odd: np.ndarray
) -> Finding:
    """The finding for a batch that stores episodes apart; `odd` are those of a wrong length."""
    (actual,), (expected,) = mismatch.actual, mismatch.expected
    steps = int(np.diff(batch.segment_starts, append=batch.steps)[odd[0]])
    rule = "one row more than" if expected > steps else "as many rows as"
    first_step = int(batch.segment_starts[odd[0]])
    label = batch.episodes.label(Role.EPISODE_ID, first_step) if steps else None
    named = f" (id {code(label)})" if label not in (None, str(odd[0])) else ""
    return Finding(
        f"{subject_of(columns, batch, 'is', 'are')} {_amount(actual - expected)} "
        f"in {located('episode', odd)}",
        f"Episode {odd[0]:,}{named} has {counted(steps, 'step')} and {counted(actual, 'row')} of "
        f"{listed(map(code, names(columns, batch)))}; the rule is {rule} steps.",
        "Check how that episode was closed or written, then collect it again or leave it out.",
        unit="episode",
        where=odd,
        steps=_ends(batch, odd),
    )


def _ends(batch: Batch, episodes: np.ndarray) -> np.ndarray:
    """The last step of each of these episodes."""
    return np.maximum(np.append(batch.segment_starts, batch.steps)[episodes + 1] - 1, 0)


CHECK = Check(
    "column-length",
    Severity.ERROR,
    fires="A column's first axis fits nothing that it could count, or one episode breaks the rule "
    "that the others follow.",
    why="Slicing past a column's end quietly gives fewer rows or none, and rows before the end may "
    "belong to other steps than the same rows of the other columns.",
    fix="Append to, pad, cut and filter all per-step columns together.",
    silent="N + 1 observations, look-back rows, per-sequence state, unpadded `state_out` and "
    "`infos` in a padded batch, response-only columns, and metadata.",
    blames_steps=False,
    topic="lengths",
    reads_values=False,
    run=run,
)
