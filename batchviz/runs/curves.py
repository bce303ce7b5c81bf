"""A run's trends as curves over the trainer's steps, and where two runs part."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from batchviz.runs.breakaway import Breakaway, first_breakaway, taking_off
from batchviz.runs.trends import Trend, trends_of

# The last number in a name, before any suffixes or remark: `batch_12.pkl`, `batch 12 (crash)`.
_NUMBER = re.compile(r"(?<![\d.])(\d{1,12})(?:\.[A-Za-z]\w*)*(?: \([a-z ]+\))?$")
# Two runs are compared in so many stretches of the steps that both have, each of so many batches.
_STRETCHES, _SHORTEST_STRETCH = 20, 3
# They are apart by this many times the usual move from batch to batch, and by this share of the
# larger one's size. Two seeds of one job differ by less.
_APART, _APART_SHARE = 3.0, 0.3


class Point(NamedTuple):
    """What a run's trends keep of one entry of a workspace, even after its eviction.

    Attributes:
        run_key: Tells apart the series of files in one folder, such as `batch_*` and `eval_*`.
        step: The trainer's, if it was recorded.
        trends: By policy and by `Trend.key`; `None` for a number that was not finite.
    """

    id: str
    name: str
    severity: str
    run_key: str
    step: int | None
    trends: dict[str, dict[str, float | None]]


@dataclass(frozen=True, eq=False)
class Curve:
    """One trend of one policy.

    Attributes:
        line: The policy, and the series of files if there are several; usually empty.
        points: (values,) indices of the run's points that have this trend.
        values: NaN where the number was not finite.
    """

    trend: Trend
    line: str
    points: np.ndarray
    values: np.ndarray
    breakaway: Breakaway | None

    @property
    def broken_point(self) -> int | None:
        """The index of the run's point at which it breaks away, if it does."""
        return int(self.points[self.breakaway.at]) if self.breakaway else None

    @property
    def is_constant(self) -> bool:
        """Whether it has only ever had one value."""
        return bool((self.values == self.values[0]).all())


@dataclass(frozen=True, eq=False)
class RunCurves:
    """All of a run's curves.

    Attributes:
        x: (points,) the trainer's step or, if `unit` is "batch", the batch's number.
    """

    points: Sequence[Point]
    x: np.ndarray
    unit: str
    curves: Sequence[Curve]

    @classmethod
    def of(cls, points: Sequence[Point], *, by_step: bool = True) -> "RunCurves":
        """Return the curves of these points, on the trainer's steps if most of them have one."""
        steps = np.array([point.step for point in points], float)
        has_step = np.flatnonzero(~np.isnan(steps))
        if by_step and 2 * len(has_step) > len(points):
            x = np.interp(np.arange(len(points)), has_step, steps[has_step]).round()
            return cls(points, x, "step", _curves(points))
        return cls(points, _batch_numbers(points), "batch", _curves(points))

    @property
    def breakaways(self) -> list[Curve]:
        """The curves that break away, the earliest first."""
        broken = [curve for curve in self.curves if curve.breakaway]
        return sorted(broken, key=lambda curve: curve.broken_point or 0)


class Gap(NamedTuple):
    """How one trend differs between two runs.

    Attributes:
        since: The step or batch from which they stay apart; `None` if they end alike.
        value, other_value: Each run's median over the last stretch that both have.
    """

    curve: Curve
    since: float | None
    value: float
    other_value: float


def number_in(name: str) -> int | None:
    """Return the number that a batch's name ends with, if it has one."""
    found = _NUMBER.search(name)
    return int(found[1]) if found else None


def gaps(run: RunCurves, other: RunCurves) -> list[Gap]:
    """Return a gap for each trend that both runs have: those that part first come first."""
    theirs = {(curve.trend.key, curve.line): curve for curve in other.curves}
    found = []
    for curve in run.curves:
        match = theirs.get((curve.trend.key, curve.line))
        if match and (gap := _gap(curve, run.x[curve.points], match, other.x[match.points])):
            found.append(gap)
    return sorted(found, key=lambda gap: np.inf if gap.since is None else gap.since)


def _gap(curve: Curve, x: np.ndarray, other: Curve, other_x: np.ndarray) -> Gap | None:
    """Return the gap between two curves, or `None` if they have no steps in common."""
    is_shared = (x >= other_x.min()) & (x <= other_x.max())
    if not is_shared.any():
        return None
    order = np.argsort(other_x, kind="stable")
    x, own = x[is_shared], curve.values[is_shared]
    theirs = np.interp(x, other_x[order], other.values[order])
    count = int(np.clip(len(x) // _SHORTEST_STRETCH, 1, _STRETCHES))
    stretches = np.array_split(np.arange(len(x)), count)
    medians = np.array([[np.median(own[each]), np.median(theirs[each])] for each in stretches])
    distance = abs(medians[:, 0] - medians[:, 1])
    noise = max(_usual_move(own), _usual_move(theirs))
    least = max(_APART * noise, curve.trend.least_change)
    is_apart = distance > np.maximum(_APART_SHARE * abs(medians).max(axis=1), least)
    is_apart |= np.isnan(medians[:, 0]) != np.isnan(medians[:, 1])
    since = None
    if is_apart[-1]:
        first = np.flatnonzero(~is_apart).max(initial=-1) + 1
        since = float(x[stretches[first][0]])
    return Gap(curve, since, *medians[-1].tolist())


def _usual_move(values: np.ndarray) -> float:
    moves = abs(np.diff(values[np.isfinite(values)]))
    return float(np.median(moves)) if len(moves) else 0.0


def _batch_numbers(points: Sequence[Point]) -> np.ndarray:
    """Return the numbers in the points' names if those are in order, and otherwise 0, 1, 2 ..."""
    numbers = np.array([number_in(point.name) for point in points], float)
    known = np.flatnonzero(~np.isnan(numbers))
    if 2 * len(known) <= len(points) or (np.diff(numbers[known]) < 0).any():
        return np.arange(len(points), dtype=float)
    return np.interp(np.arange(len(points)), known, numbers[known]).round()


def _curves(points: Sequence[Point]) -> list[Curve]:
    lines: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, point in enumerate(points):
        for policy in point.trends:
            lines[point.run_key, policy].append(index)
    has_several_series = len({run_key for run_key, _ in lines}) > 1
    curves = []
    for (run_key, policy), indices in lines.items():
        series = ""
        if has_several_series and run_key:
            series = re.sub(r"\d+", "*", points[indices[0]].name)
        measures = [points[index].trends[policy] for index in indices]
        curves += _line(f"{series} {policy}".strip(), np.array(indices), measures)
    return curves


def _line(
    line: str, points: np.ndarray, measures: Sequence[dict[str, float | None]]
) -> list[Curve]:
    """Return the curves of one policy, given its measures at each of its points."""
    series = {}
    for trend in trends_of(set().union(*measures)):
        at = [index for index, each in enumerate(measures) if trend.key in each]
        series[trend] = np.array(at), np.array([measures[i][trend.key] for i in at], float)
    is_learning = np.zeros(len(points), bool)
    with np.errstate(all="ignore"):
        for trend, (held, values) in series.items():
            if trend.is_reward:
                is_learning[held] |= taking_off(trend, values)
        return [
            Curve(
                trend, line, points[held], values, first_breakaway(trend, values, is_learning[held])
            )
            for trend, (held, values) in series.items()
        ]
