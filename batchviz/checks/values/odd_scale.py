"""Numbers on a scale that no healthy run has."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.pictures import against, around, histogram
from batchviz.checks.derived.regression import has_enough_rows, residuals, with_constant
from batchviz.checks.derived.timeline import following, previous, width_of
from batchviz.model import Role
from batchviz.model.words import code, listed

_FEWEST_STEPS = 32
# A critic may overshoot, and a batch may miss a rare, large reward. It does neither by this much.
_VALUE_OVERSHOOT, _LEAST_BLOWN_VALUE = 10, 1000
_LONGEST_HORIZON = 1000
# What running normalisers clip observations to.
_CLIPS = (5, 10)
_FLOAT32_WHOLE = 2**24  # From here on, float32 cannot hold every whole number.
_FLOAT32_ROOT = 1e19  # And from here on, it cannot hold the square.
_OTHER_SCALE = 3
_NEARLY_ALL = 0.98


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding for each kind of odd scale."""
    dynamics = context.dynamics
    if len(dynamics.sample) < _FEWEST_STEPS:
        return
    kinds = (_blown_values, _clipped, _unresolved, _two_scales, _whole_actions, _running_total)
    yield from filter(None, (kind(dynamics) for kind in kinds))


def _blown_values(dynamics: Dynamics) -> Finding | None:
    batch, values = dynamics.sample.batch, dynamics.sample.numbers(Role.VALUE)
    if values is None or (size := np.abs(values).mean()) < _LEAST_BLOWN_VALUE:
        return None
    if (rewards := batch.series(Role.REWARD)) is None or not rewards.any():
        return None
    horizon = 1 / max(1 - batch.schema.value("gamma", 1), 1 / _LONGEST_HORIZON)
    if not size > _VALUE_OVERSHOOT * (most := float(np.abs(rewards).max()) * horizon):
        return None
    name = batch.columns_with(Role.VALUE)[0].path
    return Finding(
        f"{code(name)} is far beyond what the rewards can sum to",
        f"It is about {size:.3g} in size, and the discounted rewards can reach {most:.3g}.",
        "The critic has diverged: look at its targets, its learning rate and its inputs' scale.",
        column=name,
        expected=most,
        actual=size,
        evidence=histogram("The values", name, "steps", values),
    )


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
    if obs is None or next_obs is None or sample.runs_on is None or sample.ended.mean() > 0.25:
        return None
    if sample.runs_on.mean() > 0.05 or not (spreads := next_obs.scaled.std(axis=0)).all():
        return None
    is_odd = (np.abs(np.log(spreads)) > np.log(_OTHER_SCALE)) | (
        np.abs(next_obs.scaled.mean(axis=0)) > 1
    )
    links = np.flatnonzero(sample.inside)
    if sample.batch.schema.is_in_time and len(links) > _FEWEST_STEPS:
        # In time order, any scale shows: the following observation is an exact function of it.
        now, then = obs.scaled[links + 1], next_obs.scaled[links]
        slopes = np.median(np.diff(then, axis=0) / np.diff(now, axis=0), axis=0)
        is_exact = np.median(np.abs(np.diff(then - slopes * now, axis=0)), axis=0) < 1e-4
        is_odd |= is_exact & (np.abs(slopes - 1) > 0.05)
    if not is_odd.any() or (is_odd.mean() < 0.5 and np.abs(np.log(spreads)).max() < 1):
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


def _whole_actions(dynamics: Dynamics) -> Finding | None:
    """The finding on continuous actions that lost their fractions."""
    sample = dynamics.sample
    column = sample.batch.step_column(Role.ACTION)
    if column is None or not column.is_numeric or (column.space and column.space.discrete):
        return None
    if ((actions := sample.cells(column).astype(float)) % 1).any():
        return None
    if column.space and column.stacks[0].dtype.kind in "iu" and _has_fractions(column.space.high):
        detail = "Its space is continuous."
    elif width_of(column) > 1 and not actions.any() and dynamics.is_predictable:
        detail = "Every one is zero, as all between -1 and 1 become."
    elif actions.min() < 0 and _were_truncated(dynamics, actions[:, 0]):
        detail = "The observations show that the env got the fractions too."
    else:
        return None
    return Finding(
        f"{code(column.path)} holds continuous actions as whole numbers",
        detail,
        "Allocate the array as `float32`.",
        column=column.path,
        evidence=histogram("The stored actions", column.path, "steps", actions[:, 0]),
    )


def _has_fractions(bounds: np.ndarray | None) -> bool:
    return bounds is not None and bounds.dtype.kind == "f"


def _were_truncated(dynamics: Dynamics, actions: np.ndarray) -> bool:
    """Whether the effects of action 0 vary most, as it stands for twice the others' range."""
    obs, sample = dynamics.obs, dynamics.sample
    if obs is None or not obs.is_continuous or not (dynamics.next_obs or dynamics.is_predictable):
        return False
    then = dynamics.next_obs.scaled if dynamics.next_obs else following(obs.scaled)
    used = ~sample.ended if dynamics.next_obs else sample.inside
    design, is_zero = with_constant(obs.scaled, actions)[used], actions[used] == 0
    if not has_enough_rows(design) or min(is_zero.sum(), (~is_zero).sum()) < _FEWEST_STEPS:
        return False
    errors = np.abs(residuals(design, then[used]))
    effects = np.abs(residuals(design[:, [*range(design.shape[1] - 2), -1]], then[used]))
    feature = np.argmin(errors.mean(axis=0) / effects.mean(axis=0))
    at_zero, elsewhere = (np.median(errors[rows, feature]) for rows in (is_zero, ~is_zero))
    share = errors[:, feature].mean() / effects[:, feature].mean()
    return bool(0.1 < share < 0.8 and at_zero > 1.5 * elsewhere)


def _running_total(dynamics: Dynamics) -> Finding | None:
    """The finding on rewards that only ever grow within an episode, from about one step's worth."""
    sample, rewards = dynamics.sample, dynamics.sample.numbers(Role.REWARD)
    if rewards is None or not sample.batch.schema.is_in_time:
        return None
    growth = np.abs(following(rewards)) - np.abs(rewards)
    if sample.inside.sum() < _FEWEST_STEPS or np.mean(growth[sample.inside] > 0) < _NEARLY_ALL:
        return None
    firsts = np.flatnonzero(previous(sample.adjacent & ~sample.inside) & sample.inside)
    if not len(firsts) or not 0.5 < np.median(np.abs(rewards[firsts]) / growth[firsts]) < 2:
        return None
    name = sample.batch.columns_with(Role.REWARD)[0].path
    return Finding(
        f"{code(name)} looks like each episode's total so far",
        "It grows at every step of an episode, and falls back to one step's worth at each start.",
        "Store the reward that `step()` returned, not the sum that you keep for the log.",
        column=name,
        evidence=around(sample, firsts, "The rewards, and the ends", {code(name): rewards}),
    )


CHECK = Check(
    "odd-scale",
    Severity.WARNING,
    fires="Values are far beyond what the rewards can sum to; most of an observation sits at a "
    "clipping bound; float32 cannot resolve it; `obs` and `next_obs` are on different scales; "
    "continuous actions are stored as whole numbers; or rewards are running totals.",
    why="The network sees noise or a constant where the signal should be.",
    fix="Normalise once and alike, store floats as floats, and keep each step's own reward.",
    silent="Pixels, large but ordinary units, sparse rewards and constant dimensions.",
    follows=("non-finite", "frozen-observations"),
    topic="scale",
    safe_titles=True,
    run=run,
)
