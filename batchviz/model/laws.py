"""The laws that RL data obeys, as functions of plain arrays with one row a step.

A law that holds tells what a column is, or which steps follow each other. `links` always holds
the pairs of rows `(t, t + 1)` that are taken to do so.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

Links = tuple[np.ndarray, np.ndarray]
"""Pairs of steps, as the earlier ones and the later ones."""

# A fit of five terms needs about twice as many steps before an exact one means anything.
FEWEST_FITTED_STEPS = 10
_MOST_FITTED_STEPS = 512
# Episode ends that no flag marks break a recursion, so a fit rests on this share of the steps.
_FITTED_SHARE = 0.75
_TAME_SHARE = 0.95
_FIT_ROUNDS = 8
# A fit that leaves more of its last error than this will not become exact.
_CLOSING_IN = 0.9
# Ten times float32's rounding. A law counts as exact if its usual error is below this share of
# the numbers in it, and below `_EXACT_SHARE` of what it has to explain.
_ROUNDING = 1e-6
_EXACT_SHARE = 1e-3
# A fitted discount is exact to about this, so 0.98999 is 0.99 and 1.00001 is 1.
_DISCOUNT_ERROR = 2e-4
_PROBES = 128
_MOST_COMPARED_STEPS = 1024
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_FEWEST_MOVES = 3
NEAR = 0.7
"""Steps that follow each other are nearer than this share of the distance between unrelated ones.

Shuffled rows give about 1, and a walk that is only four steps long about 0.6.
"""


JUMP = 3
"""A linear model of the observations is off by over this many times its usual error at a reset."""


def is_filler(cells: np.ndarray) -> bool:
    """Whether all entries hold one and the same value, as padding does. NaN is a value too."""
    return len(np.unique(cells)) == 1


def follow_share(now: np.ndarray, then: np.ndarray, links: Links) -> float:
    """The share of steps at which `then[t]` is `now[t + 1]`, as `next_obs` is to `obs`.

    Both hold a hash for each step. Steps at which they are equal prove nothing and do not count.
    """
    earlier, later = links
    moved = then[earlier] != now[earlier]
    if np.count_nonzero(moved) < _FEWEST_MOVES:
        return 0.0
    return float(np.mean(then[earlier[moved]] == now[later[moved]]))


def chance_share(now: np.ndarray, then: np.ndarray) -> float:
    """The share that `follow_share` would give if the rows were in no order."""
    _, places = np.unique(np.concatenate([now, then]), return_inverse=True)
    own, others = (np.bincount(half, minlength=len(places)) for half in np.split(places, 2))
    return float(own @ others) / max(len(now), 1) ** 2


def likeliest_lag(now: np.ndarray, then: np.ndarray) -> int:
    """The k for which `then[t]` is most often `now[t + k]`: the number of interleaved envs."""
    half = len(now) // 2
    moved = np.flatnonzero(then[:half] != now[:half])
    if not len(moved):
        return 1
    rows = moved[:: len(moved) // _PROBES + 1]
    ahead = np.lib.stride_tricks.sliding_window_view(now[1:], half)[rows]
    return 1 + int(np.argmax(np.count_nonzero(ahead == then[rows, None], axis=0)))


def probes(count: int, most: int) -> np.ndarray:
    """At most so many of `count` positions, spread evenly but in no period that data may have."""
    if count <= most:
        return np.arange(count)
    return (np.arange(most) * _GOLDEN_RATIO % 1 * count).astype(np.intp)


def median(values: np.ndarray) -> float:
    """As `np.median` of a flat array with no NaN, at a tenth of its overhead."""
    ordered = np.sort(values)
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def distance(values: np.ndarray, links: Links) -> float:
    """The mean gap between linked rows of (steps, features) values."""
    earlier, later = _some(links, _MOST_COMPARED_STEPS)
    gaps = np.abs(values.T.take(later, axis=1) - values.T.take(earlier, axis=1))
    return float(gaps.sum()) / gaps.size if gaps.size else np.inf


def distances_by_lag(values: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """`distance` between rows that lie each of some ascending lags apart, from a few rows."""
    rows = probes(len(values) - int(lags[-1]), _PROBES)
    gaps = values.T.take(rows + lags[:, None], axis=1) - values.T.take(rows, axis=1)[:, None]
    return np.abs(gaps).sum(axis=(0, 2)) / (values.shape[1] * len(rows))


class Motion:
    """A linear prediction of each row of (steps, features) values from the row before.

    Attributes:
        usual: Its median error. At a reset it is over `JUMP` times that.
    """

    def __init__(self, values: np.ndarray, links: Links) -> None:
        self._values = values
        design, after = self._terms(_some(links, _MOST_FITTED_STEPS))
        used = np.arange(len(after))
        for _ in range(3):  # Each round leaves out the resets that the one before has found.
            own = design[used]
            gram = own.T @ own + _ROUNDING * np.eye(own.shape[1])
            self._weights = np.linalg.solve(gram, own.T @ after[used])
            errors = self._errors(design, after)
            used = errors.argsort()[: math.ceil(_FITTED_SHARE * len(errors))]
        self.usual = max(median(errors), _EXACT_SHARE)

    def errors(self, links: Links) -> np.ndarray:
        """For each link, how far the later row is from the prediction."""
        return self._errors(*self._terms(links))

    def usual_error(self, links: Links) -> float:
        """The median error at these links."""
        return median(self.errors(_some(links, _PROBES)))

    def _terms(self, links: Links) -> tuple[np.ndarray, np.ndarray]:
        design = np.ones((len(links[0]), self._values.shape[1] + 1))
        design[:, 1:] = self._values[links[0]]
        return design, self._values[links[1]]

    def _errors(self, design: np.ndarray, after: np.ndarray) -> np.ndarray:
        gaps = after - design @ self._weights
        return np.sqrt(np.einsum("ij,ij->i", gaps, gaps))


def _some(links: Links, most: int) -> Links:
    if len(links[0]) <= most:
        return links
    some = probes(len(links[0]), most)
    return links[0][some], links[1][some]


def influence(cause: np.ndarray, known: np.ndarray, effect: np.ndarray) -> float:
    """Of what `known` leaves open in a feature of `effect`, the most that `cause` explains.

    All are (steps, features), and `effect` has a spread of 1. The fit is linear, and the share is
    adjusted for its number of terms, so that it is about 0 by chance.
    """
    design = np.column_stack([np.ones(len(effect)), known, cause])
    if len(design) < FEWEST_FITTED_STEPS + 2 * design.shape[1] or not (cause.size and effect.size):
        return 0.0

    def variance_left(terms: np.ndarray) -> np.ndarray:
        errors = effect - terms @ np.linalg.lstsq(terms, effect, rcond=None)[0]
        return np.square(errors).sum(axis=0) / (len(terms) - terms.shape[1])

    before, after = variance_left(design[:, : -cause.shape[1]]), variance_left(design)
    is_open = before > _EXACT_SHARE
    return float(np.max(1 - after[is_open] / before[is_open], initial=0))


class ExactFit(NamedTuple):
    """`target = terms @ weights + constant` at most rows. `fails` marks the other rows."""

    weights: np.ndarray
    fails: np.ndarray


def exact_fit(target: np.ndarray, *terms: np.ndarray) -> ExactFit | None:
    """The linear law that gives `target` from the terms, up to rounding; `None` if none does."""
    if len(target) < FEWEST_FITTED_STEPS or not (spread := target.std()) > 0:
        return None
    design = np.array([*terms, np.ones(len(target))])
    rounding = _ROUNDING * max(np.abs(design[:-1]).max(), np.abs(target).max())
    tolerance = min(rounding, _EXACT_SHARE * spread)
    stride = len(target) // _MOST_FITTED_STEPS + 1
    some = design.T[::stride]
    for start in _first_rows_to_fit(some):
        if (weights := _trimmed_fit(some, target[::stride], start, tolerance)) is not None:
            fails = np.abs(target - weights @ design) > max(100 * tolerance, _EXACT_SHARE * spread)
            return ExactFit(weights[:-1], fails)
    return None


def _first_rows_to_fit(design: np.ndarray) -> Iterator[np.ndarray]:
    """All rows; and then all but the wildest, since a wild term pulls a fit onto itself."""
    yield np.arange(len(design))
    wildness = (np.abs(design - design.mean(axis=0)) / (design.std(axis=0) + _ROUNDING)).max(axis=1)
    yield np.flatnonzero(wildness <= np.sort(wildness)[int(_TAME_SHARE * (len(design) - 1))])


def _trimmed_fit(
    design: np.ndarray, target: np.ndarray, used: np.ndarray, tolerance: float
) -> np.ndarray | None:
    """Least squares on the rows that fit best, again and again, until those fit exactly."""
    kept, best = max(int(_FITTED_SHARE * len(target)), FEWEST_FITTED_STEPS), np.inf
    for _ in range(_FIT_ROUNDS):
        weights = np.linalg.lstsq(design[used], target[used], rcond=None)[0]
        errors = np.abs(target - design @ weights)
        used = errors.argsort()[:kept]
        if (worst := errors[used[-1]]) <= tolerance:
            return weights
        if worst > _CLOSING_IN * best:
            break
        best = worst
    return None


class GaeFit(NamedTuple):
    """The discounts under which advantages are GAE. `fails` marks the links where they are not."""

    gamma: float
    lambda_: float
    fails: np.ndarray


def fit_gae(
    advantages: np.ndarray, values: np.ndarray, rewards: np.ndarray, links: Links
) -> GaeFit | None:
    """Gamma and lambda, if the advantages are GAE inside episodes, normalised or not.

    There, `A[t] = γλ A[t+1] + scale * (r[t] + γ V[t+1] - V[t]) + shift` (Schulman et al., 2016).
    """
    t, tp1 = links
    fit = exact_fit(advantages[t], advantages[tp1], values[t], values[tp1], rewards[t])
    if fit is None:
        return None
    decay, minus_scale, scaled_gamma, _ = fit.weights
    if not minus_scale < -_EXACT_SHARE * advantages.std() / max(values.std(), _ROUNDING):
        return None
    gamma = discount(scaled_gamma / -minus_scale)
    lambda_ = discount(decay / gamma) if gamma else None
    return None if not gamma or lambda_ is None else GaeFit(gamma, lambda_, fit.fails)


def is_discounted_sum(returns: np.ndarray, rewards: np.ndarray, links: Links) -> bool:
    """Whether `G[t] = r[t] + γ G[t+1]` inside episodes, up to a scale and a shift."""
    t, tp1 = links
    fit = exact_fit(returns[t], returns[tp1], rewards[t])
    if fit is None or not discount(fit.weights[0]):
        return False
    return bool(rewards.std() == 0 or fit.weights[1] * rewards.std() > _EXACT_SHARE * returns.std())


def is_sum(returns: np.ndarray, advantages: np.ndarray, values: np.ndarray) -> bool:
    """Whether returns are values plus advantages, which may have been normalised since."""
    fit = exact_fit(returns - values, advantages)
    return fit is not None and bool(fit.weights[0] > 0)


def discount(fitted: float) -> float | None:
    """A fitted number as the discount that was typed; `None` if it is not from 0 to 1."""
    if not -_DISCOUNT_ERROR <= fitted <= 1 + _DISCOUNT_ERROR:
        return None
    is_round = abs(fitted - round(fitted, 3)) <= _DISCOUNT_ERROR / 2
    return float(min(max(round(fitted, 3 if is_round else 5), 0), 1))
