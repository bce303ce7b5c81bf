"""Which columns are rewards, values, advantages and returns, and under which gamma and lambda."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from batchviz.layouts.inference.hints import hinted_role, is_about_rewards, is_about_something_else
from batchviz.layouts.inference.sample import Field, Sample, without_flagged
from batchviz.model import Role, laws
from batchviz.model.laws import GaeFit, Links
from batchviz.model.roles import FLAGS

Roles = Mapping[str, Role | None]

# Every triple is fitted, so only so many unknown columns are tried, at so many steps.
_MOST_UNKNOWN = 7
_MOST_LINKS = 256


def recursions(fields: Sequence[Field], roles: Roles, links: Links) -> Iterator[dict[Role, Field]]:
    """The ways to give roles to fields so that GAE, or a discounted sum, holds along `links`.

    A constant reward hides in the law's constant, so it is named only if it is known already.
    """
    links = links[0][:_MOST_LINKS], links[1][:_MOST_LINKS]
    scalars = [field for field in fields if field.is_scalar]
    unknown = [
        field
        for field in scalars
        if roles[field.path] is None and not is_about_something_else(field.column.keys[-1])
        if hinted_role(field.path) not in FLAGS and field.distinct > 1
    ][:_MOST_UNKNOWN]

    def options(role: Role) -> list[Field]:
        known = [field for field in scalars if roles[field.path] is role]
        fitting = [field for field in unknown if role is Role.REWARD or _is_estimate(field)]
        if role in (Role.ADVANTAGE, Role.VALUE):
            fitting = [field for field in fitting if not is_about_rewards(field.path)]
        # With a lambda of 1, advantages and values can trade places. Advantages lie around zero.
        return known[:1] or sorted(
            fitting, key=_offset if role is Role.ADVANTAGE else unknown.index
        )

    rewards: list[Field | None] = [*options(Role.REWARD)]
    if Role.REWARD not in roles.values():
        rewards.insert(0, None)
    for role in (Role.ADVANTAGE, Role.VALUE_TARGET):
        for reward, own, value in product(rewards, options(role), options(Role.VALUE)):
            if len({own, value, reward}) == 3:
                advantages = own.numbers - (value.numbers if role is Role.VALUE_TARGET else 0)
                fit = laws.fit_gae(advantages, value.numbers, _numbers(reward, own), links)
                # A position and its velocity obey GAE too, with a gamma of 1 or a lambda of 0.
                if fit and fit.gamma < 1 and (fit.lambda_ > 0 or roles[value.path]):
                    yield _without_none({role: own, Role.VALUE: value, Role.REWARD: reward})
    for own, reward in product(options(Role.VALUE_TARGET), rewards):
        if own is not reward and laws.is_discounted_sum(own.numbers, _numbers(reward, own), links):
            yield _without_none({Role.VALUE_TARGET: own, Role.REWARD: reward})


def sums(fields: Sequence[Field], roles: Roles) -> Iterator[dict[Role, Field]]:
    """The ways to give roles to fields so that returns are advantages plus values, in any order."""
    scalars = [field for field in fields if field.is_scalar]
    unknown = [f for f in scalars if roles[f.path] is None and _is_estimate(f)][:_MOST_UNKNOWN]
    wanted = (Role.VALUE_TARGET, Role.ADVANTAGE, Role.VALUE)
    options = [[f for f in scalars if roles[f.path] is role][:1] or unknown for role in wanted]
    triples = [triple for triple in product(*options) if len(set(triple)) == 3]
    triples = [triple for triple in triples if not is_about_rewards(triple[1].path)]  # Its parts.
    # Raw advantages and values can trade places in a sum. Advantages are the ones around zero.
    for triple in sorted(triples, key=lambda triple: _offset(triple[1])):
        if laws.is_sum(*(field.numbers[: 2 * _MOST_LINKS] for field in triple)):
            yield dict(zip(wanted, triple, strict=True))


def fit_discounts(sample: Sample, links: Links) -> GaeFit | None:
    """The fit of a batch's advantages along `links`, if its known columns obey GAE there."""
    advantages, rewards = sample.scalar(Role.ADVANTAGE), sample.scalar(Role.REWARD)
    values, returns = sample.scalar(Role.VALUE), sample.scalar(Role.VALUE_TARGET)
    if returns is not None and advantages is not None and values is None:
        values = returns - advantages
    if returns is not None and values is not None and advantages is None:
        advantages = returns - values
    if advantages is None or values is None or rewards is None:
        return None
    return laws.fit_gae(advantages, values, rewards, links)


def is_summed_along(sample: Sample, links: Links) -> bool:
    """Whether a batch's advantages, or else its returns, were summed backwards along `links`."""
    links = without_flagged(links, flagged(sample))
    if fit_discounts(sample, links):
        return True
    returns, rewards = sample.scalar(Role.VALUE_TARGET), sample.scalar(Role.REWARD)
    other = sample.scalar(Role.ADVANTAGE)
    other = sample.scalar(Role.VALUE) if other is None else other
    if returns is None or rewards is None:
        return False
    t, tp1 = links
    terms = [returns[tp1], rewards[t], *([] if other is None else [other[tp1]])]
    fit = laws.exact_fit(returns[t], *terms)
    return fit is not None and fit.weights[0] > 0.1


def flagged(sample: Sample) -> np.ndarray:
    """(steps,) whether any done flag is on in the step's own row."""
    on = np.zeros(len(sample), bool)
    for role in FLAGS:
        for field in sample.with_role(role):
            if field.column.is_numeric:
                on |= field.cells.all(axis=1) != (role is Role.NOT_DONE)
    return on


def _offset(field: Field) -> float:
    return abs(float(field.numbers.mean()))


def _is_estimate(field: Field) -> bool:
    return not field.is_whole and not field.is_switch


def _numbers(reward: Field | None, like: Field) -> np.ndarray:
    return np.zeros(len(like.rows)) if reward is None else reward.numbers


def _without_none(found: Mapping[Role, Field | None]) -> dict[Role, Field]:
    return {role: field for role, field in found.items() if field}
