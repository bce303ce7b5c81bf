"""Summing up the facts on single weights as facts on whole networks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Weight = Mapping[str, Any]

# A network is the largest module whose weights agree on these.
_SHARED = ("optimizer", "is_frozen", "had_gradient")


def training_facts(training: Mapping[str, Any]) -> dict[str, Any]:
    """Return what `Auditor._training` gave, with `networks` in place of `weights`."""
    weights = training["weights"]
    trained = {weight["first_values"] for weight in weights if weight["had_gradient"]} - {None}
    networks = [
        {
            "name": name,
            **{key: own[0][key] for key in _SHARED},
            "has_changed": any(weight["has_changed"] for weight in own),
            "has_matrix": any(weight["first_values"] is not None for weight in own),
            "is_called": any(weight["is_called"] for weight in own),
            "is_nearest_loss": any(weight["is_nearest_loss"] for weight in own),
            # A target network starts as a copy of one that is trained.
            "is_copy": any(weight["first_values"] in trained for weight in own),
        }
        for name, own in _networks(weights, depth=1)
    ]
    return {**{key: training[key] for key in training if key != "weights"}, "networks": networks}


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
