"""Attaching to a library when the script imports it, and not before."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

# A call that has not been made yet. `call()` makes it, with `call.args` and `call.keywords`.
Call = functools.partial


def intercept(module: Any, name: str, interceptor: Callable[[Call], Any]) -> None:
    """Route calls of `function` or `Class.method` through `interceptor(call)`.

    The replacement has the original's name, docstring and signature, and is a real function,
    because Ray offers only those as an actor's methods. A name that this release of the library
    lacks is skipped.
    """
    holder, _, attribute = name.rpartition(".")
    owner = getattr(module, holder, None) if holder else module
    original = getattr(owner, attribute, None)
    if original is None:
        return

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return interceptor(Call(original, *args, **kwargs))

    # A second patch, through a re-export, would leave two functions of one name to pickle.
    if getattr(original, "__code__", None) is patched.__code__:  # type: ignore[attr-defined]
        return
    if isinstance(original, types.FunctionType):
        copy_signature(original, patched)
    setattr(owner, attribute, patched)


def copy_signature(source: Callable[..., Any], target: Any) -> None:
    """Give `target` the signature of `source`, even for `getfullargspec`, which ignores `wraps`."""
    import inspect  # Here, since it takes longer to import than Python takes to start.

    target.__signature__ = inspect.signature(source)


class ImportHooks:
    """An entry for `sys.meta_path` that finds nothing itself, but acts once a module has run."""

    def __init__(self, noting_failure: Callable[[str], AbstractContextManager[None]]) -> None:
        """`noting_failure(task)` must keep what an action raises from reaching the script."""
        self._noting_failure = noting_failure
        self._actions: dict[str, list[Callable[[Any], None]]] = {}

    def after_import(self, name: str, action: Callable[[Any], None]) -> None:
        """Call `action(module)` when the module has been imported, which may be now."""

        def guarded(module: Any) -> None:
            with self._noting_failure(f"watch {name}"):
                action(module)

        if name in sys.modules:
            guarded(sys.modules[name])
        else:
            self._actions.setdefault(name, []).append(guarded)

    def intercept(self, module: str, name: str, interceptor: Callable[[Call], Any]) -> None:
        """Apply the function `intercept` to a module when it has been imported."""
        self.after_import(module, functools.partial(intercept, name=name, interceptor=interceptor))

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
    """Loads a module with its real loader, and then runs the actions on it."""

    def __init__(self, real: Any, actions: list[Callable[[Any], None]]) -> None:
        self._real = real
        self._actions = actions

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._real
        self._real.exec_module(module)
        for action in self._actions:
            action(module)
