"""Attaching to a library when the script imports it, and not before."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from ..delivery import say

Call = functools.partial


def around(module: Any, name: str, advice: Callable[[Call], Any]) -> None:
    """Route calls of `function` or `Class.method` through `advice(call)`.

    `call()` runs the original, with `call.args` and `call.keywords`. A name that this release
    of the library lacks is skipped.
    """
    holder, _, attribute = name.rpartition(".")
    owner = getattr(module, holder, None) if holder else module
    original = getattr(owner, attribute, None)
    # A second patch, through a re-export, would leave two functions of one name to pickle.
    if original is None or hasattr(original, "_batchviz"):
        return

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return advice(functools.partial(original, *args, **kwargs))

    patched._batchviz = True  # type: ignore[attr-defined]
    setattr(owner, attribute, patched)


class ImportHooks:
    """An entry for `sys.meta_path` that finds nothing itself, but acts once a module has run."""

    def __init__(self) -> None:
        self._actions: dict[str, list[Callable[[Any], None]]] = {}

    def after_import(self, name: str, action: Callable[[Any], None]) -> None:
        """Call `action(module)` when the module has been imported, which may be now."""
        if name in sys.modules:
            action(sys.modules[name])
        else:
            self._actions.setdefault(name, []).append(action)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Return what the other finders find, with a loader that runs the actions."""
        if name not in self._actions:
            return None
        others = [f for f in sys.meta_path if f is not self and hasattr(f, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self._actions[name])  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, real: Any, actions: list[Callable[[Any], None]]) -> None:
        self._real = real
        self._actions = actions

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._real
        self._real.exec_module(module)
        for action in self._actions:
            try:
                action(module)
            except Exception as error:
                say(f"cannot watch {module.__name__}: {error!r}")
