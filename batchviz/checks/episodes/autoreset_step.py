"""Rows that a vector env spends on a reset, stored as if they were transitions."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.derived.evidence_builders import observations_around
from batchviz.checks.derived.timeline import Timeline, previous
from batchviz.model import Role
from batchviz.model.words import located


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding on the rows after each flag, if those are resets."""
    batch, timeline = context.batch, context.timeline
    if not batch.episodes.has_flags or not batch.schema.is_in_time:
        raise NotApplicable("done flags in time order")
    if not context.dynamics.has_reset_rows:
        return
    positions = np.flatnonzero(timeline.starts_episode)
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
            context.dynamics,
            context.dynamics.sample.among(positions),
            "The observation starts afresh a row after the end",
        ),
    )


def _are_left_out(timeline: Timeline, resets: np.ndarray) -> bool:
    """Whether a switch with no role, such as `valid`, singles these rows out."""
    is_ordinary = previous(timeline.inside)
    return any(
        (on[resets] == on[resets[0]]).all() and (on[is_ordinary] != on[resets[0]]).all()
        for on in timeline.other_switches()
    )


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
