"""Summing up the facts on single weights as facts on whole networks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from batchviz.probe.audit.places import is_library

Weight = Mapping[str, Any]

# A network is the largest module whose weights agree on these.
_SHARED = ("optimizer", "is_frozen", "had_gradient", "is_left_behind")
# A fit of a target's update is exact if it misses by less than this share of the largest weight.
_ROUNDING = 1e-6
# Fewer samples could not tell a copy after every step from one after every few.
_FEWEST_STEPS = 8


def training_facts(training: Mapping[str, Any]) -> dict[str, Any]:
    """Return what `Auditor._training` gave, with `networks` in place of `weights`."""
    weights = [
        {**each, "is_left_behind": each["optimizer"] is None and not each["has_changed"]}
        for each in training["weights"]
    ]
    trained = {weight["first_values"] for weight in weights if weight["had_gradient"]} - {None}
    networks = [
        {
            "name": name,
            **{key: own[0][key] for key in _SHARED},
            "has_changed": any(weight["has_changed"] for weight in own),
            "has_matrix": any(weight["first_values"] is not None for weight in own),
            "is_called": any(weight["is_called"] for weight in own),
            "is_nearest_loss": any(weight["is_nearest_loss"] for weight in own),
            "is_unregistered": any(weight["is_unregistered"] for weight in own),
            # A target network starts as a copy of one that is trained.
            "is_copy": any(weight["first_values"] in trained for weight in own),
            "shares": next(filter(None, (_shares(weight["samples"]) for weight in own)), None),
        }
        for name, own in _networks(weights, depth=1)
    ]
    facts = {key: training[key] for key in training if key != "weights"}
    is_of_library = all(is_library(each["place"][0]) for each in training["optimizers"])
    return {**facts, "networks": networks, "is_of_library": is_of_library}


def _shares(samples: Sequence[Any]) -> tuple[float, float, bool] | None:
    """Return how a copy is updated, if always alike: the shares that it takes of itself and of
    its original, and whether that is after every step.

    Args:
        samples: (steps, 2, numbers) of the two, before each step of the original's optimizer.
    """
    if len(samples) < _FEWEST_STEPS:
        return None
    copy, original = np.array(samples).swapaxes(0, 1)
    moves = np.flatnonzero((copy[1:] != copy[:-1]).any(axis=1))
    before = np.stack([copy[moves].ravel(), original[moves + 1].ravel()], axis=1)
    after = copy[moves + 1].ravel()
    if len(moves) < 2 or not np.isfinite(before).all() or (before[:, 0] == before[:, 1]).all():
        return None
    shares = np.linalg.lstsq(before, after, rcond=None)[0]
    if not np.abs(before @ shares - after).max() <= _ROUNDING * np.abs(after).max():
        return None
    return float(shares[0]), float(shares[1]), len(moves) == len(copy) - 1


def _networks(weights: Sequence[Weight], depth: int) -> Iterator[tuple[str, list[Weight]]]:
    """Yield the name and weights of each largest module in which all weights fare alike."""
    modules: dict[str, list[Weight]] = {}
    for weight in weights:
        modules.setdefault(".".join(weight["name"].split(".")[:depth]), []).append(weight)
    for name, own in modules.items():
        if len({tuple(weight[key] for key in _SHARED) for weight in own}) == 1:
            yield _common_module(own), own
        else:
            yield from _networks([weight for weight in own if weight["name"] != name], depth + 1)


def _common_module(weights: Sequence[Weight]) -> str:
    """Return the name of the smallest module that holds all of these."""
    common = []
    for parts in zip(*(weight["name"].split(".") for weight in weights), strict=False):
        if len(set(parts)) > 1:
            break
        common.append(parts[0])
    return ".".join(common)
