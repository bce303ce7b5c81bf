"""A mask that is on in the padding."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.model import Batch, Column, Role, Sequences
from batchviz.model.words import code, counted, located

_STEPS_TRIED = 64
_FEWEST_SEQUENCES = 3


def run(context: CheckContext) -> Iterator[Finding]:
    batch, sequences = context.batch, context.batch.sequences
    mask = batch.step_column(Role.MASK)
    if mask is None or sequences is None or not sequences.width:
        raise NotApplicable("padded sequences and a mask")
    if _is_inverted(batch):
        yield Finding(
            f"{code(mask.path)} is inverted",
            "It is on only where the observations are zeros, and off where they are real.",
            "Train on `~mask`: PyTorch's padding masks are true at the padding.",
            column=mask.path,
        )
        return
    if finding := _one_row_off(batch, sequences, mask.path):
        yield finding
        return
    padding, source = _padded_steps(batch, sequences)
    if not len(padding):
        return
    owners = sequences.of_rows(batch.rows.rows(np.arange(batch.steps)))
    where = np.unique(owners[padding])
    masked_in = np.count_nonzero(owners == where[0])
    yield Finding(
        f"{code(mask.path)} is on in the padding of {located('sequence', where)}",
        f"It trains on {counted(len(padding), 'row')} that {code(source)} says "
        f"{'is' if len(padding) == 1 else 'are'} padding.",
        f"Build the mask from {code(source)}, after the last change to either.",
        column=mask.path,
        unit="sequence",
        where=where,
        steps=padding,
        expected=masked_in - np.count_nonzero(owners[padding] == where[0]),
        actual=masked_in,
    )


def _is_inverted(batch: Batch) -> bool:
    """Whether the first steps' observations are all zeros, while the first row's is not."""
    obs = batch.step_column(Role.OBSERVATION)
    if obs is None or not obs.is_numeric or not batch.steps or not np.any(obs.cell(0)):
        return False
    return not obs.take(obs.rows(np.arange(min(batch.steps, _STEPS_TRIED)))).any()


def _one_row_off(batch: Batch, sequences: Sequences, name: str) -> Finding | None:
    """The finding on a mask that ends one row before, or after, every episode's last step."""
    obs, reward = batch.step_column(Role.OBSERVATION), batch.step_column(Role.REWARD)
    flag = batch.step_column(Role.TERMINATED) or batch.step_column(Role.DONE)
    if (
        not obs
        or not reward
        or not flag
        or not all(c.is_numeric and c.map for c in (obs, reward, flag))
    ):
        return None
    is_padded = (sequences.lengths > 1) & (sequences.lengths < (sequences.width or 0))
    padded = np.flatnonzero(is_padded)[:_STEPS_TRIED]
    if len(padded) < _FEWEST_SEQUENCES or sequences.lengths.sum() != batch.steps:
        return None
    lasts = np.cumsum(sequences.lengths)[padded] - 1

    def is_set(column: Column, offset: int) -> np.ndarray:
        assert column.map is not None
        rows = column.rows(lasts) + offset * column.map.stride
        cells = column.take(rows.clip(0, column.row_count - 1))
        return np.count_nonzero(cells.reshape(len(rows), -1), axis=1) > 0

    if is_set(flag, -1).all() and not is_set(obs, 0).any():
        fault, detail = "long", "It trains on the first row of padding, after the done flag."
    elif (
        is_set(flag, 1).all()
        and not is_set(flag, 0).any()
        and is_set(reward, 1).any()
        and is_set(obs, 1).all()
    ):
        fault, detail = "short", "It leaves out the step that ends the episode, with its reward."
    else:
        return None
    return Finding(
        f"{code(name)} is one step too {fault} in {located('sequence', padded)}",
        detail,
        "Build the mask from the lengths: `arange(T) < lengths[:, None]`.",
        column=name,
        unit="sequence",
        where=padded,
    )


def _padded_steps(batch: Batch, sequences: Sequences) -> tuple[np.ndarray, str]:
    """The steps that the mask counts as real but another column does not, and that column."""
    if sequences.source.role is not Role.MASK:
        rows = batch.rows.rows(np.arange(batch.steps))
        owner = sequences.of_rows(rows)
        beyond = rows - sequences.first_rows[owner] >= sequences.lengths[owner]
        return np.flatnonzero(beyond), sequences.source.path
    attention = batch.step_column(Role.ATTENTION_MASK)
    if attention is None or attention.shape[-1] == (sequences.width or 0) + 1:
        raise NotApplicable("`seq_lens` or an attention mask")
    return np.flatnonzero(batch.per_step(attention) == 0), attention.path


CHECK = Check(
    "mask-mismatch",
    Severity.ERROR,
    fires="A mask is on where `seq_lens`, or the attention mask, says padding; or it is "
    "inverted, or ends a row away from every episode's end.",
    why="The loss takes in rows of filler as if they were experience.",
    fix="Build the mask from the lengths: `arange(T) < seq_lens[:, None]`.",
    silent="A mask one short of `seq_lens`, and gaps for tool output.",
    follows=("seq-lens-mismatch",),
    topic="masks",
    reads_values=False,
    run=run,
)
