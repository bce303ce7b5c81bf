"""How target networks follow the networks of which they began as copies."""

from __future__ import annotations

import weakref
from collections.abc import Collection
from typing import Any

# Steps of an optimizer before which a pair is sampled: several periods of a delayed update.
_STEPS = 12
# Numbers that are taken of each weight, and pairs of weights: those of a few networks.
_NUMBERS = 32
_MAX_PAIRS = 24


class Followers:
    """Samples each weight that no optimizer holds, beside the trained one that it equalled."""

    def __init__(self) -> None:
        self._pairs: dict[int, tuple[weakref.ref[Any], weakref.ref[Any]]] = {}
        self._samples: dict[int, list[list[list[float]]]] = {}

    def add(self, copy: Any, trained: Any) -> None:
        """Begin to follow a pair of weights."""
        if id(copy) not in self._samples and len(self._samples) < _MAX_PAIRS:
            self._pairs[id(copy)] = weakref.ref(copy), weakref.ref(trained)
            self._samples[id(copy)] = []

    def note_step(self, stepped: Collection[int]) -> None:
        """Sample the pairs whose trained weight is among these ids, which are about to change."""
        for key, references in list(self._pairs.items()):
            copy, trained = (reference() for reference in references)
            if copy is None or len(self._samples[key]) == _STEPS:
                del self._pairs[key]
            elif id(trained) in stepped:
                self._samples[key].append([sample_of(copy, _NUMBERS), sample_of(trained, _NUMBERS)])

    def samples(self, copy: int) -> list[list[list[float]]]:
        """Return (steps, 2, numbers) of the weight with this id and of its partner, or nothing."""
        return list(self._samples.get(copy, ()))


def sample_of(weight: Any, count: int) -> list[float]:
    """Return at most so many of a weight's numbers, always the same ones."""
    values = weight.detach().reshape(-1)
    return list(values[:: len(values) // count + 1].tolist())
