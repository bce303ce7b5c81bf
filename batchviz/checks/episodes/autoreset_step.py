"""Rows that a vector env spends on a reset, stored as if they were transitions."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.pictures import observations_around
from batchviz.checks.derived.regression import middle
from batchviz.checks.derived.timeline import Timeline, previous
from batchviz.model import Role
from batchviz.model.words import located

# Below this, a run of zero rewards is too unlikely to be chance.
_BY_CHANCE = 1e-3
_FEWEST_ALIKE = 3


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding on the rows after each flag, if those are resets."""
    batch, timeline = context.batch, context.timeline
    if not batch.episodes.has_flags or not batch.schema.is_in_time:
        raise NotApplicable("done flags in time order")
    if not has_reset_rows(context.dynamics):
        return
    positions = np.flatnonzero(previous(timeline.ended & timeline.adjacent))
    if _are_left_out(timeline, positions):
        return
    steps = timeline.where(positions)
    yield Finding(
        f"A reset is stored as a transition at {located('step', steps)}",
        "The row after each end goes from the final observation to the next episode's first, with "
        "no reward. The env ignored its action, and no mask leaves it out.",
        "Leave out the row after a done, or make the env with "
        "`autoreset_mode=AutoresetMode.SAME_STEP`.",
        column=batch.columns_with(Role.OBSERVATION)[0].path,
        where=steps,
        evidence=observations_around(
            context.dynamics, positions, "The observation starts afresh a row after the end"
        ),
    )


def _are_left_out(timeline: Timeline, resets: np.ndarray) -> bool:
    """Whether a switch with no role, such as `valid`, singles these rows out."""
    is_ordinary = previous(timeline.inside)
    return any(
        (on[resets] == on[resets[0]]).all() and (on[is_ordinary] != on[resets[0]]).all()
        for on in timeline.other_switches()
    )


def has_reset_rows(dynamics: Dynamics) -> bool:
    """Whether the row after each flag starts from the final observation and only resets."""
    sample = dynamics.sample
    rewards, flags = sample.numbers(Role.REWARD), np.flatnonzero(sample.ended & sample.adjacent)
    after = flags + 1
    if rewards is None or not len(flags) or rewards[after].any() or sample.ended[after].any():
        return False
    if dynamics.obs is None or (sample.runs_on is not None and not sample.runs_on[flags].all()):
        return False
    if np.mean(rewards == 0) ** len(flags) < _BY_CHANCE and sample.runs_on is not None:
        return True
    if dynamics.is_predictable:
        resets = dynamics.jumps_after[after[sample.adjacent[after]]]
        return middle(resets) > max(1, 2 * middle(dynamics.jumps_after[flags]))
    return _lead_to_fixed_start(dynamics, after[sample.adjacent[after]])


def _lead_to_fixed_start(dynamics: Dynamics, rows: np.ndarray) -> bool:
    """Whether these rows hold states that are never acted in, and all lead to one same state."""
    states = dynamics.sample.hashes(Role.OBSERVATION)
    if (
        states is None
        or len(rows) < _FEWEST_ALIKE
        or (states[rows + 1] != states[rows[0] + 1]).any()
    ):
        return False
    # With one start state, and one move from it, the rows after flags would all be alike too.
    return bool((states[rows] != states[rows[0]]).any())


CHECK = Check(
    "autoreset-step",
    Severity.WARNING,
    fires="The row after an end goes from the final observation to the reset one, as in "
    "Gymnasium 1.x's vector envs and envpool, and no mask leaves it out.",
    why="The learner is taught that any action in a final state leads to a fresh start.",
    fix="Drop or mask the row after each done, or use `AutoresetMode.SAME_STEP`.",
    silent="Such rows masked or dropped, and resets within the same step.",
    topic="episode ends",
    safe_titles=True,
    run=run,
)
