"""A truncated step whose `next_obs` already belongs to the next episode."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.evidence_builders import observations_around
from batchviz.checks.derived.regression import median
from batchviz.model import Batch, Role, Trait
from batchviz.model.name_hints import holds_bootstrap_value, is_named_later
from batchviz.model.words import code, located

# A truncated episode may by chance end in the start state, but hardly ever three times running.
_FEWEST_ALIKE = 3


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding on the time limits, flagged or not, at which `next_obs` is a reset."""
    batch, timeline, dynamics = context.batch, context.timeline, context.dynamics
    if timeline.runs_on is None or not batch.schema.is_in_time:
        raise NotApplicable("`next_obs` in time order")
    if Trait.LOOSE_FLAGS in batch.traits or _keeps_final_observations(batch):
        return
    sample = dynamics.sample
    truncated = np.flatnonzero(sample.of(batch.episodes.truncated) & sample.adjacent)
    if _end_in_resets(dynamics, truncated):
        shown, steps = (
            truncated,
            timeline.where(timeline.of(batch.episodes.truncated) & timeline.runs_on),
        )
    elif _end_in_resets(dynamics, dynamics.time_limits):
        shown, steps = dynamics.time_limits, sample.where(dynamics.time_limits)
    else:
        return
    column = batch.columns_with(Role.NEXT_OBSERVATION)[0].keys[0]
    yield Finding(
        f"{code(column)} is the next episode's first observation at {located('step', steps)}",
        "A time limit ends the episode there, so the value is bootstrapped from a state that the "
        "action did not lead to.",
        'Store the final observation: `info["final_obs"]` in Gymnasium, '
        '`info["terminal_observation"]` in SB3.',
        column=column,
        where=steps,
        evidence=observations_around(
            dynamics, shown, "The next observation jumps to a start before the episode ends"
        ),
    )


def _end_in_resets(dynamics: Dynamics, lasts: np.ndarray) -> bool:
    """Whether the `next_obs` of these last steps is the first observation that follows."""
    sample = dynamics.sample
    if not len(lasts) or sample.runs_on is None or not sample.runs_on[lasts].all():
        return False
    if dynamics.is_predictable:
        return median(dynamics.jumps_within[lasts]) > 1
    assert sample.pair_hashes is not None
    now, then = sample.pair_hashes
    moves = int(np.count_nonzero(now[lasts] != then[lasts]))
    # A sticky flag on an env that is never reset is followed by another flag.
    return moves >= _FEWEST_ALIKE and not (sample.ended[lasts + 1].any() or dynamics.has_reset_rows)


def _keeps_final_observations(batch: Batch) -> bool:
    """Whether another column holds the final observations, or their values, to bootstrap from."""
    shape = batch.columns_with(Role.OBSERVATION)[0].cell_type.shape
    return any(
        holds_bootstrap_value(column)
        or (is_named_later(column) and column.cell_type.shape == shape)
        for column in batch.columns_without_role
    )


CHECK = Check(
    "reset-as-next-obs",
    Severity.WARNING,
    fires="Where a time limit ends an episode, `next_obs` is the next episode's first observation.",
    why="The target bootstraps from the value of a fresh start, not of the state that was reached.",
    fix="Take the final observation from `info`, as a vector env has already reset.",
    silent="The same at a true termination, where nothing is bootstrapped, and batches that keep "
    "the final observations in another column.",
    follows=("episode-boundary", "autoreset-step", "aliased-observations", "frozen-observations"),
    topic="next observations",
    safe_titles=True,
    run=run,
)
