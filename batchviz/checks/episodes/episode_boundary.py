"""Ids, done flags, step numbers and `next_obs` that disagree about where an episode ends."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Needs, NotApplicable, Severity
from batchviz.checks.derived.continuity import (
    breaks,
    is_n_step,
    observation_hashes,
    observations_are_distinct,
)
from batchviz.checks.episodes.boundaries.flag_shift import (
    SHIFT_HINT,
    describe_shift,
    fitting_shift,
    last_steps,
)
from batchviz.checks.episodes.boundaries.flag_slips import find_slip
from batchviz.checks.episodes.boundaries.sure_links import sure_links
from batchviz.model import Batch, Role, Trait
from batchviz.model.describe import sentences
from batchviz.model.laws import Links
from batchviz.model.roles import FLAGS
from batchviz.model.words import code, located

_RESET_HINT = "Reset the environment, and start a new episode, as soon as it is done."
# An env that spends a row on each reset has one after every flag, but for those on which a
# fragment ends. With a smaller share of flags followed by one, such rows are faults.
_FEWEST_RESET_ROWS = 0.5
# Shifted flags all miss their ends, but for some that meet another end by chance.
_MISSED_IF_SHIFTED = 0.5
# A forgotten reset is the exception. If more flags miss, they more likely mean something else,
# such as a lost life.
_MOST_MISSED_RESETS = 0.25


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields at most one finding, as the first disagreement usually explains the others.

    A slip that touches every end comes first. Then, if ids or step numbers say which step follows
    which, it looks in turn for a flag inside an episode, a jump in the observations with no flag,
    and an id that changes inside an episode. Otherwise it compares the flags with `next_obs`.
    """
    batch = context.batch
    sure = sure_links(batch)
    has_slips = batch.steps > 0 and Trait.TOKENS not in batch.traits
    if has_slips and (slip := find_slip(context.dynamics)):
        yield slip
    elif sure is None:
        yield from _flags_against_observations(batch, has_slips and context.dynamics.is_predictable)
    elif len(steps := _flagged_early(batch, sure.links)):
        flag = _flag_column(batch, int(steps[0]))
        shift = fitting_shift(batch, ends=last_steps(batch, sure.links))
        yield Finding(
            f"An episode goes on after its end flag, at {located('step', steps)}",
            sentences(
                f"{code(flag)} ends the episode at step {steps[0]:,}, but by {sure.evidence} the "
                "next step belongs to it too.",
                describe_shift(shift) if shift else "",
            ),
            SHIFT_HINT if shift else _RESET_HINT,
            column=flag,
            where=steps,
        )
    elif len(steps := _jumps(batch, sure.links)):
        column = batch.columns_with(Role.NEXT_OBSERVATION)[0].keys[0]
        yield Finding(
            f"The observations jump inside an episode, after {located('step', steps)}",
            f"{code(column)} at step {steps[0]:,} is not the next step's observation, though by "
            f"{sure.evidence} the episode goes on, and no flag is set.",
            "Look for a reset with no flag, or a row that was dropped or overwritten.",
            column=column,
            where=steps,
        )
    elif len(steps := _id_changes(batch)):
        column = batch.columns_with(Role.EPISODE_ID)[0].path
        yield Finding(
            f"{code(column)} changes inside an episode, after {located('step', steps)}",
            "The step numbers and the observations run on there, and no flag is set.",
            "Give an episode a new id only when the environment is reset.",
            column=column,
            where=steps,
            expected=batch.episodes.label(Role.EPISODE_ID, int(steps[0])),
            actual=batch.episodes.label(Role.EPISODE_ID, int(steps[0]) + 1),
        )


def _no_steps() -> np.ndarray:
    return np.zeros(0, np.int64)


def _flagged_early(batch: Batch, links: Links) -> np.ndarray:
    """The flagged steps that have a successor in their own episode."""
    earlier, later = links
    ended = batch.episodes.ended
    flagged = ended[earlier]
    if not flagged.any() or Trait.LOOSE_FLAGS in batch.traits:
        return _no_steps()
    successors = later[flagged]
    if ended[successors].all() and is_n_step(batch):  # Each of the last n steps reaches the end.
        return _no_steps()
    if _are_reset_rows(batch, successors, links):
        return _no_steps()
    return np.sort(earlier[flagged])


def _are_reset_rows(batch: Batch, steps: np.ndarray, links: Links) -> bool:
    """Whether these steps, each after a flag, are the rows that a vector env spends on a reset.

    Such a row (Gymnasium 1.x, `AutoresetMode.NEXT_STEP`) has no flag, no reward and no successor.
    """
    ended = batch.episodes.ended
    if np.isin(steps, links[0]).any() or ended[steps].any():
        return False
    rewards = batch.series(Role.REWARD)
    if rewards is None and batch.columns_with(Role.REWARD):
        raise Needs("the rewards")
    if rewards is None or rewards[steps].any():
        return False
    return bool(len(steps) >= _FEWEST_RESET_ROWS * np.count_nonzero(ended))


def _jumps(batch: Batch, links: Links) -> np.ndarray:
    """The unflagged steps whose successor starts from another observation."""
    episodes, (earlier, later) = batch.episodes, links
    broken = breaks(batch, earlier, later)
    if broken is None:
        next_observations = batch.columns_with(Role.NEXT_OBSERVATION)
        if next_observations and not next_observations[0].has_values:
            raise Needs("the observations")
        return _no_steps()
    jumps = np.sort(earlier[broken & ~episodes.ended[earlier]])
    # A ring that wrapped inside an episode has the same id at both ends, and one seam.
    ids = episodes.ids
    if len(jumps) == 1 and not episodes.is_numbered and ids is not None and ids[0] == ids[-1]:
        return _no_steps()
    return jumps


def _id_changes(batch: Batch) -> np.ndarray:
    """The unflagged steps after which the id changes, though numbers and observations run on."""
    episodes, numbers = batch.episodes, batch.episodes.numbers
    if episodes.ids is None or numbers is None or episodes.agents is not None:
        return _no_steps()
    lasts = np.setdiff1d(episodes.starts[1:], batch.segment_starts, assume_unique=True) - 1
    lasts = lasts[(numbers[lasts] + 1 == numbers[lasts + 1]) & ~episodes.ended[lasts]]
    if not len(lasts):
        return _no_steps()
    hashes = observation_hashes(batch)
    if hashes is None or not observations_are_distinct(batch):
        return _no_steps()
    return lasts[hashes.run_on(lasts, lasts + 1)]


def _flags_against_observations(batch: Batch, are_resets_seen: bool) -> Iterator[Finding]:
    """The finding on flags after which the observations run on.

    A jump with no flag is no fault here: without ids, it may be where a fragment was cut.
    """
    episodes = batch.episodes
    earlier, later = episodes.neighbours
    is_comparable = episodes.has_flags and batch.schema.is_in_time
    broken = breaks(batch, earlier, later) if is_comparable else None
    if broken is None and is_comparable and are_resets_seen:
        return
    if broken is None:
        raise NotApplicable(
            "episode ids or step numbers, or done flags and `next_obs` in time order"
        )
    flagged = episodes.ended[earlier]
    missed = np.sort(earlier[flagged & ~broken])
    if not len(missed):
        return
    flag = _flag_column(batch, int(missed[0]))
    detail = f"The observations run on after the flag at step {missed[0]:,}."
    share = len(missed) / flagged.sum()
    if share > _MISSED_IF_SHIFTED:
        ends = np.append(earlier[broken], _ends_between_segments(batch))
        if shift := fitting_shift(batch, ends):
            title = f"The end flags miss the episodes' ends, at {located('step', missed)}"
            detail = sentences(detail, describe_shift(shift))
            yield Finding(title, detail, SHIFT_HINT, column=flag, where=missed)
    elif (
        share <= _MOST_MISSED_RESETS
        and observations_are_distinct(batch)
        and not episodes.truncated[missed].any()
    ):
        title = f"An episode goes on after its end flag, at {located('step', missed)}"
        detail = sentences(detail, "After the other flags they start afresh.")
        yield Finding(title, detail, _RESET_HINT, column=flag, where=missed)


def _ends_between_segments(batch: Batch) -> np.ndarray:
    """The last step of each segment whose observations do not run on into the next segment."""
    hashes, starts = observation_hashes(batch), batch.segment_starts
    if hashes is None:
        return _no_steps()
    lasts = starts[(starts > 0) & (starts < batch.steps)] - 1
    return lasts[~hashes.run_on(lasts, lasts + 1)]


def _flag_column(batch: Batch, step: int) -> str:
    """The path of the column of flags that ends an episode at this step."""
    columns = {role: column for role in FLAGS if (column := batch.step_column(role))}
    return next(c.path for role, c in columns.items() if batch.episodes.ends_by(role)[step])


CHECK = Check(
    "episode-boundary",
    Severity.ERROR,
    fires="Ids, done flags, step numbers and the observations disagree about where an episode "
    "ends. It names flags that are a row or two off, inverted, shared by all envs or never set; an "
    "env that is not reset, or whose reset observation is dropped; and `obs` swapped with "
    "`next_obs`.",
    why="Returns are cut in the middle of one episode, and flow from the next one into its end.",
    fix="Store each flag in the row of the step that returned it, and reset before the next step. "
    "If your flags mark an episode's first step, say so with `--role episode_start=COLUMN`.",
    silent="Shuffled samples, cut fragments, interleaved envs or agents, a ring's seam, n-step "
    "`next_obs`, auto-reset rows, a lost life flagged as done, and time limits with no flag.",
    follows=(
        "misaligned-column",
        "frozen-observations",
        "aliased-observations",
        "shape-outlier",
        "structure-outlier",
        "non-finite",
        "column-length",
    ),
    topic="episode ends",
    reads_values=False,
    run=run,
)
