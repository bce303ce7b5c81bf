"""Watching every environment that a script makes, however it makes it.

Methods are replaced on classes, never on instances, so copying an environment works as ever.
A class gets its own methods back once none of its instances is of interest.
"""

from __future__ import annotations

import _thread
import contextlib
import copy
import functools
import types
import weakref
from collections.abc import Callable
from typing import Any

from ..steps import unwrapped
from .env_calls import WatchedEnv, watched_env
from .patching import Call, copy_signature
from .watcher import Watcher

# The wrappers of Stable-Baselines3 never call `step` of what they wrap, but its two halves.
# `last` is how PettingZoo's turn-based environments give an agent its results.
_METHODS = ("reset", "step", "step_async", "step_wait", "last")
_FUNCTION_ATTRIBUTES = ("__code__", "__defaults__", "__kwdefaults__", "__globals__", "__closure__")


class EnvWatch:
    """Puts a `_WatchedMethod` on each environment's class, and keeps a `WatchedEnv` for each.

    Attributes:
        envs: By the id of a live environment, what is known of it.
        ignored: The ids of those whose calls are of no interest, such as inner library wrappers.
        thread: Has `inside`, the innermost environment whose call this thread is in.
    """

    def __init__(self, watcher: Watcher) -> None:
        self.envs: dict[int, WatchedEnv] = {}
        self.ignored: set[int] = set()
        self.thread = _Thread()
        self.watcher = watcher
        self._classes: weakref.WeakSet[type] = weakref.WeakSet()
        # By id, the class of each live environment that is not ignored, called yet or not.
        self._wanted: dict[int, type] = {}

    def watch_subclasses(self, module: Any, base: str) -> None:
        """Watch each subclass of `module.base` from when it is first instantiated."""
        parent = getattr(module, base)
        parent.__new__ = _WatchingNew(self, parent)

    def watch_class(self, cls: type) -> None:
        """Replace each of `_METHODS` on whichever class `cls` takes it from."""
        self._classes.add(cls)
        for name in _METHODS:
            owner = _owner(cls, name)
            method = vars(owner).get(name)
            if isinstance(method, types.FunctionType):
                setattr(owner, name, _WatchedMethod(self, method, name))

    def after_class_unpickled(self, call: Call) -> Any:
        """Watch a class again: each time cloudpickle delivers one, it resets the methods."""
        result, cls = call(), call.args[0]
        if any(cls in watched.__mro__ for watched in self._classes):
            self.watch_class(cls)
        return result

    def expect(self, env: Any) -> None:
        """Keep a new environment's class watched, until it is gone or ignored."""
        if id(env) not in self._wanted:
            self._wanted[id(env)] = type(env)
            weakref.finalize(env, self._forget, id(env)).atexit = False

    def ignore(self, env: Any) -> None:
        """Watch an environment no more, and take out the methods that only its like have used."""
        self.ignored.add(id(env))
        self._wanted.pop(id(env), None)
        needed = {base for cls in set(self._wanted.copy().values()) for base in cls.__mro__}
        for owner in set(type(env).__mro__) - needed:
            for name in _METHODS:
                if isinstance(vars(owner).get(name), _WatchedMethod):
                    setattr(owner, name, getattr(owner, name))

    def add(self, env: Any) -> WatchedEnv | None:
        """Begin to watch an environment. Return None if that fails, and ignore it from then on."""
        self.ignored.add(id(env))
        with self.watcher.noting_failure(f"watch {type(env).__name__}"):
            self.expect(env)
            inner = unwrapped(env)
            # A wrapper's steps are counted on the environment inside it, if that is watched.
            is_counted = inner is env or self._classes.isdisjoint(type(inner).__mro__)
            self.envs[id(env)] = watched_env(env, self.watcher, is_counted)
            self.ignored.remove(id(env))
        return self.envs.get(id(env))

    def _forget(self, key: int) -> None:
        self.envs.pop(key, None)
        self._wanted.pop(key, None)
        self.ignored.discard(key)


def _owner(cls: type, name: str) -> type:
    """Return the class from which `cls` takes an attribute, or `object` if it has none."""
    return next((base for base in cls.__mro__ if name in vars(base)), object)


class _Thread(_thread._local):
    inside: WatchedEnv | None = None


class _WatchingNew:
    """Stands in for `__new__` of a base class, to watch each subclass that is instantiated.

    It is a descriptor because `inspect.signature(cls)` may read `cls.__new__`, and must find
    there the signature that `cls` would have had.
    """

    def __init__(self, watch: EnvWatch, parent: type) -> None:
        self._watch = watch
        self._parent = parent

    def __get__(self, instance: Any, owner: Any) -> Callable[..., Any]:
        def new(cls: Any, *args: Any, **kwargs: Any) -> Any:
            env = make(cls, *args, **kwargs)
            with self._watch.watcher.noting_failure(f"watch {cls.__name__}"):
                self._watch.expect(env)
                self._watch.watch_class(cls)
            return env

        def make(cls: Any, *args: Any, **kwargs: Any) -> Any:
            if inherited is not object.__new__:
                return inherited(cls, *args, **kwargs)
            # `object` makes this check only for a class that has no `__new__`.
            first_new = next(base for base in cls.__mro__ if "__new__" in vars(base))
            is_bare = cls.__init__ is object.__init__ and vars(first_new)["__new__"] is self
            if is_bare and (args or kwargs):
                raise TypeError(f"{cls.__name__}() takes no arguments")
            return inherited(cls)

        inherited = super(self._parent, owner).__new__  # type: ignore[arg-type]
        candidates = (inherited, owner.__init__, lambda cls: None)
        with contextlib.suppress(TypeError, ValueError):  # It has no signature to keep.
            copy_signature(next(f for f in candidates if isinstance(f, types.FunctionType)), new)
        return new


class _WatchedMethod:
    """Stands in for one of `_METHODS`, and hands each call to the environment's `WatchedEnv`.

    Read from the class, or pickled, it is the original function. Read from an instance, it has
    the original's attributes, `__code__` among them, so `inspect` describes the original.
    """

    def __init__(self, watch: EnvWatch, method: Callable[..., Any], name: str) -> None:
        functools.update_wrapper(self, method)
        # Copied, since a `__getattr__` would slow down every other attribute.
        for attribute in _FUNCTION_ATTRIBUTES:
            setattr(self, attribute, getattr(method, attribute))
        self._watch = watch
        self._ignored = watch.ignored
        self._method = method
        self._name = name
        # By the id of a live environment, a quicker function that does the same for it.
        self._shortcuts: dict[int, Callable[..., Any]] = {}

    def __reduce__(self) -> Any:
        # A class that goes into a checkpoint must open where there is no batchviz.
        return copy.copy, (self._method,)

    def __get__(self, env: Any, owner: Any = None) -> Any:
        if env is None:
            return self._method
        key = id(env)
        function = self._method if key in self._ignored else self._shortcuts.get(key, self)
        return types.MethodType(function, env)

    def _take_shortcut(self, env: Any, function: Callable[..., Any]) -> None:
        self._shortcuts[id(env)] = function
        weakref.finalize(env, self._shortcuts.pop, id(env), None).atexit = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        env, watch = args[0], self._watch
        watched = watch.envs.get(id(env)) or watch.add(env)
        # The result of `super().step()`, or of a reset inside a step, is not the final one.
        if watched is None or watched.is_running:
            return self._method(*args, **kwargs)
        thread, name = watch.thread, self._name
        outer = thread.inside
        if outer is not watched.outer and not watched.move_inside(outer):
            watch.ignore(env)
            return self._method(*args, **kwargs)
        action = args[1] if len(args) > 1 else next(iter(kwargs.values()), None)
        if watched.is_logged and watched.log.is_on:
            watched.copy_action(name, action)
        saves = watched.recorder.saves
        thread.inside, watched.is_running = watched, True
        try:
            result = self._method(*args, **kwargs)
        finally:
            thread.inside, watched.is_running = outer, False
        watched.after(name, env, action, result, saves)
        if outer and name == "step" and id(env) not in self._shortcuts:
            quick = watched.quick_step(self._method, self)
            if quick:
                self._take_shortcut(env, quick)
        return result
