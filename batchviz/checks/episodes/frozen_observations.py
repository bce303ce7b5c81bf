"""Observations that do not change, though the agent acts."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.derived.evidence_builders import around, observations_around
from batchviz.checks.derived.timeline import Timeline, following, previous
from batchviz.checks.evidence import Evidence
from batchviz.checks.job.facts import Facts, at, fact
from batchviz.model import Role
from batchviz.model.describe import sentences
from batchviz.model.features import has_all_digits
from batchviz.model.words import code

# Over fewer steps, an agent may simply stand still.
_FEWEST_STEPS = 16
# What holds for this share of the steps is the collector's doing, and not the world's.
_NEARLY_ALL = 0.9
# So many places and episode lengths are no longer a few fixed tasks.
_SEVERAL = 4
# With a few rows of zeros in a hundred, a sample was drawn from slots that were never filled.
_FEWEST_BLANK = 0.02
_COPY = "Store a copy of what `step()` returned, and check that no cast to integers wipes it out."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields at most one finding, on the widest kind of standstill."""
    if unfilled := fact(context, "unfilled"):
        yield _unfilled_sample(unfilled)
        return
    timeline = context.timeline
    if (now := timeline.hashes(Role.OBSERVATION)) is None:
        raise NotApplicable("observations")
    if len(timeline) < _FEWEST_STEPS:
        return
    still = timeline.adjacent & (now == following(now))
    finding = (
        _one_value(timeline)
        or _never_advanced(context, still)
        or _frozen_pieces(context, still)
        or _blank_rows(context)
    )
    if finding:
        yield finding


def _unfilled_sample(unfilled: Facts) -> Finding:
    """The finding in a watched job, where the buffer is sound and a sample of it was seen."""
    detail = f"In one sample, {unfilled['rows']:,} of {unfilled['size']:,} rows are all zeros."
    return Finding(
        "Samples hold slots that were never filled",
        sentences(detail, at(unfilled["place"], "It is used at")),
        "Draw indices below the buffer's size, not its capacity.",
        count=unfilled["rows"],
    )


def _one_value(timeline: Timeline) -> Finding | None:
    """The finding on a column in which every row is the same, unless it is a bandit's."""
    batch = timeline.batch
    if batch.episodes.has_flags and timeline.ended.mean() > _NEARLY_ALL:
        return None
    for role in (Role.OBSERVATION, Role.NEXT_OBSERVATION, Role.ACTION):
        hashes, columns = timeline.hashes(role), batch.columns_with(role)
        if hashes is None or (hashes != hashes[0]).any() or not columns[0].is_numeric:
            continue
        row = columns[0].take(columns[0].rows(timeline.steps[:1])).ravel().astype(float)
        if role is Role.ACTION:  # A policy may well repeat a choice, or press against round bounds.
            is_suspect = bool(has_all_digits(row).any())
        else:  # A bandit's placeholder is a single number.
            is_suspect = len(row) > 0 and sum(c.width for c in columns) > 1
        if not is_suspect or _is_mock_up(timeline):
            continue
        name = columns[0].keys[0]
        line = {code(name): np.broadcast_to(row[0], len(timeline))}
        return Finding(
            f"{code(name)} is {'the same' if row.any() else 'all zeros'} at every step",
            "Most likely every row is one array that was changed in place."
            if row.any()
            else "Nothing was written, or fractions were cast to integers.",
            _COPY,
            column=name,
            where=np.arange(batch.steps),
            evidence=around(timeline, np.zeros(1, int), "Its first number never moves", line),
        )
    return None


def _is_mock_up(timeline: Timeline) -> bool:
    """Whether it is filler that was typed to try shapes: one reward, one action, and no end."""
    rewards, actions = timeline.numbers(Role.REWARD), timeline.hashes(Role.ACTION)
    if rewards is None or not rewards[0] or rewards.std() or timeline.ended.any():
        return False
    is_one_action = actions is None or bool((actions == actions[0]).all())
    return is_one_action and not timeline.batch.columns_with(Role.LOG_PROB, Role.VALUE)


def _never_advanced(context: CheckContext, still: np.ndarray) -> Finding | None:
    """The finding on `obs` that stays as it is after each reset, while `next_obs` moves on."""
    timeline = context.timeline
    if timeline.pair_hashes is None or not still.any():
        return None
    moved = timeline.adjacent & ~timeline.ended & np.not_equal(*timeline.pair_hashes)
    stuck = np.flatnonzero(moved & still) + 1
    if len(stuck) < max(_NEARLY_ALL * np.count_nonzero(moved), _FEWEST_STEPS):
        return None
    return _finding(
        timeline,
        stuck,
        "is never advanced",
        "It stays at the episode's first observation, while the next observation moves on.",
        "End the loop's body with `obs = next_obs`.",
        observations_around(
            context.dynamics,
            context.dynamics.sample.among(stuck),
            "Only the next observation moves",
        ),
    )


def _frozen_pieces(context: CheckContext, still: np.ndarray) -> Finding | None:
    """The finding on long episodes in which nothing moves, in a world where all else does."""
    timeline, obs = context.timeline, context.dynamics.obs
    if obs is None or np.count_nonzero(still) < _FEWEST_STEPS - 1:
        return None
    # A stretch runs on through the ends after which the observation stays the same, too.
    firsts, lasts = np.flatnonzero(~previous(still)), np.flatnonzero(~still)
    is_whole = ~previous(timeline.inside)[firsts] & ~timeline.inside[lasts]
    is_everywhere = np.count_nonzero(still & timeline.inside) > _NEARLY_ALL * timeline.inside.sum()
    is_long = lasts - firsts >= (1 if is_everywhere else _FEWEST_STEPS - 1)
    if not (is_frozen := is_whole & is_long).any():
        return None
    frozen = np.flatnonzero(is_frozen.repeat(lasts - firsts + 1))
    actions = timeline.hashes(Role.ACTION)
    if actions is None or (actions[frozen] == actions[frozen[0]]).all():
        return None
    # In a grid, a policy can push against a wall all episode long.
    seen = obs.raw[context.dynamics.sample.among(firsts)]
    is_continuous = (seen % 1).any() and len(np.unique(seen, axis=0)) >= _NEARLY_ALL * len(seen)
    if not is_continuous and not _is_frozen_grid(timeline, still, seen):
        return None
    if (
        not is_everywhere
        and len(seen) > 2
        and _is_in_a_corner(obs.raw, context.dynamics.sample.among(frozen[:1]))
    ):
        return None
    return _finding(
        timeline,
        frozen,
        "does not change",
        "It is the same from the first step of an episode to the last, whatever the actions.",
        "Check that the env is stepped, that `obs = next_obs` is not forgotten, and that each "
        "observation is copied.",
        observations_around(
            context.dynamics, context.dynamics.sample.among(frozen), "The observation stands still"
        ),
    )


def _is_frozen_grid(timeline: Timeline, still: np.ndarray, seen: np.ndarray) -> bool:
    """Whether no episode ever moves, though they stand in many places and end at many times.

    A task's number or a one-hot context may well stay the same, so `seen` must be coordinates.
    """
    if (timeline.inside & ~still).any() or seen.shape[1] < 2:
        return False
    lengths = np.diff(np.flatnonzero(~timeline.inside))
    counts = [len(np.unique(values)) for values in (lengths, *seen.T)]
    return counts[0] >= _SEVERAL and sum(count >= _SEVERAL for count in counts[1:]) > 1


def _is_in_a_corner(values: np.ndarray, positions: np.ndarray) -> bool:
    """Whether each feature is at its least or its most there, as when a point is clipped."""
    if not (row := values[positions]).any():
        return False
    return bool(((row == values.min(axis=0)) | (row == values.max(axis=0))).all())


def _blank_rows(context: CheckContext) -> Finding | None:
    """The finding on rows of zeros, scattered among real ones."""
    sample, obs, next_obs = context.dynamics.sample, context.dynamics.obs, context.dynamics.next_obs
    if obs is None:
        return None
    is_blank = np.count_nonzero(obs.raw, axis=1) == 0
    if is_blank.mean() < _FEWEST_BLANK:
        return None
    for other in (next_obs, context.dynamics.actions):
        is_blank &= other is None or ~other.raw.any(axis=1)
    rewards = sample.numbers(Role.REWARD)
    is_blank &= rewards is None or rewards == 0
    blank = np.flatnonzero(is_blank)
    # In time order, a stretch of zeros is a dead agent or padding.
    is_scattered = len(blank) < 2 * np.count_nonzero(is_blank & ~previous(is_blank))
    if len(blank) < max(_FEWEST_BLANK * len(sample), 3) or not obs.raw[~is_blank].all(axis=0).any():
        return None
    if not (obs.raw % 1).any() or (context.batch.schema.is_in_time and not is_scattered):
        return None
    return _finding(
        sample,
        blank,
        "is all zeros, like the rest of its row,",
        f"That is {is_blank.mean():.0%} of the rows. They are slots that were never filled.",
        "Draw indices below the buffer's size, not its capacity.",
        observations_around(context.dynamics, blank, "Rows of zeros lie among the real ones"),
    )


def _finding(
    timeline: Timeline,
    positions: np.ndarray,
    fault: str,
    detail: str,
    hint: str,
    evidence: Evidence | None,
) -> Finding:
    name, steps = (
        timeline.batch.columns_with(Role.OBSERVATION)[0].keys[0],
        timeline.where(positions),
    )
    title = f"{code(name)} {fault} at {timeline.located(steps)}"
    return Finding(title, detail, hint, column=name, where=steps, evidence=evidence)


CHECK = Check(
    "frozen-observations",
    Severity.WARNING,
    fires="The whole observation never changes in an env, a long episode or the batch; every row "
    "of a column is one array; or a sample holds all-zero rows from unfilled slots.",
    why="The policy acts blind, and the critic has nothing to tell states apart by.",
    fix="Advance the observation after each step, store copies, and sample filled slots only.",
    silent="Static parts beside moving ones, bandits, an agent that stands still for a while or "
    "pushes against a wall, dead agents, padding, and a mock-up in which nothing varies.",
    follows=("mask-mismatch", "non-finite", "shape-outlier", "column-length"),
    topic="observations",
    safe_titles=True,
    run=run,
)
