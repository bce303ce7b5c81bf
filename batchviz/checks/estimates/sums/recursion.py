"""Which rule some estimates were summed by inside episodes, right or wrong.

Every usual estimator is linear in its neighbours, so an exact fit names it, whatever its discounts
and however it was normalised.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from batchviz.checks.derived.regression import unexplained, with_constant
from batchviz.checks.derived.timeline import Timeline, following, previous
from batchviz.model import Column, laws
from batchviz.model.name_hints import holds_bootstrap_value, policy_parameter

_LONGEST_N_STEP = 20
# In fewer steps, the order of the rows is as likely misread as the rule is wrong.
_FEWEST_FOR_OTHER_RULES = 48
# A relative error of this size is rounding.
_NIL = 1e-3
# V-trace and running normalisers bend GAE a little, and leave less than this share unexplained.
_NEARLY_EXPLAINED = 0.5
# A term that adds less than this share of the largest term's spread is not in the sum.
_NO_EFFECT = 1e-5
# In shuffled rows, a value leaves all of the next one unexplained.
_RELATED = 0.8
_BACKWARDS = "Sum from the last step to the first, and reverse a list that you append the sums to."
_DELTA = "Use `delta = r[t] + gamma * V[t + 1] * (1 - done[t]) - V[t]`."


class RightRule(Enum):
    """A right way of summing: GAE, or another, such as n-step or Monte Carlo returns."""

    GAE = auto()
    OTHER = auto()


class WrongRule(NamedTuple):
    """A mistake in how every estimate was summed. `fault` can follow the column's name."""

    fault: str
    detail: str
    hint: str


SIGN = WrongRule(
    "has its sign flipped",
    "The policy is pushed towards its worst actions.",
    "An advantage is the return less the value.",
)
FORWARDS = WrongRule(
    "was summed forwards in time",
    "Each step is credited with its past, not its future.",
    _BACKWARDS,
)
ACROSS_ENVS = WrongRule(
    "was summed across the envs",
    "Each step takes in another env's future.",
    "Sum along time for each env, and flatten afterwards.",
)
ROUNDED = WrongRule(
    "holds only whole numbers",
    "The sums were written into an integer array.",
    "Allocate them as floats; `zeros_like(rewards)` takes the rewards' type.",
)
FROM_THE_START = WrongRule(
    "is discounted from the episode's start",
    "Late steps then count for nothing.",
    "Use `G = r[t] + gamma * G`, from the last step to the first.",
)
REWARDS_ALONE = WrongRule(
    "holds the rewards alone",
    "Inside episodes it takes in no future at all.",
    "Multiply the next value by `1 - done`, not by `done`, and keep the sums as floats.",
)
NO_FUTURE = WrongRule(
    "is just the reward less the value",
    "It takes in no future at all.",
    "Multiply the next value by `1 - done`, not by `done`.",
)
OWN_REWARD = WrongRule(
    "leaves out each step's own reward",
    "It is zero at every episode's last step.",
    "Update `G = r[t] + gamma * G` before storing `G`.",
)
BY_MOMENT = WrongRule(
    "is standardised over the envs at each moment",
    "That wipes out whatever the envs share.",
    "Take one mean and one standard deviation over the whole batch.",
)
UNEXPLAINED = WrongRule(
    "is no sum of the rewards that follow",
    "No gamma and lambda explain it, and nor do n-step or Monte Carlo returns.",
    "Check that it was computed from these rewards and values, in this order.",
)


@dataclass(frozen=True, eq=False)
class Sums:
    """Estimates beside what they should be made of, by position in a timeline's sample.

    Attributes:
        own: Advantages, or returns less `values`.
        values: Zeros where the batch has none.
    """

    sample: Timeline
    own: np.ndarray
    rewards: np.ndarray
    values: np.ndarray

    @property
    def links(self) -> np.ndarray:
        """The positions with a successor in their episode, whichever step the flags mark."""
        return np.flatnonzero(self.sample.interior)

    def weights(self, at: np.ndarray, *terms: np.ndarray) -> np.ndarray | None:
        """The weights by which the terms give the estimates exactly there, if any do."""
        fit = laws.exact_fit(self.own[at], *(term[at] for term in terms))
        if fit is None:
            return None
        sizes = np.abs(fit.weights) * [term[at].std() for term in terms]
        return np.where(sizes > _NO_EFFECT * sizes.max(), fit.weights, 0)

    def gae_weights(self, at: np.ndarray, neighbour: np.ndarray) -> np.ndarray | None:
        """Those of a neighbouring estimate, the value, the next value and the reward."""
        return self.weights(at, neighbour, self.values, following(self.values), self.rewards)


def plain_mistake(sums: Sums, numbers: np.ndarray) -> WrongRule | None:
    """The mistake that a column's own numbers show: a reward missing or alone, or no fractions."""
    is_terminal = sums.sample.terminated
    if (
        np.count_nonzero(sums.rewards[is_terminal]) >= 3
        and numbers.any()
        and not numbers[is_terminal].any()
    ):
        return OWN_REWARD
    if len(links := sums.links) < 2 * laws.FEWEST_FITTED_STEPS or not numbers.any():
        return None
    if (numbers == sums.rewards)[links].all() and sums.rewards[links].any():
        return REWARDS_ALONE
    if (numbers % 1).any() or (sums.values.any() and not (sums.values % 1).any()):
        return None
    # Whole numbers are right for an episode's outcome, and for sums with no discount.
    steps = (numbers - following(numbers))[links]
    return ROUNDED if steps.any() and (steps != sums.rewards[links]).any() else None


def judge(sums: Sums) -> WrongRule | RightRule | None:
    """For estimates that are not plain GAE: their mistake, or that they are right.

    Returns:
        `None` if it cannot tell.
    """
    links = sums.links
    if len(links) < 2 * laws.FEWEST_FITTED_STEPS or not sums.own[links].std():
        return None
    if (sums.own == following(sums.own))[links].all():
        return RightRule.OTHER  # One number for each episode.
    if (weights := sums.gae_weights(links, following(sums.own))) is not None:
        return _by_weights(sums, *weights)
    if len(links) < _FEWEST_FOR_OTHER_RULES:
        return None
    verdict = next(_other_rules(sums), None)
    if verdict is not None or has_other_inputs(sums) or _is_nearly_gae(sums):
        return verdict
    return UNEXPLAINED if _shows_time_order(sums) else None


def _shows_time_order(sums: Sums) -> bool:
    """Whether the observations or the values run on from row to row, as shuffled ones would not."""
    links, runs_on = sums.links, sums.sample.runs_on
    if runs_on is not None:
        return bool(runs_on[links].mean() > 0.5)
    return bool(unexplained(with_constant(sums.values[links]), sums.values[links + 1]) < _RELATED)


def _by_weights(
    sums: Sums, decay: float, value: float, next_value: float, reward: float
) -> WrongRule | RightRule:
    """What `A[t] = decay A[t+1] + value V[t] + next_value V[t+1] + reward r[t]` is."""
    if reward < 0 or (not reward and value > 0 > next_value):
        return SIGN if value >= 0 else WrongRule("subtracts the reward", "", _DELTA)
    if decay > 1 + _NIL:
        return FORWARDS
    if not value and not next_value:
        if decay <= 0 and sums.values.any():
            return REWARDS_ALONE
        return RightRule.OTHER  # A discounted sum.
    if not decay and not next_value:
        return NO_FUTURE
    if value < 0 < next_value <= -value * (1 + _NIL) and 0 <= decay <= next_value / -value + _NIL:
        return RightRule.GAE
    scale = abs(reward or max(value, next_value, key=abs))
    law = (
        f"It obeys `A[t] = {decay:.4g} A[t+1] + r[t] {next_value / scale:+.4g} V[t+1] "
        f"{value / scale:+.4g} V[t]`, which is GAE for no gamma and lambda."
    )
    return WrongRule("has a wrong TD error", law, _DELTA)


def _other_rules(sums: Sums) -> Iterator[WrongRule | RightRule]:
    sample, own, links = sums.sample, sums.own, sums.links
    middles = links[previous(sample.inside)[links]]
    if sums.gae_weights(middles, previous(own, 0.0)) is not None:
        yield FORWARDS
    if _is_standardised_by_moment(sums):
        yield BY_MOMENT
    if _is_summed_across_envs(sums):
        yield ACROSS_ENVS
    if _is_discounted_from_the_start(sums):
        yield FROM_THE_START
    for column, bonus in sample.other_numbers():
        terms = following(own), sums.values, following(sums.values), sums.rewards, bonus
        weights = sums.weights(links, *terms)
        if weights is not None and weights[-1] and not holds_bootstrap_value(column):
            yield RightRule.OTHER  # GAE with a bonus.
    if _n_steps(sums):
        yield RightRule.OTHER
    if _is_normalised_in_parts(sums):
        yield RightRule.OTHER  # GAE, normalised in parts.


def _is_standardised_by_moment(sums: Sums) -> bool:
    """Whether, beside a critic, the envs' advantages sum to zero at every moment."""
    sample = sums.sample
    if len(sample.heads) < 2 or not sums.values.any() or len(sample) < sample.batch.steps:
        return False
    totals = np.bincount(sample.time_of(np.arange(len(sample))), sums.own)
    return bool(np.abs(totals).max() < _NIL * sums.own.std())


def _is_summed_across_envs(sums: Sums) -> bool:
    """Whether the recursion holds from one env to the next, at the same moment."""
    sample, own, values = sums.sample, sums.own, sums.values
    if len(sample.heads) < 2:
        return False
    beside = (np.arange(len(sample)) + sample.heads[1]).clip(max=len(sample) - 1)
    at = sums.links[sums.links < sample.heads[-1]]
    return any(
        (weights := sums.weights(at, own[beside], values, next_values, sums.rewards)) is not None
        and weights[0] > 0
        for next_values in (values[beside], following(values))
    )


def _is_discounted_from_the_start(sums: Sums) -> bool:
    """Whether `G[t] - G[t+1]` is `gamma ** t * r[t]`."""
    links, sample = sums.links, sums.sample
    links = links[sums.rewards[links] != 0]
    returns = sums.own + sums.values
    shares = (returns - following(returns))[links] / sums.rewards[links]
    if len(links) < laws.FEWEST_FITTED_STEPS or (shares <= 0).any():
        return False
    ages = links - sample.firsts[np.searchsorted(sample.firsts, links, "right") - 1]
    return bool(unexplained(with_constant(ages), np.log(shares)) < _NIL)


def _n_steps(sums: Sums) -> int | None:
    """The n for which they are n-step returns, which obey a recursion with a term n steps on."""
    own, values, rewards, inside = sums.own, sums.values, sums.rewards, sums.sample.inside
    reach, near = inside.copy(), (following(own), values, following(values), rewards)
    later_rewards, later_values = rewards, values
    for steps in range(1, _LONGEST_N_STEP + 1):
        reach = inside & following(reach)
        later_rewards, later_values = following(later_rewards), following(later_values)
        at = np.flatnonzero(reach)
        if len(at) < 2 * laws.FEWEST_FITTED_STEPS:
            return None
        if (
            sums.weights(at, *near, later_rewards, later_values, following(later_values))
            is not None
        ):
            return steps
    return None


def _is_normalised_in_parts(sums: Sums) -> bool:
    """Whether the recursion holds within the longest episode, on a scale of its own."""
    sample, links = sums.sample, sums.links
    longest = int(np.argmax(sample.lengths))
    at = links[(links >= sample.firsts[longest]) & (links < sample.lasts[longest])]
    weights = sums.gae_weights(at, following(sums.own))
    return weights is not None and isinstance(_by_weights(sums, *weights), RightRule)


def has_other_inputs(sums: Sums) -> bool:
    """Whether a column with no role may be a bonus, a cost or a ratio that went into them."""
    others = sums.sample.other_numbers()
    return any((each % 1).any() for column, each in others if not _is_known(column))


def _is_known(column: Column) -> bool:
    """Whether a column with no role is named like something that no sum of rewards takes in."""
    return holds_bootstrap_value(column) or policy_parameter(column) is not None


def _is_nearly_gae(sums: Sums) -> bool:
    """Whether the next estimate, the values and the reward explain most of each estimate."""
    links, own = sums.links, sums.own
    terms = following(own), sums.values, following(sums.values), sums.rewards
    return bool(unexplained(with_constant(*terms)[links], own[links]) < _NEARLY_EXPLAINED)
