"""The order in which a trainer clears, computes, clips and applies its gradients."""

from __future__ import annotations

from collections import Counter
from typing import Any

from .places import Place, caller


class Clipping:
    """Counts, by line, the calls that clip gradients, and those that come too early or too late.

    A call is idle if no `backward` came before it since the last step, and no step comes next.
    """

    def __init__(self) -> None:
        self._calls: Counter[Place] = Counter()
        self._idle: Counter[Place] = Counter()
        self._suspects: list[Place] = []
        self._has_gradients = False

    def note_clip(self) -> None:
        """Note a call of `clip_grad_norm_` or `clip_grad_value_`."""
        place = caller()
        self._calls[place] += 1
        if not self._has_gradients and place not in self._suspects:
            self._suspects.append(place)

    def note_backward(self) -> None:
        """Note that gradients are about to be computed."""
        self._has_gradients = True
        while self._suspects:
            self._idle[self._suspects.pop()] += 1

    def note_step(self) -> None:
        """Note that an optimizer is about to apply them."""
        self._has_gradients = False
        self._suspects.clear()

    def to_facts(self) -> list[dict[str, Any]]:
        """Return each line's `place`, its `calls`, and how many were `idle`."""
        calls = self._calls.items()
        return [{"place": at, "calls": count, "idle": self._idle[at]} for at, count in calls]
