"""`obs` and `next_obs` that are one and the same array."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.derived.continuity import observation_hashes
from batchviz.checks.derived.evidence_builders import observations_around
from batchviz.checks.episodes.boundaries import frame_stacks
from batchviz.model import Role
from batchviz.model.words import code

# An aliased array is equal on every step, but for an episode's last, where a copy is often stored.
_FEWEST_EQUAL = 0.95
# An observation that really stands still changes only at a reset or a seam that no flag marks.
# Those are a small share of the steps, and even the shortest batch may have one.
_FEWEST_CHANGING = 0.1
_FEWEST_CHANGES = 2
# A handful of rows in no known order may all be moves that change nothing.
_FEWEST_UNORDERED = 16


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding if `next_obs` or a frame stack says that nothing changes, yet it does."""
    batch = context.batch
    if finding := frame_stacks.all_frames_equal(context.dynamics):
        yield finding
        return
    if (hashes := observation_hashes(batch)) is None:
        raise NotApplicable("observations and next observations")
    same = hashes.obs == hashes.next_obs
    if np.count_nonzero(same) < _FEWEST_EQUAL * batch.steps:
        return
    if not batch.schema.is_in_time and batch.steps < _FEWEST_UNORDERED:
        return
    earlier, later = batch.episodes.links
    inside = ~batch.episodes.ended[earlier]
    changes = np.count_nonzero(inside & same[earlier] & ~hashes.run_on(earlier, later))
    if changes < max(_FEWEST_CHANGES, _FEWEST_CHANGING * np.count_nonzero(inside)):
        return
    obs = batch.columns_with(Role.OBSERVATION)[0].keys[0]
    next_obs = batch.columns_with(Role.NEXT_OBSERVATION)[0].keys[0]
    yield Finding(
        f"{code(obs)} equals {code(next_obs)} on {same.mean():.0%} of the steps",
        "Yet it changes from each step to the next, so both were most likely the same array, "
        "changed in place.",
        "Return a copy from `step()` and `reset()`, or copy the observation before storing it.",
        column=obs,
        where=np.flatnonzero(same),
        evidence=observations_around(
            context.dynamics,
            np.flatnonzero(context.dynamics.sample.of(same)),
            "The two lie on each other",
        ),
    )


CHECK = Check(
    "aliased-observations",
    Severity.WARNING,
    fires="The whole observation equals `next_obs` on 95% of the steps, yet changes between the "
    "steps of one episode; or all frames of a stack are the same at every step.",
    why="The learner sees a world in which no action changes anything.",
    fix="Copy the observation: an environment that updates one array in place overwrites what "
    "was stored.",
    silent="A goal that changes only at resets, and one-step episodes.",
    topic="next observations",
    safe_titles=True,
    run=run,
)
