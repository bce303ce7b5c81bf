"""The kinds of `odd-scale` that concern observations."""

import numpy as np

from batchviz.checks.base import Finding
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.evidence_builders import against, histogram, observations_around
from batchviz.checks.derived.features import Features
from batchviz.checks.derived.timeline import Timeline, following, previous
from batchviz.model.features import MOST_FEATURES
from batchviz.model.words import code, listed

_FEWEST_STEPS = 32
_FEWEST_STARTS = 4
# What running normalisers clip observations to.
_CLIPS = (5, 10)
_FLOAT32_WHOLE = 2**24  # From here on, float32 cannot hold every whole number.
_FLOAT32_ROOT = 1e19  # And from here on, it cannot hold the square.
_OTHER_SCALE = 3
# In episodes of a few steps, first and last observations rightly differ in scale.
_MOST_ENDED = 0.25
_BY_CHANCE = 0.05


def _clipped(dynamics: Dynamics) -> Finding | None:
    if (obs := dynamics.obs) is None or (bound := obs.raw.max()) not in _CLIPS:
        return None
    share = np.mean(np.abs(obs.raw) == bound)
    if obs.raw.min() != -bound or share < 0.5 or not (obs.raw % 1).any():
        return None
    name = obs.columns[0].keys[0]
    return Finding(
        f"Most of {code(name)} sits at a clipping bound",
        f"{share:.0%} of its numbers are exactly {bound:g} or {-bound:g}.",
        "Normalise once, with statistics of the raw observations, before clipping.",
        column=name,
        evidence=histogram("All of its numbers", name, "count", obs.raw.ravel()),
    )


def _unresolved(dynamics: Dynamics) -> Finding | None:
    obs, inside = dynamics.obs, dynamics.sample.inside[:-1]
    if obs is None or (sizes := np.abs(obs.raw).max(axis=0)).max() < _FLOAT32_WHOLE:
        return None
    is_lost = sizes > _FLOAT32_ROOT
    if inside.any():
        changes = np.abs(np.diff(obs.raw, axis=0))[inside].mean(axis=0)
        is_lost |= (np.abs(obs.mean) > _FLOAT32_WHOLE) & (changes < sizes / _FLOAT32_WHOLE * 2)
    if not is_lost.any():
        return None
    features = np.flatnonzero(is_lost).tolist()
    return Finding(
        f"{listed(map(obs.name, features))} {'is' if len(features) == 1 else 'are'} too large "
        "for float32",
        f"At a size of {sizes[features[0]]:.3g}, a step's change is lost or a square overflows.",
        "Subtract an offset and scale it, before it is cast.",
        column=obs.columns[0].keys[0],
        evidence=histogram(
            "Its values", obs.name(features[0]).strip("`"), "steps", obs.raw[:, features[0]]
        ),
    )


def _two_scales(dynamics: Dynamics) -> Finding | None:
    """The finding on `obs` and `next_obs` of which only one was normalised."""
    obs, next_obs, sample = dynamics.obs, dynamics.next_obs, dynamics.sample
    if (
        obs is None
        or next_obs is None
        or sample.runs_on is None
        or sample.ended.mean() > _MOST_ENDED
    ):
        return None
    if (
        sample.runs_on.mean() > _BY_CHANCE
        or not (is_odd := _differ_in_scale(sample, obs, next_obs)).any()
    ):
        return None
    feature, name = int(np.argmax(is_odd)), next_obs.columns[0].keys[0]
    return Finding(
        f"{code(name)} is on another scale than {code(obs.columns[0].keys[0])}",
        f"{next_obs.name(feature)} has a mean of {next_obs.raw[:, feature].mean():.3g} and a "
        f"spread of {next_obs.raw[:, feature].std():.3g}, against {obs.mean[feature]:.3g} and "
        f"{obs.spread[feature]:.3g}.",
        "Put both through the same preprocessing.",
        column=name,
        evidence=against(
            "The two should lie near the diagonal",
            obs.name(feature).strip("`"),
            obs.raw[:, feature],
            {next_obs.name(feature): next_obs.raw[:, feature], "diagonal": obs.raw[:, feature]},
        ),
    )


def _differ_in_scale(sample: Timeline, obs: Features, next_obs: Features) -> np.ndarray:
    """(features,) whether `next_obs` has another scale or offset, if enough of them have."""
    if not obs.is_continuous:  # A single pixel or cell may well be on in only one of the two.
        ratio = np.abs(obs.raw).max() / np.abs(next_obs.raw).max()
        return np.full(len(obs.entries), _OTHER_SCALE**2 < max(ratio, 1 / ratio) < np.inf)
    spreads = next_obs.scaled.std(axis=0)
    is_wider = (np.maximum(spreads, 1 / spreads) > _OTHER_SCALE) & (spreads > 0)
    is_odd = is_wider | (np.abs(next_obs.scaled.mean(axis=0)) > 1)
    links = np.flatnonzero(sample.inside)
    if sample.batch.schema.is_in_time and len(links) > _FEWEST_STEPS:
        # In time order any scale shows, as the following observation is an exact function of it.
        now, then = obs.scaled[links + 1], next_obs.scaled[links]
        slopes = np.median(np.diff(then, axis=0) / np.diff(now, axis=0), axis=0)
        is_exact = np.median(np.abs(np.diff(then - slopes * now, axis=0)), axis=0) < 1e-4
        is_odd |= is_exact & (np.abs(slopes - 1) > 0.05)
    return is_odd & (is_odd.mean() >= 0.5 or is_wider.any())


def _unscaled_starts(dynamics: Dynamics) -> Finding | None:
    """The finding on first observations from which the second lies as far as no step leads."""
    sample, obs = dynamics.sample, dynamics.obs
    is_start = sample.starts_episode & sample.inside & following(sample.inside)
    if obs is None or is_start.sum() < _FEWEST_STARTS or not sample.batch.schema.is_in_time:
        return None
    moves = np.abs(following(obs.raw) - obs.raw)
    later = moves[sample.inside & previous(sample.inside)]
    is_far = moves[is_start].min(axis=0) > _OTHER_SCALE * later.mean(axis=0)
    if is_far.mean() < 0.5 or not obs.is_continuous or dynamics.has_reset_rows:
        return None
    if (
        moves[is_start].mean(axis=0) > _OTHER_SCALE * np.quantile(later, 0.99, axis=0)
    ).mean() < 0.5:
        return None
    name, steps = obs.columns[0].keys[0], sample.where(is_start)
    return Finding(
        f"{code(name)} is on another scale after each reset, at {sample.located(steps)}",
        "Each episode's second observation is further from the first than any later step leads.",
        "Put what `reset()` returns through the same preprocessing as what `step()` returns.",
        column=name,
        where=steps,
        evidence=observations_around(dynamics, np.flatnonzero(is_start), "An episode's start"),
    )


def _truncated(dynamics: Dynamics) -> Finding | None:
    """The finding on signed measurements of which a cast to integers has left almost nothing."""
    obs, sample = dynamics.obs, dynamics.sample
    if (
        obs is None
        or obs.is_continuous
        or (obs.raw % 1).any()
        or obs.raw.min() >= 0
        or sample.ended.mean() > _MOST_ENDED
    ):
        return None
    width, blank = sum(c.width for c in obs.columns), np.mean(~obs.raw.any(axis=1))
    # An empty board is all zeros too, but every one of its cells is used in time.
    if width < 3 or len(obs.entries) == min(width, MOST_FEATURES) or blank < 0.5:
        return None
    name = obs.columns[0].keys[0]
    return Finding(
        f"{code(name)} looks like fractions that were cast to integers",
        f"It is all zeros at {blank:.0%} of the steps, and some of its numbers are always zero.",
        "Declare the space, and allocate the array, as `float32`.",
        column=name,
        evidence=histogram("The numbers that vary", name, "count", obs.raw.ravel()),
    )


KINDS = (_clipped, _unresolved, _two_scales, _unscaled_starts, _truncated)
