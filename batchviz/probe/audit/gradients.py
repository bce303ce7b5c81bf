"""The order in which a trainer clears, computes, clips and applies its gradients."""

from __future__ import annotations

from collections import Counter
from typing import Any

from .places import Place, caller
from .weights import has_gradient, weights_of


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


class Leaks:
    """Follows gradients that reach weights by mistake, until they are cleared or applied.

    Only then is it known whether they do harm. The facts of one that does get `is_applied`.
    """

    def __init__(self) -> None:
        self._pending: list[tuple[dict[str, Any], list[Any]]] = []

    def add(self, facts: dict[str, Any], weights: list[Any]) -> None:
        """Note that `backward` is about to give these weights such a gradient."""
        self._pending.append((facts, weights))

    def note_backward(self) -> None:
        """Forget the weights whose gradients have been cleared, in whatever way."""
        for _, weights in self._pending:
            weights[:] = filter(has_gradient, weights)
        self._pending = [each for each in self._pending if each[1]]

    def note_step(self, optimizer: Any) -> None:
        """Note that an optimizer is about to apply its gradients."""
        if self._pending:
            self.note_backward()
            own = set(map(id, weights_of(optimizer)))
            for facts, weights in self._pending:
                if not own.isdisjoint(map(id, weights)):
                    facts["is_applied"] = True
