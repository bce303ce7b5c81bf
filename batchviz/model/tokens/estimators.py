"""The laws of group estimators, which give a response one advantage from its group's rewards."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from batchviz.model.caching import weak_cache
from batchviz.model.roles import Role
from batchviz.model.tokens.groups import Groups, filler_of, groups_of
from batchviz.model.tokens.responses import Responses

# The share of an advantage's size by which it may be off. It covers a float32 sum, and the choice
# of what is added to the spread.
_TOLERANCE = 1e-3
# bfloat16 keeps 8 bits, so each number in it is off by up to this share.
_HALF_PRECISION = 2**-7
# What GRPO adds to the spread: 1e-6 in verl 0.10 and slime, and 1e-4 in TRL 1.21.
_EPSILONS = (1e-6, 1e-4, 1e-8)
_BY_GROUP = ("GRPO", "GRPO without the spread", "RLOO")


@dataclass(frozen=True, eq=False)
class Scored:
    """The responses that the estimator saw, which are all but the filler.

    Attributes:
        responses: Their numbers in the batch.
        advantages: NaN where it is not known.
        rewards: Each column that they may have been made from: with a KL penalty, and without.
    """

    responses: np.ndarray
    groups: Groups
    advantages: np.ndarray
    rewards: list[np.ndarray]

    @property
    def tolerance(self) -> float:
        """The share by which an advantage may be off: more if all have few digits."""
        known = self.advantages[np.isfinite(self.advantages)].astype(np.float32)
        is_half = not (known.view(np.uint32) & 0x1FFF).any()
        return _HALF_PRECISION if is_half else _TOLERANCE

    def equal(self, expected: np.ndarray) -> np.ndarray:
        """(responses,) whether each advantage is as expected, or either is not known."""
        return ~(abs(self.advantages - expected) > self.tolerance * (1 + abs(expected)))

    def are_centred(self, groups: Groups) -> np.ndarray:
        """(groups,) whether the advantages of each sum to zero, or one is not known."""
        sizes = groups.sums(abs(self.advantages))
        return ~(abs(groups.sums(self.advantages)) > self.tolerance * (1 + sizes))

    def estimator(self, groups: Groups) -> str | None:
        """The name of the estimator that gives these advantages in these groups, if any does."""
        for rewards in self.rewards:
            for name, expected in estimates(rewards, groups):
                is_known = ~np.isnan(expected) & ~np.isnan(self.advantages)
                if is_known.any() and self.equal(expected).all():
                    return name
        return None


@weak_cache
def scored_of(responses: Responses) -> Scored | None:
    """What a group estimator took and gave; `None` without groups or one advantage a response."""
    groups, advantages = groups_of(responses), responses.advantages
    kept = np.flatnonzero(~filler_of(responses))
    if groups is None or advantages is None or not len(kept):
        return None
    rewards = [responses.totals, responses.total(Role.SCORE)]
    own = [each[kept] for each in rewards if each is not None]
    return Scored(kept, Groups.by(groups.of[kept], groups.source), advantages[kept], own)


def estimates(rewards: np.ndarray, groups: Groups) -> Iterator[tuple[str, np.ndarray]]:
    """Each known estimator's name, with the advantages that it gives.

    As `compute_grpo_outcome_advantage` and `compute_rloo_outcome_advantage` in verl 0.10, where a
    group of one has mean 0 and spread 1.
    """
    sizes = groups.sizes[groups.of]
    is_alone = sizes == 1
    centred = np.where(is_alone, rewards, rewards - groups.means(rewards))
    correction = sizes / np.maximum(sizes - 1, 1)
    variance = groups.means(centred**2)
    for epsilon in _EPSILONS:
        for spread in (np.sqrt(variance * correction), np.sqrt(variance)):
            yield "GRPO", centred / (np.where(is_alone, 1, spread) + epsilon)
    yield "GRPO without the spread", centred
    yield "RLOO", centred * correction


@weak_cache
def expected_advantages(responses: Responses) -> np.ndarray | None:
    """(responses,) what GRPO makes of the rewards, if no known estimator gives the stored ones."""
    scored = scored_of(responses)
    if scored is None or not scored.rewards or estimator_of(responses) in _BY_GROUP:
        return None
    expected = np.full(responses.count, np.nan)
    with np.errstate(all="ignore"):
        expected[scored.responses] = next(estimates(scored.rewards[0], scored.groups))[1]
    return expected


@weak_cache
def estimator_of(responses: Responses) -> str | None:
    """The name of the estimator that gives the batch's advantages, if it is a known one."""
    scored = scored_of(responses)
    if scored is None or not np.nan_to_num(scored.advantages).any():
        return None
    with np.errstate(all="ignore"):
        if name := scored.estimator(scored.groups):
            return name
        if scored.estimator(Groups(np.zeros_like(scored.groups.of))):
            return "one mean for the whole batch"
        if scored.estimator(Groups(np.arange(len(scored.responses)))):
            return "the bare reward"
        for rewards in scored.rewards:
            if _is_on_one_line(scored, rewards):
                return "REINFORCE++"
            if _is_on_one_line(scored, rewards - scored.groups.means(rewards)):
                return "group mean, scaled over the batch"
    return None


def _is_on_one_line(scored: Scored, values: np.ndarray) -> bool:
    """Whether the advantages are `values` under one shift and one positive scale."""
    known = np.isfinite(values) & np.isfinite(scored.advantages)
    if known.sum() < 3 or np.ptp(values[known]) == 0:  # A line fits any two points.
        return False
    own, advantages = values[known] - values[known].mean(), scored.advantages[known]
    scale = own @ advantages / (own @ own)
    line = scale * (values - values[known].mean()) + advantages.mean()
    return bool(scale > _TOLERANCE and scored.equal(line).all())
