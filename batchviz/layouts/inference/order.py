"""Whether stored order is time order: as it is, with envs interleaved, or not at all."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from batchviz.layouts.inference.estimator import fit_discounts, flagged, is_summed_along
from batchviz.layouts.inference.pairs import FOLLOWS, PLAINLY_FOLLOWS
from batchviz.layouts.inference.sample import (
    Sample,
    is_smooth,
    joint_features,
    joint_hashes,
    without_flagged,
)
from batchviz.model import Role, Trait, laws
from batchviz.model.laws import Links
from batchviz.model.schema import Basis, Decision, Order
from batchviz.model.words import code

Decisions = dict[str, Decision]

# In a rollout only a fragment's last step lacks a successor; in a shuffled sample most do.
_IN_ORDER = 0.75
# Continuous observations hardly ever repeat, so at least this share of them are distinct.
_CONTINUOUS = 0.75
_MOST_LAGS = 1024
# Every lag is tried on each feature, and a few show it as well as many.
_FEATURES_TRIED = 8
# A swinging state may be nearer still after a whole swing. Interleaved envs differ far more.
_ALMOST_NEAREST = 1.5
_LONGEST_N_STEP = 10
# Below this there is too little to tell, and nobody shuffles so few steps.
_FEWEST_STEPS = 16
# With fewer, hand-written steps that do not join up are taken for a fault.
_FEWEST_BREAKS = 3
_SHORTEST_FRAGMENT = 4


def find_order(sample: Sample, assumed: Mapping[str, Any]) -> Decisions:
    """The decision on `order`, and where they apply those on `envs`, `n_step` and `fragment`."""
    given = {key: Decision.by_user(assumed[key]) for key in ("order", "envs") if key in assumed}
    if given and assumed["order"] != Order.INTERLEAVED:
        return given
    witnesses = (_by_numbers, _by_structure, _by_next_observations, _by_advantages, _by_smoothness)
    found = next((each for witness in witnesses for each in witness(sample)), None)
    if found is None and len(sample) < _FEWEST_STEPS:
        found = _order(Order.TIME, "there are too few steps to tell", Basis.HABIT)
    return (found or _order(Order.UNKNOWN, "no column shows it", Basis.HABIT)) | given


def find_n_step(sample: Sample) -> Decisions:
    """The decision on `n_step`, if `next_obs` lies several linked steps ahead."""
    if (hashes := _observation_hashes(sample)) is None:
        return {}
    earlier, later = sample.episode_links
    successor = np.full(len(sample) + 1, -1)
    successor[earlier] = later
    shares: list[float] = []
    while len(shares) < _LONGEST_N_STEP and max(shares, default=0) < PLAINLY_FOLLOWS:
        shares.append(laws.follow_share(*hashes, (earlier[later >= 0], later[later >= 0])))
        later = successor[later]
    steps = 1 + int(np.argmax(shares))
    if steps == 1 or shares[steps - 1] < FOLLOWS + shares[0] / 2:
        return {}
    return {"n_step": Decision(steps, Basis.DATA, "the next observation lies that far ahead")}


def find_fragments(sample: Sample) -> Decisions:
    """For flat rows with no ids, the length of equal fragments that were laid end to end.

    Only the advantages show such seams, by failing at each of them and nowhere else. One alone
    could as well be a fault, so then the order is unknown.
    """
    earlier, later = without_flagged(sample.links, flagged(sample))
    fit = fit_discounts(sample, (earlier, later))
    if fit is None or not fit.fails.any():
        return {}
    length = int(np.gcd.reduce(np.append(later[fit.fails], sample.batch.steps)))
    if length < _SHORTEST_FRAGMENT or fit.fails[later % length == 0].mean() < _IN_ORDER:
        return {}
    if np.count_nonzero(fit.fails) == 1:
        return _order(Order.UNKNOWN, "it may be two fragments, or one with a fault")
    return {"fragment": Decision(length, Basis.DATA, "the advantages start afresh that often")}


def _by_numbers(sample: Sample) -> Iterator[Decisions]:
    batch, episodes = sample.batch, sample.batch.episodes
    if Trait.EPISODIC in batch.traits or episodes.numbers is None or batch.steps < 2:
        return
    if episodes.is_numbered:
        earlier, later = episodes.links
        possible = batch.steps - (episodes.count or 0)
        is_in_order = np.count_nonzero(later > earlier) >= _IN_ORDER * possible
        yield _order(Order.TIME if is_in_order else Order.SHUFFLED, "by its ids and step numbers")
        return
    numbers, (earlier, later) = episodes.numbers[sample.steps], sample.links
    rises = numbers[later] - numbers[earlier]
    running = np.count_nonzero(rises == 1)
    if 2 * running > len(rises) and running >= _IN_ORDER * np.count_nonzero(rises >= 0):
        yield _order(Order.TIME, "its step numbers run on")


def _by_structure(sample: Sample) -> Iterator[Decisions]:
    batch = sample.batch
    if batch.sequences or Trait.EPISODIC in batch.traits or len(batch.schema.axes) > 1:
        yield _order(Order.TIME, "it is stored along time", Basis.LIBRARY)


def _by_next_observations(sample: Sample) -> Iterator[Decisions]:
    if (hashes := _observation_hashes(sample)) is None:
        return
    now, then = hashes
    name = code(sample.with_role(Role.NEXT_OBSERVATION)[0].column.keys[0])
    inside = without_flagged(sample.links, flagged(sample))
    share = laws.follow_share(now, then, inside)
    chance = laws.chance_share(now, then) if share < 1 else 0.0
    if share >= max(PLAINLY_FOLLOWS, (1 + chance) / 2):
        yield _order(Order.TIME, f"{name} is the following row's observation")
        return
    if _is_newest_first(sample, now, then):
        yield _order(Order.UNKNOWN, f"{name} is the observation of the row before: newest first")
        return
    lag = laws.likeliest_lag(now, then)
    if laws.follow_share(now, then, _lagged(sample, lag)) >= chance + FOLLOWS:
        # If neighbours are nearer than that, the next observation merely lies several steps ahead.
        if lag == 1 or (lag <= _LONGEST_N_STEP and _nearest_lag(sample) == 1):
            yield _order(Order.TIME, f"{name} is a later row's observation")
        else:
            yield _interleaved(lag, f"{name} is the observation that many rows on")
    elif len(sample) < _FEWEST_STEPS:
        if len(inside[0]) >= _FEWEST_BREAKS and not np.isin(then, now).any():
            yield _order(Order.UNKNOWN, f"{name} is no other row's, but there are few")
    elif np.mean(now != then) > FOLLOWS:
        yield next(_by_smoothness(sample), _order(Order.SHUFFLED, f"{name} is no later row's"))


def _is_newest_first(sample: Sample, now: np.ndarray, then: np.ndarray) -> bool:
    """Whether each row leads to the one before it, unless it is flagged.

    Where the two columns were swapped by mistake, the flags are on the other side of each break.
    """
    earlier, later = sample.links
    on = flagged(sample)[later]
    if not on.any() or laws.follow_share(now, then, (later, earlier)) < PLAINLY_FOLLOWS:
        return False
    return bool(np.mean(then[later[on]] != now[earlier[on]]) >= _IN_ORDER)


def _by_advantages(sample: Sample) -> Iterator[Decisions]:
    if not sample.with_role(Role.ADVANTAGE, Role.VALUE_TARGET):
        return
    if is_summed_along(sample, sample.links):
        # To sum along interleaved rows is a fault, so the observations have the last word.
        lag = _nearest_lag(sample) if _may_be_missummed(sample) else None
        if lag and lag > 1 and sample.batch.steps % lag == 0:
            yield _interleaved(lag, "the observations run on that way")
        yield _order(Order.TIME, "the rewards were summed along the rows")
        return
    if not _has_no_ids(sample):
        return
    for lag in range(2, min(len(sample) // 2, _MOST_LAGS) + 1):
        if sample.batch.steps % lag == 0 and is_summed_along(sample, _lagged(sample, lag)):
            yield _interleaved(lag, "the rewards were summed over rows that far apart")


def _may_be_missummed(sample: Sample) -> bool:
    """Whether the observations can outweigh an exact sum: they are continuous, and no library's.

    Short episodes of a few states come round again, and are near at that distance too.
    """
    observations = sample.with_role(Role.OBSERVATION)
    if not (observations and sample.batch.is_inferred and _has_no_ids(sample)):
        return False
    first = observations[0]
    is_continuous = not first.is_whole and first.distinct > _CONTINUOUS * len(sample)
    return is_continuous and not is_smooth(sample, first)


def _by_smoothness(sample: Sample) -> Iterator[Decisions]:
    if lag := _nearest_lag(sample):
        reason = "the observations run on"
        yield _order(Order.TIME, reason) if lag == 1 else _interleaved(lag, f"{reason} that way")


def _nearest_lag(sample: Sample) -> int | None:
    """How many rows apart the observations are clearly nearest, if at any one distance."""
    unknown = [f for f in sample.fields if f.is_vector and not sample.batch.columns[f.path].role]
    fields = sample.with_role(Role.OBSERVATION) or unknown[:1]
    if not fields or len(sample) < _FEWEST_STEPS or not (features := joint_features(fields)).size:
        return None
    features = features[:, :_FEATURES_TRIED]
    lags = np.arange(1, min(len(sample) // 2, _MOST_LAGS) + 1)
    # Mostly a few lags show that the distance only grows, and the others need not be tried.
    by_lag = laws.distances_by_lag(features, np.append(lags[:3], lags[3 :: len(lags) // 8]))
    if by_lag[0] < by_lag[1] < by_lag[2] and by_lag[0] < laws.NEAR * laws.median(by_lag[3:]):
        return 1
    by_lag = laws.distances_by_lag(features, lags)
    usual = laws.median(by_lag)
    is_near = laws.distance(features, sample.links) < laws.NEAR * usual
    if is_near and by_lag[0] < _ALMOST_NEAREST * by_lag.min():
        return 1
    lag = 1 + int(np.argmin(by_lag))
    if by_lag[lag - 1] >= laws.NEAR * usual:
        return None
    # Episodes that repeat each other are nearest at their length, but neighbours are near too.
    return 1 if by_lag[0] < by_lag[1] < by_lag[2] and by_lag[0] < laws.NEAR * usual else lag


def _observation_hashes(sample: Sample) -> tuple[np.ndarray, np.ndarray] | None:
    now, then = sample.with_role(Role.OBSERVATION), sample.with_role(Role.NEXT_OBSERVATION)
    if not now or sorted(f.width for f in now) != sorted(f.width for f in then):
        return None
    return joint_hashes(now), joint_hashes(then)


def _has_no_ids(sample: Sample) -> bool:
    """Whether no id tells the envs or agents apart."""
    return not sample.batch.columns_with(Role.ENV_ID, Role.AGENT_ID, Role.EPISODE_ID)


def _lagged(sample: Sample, lag: int) -> Links:
    return np.arange(len(sample) - lag), np.arange(lag, len(sample))


def _order(order: Order, reason: str, basis: Basis = Basis.DATA) -> Decisions:
    return {"order": Decision(order, basis, reason)}


def _interleaved(envs: int, reason: str) -> Decisions:
    return _order(Order.INTERLEAVED, reason) | {"envs": Decision(envs, Basis.DATA, reason)}
