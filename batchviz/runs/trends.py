"""The numbers that Live follows from batch to batch. To add one, add a `Trend` to `TRENDS`."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from batchviz.model import Batch, Role
from batchviz.model.caching import weak_cache
from batchviz.model.dimensions import is_pooled
from batchviz.model.tokens.summary import Summary
from batchviz.runs.entropy import entropy_of
from batchviz.runs.episode_totals import Totals
from batchviz.settings import Settings

# A scalar's key is its name after this, so that it cannot be taken for one of `TRENDS`.
SCALAR = "scalar "
_REWARD_NAME = re.compile(r"return|reward|rew_mean|success|score|win_rate", re.IGNORECASE)
# Targets that vary by less than this share of their size leave the critic nothing to explain, as
# when every episode runs to its time limit. The ratio is then noise.
_LEAST_TARGET_SPREAD = 0.05
# So many steps show whether a dimension varies.
_LEAST_SAMPLED_STEPS, _MOST_SAMPLED_STEPS = 16, 256


@dataclass(frozen=True)
class Trend:
    """One number of each batch, as Live draws it.

    Attributes:
        key: What it is stored under.
        measure: Gives it from a batch and the episodes that end in it; `None` if they lack it.
        is_reward: Whether its rise is learning, which moves the other trends too.
        is_better_high: Whether a rise is ordinary, and a fall over several batches is not.
        least_change: A smaller change is never marked, however steady the trend has been.
        is_count: Whether any fall from a steady value is a break.
        is_share: Whether it is shown in percent.
        may_be_setting: Whether it needs no chart for as long as it is constant.
    """

    key: str
    title: str
    measure: Callable[[Batch, Totals], float | None] = lambda batch, episodes: None
    is_reward: bool = False
    is_better_high: bool = False
    least_change: float = 0.0
    is_count: bool = False
    is_share: bool = False
    may_be_setting: bool = False


def _episode_return(batch: Batch, episodes: Totals) -> float | None:
    return episodes.returns.mean() if len(episodes.returns) else None


def _episode_length(batch: Batch, episodes: Totals) -> float | None:
    return episodes.lengths.mean() if len(episodes.lengths) else None


def _reward(batch: Batch, _: Totals) -> float | None:
    rewards = batch.step_rewards()
    return None if rewards is None else rewards.mean(dtype=float)


def _entropy(batch: Batch, _: Totals) -> float | None:
    entropy = entropy_of(batch)
    return entropy.nats if entropy else None


def _explained_variance(batch: Batch, _: Totals) -> float | None:
    """Return `1 - Var(target - value) / Var(target)`, and at least -1, as RLlib 2 logs it."""
    values, targets = batch.series(Role.VALUE), batch.series(Role.VALUE_TARGET)
    if values is None or targets is None:
        return None
    spread = targets.std(dtype=float)
    if spread <= _LEAST_TARGET_SPREAD * abs(targets.mean(dtype=float)):
        return None
    return np.maximum(1 - (targets.astype(float) - values).var() / spread**2, -1)


def _value_scale(batch: Batch, _: Totals) -> float | None:
    values = batch.series(Role.VALUE)
    return None if values is None else np.abs(values).mean(dtype=float)


def _varying_dimensions(batch: Batch, _: Totals) -> float | None:
    """Return how many of the observation's numbers take three values or more.

    A flag, or a part of a one-hot code, may rightly stop changing. Images are left out.
    """
    columns = batch.columns_with(Role.OBSERVATION)
    columns = [each for each in columns if each.map and each.is_numeric and not is_pooled(each)]
    if not columns or batch.steps < _LEAST_SAMPLED_STEPS:
        return None
    steps, count = np.arange(0, batch.steps, math.ceil(batch.steps / _MOST_SAMPLED_STEPS)), 0
    for column in columns:
        values = column.take(column.rows(steps))
        is_between = (values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))
        count += int(is_between.any(axis=0).sum())
    return count


def _sequence_length(batch: Batch, _: Totals) -> float | None:
    return batch.sequences.lengths.mean() if batch.sequences else None


def _padding_share(batch: Batch, _: Totals) -> float | None:
    return 1 - batch.steps / batch.row_count if batch.sequences else None


_ENTROPY = Trend("entropy", "Entropy", _entropy, least_change=0.15)
TRENDS = (
    Trend("return", "Episode return", _episode_return, is_reward=True, is_better_high=True),
    Trend("length", "Episode length", _episode_length),
    Trend(
        "reward", "Reward a step", _reward, is_reward=True, is_better_high=True, may_be_setting=True
    ),
    _ENTROPY,
    Trend(
        "explained",
        "Explained variance",
        _explained_variance,
        is_better_high=True,
        least_change=0.7,
    ),
    Trend("value", "Value scale", _value_scale),
    Trend(
        "varying",
        "Varying dimensions of obs",
        _varying_dimensions,
        is_count=True,
        may_be_setting=True,
    ),
    Trend("steps", "Steps", lambda batch, _: batch.steps, may_be_setting=True),
    Trend("seq_len", "Mean of seq_lens", _sequence_length),
    Trend("padding", "Padding share", _padding_share, least_change=0.15, is_share=True),
)


def _of_responses(name: str) -> Callable[[Batch, Totals], float | None]:
    """Return the measure that gives one field of a language model's `Summary`."""
    return lambda batch, _: getattr(_summary(batch), name)


@weak_cache
def _summary(batch: Batch) -> Summary:
    assert batch.responses is not None
    return Summary.of(batch.responses, Settings.recorded(batch.claims.settings).eos_id)


RESPONSE_TRENDS = (
    Trend("score", "Reward", _of_responses("reward"), is_reward=True, is_better_high=True),
    Trend("tokens", "Response length", _of_responses("length")),
    Trend("truncated", "Truncated", _of_responses("truncated"), least_change=0.4, is_share=True),
    Trend("flat", "Flat groups", _of_responses("flat_groups"), least_change=0.5, is_share=True),
    Trend("gap", "Log-prob gap", _of_responses("gap"), least_change=0.02),
    Trend("lag", "Version lag", _of_responses("lag"), least_change=4),
    _ENTROPY,
)
"""These take the place of `TRENDS` for a language model's batches."""


def trends_of(keys: Collection[str]) -> list[Trend]:
    """Return the trends that have these keys: ours in their order, then the scalars by name."""
    scalars = sorted(key for key in keys if key.startswith(SCALAR))
    known = [*(trend for trend in RESPONSE_TRENDS if trend not in TRENDS), *TRENDS]
    ours = [trend for trend in known if trend.key in keys]
    return ours + [_scalar_trend(key) for key in scalars]


def _scalar_trend(key: str) -> Trend:
    """Return a scalar's trend. One that is named like a reward is judged as one."""
    name = key.removeprefix(SCALAR)
    if "explained_var" in name:  # Unlike ours, it falls to 0 whenever the targets stop varying.
        return Trend(key, name, least_change=math.inf)
    is_reward = _REWARD_NAME.search(name) is not None
    return Trend(key, name, is_reward=is_reward, is_better_high=is_reward, may_be_setting=True)
