"""Groups of responses that all got the same reward."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.needs import OF_RESPONSES
from batchviz.model import Batch, Role, Trait
from batchviz.model.tokens.groups import Flatness, Groups, cell_hashes, flatness_of

_LACK = "rewards for several responses to one prompt"
# Some prompts are always too easy or too hard. From this share of groups on, little is learnt.
_NEARLY_ALL = 0.9
# Where a batch may be one of many or a piece of one, fewer groups are often all flat by chance.
_FEWEST_GROUPS = 4
_HINT = (
    "Check that the reward function parses the responses, and that the prompts are neither all too "
    "easy nor all too hard."
)


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a note if some groups are flat, and a warning if nearly all are."""
    batch = context.batch
    flatness = flatness_of(batch.responses) if batch.responses else _of_rows(batch)
    if flatness is None or not flatness.is_compared.any():
        raise NotApplicable(_LACK)
    groups, column, values, is_compared, is_flat = flatness
    count, is_advantage = int(is_compared.sum()), column.role is Role.ADVANTAGE
    if not is_flat.any():
        return
    may_be_chance = is_advantage or "writer" in batch.context or Trait.PARTIAL in batch.traits
    is_alarming = is_flat.sum() >= _NEARLY_ALL * count
    is_alarming = is_alarming and not (may_be_chance and count < _FEWEST_GROUPS)
    if batch.columns_with(Role.VALUE) and batch.responses:  # A critic learns from equal rewards.
        is_alarming = is_alarming and np.nanmin(values) == np.nanmax(values)
    has_lone = (groups.sums(~np.isnan(values)) == 1).any()
    which = "groups of two or more" if has_lone else "groups"
    yield Finding(
        f"In {is_flat.sum():,} of {count:,} {which}, every response has the same reward",
        "Their advantages are all zero, so they give no gradient.",
        _HINT if is_alarming else "",
        column=column.path,
        unit="sequence" if batch.sequences else "step",
        where=np.flatnonzero(is_flat[groups.of]),
        count=int(is_flat.sum()),
        severity=Severity.WARNING if is_alarming else Severity.NOTE,
    )


def _of_rows(batch: Batch) -> Flatness:
    """For a table with no tokens, whose steps or sequences have a `uid` or a prompt."""
    reward = next(iter(batch.columns_with(Role.REWARD)), None)
    ids = next((c for c in batch.columns_with(Role.GROUP_ID, Role.PROMPT) if c.has_values), None)
    if ids is None:
        raise NotApplicable(OF_RESPONSES)
    if reward is None or not reward.is_numeric or reward.mismatch:
        raise NotApplicable(_LACK)
    rewards = batch.per_step(reward) if reward.map else reward.scalars
    if reward.map and batch.sequences:
        owners = batch.sequences.of_rows(batch.rows.rows(np.arange(batch.steps)))
        rewards = np.bincount(owners, rewards, minlength=len(batch.sequences))
    if ids.row_count != len(rewards) or not len(rewards):
        raise NotApplicable(_LACK)
    return Flatness.of(Groups.by(cell_hashes(ids)), reward, rewards.astype(float))


CHECK = Check(
    "flat-groups",
    Severity.WARNING,
    fires="In 90% of the groups of two or more responses (by `uid`, else by identical prompt), all "
    "rewards are equal or, where no rewards are stored, all advantages are zero.",
    why="GRPO and its kin learn from differences within a group, so there is no gradient.",
    fix="Check that the reward function parses the responses, raise the temperature, or choose "
    "prompts that the model solves only sometimes.",
    silent="A few flat groups are a note, and so are up to three in a capture or a micro-batch. "
    "Without groups the check is skipped.",
    follows=("duplicate-responses", "truncated-responses", "reward-off-mask"),
    topic="reward groups",
    safe_titles=True,
    run=run,
)
