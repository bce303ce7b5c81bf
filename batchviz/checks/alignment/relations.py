"""What ties a batch's columns together, each as a misfit that is near 0 where it holds."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from batchviz.checks.derived.continuity import is_n_step
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.regression import (
    explainer,
    has_enough_rows,
    median,
    weights_of,
    with_constant,
)
from batchviz.checks.derived.timeline import Timeline, following, previous
from batchviz.checks.estimates.policies.distributions import policies
from batchviz.model import Column, Role, laws
from batchviz.model.arrays import distinct
from batchviz.model.hashing import hash_ids, mix
from batchviz.model.words import code

Read = Callable[[Column], np.ndarray]
"""Gives one number of a column at each position of the sample, as stored or rearranged."""

_MOST_ROWS = 384
_MOST_SQUARED = 6
_FEWEST_REPEATS = 30
_FEWEST_ENDS = 5
# Any one rare reward can be fitted, wherever it is moved to.
_FEWEST_VARYING = 10
_ROUNDING = 1e-3
# So many next observations may be the following one by chance.
_BY_CHANCE = 0.1
# A settled policy's actions leave less than this share unexplained.
_MOSTLY_RANDOM = 0.7


class Relation(NamedTuple):
    """A relation is broken if its misfit is over `broken`, and mended if that falls `gain` times.

    Attributes:
        suspects: The groups of columns that may be out of step, likeliest first.
        claim: What holds once they are rearranged, as a clause with `{}` for the column.
        along_time: False where a move along time is another check's to name.
        unless: A second misfit. A mending for which that is small too proves nothing.
    """

    suspects: Sequence[tuple[Column, ...]]
    misfit: Callable[[Read], float]
    claim: str
    broken: float = 0.25
    gain: float = 5
    along_time: bool = True
    unless: Callable[[Read], float] | None = None


def _identity(
    suspects: Sequence[tuple[Column, ...]], misfit: Callable[[Read], float], claim: str
) -> Relation:
    """A relation that holds to rounding, and not just roughly."""
    return Relation(suspects, misfit, claim, broken=1e-5, gain=1000)


def with_observations(dynamics: Dynamics) -> Iterator[Relation]:
    """The relations of single columns to the observations."""
    if dynamics.obs is None:
        return
    yield from _chain(dynamics.sample)
    if dynamics.obs.is_continuous:
        yield from _by_regression(dynamics)
        yield from _flags_at_resets(dynamics)
    else:
        yield from _by_table(dynamics.sample)


def among_estimates(sample: Timeline) -> Iterator[Relation]:
    """The identities that hold among rewards, estimates and log-probabilities."""
    roles = (Role.VALUE, Role.ADVANTAGE, Role.VALUE_TARGET)
    value, advantage, target = (_scalar(sample, role) for role in roles)
    if sample.batch.schema.is_in_time and not sample.batch.schema.value("estimator"):
        yield from _recursion(sample, tuple(filter(None, (advantage, target))), value)
    if advantage and target and value:

        def total(read: Read) -> float:
            return _misfit_of(with_constant(read(advantage), read(value)), read(target))

        suspects = [(advantage, target), (advantage,), (target,)]
        yield _identity(suspects, total, "returns are advantages plus values")
    log_prob, action = _scalar(sample, Role.LOG_PROB), sample.batch.step_column(Role.ACTION)
    if not log_prob or not action or not action.is_numeric:
        return
    if readings := policies(sample, np.nan_to_num(sample.cells(action).astype(float))):
        right = with_constant(np.nan_to_num(readings[0].log_probs().sum(axis=1), neginf=0))
        claim = f"{{}} is that of the action under {code(readings[0].column.path)}"
        yield _identity([(log_prob,)], lambda read: _misfit_of(right, read(log_prob)), claim)


def _recursion(
    sample: Timeline, sums: tuple[Column, ...], value: Column | None
) -> Iterator[Relation]:
    """Each estimate is linear in the next one, the reward, and any values."""
    reward, links = _scalar(sample, Role.REWARD), _some(sample.interior)
    if not sums or not reward:
        return

    def sides(read: Read) -> tuple[np.ndarray, list[np.ndarray]]:
        values = [read(value)[links], read(value)[links + 1]] if value else []
        return read(sums[0])[links], [read(sums[0])[links + 1], read(reward)[links], *values]

    def misfit(read: Read) -> float:
        own, terms = sides(read)
        left = _misfit_of(design := with_constant(*terms), own)
        # A sum that ran forwards obeys the same equation, with a discount above 1.
        return np.nan if left < _ROUNDING and weights_of(design, own)[0] > 1 + _ROUNDING else left

    own, terms = sides(lambda column: column.scalars[sample.rows(column)].astype(float))
    if not laws.exact_fit(own, *terms):  # A few steps that break it are another fault.
        suspects = [sums, sums[:1], (reward,), *([(value,)] if value else [])]
        yield _identity(suspects, misfit, "the estimates are exact sums of the rewards")


def _scalar(sample: Timeline, role: Role) -> Column | None:
    return None if sample.numbers(role) is None else sample.batch.step_column(role)


def _some(mask: np.ndarray) -> np.ndarray:
    positions = np.flatnonzero(mask)
    return positions[:: len(positions) // _MOST_ROWS + 1]


def _misfit(design: np.ndarray) -> Callable[[np.ndarray], float]:
    """Gives the share of a target that the terms leave; NaN if there is too little to go by."""
    left_of = explainer(design) if has_enough_rows(design) else None

    def misfit(target: np.ndarray) -> float:
        if left_of is None or np.count_nonzero(target != median(target)) < _FEWEST_VARYING:
            return np.nan
        return float(left_of(target))

    return misfit


def _misfit_of(design: np.ndarray, target: np.ndarray) -> float:
    return _misfit(design)(target)


def _chain(sample: Timeline) -> Iterator[Relation]:
    """Each step's next observation is the following step's observation."""
    columns = sample.batch.columns_with(Role.OBSERVATION, Role.NEXT_OBSERVATION)
    if sample.runs_on is None or len(columns) != 2 or len(sample.batch.schema.axes) < 2:
        return
    (obs, next_obs), links = columns, _some(sample.adjacent & ~sample.ended)
    if (
        obs.is_numeric
        and len(links) > _FEWEST_REPEATS
        and sample.runs_on[links].mean() < _BY_CHANCE
    ):
        yield Relation(
            [(next_obs,)],
            lambda read: float(np.mean(read(next_obs)[links] != read(obs)[links + 1])),
            "{} is the following step's observation",
        )


def _by_regression(dynamics: Dynamics) -> Iterator[Relation]:
    """In a continuous world, what a linear model of the observations explains."""
    sample, obs, batch = dynamics.sample, dynamics.obs, dynamics.sample.batch
    assert obs is not None
    now, inner = (
        obs.scaled,
        _some(sample.interior & previous(sample.inside) & following(sample.inside)),
    )
    if value := _scalar(sample, Role.VALUE):
        # Changes, since a value one step off is still near the right one.
        before, after = now[inner], now[inner + 1]
        by_changes = _misfit(with_constant(after - before, after**2 - before**2))
        yield Relation(
            [(value,)],
            lambda read: by_changes(read(value)[inner + 1] - read(value)[inner]),
            "{} follows from the observation",
            # A trained critic foresees where a settled policy leads, but not a random one.
            broken=0.05 if _acts_at_random(dynamics) else 0.6,
        )
    if batch.schema.is_in_time and not dynamics.has_memory:
        return
    moves = _some(~sample.ended) if dynamics.next_obs and not batch.schema.is_in_time else inner
    pair = now[moves], dynamics.next_obs.scaled[moves] if dynamics.next_obs else now[moves + 1]
    if (action := batch.step_column(Role.ACTION)) and action.is_numeric and dynamics.actions:
        by_both = _misfit(with_constant(*pair))
        yield Relation(
            [(action,)],
            lambda read: by_both(read(action)[moves]),
            "{} explains how the observation changes",
            # A policy makes each action follow from one observation. Only its effect needs both.
            unless=lambda read: min(
                _misfit_of(with_constant(one), read(action)[moves]) for one in pair
            ),
        )
    if reward := _scalar(sample, Role.REWARD):
        squares = [each[:, :_MOST_SQUARED] ** 2 for each in pair]
        by_step = _misfit(with_constant(*pair, *squares, dynamics.action_terms[moves]))
        yield Relation(
            [(reward,)], lambda read: by_step(read(reward)[moves]), "{} follows from the step"
        )


def _acts_at_random(dynamics: Dynamics) -> bool:
    """Whether the observation and the action before tell little of the action."""
    assert dynamics.obs is not None
    if dynamics.actions is None:
        return False
    actions = dynamics.actions.scaled[:_MOST_ROWS, 0]
    terms = with_constant(dynamics.obs.scaled[:_MOST_ROWS], previous(actions, 0.0))
    return _misfit_of(terms, actions) > _MOSTLY_RANDOM


def _flags_at_resets(dynamics: Dynamics) -> Iterator[Relation]:
    sample = dynamics.sample
    flag = next(filter(None, map(sample.batch.step_column, (Role.TERMINATED, Role.DONE))), None)
    if not flag or flag.width != 1 or not dynamics.is_predictable or is_n_step(sample.batch):
        return
    jumps = dynamics.jumps_after > 1
    near = jumps | previous(jumps) | following(jumps)

    def misfit(read: Read) -> float:
        flagged = (read(flag) != 0) & sample.adjacent
        return (
            1 - float(near[flagged].mean()) if np.count_nonzero(flagged) >= _FEWEST_ENDS else np.nan
        )

    if near.mean() < 0.5:
        yield Relation(
            [(flag,)], misfit, "the observations start afresh where {} is on", along_time=False
        )


def _by_table(sample: Timeline) -> Iterator[Relation]:
    """In a small world with no chance, a state and an action always lead to the same state."""
    action, now = sample.batch.step_column(Role.ACTION), sample.hashes(Role.OBSERVATION)
    if not action or not action.is_numeric or now is None or not sample.batch.schema.is_in_time:
        return
    at = _some(sample.inside & previous(sample.inside) & following(sample.inside))
    now, then = now[at], now[at + 1]
    if 2 * len(distinct(now)) > len(at):
        return
    yield Relation(
        [(action,)],
        lambda read: _inconsistency(mix([now, hash_ids(read(action)[at])]), then),
        "a state and an action always lead to the same state",
        unless=lambda read: _inconsistency(then, hash_ids(read(action)[at])),
    )


def _inconsistency(causes: np.ndarray, effects: np.ndarray) -> float:
    """Among repeats of a cause, the share with another effect than the time before."""
    order = np.argsort(causes, kind="stable")
    is_repeat = causes[order[1:]] == causes[order[:-1]]
    differs = effects[order[1:]] != effects[order[:-1]]
    return float(differs[is_repeat].mean()) if is_repeat.sum() >= _FEWEST_REPEATS else np.nan
