"""Advantages that were standardised together with their padding."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.derived.regression import distance_from_standard
from batchviz.model import Batch, Column, Role, RowMap
from batchviz.model.words import code, counted

_STANDARD, _HARMFUL = 0.01, 0.2


def run(context: CheckContext) -> Iterator[Finding]:
    batch = context.batch
    column, trained = batch.step_column(Role.ADVANTAGE), batch.series(Role.ADVANTAGE)
    if column is None or trained is None or batch.steps < 2 or batch.row_count == batch.steps:
        raise NotApplicable("advantages and padding")
    leaked = next(
        (rows for rows in _pools(batch, column) if distance_from_standard(rows) <= _STANDARD), None
    )
    if leaked is None or (distance := distance_from_standard(trained)) <= _STANDARD:
        return
    # RLlib adds a masked step to each episode for its bootstrap value, and so has it by design.
    left_out = len(leaked) - batch.steps
    is_harmful = distance > _HARMFUL and left_out > (batch.episodes.count or 0)
    yield Finding(
        f"{code(column.path)} was standardised together with "
        f"{counted(left_out, 'row')} that the loss leaves out",
        f"Over the {batch.steps:,} trained steps its mean is {trained.mean():.3f} and its spread "
        f"{trained.std():.3f}, not 0 and 1.",
        "Take the mean and the standard deviation over the trained steps only."
        if is_harmful
        else "",
        column=column.path,
        expected=(0, 1),
        actual=(trained.mean(), trained.std()),
        severity=Severity.WARNING if is_harmful else Severity.NOTE,
    )


def _pools(batch: Batch, column: Column) -> Iterator[np.ndarray]:
    """The advantages of all rows, and of all rows inside `seq_lens`."""
    yield column.scalars
    if (sequences := batch.sequences) and sequences.width and column.row_count == batch.row_count:
        inside = RowMap.of_runs(sequences.first_rows, sequences.lengths.clip(max=sequences.width))
        yield inside.gather(column.scalars, inside.count)


CHECK = Check(
    "padding-leak",
    Severity.WARNING,
    fires="Advantages have mean 0 and spread 1 (within 0.01) over all rows, or all inside "
    "`seq_lens`, but over the trained rows either is off by more than 0.2.",
    why="Every advantage is shifted by an amount that depends on how much padding there is.",
    fix="Standardise with the mask: `(a - a[mask].mean()) / a[mask].std()`.",
    silent="Junk under an honoured mask. A smaller difference is a note, and so is one that "
    "comes of a single row for each episode, such as RLlib's bootstrap step.",
    topic="advantage scaling",
    safe_titles=True,
    run=run,
)
