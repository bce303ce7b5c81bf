"""Advantages that no estimator gives for the batch's groups."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Needs, NotApplicable, Severity
from batchviz.checks.evidence import MOST_POINTS, Evidence
from batchviz.checks.tokens.marks import on_responses, responses_of
from batchviz.model import Column, Role, Trait
from batchviz.model.tokens.estimators import Scored, estimates, estimator_of, scored_of
from batchviz.model.tokens.groups import Groups, groups_by_prompt
from batchviz.model.tokens.responses import Responses
from batchviz.model.words import code, located

# The pieces of a shuffled batch fall into groups of one size by chance, if they are this small.
_FEWEST_IN_WHOLE_BATCH = 6
# Trainers scale rewards by 10 or so. A factor beyond this is no setting.
_MOST_SCALING = 50
_HINT = "Group the rewards by their prompt's id, not by position, before any reordering."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields at most one finding, which names the slip if a known one fits.

    Advantages pass if a known estimator gives them, if each group's sum to zero, or if they rise
    with the reward in each group, which also holds in a piece of a batch.
    """
    responses = responses_of(context)
    column = next(iter(context.batch.columns_with(Role.ADVANTAGE)), None)
    if column is None or responses.per_token(Role.VALUE) or _varies(responses):
        raise NotApplicable("one advantage for each response")
    scored = scored_of(responses)
    if scored is None:
        raise Needs("the groups (--role group_id=COLUMN)")
    groups = scored.groups
    if scored.estimator(groups):
        return
    is_off = ~scored.are_centred(groups)
    if (is_blown := _are_blown_up(scored)).any():
        yield _blown_up(scored, column, is_blown)
        return
    if not is_off.any():
        if np.nan_to_num(scored.advantages).any() and _flipped(scored).estimator(groups):
            slip = "They are the right ones with the sign flipped."
            yield _finding(scored, column, ~groups.are_flat(scored.advantages), slip)
        return
    is_whole = Trait.PARTIAL not in context.batch.traits
    if is_whole and (slip := _fitting_slip(scored)):
        yield _finding(scored, column, is_off, slip)
    elif estimator_of(responses) is None:
        yield from _with_no_known_slip(responses, scored, column, is_whole)


def _are_blown_up(scored: Scored) -> np.ndarray:
    """(responses,) whether each advantage is far beyond both the rewards and any normalised value.

    Dividing n numbers by their spread gives at most the root of n.
    """
    if not scored.rewards:
        return np.zeros(len(scored.responses), bool)
    largest_reward = np.nanmax(abs(np.nan_to_num(scored.rewards, posinf=0, neginf=0)))
    limit = _MOST_SCALING * max(largest_reward, np.sqrt(len(scored.responses)))
    return np.isfinite(scored.advantages) & (abs(scored.advantages) > limit)


def _blown_up(scored: Scored, column: Column, is_blown: np.ndarray) -> Finding:
    where, first = scored.responses[is_blown], int(is_blown.argmax())
    return on_responses(
        f"{code(column.path)} is blown up in {located('response', where)}",
        f"It is {scored.advantages[first]:,.4g} for a reward of {scored.rewards[0][first]:.4g}. "
        "That comes of dividing by a spread that is only rounding, as that of the other responses "
        "is if they all have one reward.",
        "Take the spread over the whole group, and give a group with next to none no advantage.",
        column,
        where,
        actual=scored.advantages[first],
    )


def _varies(responses: Responses) -> bool:
    return responses.advantages is None and responses.per_token(Role.ADVANTAGE) is not None


def _flipped(scored: Scored) -> Scored:
    return replace(scored, advantages=-scored.advantages)


def _has_whole_groups(scored: Scored) -> bool:
    """Whether there are several groups, all of one size or, where a prompt repeats, a multiple."""
    sizes = scored.groups.sizes
    is_even = sizes.min() > 1 and not (sizes % sizes.min()).any()
    is_even = is_even and 2 * np.count_nonzero(sizes == sizes.min()) > len(sizes)
    return bool(is_even and len(sizes) > 1 and sizes.sum() >= _FEWEST_IN_WHOLE_BATCH)


def _fitting_slip(scored: Scored) -> str:
    """A sentence on the wrong grouping or order that gives the advantages; empty if none does."""
    count, size = len(scored.responses), int(np.bincount(scored.groups.sizes).argmax())
    position = np.arange(count)
    if size == 1 or scored.groups.count == 1:
        return ""
    if not _has_whole_groups(scored):
        # As `_post_process_rewards` in slime 624b824. With even groups it is an estimator's choice.
        if scored.estimator(Groups(np.zeros_like(position))):
            return "They fit the whole batch as one group, as slime takes it once a sample is gone."
        if not scored.rewards:
            return ""
    if _fits(scored, Groups(position // size)):
        return f"They fit blocks of {size} rows as stored, which are not the groups."
    if _fits(scored, Groups(position % (count // size))):
        return f"They fit groups of rows that lie {count // size} apart, which are not the groups."
    for rows, word in ((1, "late"), (-1, "early")):
        if _fits(replace(scored, advantages=np.roll(scored.advantages, -rows)), scored.groups):
            return f"They fit the groups once moved: each is one row {word}."
    return ""


def _fits(scored: Scored, groups: Groups) -> bool:
    if scored.rewards:
        return scored.estimator(groups) is not None
    return bool(scored.are_centred(groups).all() and not np.isnan(scored.advantages).any())


def _with_no_known_slip(
    responses: Responses, scored: Scored, column: Column, is_whole: bool
) -> Iterator[Finding]:
    """The finding on advantages that do not sum to zero, if no unknown estimator could give them.

    Raises:
        Needs: The batch may be a piece of one, or hold other rewards than the estimator saw.
    """
    groups, is_whole = scored.groups, is_whole and _has_whole_groups(scored)
    if scored.rewards:
        is_unordered = np.all([_unordered(scored, rewards) for rewards in scored.rewards], axis=0)
        if by_prompt := groups_by_prompt(responses):  # A session's rows copy its last one's.
            is_unordered &= groups.are_alike(by_prompt.of[scored.responses])
        if not is_unordered.any():
            return
        if is_whole and responses.rewards is not None:
            slip = "Within a group they do not even rise with the reward."
            yield _finding(scored, column, is_unordered, slip)
            return
    elif is_whole and _is_centred_but_not_whitened(scored):
        slip = "All of them together do, so they may be in another order than the responses."
        finding = _finding(scored, column, ~scored.are_centred(groups), slip)
        yield replace(finding, severity=Severity.WARNING)
        return
    raise Needs("whole groups" if scored.rewards else "whole groups, or their rewards")


def _unordered(scored: Scored, rewards: np.ndarray) -> np.ndarray:
    """(groups,) whether a response has a lower advantage than one with no higher reward."""
    known = np.flatnonzero(~np.isnan(rewards) & ~np.isnan(scored.advantages))
    of, rewards, advantages = scored.groups.of[known], rewards[known], scored.advantages[known]
    order = np.lexsort((-advantages, rewards, of))
    of, advantages = of[order], advantages[order]
    falls = np.diff(advantages) < -scored.tolerance * (1 + abs(advantages[1:]))
    return np.bincount(of[1:][falls & (np.diff(of) == 0)], minlength=scored.groups.count) > 0


def _is_centred_but_not_whitened(scored: Scored) -> bool:
    """Whether the whole batch sums to zero without the spread of 1 that REINFORCE++ gives it."""
    advantages = scored.advantages
    spreads = np.array([advantages.std(), advantages.std(ddof=1)])
    is_centred = scored.are_centred(Groups(np.zeros(len(advantages), int))).all()
    return bool(is_centred and abs(spreads - 1).min() > scored.tolerance)


def _finding(scored: Scored, column: Column, is_wrong: np.ndarray, slip: str) -> Finding:
    groups, first = scored.groups, int(is_wrong.argmax())
    total = groups.sums(scored.advantages)[first]
    is_centred = scored.are_centred(groups)[first]
    lead = "" if is_centred else f"Those of group {first:,} sum to {total:+.3g}, not 0. "
    shown = np.argsort(np.where(is_wrong[groups.of], groups.of, groups.count), kind="stable")
    shown = shown[: min(int(is_wrong[groups.of].sum()), MOST_POINTS // 4)]
    curves = {code(column.path): scored.advantages[shown]}
    if scored.rewards:
        curves["GRPO in these groups"] = next(estimates(scored.rewards[0], groups))[1][shown]
    return on_responses(
        f"{code(column.path)} does not fit {is_wrong.sum():,} of the {groups.count:,} groups",
        lead + slip,
        _HINT,
        column,
        scored.responses[is_wrong[groups.of]],
        expected=0,
        actual=total,
        evidence=Evidence.of(
            "Advantages in those groups", "response", scored.responses[shown], curves, "points"
        ),
    )


CHECK = Check(
    "group-advantage",
    Severity.ERROR,
    fires="Each response has one advantage, but a group's do not sum to zero, and no estimator "
    "gives them. It names the slip that fits: groups by position, the whole batch as one group, "
    "rows moved by one, a flipped sign, or a division by a spread that is only rounding.",
    why="A response is pushed up or down by how hard another prompt was, with a plausible loss.",
    fix=_HINT,
    silent="GRPO with or without the spread, RLOO and REINFORCE++, which are recognised; other "
    "estimators that rise with the reward; filler and masked responses. Of a micro-batch with no "
    "rewards, the verdict says that advantages were not checked.",
    follows=("misaligned-column", "singleton-groups", "non-finite", "column-length"),
    topic="advantages",
    safe_titles=True,
    run=run,
)
