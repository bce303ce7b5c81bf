"""Steps that a rollout file holds twice."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.model import Batch, Role
from batchviz.model.words import code, located
from batchviz.runs import stream_of

# The share of observations that must be distinct for a repeated one to be a repeated step. A step
# number is part of a step's hash, so with those a chance match is far less likely.
_DISTINCT_WITH_NUMBERS = 0.5
_DISTINCT_WITHOUT_NUMBERS = 0.95


def run(context: CheckContext) -> Iterator[Finding]:
    batch = context.batch
    if context.run.latest(stream_of(batch)) is None:
        raise NotApplicable("an earlier batch")
    if not batch.step_column(Role.EPISODE_ID) or not batch.step_column(Role.OBSERVATION):
        raise NotApplicable("episode ids and observations")
    record = context.record
    earlier = [other.step_hashes for other in context.run.sharing_episodes(record)]
    if not earlier:
        return
    seen = np.isin(record.step_hashes, np.concatenate(earlier))
    if seen.any() and not _observations_are_unique(batch):
        seen = _whole_fragments(batch, seen)
    if not len(steps := np.flatnonzero(seen)):
        return
    episode = batch.episodes.label(Role.EPISODE_ID, int(steps[0]))
    yield Finding(
        f"An earlier batch already held {located('step', steps)}",
        f"They have the same agent, episode id and observations, first in episode {code(episode)}.",
        "Clear what was handed out before collecting on. RLlib's old stack does this when an "
        'agent finishes early in a cut episode; `batch_mode="complete_episodes"` avoids it.',
        where=steps,
    )


def _observations_are_unique(batch: Batch) -> bool:
    """Whether observations are varied enough to identify a step.

    They are not in a small discrete world, where an episode meets the same one again and again.
    """
    hashes = batch.fingerprints(Role.OBSERVATION)
    has_floats = any(
        stack.dtype.kind == "f" for c in batch.columns_with(Role.OBSERVATION) for stack in c.stacks
    )
    if hashes is None or not (has_floats or batch.episodes.is_numbered):
        return False
    share = _DISTINCT_WITH_NUMBERS if batch.episodes.is_numbered else _DISTINCT_WITHOUT_NUMBERS
    return len(np.unique(hashes)) > share * batch.steps


def _whole_fragments(batch: Batch, seen: np.ndarray) -> np.ndarray:
    """`seen`, left on only in numbered stretches of several steps that are repeated whole."""
    starts = batch.episodes.starts
    lengths = np.diff(starts, append=batch.steps)
    whole = (np.add.reduceat(seen, starts) == lengths) & (lengths > 1) & batch.episodes.is_numbered
    return whole.repeat(lengths)


CHECK = Check(
    "repeated-steps",
    Severity.WARNING,
    fires="Steps with the same policy, agent, episode id and observations appear again in a later "
    "batch of a rollout file.",
    why="They are trained on, and counted, twice.",
    fix="Clear the collector's buffers for the steps that it hands out.",
    silent="Replay samples, and an episode that merely continues.",
    topic="repeated steps",
    safe_titles=True,
    run=run,
)
