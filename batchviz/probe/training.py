"""Holding a batch back while it is trained on, so that its capture has its minibatches."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .delivery import say
from .minibatches import Minibatches

# An update that hangs never ends, so after this long its batch is written with what there is.
LONGEST_HOLD_SECONDS = 30.0

# Each policy's table of minibatches. The key None is for a batch that has no policies.
Tables = Any


class Training:
    """One batch that is being trained on. `Recorder.training_on` makes it; nothing here raises.

    As a context manager, it writes the capture when the block ends, even by an exception.

    Args:
        write: Writes the batch with its tables of minibatches and any further scalars. None if it
            is not to be recorded.
        numbering: How the trainer numbers rows, as for `Minibatches`.
    """

    def __init__(self, write: Callable[[Tables, Any], None] | None, numbering: str) -> None:
        self._write = write
        self._numbering = numbering
        self._by_policy: dict[str | None, Minibatches] = {}
        self._is_sound = True
        self._lock = threading.Lock()
        self._timer = threading.Timer(LONGEST_HOLD_SECONDS, self.finish, kwargs={"early": True})
        self._timer.daemon = True
        if write:
            self._timer.start()
            atexit.register(self.finish, early=True)

    def __enter__(self) -> Training:
        return self

    def __exit__(self, error_type: Any, *details: Any) -> None:
        self.finish(early=error_type is not None)

    @property
    def is_open(self) -> bool:
        """Whether minibatches are still being noted."""
        return self._write is not None

    def add(self, rows: Any, policy: str | None = None, **details: Any) -> None:
        """Note one minibatch. `Minibatches.add` lists the details, such as `epoch`."""
        with self._lock:
            if not self.is_open or not self._is_sound:
                return
            try:
                if policy not in self._by_policy:
                    self._by_policy[policy] = Minibatches(self._numbering)
                self._by_policy[policy].add(rows, **details)
            except Exception as error:
                self._is_sound = False
                say(f"a minibatch cannot be noted ({error!r}); the batch is recorded without it.")

    def finish(self, early: bool = False, scalars: Mapping[str, Any] | None = None) -> None:
        """Write the capture, unless that is done.

        Args:
            early: Whether the update was cut short, so that rows may be missing from it.
            scalars: Numbers that the update gave, such as its loss, by name.
        """
        with self._lock:
            write, self._write = self._write, None
            self._timer.cancel()
            if write is None:
                return
            atexit.unregister(self.finish)
            for minibatches in self._by_policy.values():
                minibatches.is_complete = self._is_sound and not early
            noted = self._by_policy.items()
            write({name: each.table() for name, each in noted if len(each)}, scalars)


def tables_of(minibatches: Minibatches | Iterable[Any]) -> Tables:
    """Return what `Recorder.record` was given as its minibatches, as `with_tables` takes it."""
    if isinstance(minibatches, Minibatches):
        return {None: minibatches.table()}
    noted = Minibatches()
    for rows in minibatches:
        noted.add(rows)
    return {None: noted.table()}


def with_tables(settings: dict[str, Any], tables: Tables) -> dict[str, Any]:
    """Return the settings with each table of minibatches, under its policy if it has one."""
    settings = dict(settings)
    for policy, table in tables.items():
        if policy is None:
            settings["minibatches"] = table
        else:
            policies = settings["policies"] = dict(settings.get("policies", {}))
            policies[policy] = {**policies.get(policy, {}), "minibatches": table}
    return settings
