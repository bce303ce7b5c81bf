"""Time limits that are stored as true ends."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Needs, NotApplicable, Severity
from batchviz.checks.derived.dynamics import SHORTEST_LIMIT
from batchviz.checks.derived.evidence_builders import histogram
from batchviz.checks.derived.timeline import Timeline
from batchviz.checks.job.facts import Facts, at, fact
from batchviz.model import Role, Trait
from batchviz.model.describe import sentences
from batchviz.model.name_hints import holds_bootstrap_value, holds_second_flag
from batchviz.model.words import code, counted, located

_FEWEST_EPISODES = 3
# A limit piles episodes up at one length. True ends are about as common a step or two before.
_PILE_UP = 2
_ON_A_LINE = 0.99999  # A correlation that only rounding keeps from 1.
_ENDING = (Role.TERMINATED, Role.DONE, Role.NOT_DONE)
_HINT = "Store `terminated`, not `terminated or truncated`, so that a time limit still bootstraps."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding if the longest episodes all end alike, and nothing in them says why."""
    batch, timeline, dynamics = context.batch, context.timeline, context.dynamics
    flag = next(filter(None, map(batch.step_column, _ENDING)), None)
    if flag is None or not batch.schema.is_in_time or Trait.LOOSE_FLAGS in batch.traits:
        raise NotApplicable("done flags in time order")
    seen = fact(context, "time_limits")
    # With the env as witness, one time limit that a replay buffer keeps as terminal is proof.
    if len(seen.get("steps", ())) >= (1 if seen.get("is_replay") else _FEWEST_EPISODES):
        yield _as_the_env_says(seen)
        return
    if seen.get("are_handled"):
        return
    at_limit = _at_limit(timeline)
    finals = dynamics.sample.among(at_limit)
    if len(finals) < _FEWEST_EPISODES:
        return
    limit, is_terminal = (
        timeline.lengths.max(),
        timeline.terminated[timeline.lasts],
    )
    if batch.columns_with(Role.REWARD) and dynamics.sample.numbers(Role.REWARD) is None:
        raise Needs("one finite reward a step")
    is_in_reward = dynamics.bootstrap_in_reward(finals)
    if is_in_reward or dynamics.have_own_reward(finals) or dynamics.look_terminal(finals):
        return
    if _is_bootstrapped(dynamics.sample, finals):
        return
    is_used = bool(batch.columns_with(Role.NEXT_OBSERVATION, Role.VALUE))
    is_sure = (
        is_used and is_in_reward is not None and dynamics.has_memory and not batch.schema.doubt
    )
    steps = timeline.where(at_limit)
    yield Finding(
        f"{code(flag.path)} marks a time limit as a true end at {located('step', steps)}",
        sentences(
            f"{counted(len(at_limit), 'episode')} end after exactly {limit:,} steps, none is "
            "longer, and nothing in the last observations sets them apart.",
            "The two flags may be swapped." if timeline.truncated.any() else "",
        ),
        _HINT,
        column=flag.path,
        where=steps,
        severity=Severity.WARNING if is_sure else Severity.NOTE,
        evidence=histogram(
            "Episodes pile up at one length",
            "episode length",
            "episodes",
            timeline.lengths[is_terminal],
        ),
    )


def _as_the_env_says(seen: Facts) -> Finding:
    """The finding in a watched job, where the env's own flags say which ends were time limits."""
    steps = np.asarray(seen["steps"])
    return Finding(
        f"{code(seen['column'])} marks a time limit as a true end at {located('step', steps)}",
        sentences("The env said `truncated` there.", at(seen["place"], "It is written at")),
        _HINT,
        column=seen["column"],
        where=steps,
    )


def _at_limit(timeline: Timeline) -> np.ndarray:
    """The last positions of the longest episodes, if they pile up there and are all terminal."""
    lengths, lasts = timeline.lengths, timeline.lasts
    is_longest, is_flagged = lengths == lengths.max(), timeline.ended[lasts]
    count = np.count_nonzero(is_flagged & is_longest)
    just_before = np.count_nonzero(is_flagged & ~is_longest & (lengths >= lengths.max() - 2))
    if lengths.max() < SHORTEST_LIMIT or timeline.truncated[lasts[is_longest]].any():
        return lasts[:0]
    # The agents of one env share its episode, whether or not they are known as agents.
    moments = timeline.time_of(lasts[is_flagged & is_longest])
    if count and (moments == moments[0]).all() and (is_flagged & ~is_longest).any():
        return lasts[:0]
    is_pile = count >= _FEWEST_EPISODES * timeline.agents_per_env and count > _PILE_UP * just_before
    return lasts[is_flagged & is_longest & is_pile]


def _is_bootstrapped(sample: Timeline, finals: np.ndarray) -> bool:
    """Whether the targets at these steps show a bootstrap, or another column may bring one."""
    rewards, targets = sample.numbers(Role.REWARD), sample.numbers(Role.VALUE_TARGET)
    values, advantages = sample.numbers(Role.VALUE), sample.numbers(Role.ADVANTAGE)
    if rewards is not None and targets is not None:
        if np.allclose(targets[finals], rewards[finals], rtol=1e-3, atol=1e-4):
            return False
        return advantages is None or _took_in_more(advantages, rewards, values, finals)
    if rewards is not None and advantages is not None and values is not None:
        return _took_in_more(advantages, rewards, values, finals)
    # Such as `bad_masks`, which is off at a time limit alone.
    is_set_apart = any(
        (on[finals] != on[sample.inside][0]).all()
        and (on != sample.ended).any()
        and (on == sample.ended).any()
        for on in sample.other_switches()
    )
    goes_on = any(
        holds_second_flag(column) and (flag[finals] == flag[sample.inside][0]).any()
        for column, flag in sample.other_numbers()
    )
    return (
        is_set_apart
        or goes_on
        or any(map(holds_bootstrap_value, sample.batch.columns_without_role))
    )


def _took_in_more(
    advantages: np.ndarray, rewards: np.ndarray, values: np.ndarray | None, finals: np.ndarray
) -> bool:
    """With nothing to come, an advantage is the reward less the value, up to a normalisation."""
    return (
        values is None
        or not np.corrcoef(advantages[finals], (rewards - values)[finals])[0, 1] > _ON_A_LINE
    )


CHECK = Check(
    "timeout-as-terminal",
    Severity.WARNING,
    fires="Three or more episodes are flagged as terminal at one same, greatest length, nothing "
    "marks a truncation, and the flag stops bootstrapping.",
    why="The critic learns that states which look like any other are suddenly worth nothing.",
    fix="Store `terminated` as the flag that stops bootstrapping, and reset on either flag.",
    silent="A truncation column that covers them, or a second flag that leaves them out; "
    "a bootstrap in the reward or the targets; games "
    "and mazes whose last states or rewards are their own; the step count in the observation; "
    "episodes of under five steps. It is a note with no `next_obs` or values, and where one "
    "observation tells nothing of the next.",
    follows=("episode-boundary", "autoreset-step", "frozen-observations"),
    topic="episode ends",
    safe_titles=True,
    run=run,
)
