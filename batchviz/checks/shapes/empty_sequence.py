"""A sequence or response with no steps."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.model import Role
from batchviz.model.words import code, located


def run(context: CheckContext) -> Iterator[Finding]:
    batch, sequences = context.batch, context.batch.sequences
    if sequences is None:
        raise NotApplicable("sequences")
    empty, source = sequences.claimed == 0, sequences.source
    if not empty.any() and (mask := batch.step_column(Role.MASK)):
        # PPO's bootstrap step is masked, and may fill a sequence on its own.
        trained = np.diff(batch.rows.steps_before(sequences.first_rows), append=batch.steps)
        empty, source = (trained == 0) & (sequences.lengths > 1), mask
    if len(where := np.flatnonzero(empty)):
        yield Finding(
            f"{located('sequence', where).capitalize()} {'has' if len(where) == 1 else 'have'} "
            "no steps",
            f"{code(source.path)} gives {'it' if len(where) == 1 else 'each'} a length of 0, and "
            "a mean over no steps is NaN.",
            "Drop empty sequences before training, with their states and rewards.",
            column=source.path,
            unit="sequence",
            where=where,
            expected="at least 1",
            actual=0,
        )


CHECK = Check(
    "empty-sequence",
    Severity.ERROR,
    fires="A sequence or response has no steps, whether a length, an offset or a mask says so.",
    why="A mean over no steps is NaN, `pack_padded_sequence` raises, and a reward put on the "
    '"last" token lands on padding.',
    fix="Drop empty sequences before training, with their states and rewards.",
    silent="A sequence that holds only PPO's bootstrap step.",
    follows=("mask-mismatch",),
    topic="empty sequences",
    reads_values=False,
    run=run,
)
