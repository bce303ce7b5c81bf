"""Looking at how a loss treats the policy: its distribution, its ratio, and its drawn actions.

These looks need no batch. `objectives` has those that do.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from batchviz.supervisor.matching.placing import MIN_ROWS

Facts = Mapping[str, Any]
Look = tuple[str, Any, bool]
"""A slip that a line of the script could have, the line, and whether it showed in one loss."""


def policy_looks(losses: Sequence[Facts]) -> Iterator[Look]:
    """Yield the looks at all losses of an audit."""
    for loss in losses:
        yield from _of_distribution(loss)
        yield from _of_clipping(loss)
        yield from _of_draws(loss)
        for slip in ("live advantage", "live target"):
            for each in with_gradient(loss[slip]):
                yield slip, each["place"], each.get("is_applied", False)
    yield from _of_later_ratios(losses)


def with_gradient(events: Sequence[Facts]) -> list[Facts]:
    """Return the events that `backward` went through."""
    return [each for each in events if "gradient" in each and each["gradient"].any()]


def _of_distribution(loss: Facts) -> Iterator[Look]:
    if not with_gradient(loss["log_prob"]):
        return
    for slip in ("softmax twice", "softmax over rows"):
        yield from ((slip, each["place"], True) for each in loss[slip])
    for each in with_gradient(loss["entropy"]):
        gradient = -each["gradient"] if each["is_negative"] else each["gradient"]
        yield "entropy sign", loss["place"], bool(gradient.min() >= 0)


def _of_clipping(loss: Facts) -> Iterator[Look]:
    """A clipped objective is a pessimistic bound: the loss takes the larger of two losses."""
    for each in loss["clip"]:
        low, high = each["bounds"]
        yield "clip range", each["place"], not low <= 1 <= high
    for each in with_gradient(loss["bound"]):
        gradient = each["gradient"] if each["is_max"] else -each["gradient"]
        yield "optimistic bound", each["place"], bool(gradient.min() < 0)


def _of_later_ratios(losses: Sequence[Facts]) -> Iterator[Look]:
    """Yield whether a ratio is still exactly 1 after steps of the same update."""
    own = [loss for loss in losses if loss["ratio"] and loss["update"] == losses[0]["update"]]
    later = [loss["ratio"][0] for loss in own[1:] if not loss["is_before_step"] and loss["clip"]]
    for each in later if len(later) > 1 else ():
        if each["is_old_computed"] and each["new"] is not None and each["old"] is not None:
            yield "fixed ratio", each["place"], np.array_equal(each["new"], each["old"])


def _of_draws(loss: Facts) -> Iterator[Look]:
    """Yield looks at an entropy term: the log-density of a draw, weighted alike in all rows."""
    for each in loss["soft value"]:
        yield "soft value sign", each["place"], each["is_added"]
    for density in with_gradient(loss["log_prob"]):
        noise, gradient = set(density["noise"]), density["gradient"]
        weight = gradient.flat[0]
        if not noise or len(np.atleast_1d(gradient)) < MIN_ROWS or not _is_all(gradient, weight):
            continue
        if any(not noise.isdisjoint(each["noise"]) for each in loss["fixed draw"]):
            yield "fixed draw", density["place"], True
        for squash in loss["squash"]:
            if loss["value"] and not noise.isdisjoint(squash["noise"]):
                corrections = with_gradient(loss["correction"])
                yield "no tanh correction", squash["place"], not corrections
                for each in corrections:
                    is_added = each["is_plain"] and _is_all(each["gradient"], weight)
                    yield "tanh correction sign", each["place"], is_added


def _is_all(values: np.ndarray, value: float) -> bool:
    return bool(np.allclose(values, value, rtol=1e-4, atol=0))
