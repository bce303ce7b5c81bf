"""One sequence, with one initial state, that holds steps of two episodes."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Needs, NotApplicable, Severity
from batchviz.model import AxisKind, Role, Trait
from batchviz.model.words import located


def run(context: CheckContext) -> Iterator[Finding]:
    batch, sequences, episodes = context.batch, context.batch.sequences, context.batch.episodes
    if sequences is None or Trait.TOKENS in batch.traits:
        raise NotApplicable("sequences")
    if not any(
        state.indexed_by is AxisKind.SEQUENCES for state in batch.columns_with(Role.STATE_IN)
    ):
        raise NotApplicable("an initial state for each sequence")
    if batch.columns_with(Role.EPISODE_START):
        return  # The trainer resets the state wherever that flag is on.
    if episodes.ids is None and not episodes.has_flags:
        raise NotApplicable("episode ids or done flags")
    lengths = sequences.lengths
    fits = lengths.max() <= sequences.width if sequences.width else lengths.sum() == batch.row_count
    if not fits or (lengths != sequences.claimed).any():
        raise Needs("lengths that fit the columns")
    opens = episodes.starts[1:]
    rows = batch.rows.rows(opens)
    owner, before = sequences.of_rows(rows), sequences.of_rows(batch.rows.rows(opens - 1))
    crosses = owner == before
    if sequences.source.role is not Role.MASK:  # The id in the padding is filler.
        crosses &= rows - sequences.first_rows[owner] < lengths[owner]
    if not crosses.any():
        return
    where = np.unique(owner[crosses])
    yield Finding(
        f"{located('sequence', where).capitalize()} "
        f"{'holds' if len(where) == 1 else 'hold'} steps of two episodes",
        f"A new episode begins at step {opens[crosses][0]:,}, inside sequence {where[0]:,}, so it "
        "starts from the memory of the episode before.",
        "Start a new sequence, with a fresh state, at every episode's first step.",
        column=sequences.source.path,
        unit="sequence",
        where=where,
        expected=1,
        actual=1 + np.count_nonzero(owner[crosses] == where[0]),
    )


CHECK = Check(
    "sequence-crosses-episode",
    Severity.ERROR,
    fires="One sequence, with one initial state, holds trained steps of two episodes.",
    why="In training the network carries memory across a reset, which it never does when acting.",
    fix="Cut sequences at episode ends as well as at `max_seq_len`.",
    silent="PPO's masked bootstrap step, and trainers that reset the state from an "
    "episode-start flag.",
    follows=("seq-lens-mismatch", "mask-mismatch", "episode-boundary"),
    topic="state resets",
    reads_values=False,
    run=run,
)
