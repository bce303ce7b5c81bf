"""Steps that a rollout file holds twice."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.evidence_builders import observations_around
from batchviz.model import Batch, Role, Trait
from batchviz.model.arrays import distinct
from batchviz.model.hashing import mix
from batchviz.model.words import code, located
from batchviz.runs import stream_of

# The share of observations that must be distinct for a repeated one to be a repeated step. A step
# number is part of a step's hash, so with those a chance match is far less likely.
_DISTINCT_WITH_NUMBERS = 0.5
_DISTINCT_WITHOUT_NUMBERS = 0.95
# A few steps may be stored again on purpose, such as those with a reward.
_FEWEST_REPEATED = 0.25
_IN_ORDER = 0.7


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding on steps that the batch holds twice, or that an earlier batch held."""
    batch = context.batch
    if not batch.steps or not batch.step_column(Role.OBSERVATION):
        raise NotApplicable("observations")
    if finding := _within(context.dynamics):
        yield finding
    elif context.run.latest(stream_of(batch)) and batch.step_column(Role.EPISODE_ID):
        yield from _across_batches(context)


def _within(dynamics: Dynamics) -> Finding | None:
    """The finding on a buffer in which many steps of a continuous world come a second time."""
    sample, batch = dynamics.sample, dynamics.sample.batch
    states = sample.hashes(Role.OBSERVATION) if sample.runs_on is not None else None
    if (
        states is None
        or Trait.REPLAY in batch.traits
        or batch.sequences
        or len(batch.schema.axes) > 1
    ):
        return None
    if Trait.EPISODIC in batch.traits or not dynamics.obs or not dynamics.obs.is_continuous:
        return None
    if len(distinct(states)) > (1 - _FEWEST_REPEATED) * len(sample):
        return None
    columns = [column for column in batch.columns.values() if column.map and column.has_values]
    rows = mix([column.fingerprints[sample.rows(column)] for column in columns])
    _, first, kind = np.unique(rows, return_index=True, return_inverse=True)
    is_first = first[kind] == np.arange(len(rows))
    # Without the repeats it is a trajectory, which no sample drawn with replacement is.
    now, then = (each[is_first] for each in sample.pair_hashes or ())
    if is_first.mean() > 1 - _FEWEST_REPEATED or np.mean(then[:-1] == now[1:]) < _IN_ORDER:
        return None
    steps, original = sample.where(~is_first), sample.steps[first[kind][~is_first][0]]
    return Finding(
        f"Transitions are stored a second time, at {located('step', steps)}",
        f"Step {steps[0]:,} equals step {original:,} in every column.",
        "Store each transition once, and clear a list after copying it to the buffer.",
        where=steps,
        evidence=observations_around(dynamics, np.flatnonzero(~is_first), "The steps come again"),
    )


def _across_batches(context: CheckContext) -> Iterator[Finding]:
    batch = context.batch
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
    return len(distinct(hashes)) > share * batch.steps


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
    "batch of a rollout file; or a quarter of a buffer's steps are copies of earlier ones.",
    why="They are trained on, and counted, twice.",
    fix="Clear the collector's buffers for the steps that it hands out.",
    silent="Replay samples, and an episode that merely continues.",
    follows=("frozen-observations", "duplicate-episodes"),
    topic="repeated steps",
    safe_titles=True,
    run=run,
)
