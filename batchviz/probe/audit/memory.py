"""Whether a recurrent policy's state is set back between episodes, while it acts."""

from __future__ import annotations

from typing import Any

from ..snapshots import class_names
from .places import Place, caller

_RECURRENT = frozenset({"RNNBase", "RNNCellBase"})
# Each look reads a tensor. So many cover a first rollout.
_MAX_CALLS = 4096


class RecurrentStates:
    """Counts the calls of recurrent layers that an env step follows, and those that start anew.

    A state is *initial* if it is None, zeros, or what the first call was given.
    """

    def __init__(self) -> None:
        self._place: Place | None = None
        self._first: float | None = None
        self._calls = self._restarts = self._steps = 0
        self._pending: list[bool] = []

    def note_call(self, module: Any, args: Any) -> None:
        """Note a module's call, with its positional arguments."""
        if self._calls + len(self._pending) > _MAX_CALLS:
            return
        if not class_names(type(module)).isdisjoint(_RECURRENT):
            state = args[1] if len(args) > 1 else None
            state = state[0] if isinstance(state, (tuple, list)) else state
            sizes = [0.0] if state is None else state.detach().abs().sum(-1).reshape(-1).tolist()
            if self._place is None:
                self._place, self._first = caller(), sizes[0]
            self._pending.append(0.0 in sizes or self._first in sizes)

    def note_step(self) -> None:
        """Note an env step, for which the calls since the last one were made."""
        if self._pending:
            self._restarts += bool(self._steps and any(self._pending))
            self._calls += len(self._pending)
            self._steps += 1
            self._pending = []

    def to_facts(self) -> dict[str, Any] | None:
        """Return the layer's `place`, the `steps` that it acted for, and the later `restarts`."""
        facts = {"place": self._place, "steps": self._steps, "restarts": self._restarts}
        return facts if self._steps else None
