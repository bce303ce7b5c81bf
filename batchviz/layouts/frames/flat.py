"""Batches whose first axis is time: plain, cut into sequences, padded, or a ring buffer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from batchviz.layouts.frames import evidence
from batchviz.model import (
    AxisKind,
    Batch,
    Claims,
    Column,
    LengthMismatch,
    Role,
    RowMap,
    Sequences,
    Trait,
    laws,
)
from batchviz.model.roles import LEFT_UNPADDED
from batchviz.model.rowmap import starts_of

# With fewer steps an episode, a column of totals could as well be a step column that is too short.
_SHORTEST_EPISODES = 2


def flat(columns: Sequence[Column], claims: Claims, used: RowMap | None = None) -> Batch:
    """Lines up columns on their first axis.

    Args:
        used: For a buffer, the slots in use, oldest first.
    """
    sequences = evidence.given_sequences(columns)
    stepwise = [c for c in columns if not (sequences and _is_per_sequence(c, sequences))]
    (stored,) = evidence.vote(stepwise if evidence.voters(stepwise) else columns)
    if sequences is not None:
        stored, width = _padding(columns, sequences, claims, stored)
        sequences = replace(sequences, width=width)
    mask = None if used else evidence.step_mask(columns, (stored,))
    if mask is None:
        columns = evidence.without_role(columns, Role.MASK)
    unpadded_rows = RowMap.identity(stored)
    if sequences is not None and sequences.width is not None:
        unpadded_rows = RowMap.of_runs(
            sequences.first_rows, sequences.lengths.clip(max=sequences.width)
        )
    rows = used or (unpadded_rows if mask is None else RowMap.of_mask(mask))
    placed = [_place(column, stored, rows, unpadded_rows, sequences) for column in columns]
    batch = Batch(
        columns={column.path: column for column in placed},
        rows=RowMap.identity(rows.count) if used else rows,
        row_count=rows.count if used else stored,
        segment_starts=rows.step,
        sequences=sequences,
        claims=claims,
    )
    if used or rows.count < stored:
        return batch
    return _with_totals(_with_final_observations(batch))


def _padding(
    columns: Sequence[Column], sequences: Sequences, claims: Claims, stored: int
) -> tuple[int, int | None]:
    """The batch's rows, and the width of a padded sequence if they are padded."""
    found = {column.shape[0] for column in evidence.voters(columns)}
    count, total, longest = len(sequences), int(sequences.lengths.sum()), sequences.lengths.max()
    width = claims.max_seq_len or int(longest)
    # One row more than the steps is a final observation, not padding.
    is_half_padded = total in found and total + 1 < count * width
    if count * width in found and (claims.zero_padded or is_half_padded):
        return count * width, width
    if total in found or not found:
        return total, None
    if sequences.source.role is Role.OFFSETS and not claims.zero_padded:
        return stored, None
    if stored % count == 0 and stored > total:
        padded = replace(sequences, width=stored // count)
        if claims.zero_padded or evidence.first(columns, Role.MASK) or _is_filled(columns, padded):
            return stored, padded.width
    return stored, None


def _is_filled(columns: Sequence[Column], sequences: Sequences) -> bool:
    """Whether the first slot after each sequence holds filler: a constant, or its last step."""
    column = evidence.first(columns, Role.OBSERVATION) or evidence.voters(columns)[0]
    short = sequences.lengths < (sequences.width or 0)
    rows = (sequences.first_rows + sequences.lengths)[short]
    if not column.is_numeric or not len(rows) or rows.max() >= column.row_count:
        return True
    filler = column.take(rows)
    return laws.is_filler(filler) or np.array_equal(filler, column.take(rows - 1))


def _place(
    column: Column, stored: int, rows: RowMap, unpadded_rows: RowMap, sequences: Sequences | None
) -> Column:
    """Says what one column's first axis counts, and which of its rows holds each step.

    The first of these that fits decides:

    1. By its role it is never per step: lengths, offsets or metadata.
    2. It is a recurrent state with a row for each sequence, or at any rate not for each step.
    3. It has the batch's rows.
    4. It has the batch's rows less the padding. That is a mismatch, unless RLlib leaves it so.
    5. It has one more row, for the bootstrap.
    6. It has a row for each sequence.
    7. It has no role and is far from the batch's length, so it is metadata.

    Any other column gets a `LengthMismatch`.

    Args:
        stored: How many rows the batch has, with padding and unused slots.
        rows: The row of each step.
        unpadded_rows: The rows inside the sequences' lengths, whatever a mask says of them.
    """
    length, role = column.shape[0], column.role
    kind = AxisKind.PADDED_ROWS if sequences and sequences.width else AxisKind.STEPS
    if role in evidence.NEVER_PER_STEP:
        return replace(
            column, indexed_by=AxisKind.NOTHING if role is Role.METADATA else AxisKind.SEQUENCES
        )
    sequence_count = len(sequences) if sequences else 0
    could_be_per_step = length in (stored, unpadded_rows.count)
    if role is Role.STATE_IN and (length == sequence_count or not could_be_per_step):
        return evidence.per_sequence(column, sequence_count or length)
    if length == stored:
        return replace(column, indexed_by=kind, map=rows)
    if length == unpadded_rows.count:
        unpadded = RowMap.of_runs(unpadded_rows.steps(rows.row).clip(0), rows.length)
        excused = role in LEFT_UNPADDED
        mismatch = None if excused else LengthMismatch((stored,), (length,), length - stored)
        return replace(column, indexed_by=AxisKind.STEPS, map=unpadded, mismatch=mismatch)
    if length == stored + 1 and stored and role in (*evidence.MAY_HAVE_ONE_MORE, None):
        return replace(column, indexed_by=AxisKind.STEPS_PLUS_ONE, map=rows)
    if sequences and _is_per_sequence(column, sequences):
        return replace(column, indexed_by=AxisKind.SEQUENCES)
    if role in (None, Role.INFO) and not evidence.is_near(length, stored):
        return column
    return replace(
        column,
        indexed_by=kind,
        map=rows,
        mismatch=LengthMismatch((stored,), (length,), length - stored),
    )


def _is_per_sequence(column: Column, sequences: Sequences) -> bool:
    """Whether a column has as many rows as there are sequences, and a role that allows it."""
    if column.shape[0] != len(sequences):
        return False
    if sequences.source.role is Role.OFFSETS:  # Packed responses are scored as a whole.
        return column.role not in (Role.OBSERVATION, Role.ACTION)
    return column.role in (None, Role.GROUP_ID, Role.PROMPT, Role.EPISODE_ID, Role.STATE_OUT)


def _with_totals(batch: Batch) -> Batch:
    """The batch, with no mismatch in a column such as `returns` that has a row per episode."""
    odd = [c for c in batch.columns.values() if c.mismatch and c.role in (None, Role.VALUE_TARGET)]
    if not odd or batch.sequences or batch.episodes.count is None:
        return batch
    counts = {batch.episodes.count, int(batch.episodes.ended.sum())}
    refitted = {
        column.path: replace(
            column, role=None, indexed_by=AxisKind.EPISODES, map=None, mismatch=None
        )
        for column in odd
        if column.row_count in counts and 0 < _SHORTEST_EPISODES * column.row_count <= batch.steps
    }
    return replace(batch, columns={**batch.columns, **refitted}) if refitted else batch


def _with_final_observations(batch: Batch) -> Batch:
    """The batch, with no mismatch in observations that have one more row for every episode."""
    longer = [
        c for c in batch.columns_with(Role.OBSERVATION) if c.mismatch and c.mismatch.surplus > 1
    ]
    if not longer or Trait.EPISODIC in batch.traits:
        return batch
    lengths = np.diff(batch.episodes.starts, append=batch.steps)
    rows = RowMap.of_runs(starts_of(lengths + 1), lengths)
    refitted = {
        column.path: replace(column, indexed_by=AxisKind.STEPS_PLUS_ONE, map=rows, mismatch=None)
        for column in longer
        if column.row_count == batch.steps + len(lengths)
    }
    return replace(batch, columns={**batch.columns, **refitted})
