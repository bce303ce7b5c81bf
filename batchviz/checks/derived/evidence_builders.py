"""The evidence that most findings give: a few curves around the first place at fault."""

from collections.abc import Mapping

import numpy as np

from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.timeline import Timeline
from batchviz.checks.evidence import MOST_POINTS, Evidence
from batchviz.model.places import owners_and_time

_REACH = 20


def around(
    timeline: Timeline, faults: np.ndarray, title: str, curves: Mapping[str, np.ndarray]
) -> Evidence:
    """Curves by position, over the steps of one stream that lie around the first fault."""
    first = int(faults[0])
    near = np.arange(max(first - _REACH, 0), min(first + _REACH + 1, len(timeline)))
    near = near[timeline.stream_of(near) == timeline.stream_of(first)]
    owners, time = owners_and_time(timeline.batch, int(timeline.steps[first]))
    owner = ", ".join(f"{noun} {index:,}" for noun, index in owners)
    x = near - first + time if owner else timeline.steps[near]
    return Evidence.of(
        title,
        f"t in {owner}" if owner else "step",
        x,
        {name: values[near] for name, values in curves.items()},
        ends=x[timeline.ended[near]],
        faults=x[np.isin(near, faults)],
    )


def observations_around(dynamics: Dynamics, faults: np.ndarray, title: str) -> Evidence | None:
    """The feature that moves most near the first of some positions of the sample."""
    if (obs := dynamics.obs) is None or not len(faults):
        return None
    near = obs.scaled[max(faults[0] - 2, 0) : faults[0] + 3]
    feature = int(np.argmax(np.abs(np.diff(near, axis=0)).max(axis=0, initial=0)))
    curves = {each.name(feature): each.raw[:, feature] for each in (obs, dynamics.next_obs) if each}
    return around(dynamics.sample, faults, title, curves)


def against(title: str, x_label: str, x: np.ndarray, curves: Mapping[str, np.ndarray]) -> Evidence:
    """Points spread evenly over the rows, each curve against `x`."""
    some = np.s_[:: len(x) // MOST_POINTS + 1]
    points = {name: values[some] for name, values in curves.items()}
    return Evidence.of(title, x_label, x[some], points, style="points")


def histogram(title: str, x_label: str, counted: str, values: np.ndarray) -> Evidence:
    """Bars that count the values: one for each if there are few, else for equal ranges."""
    x, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(x) > 2 * _REACH:
        counts, edges = np.histogram(x, 2 * _REACH, weights=counts)
        x = (edges[1:] + edges[:-1]) / 2
    return Evidence.of(title, x_label, x, {counted: counts}, style="bars")
