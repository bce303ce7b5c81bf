"""What is done with each call of an environment: checking its step, and logging it for audits."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

from ..audit.env_log import Source
from ..audit.places import Place
from ..snapshots import class_names
from ..steps import StepCounter, StepLog, env_count, step_log, unwrapped
from .watcher import Watcher

_LIBRARIES = ("gymnasium", "gym", "stable_baselines3", "ray", "pettingzoo", "supersuit")
_WRAPPERS = frozenset({"Wrapper", "VectorWrapper", "VectorEnvWrapper", "VecEnvWrapper"})
_TRANSFORMS = frozenset({"TransformObservation", "TransformReward"})
# These only stack what single environments return, and those are watched themselves.
_STACKS = frozenset({"SyncVectorEnv", "AsyncVectorEnv", "DummyVecEnv", "SubprocVecEnv"})
_PETTINGZOO = frozenset({"ParallelEnv", "AECEnv"})
_WRAPPER_METHODS = ("step", "step_wait", "observation", "reward", "action")
_STEPS = ("step", "step_wait")


def watched_env(env: Any, watcher: Watcher, is_counted: bool) -> WatchedEnv:
    """Return a new `WatchedEnv` of the kind that suits `env`."""
    names = class_names(type(env)) | class_names(type(unwrapped(env)))
    if "AECEnv" in class_names(type(env)):
        return _WatchedTurns(env, watcher, is_counted)
    if names & {"MultiAgentEnv", "ParallelEnv"} and not env_count(env):
        return _WatchedAgents(env, watcher, is_counted)
    return WatchedEnv(env, watcher, is_counted)


class WatchedEnv:
    """One environment or wrapper. It is an argument of the methods, so that it can be freed.

    Its calls go to the env's log if the trainer makes them, or if it is, or lies just inside, a
    wrapper of the script's own. `after` runs at every step, so it is kept flat. It never raises.

    Attributes:
        outer: The environment from whose call it was last called; None for the trainer.
        is_running: Whether it is inside one of its calls.
        is_logged: Whether its calls go to `log`, while that is on.
    """

    def __init__(self, env: Any, watcher: Watcher, is_counted: bool) -> None:
        self.outer: WatchedEnv | None = None
        self.is_running = False
        self._has_inner = False
        self._watcher = watcher
        self.recorder = watcher.recorder
        self._auditor = watcher.auditor
        self.log = watcher.auditor.log
        self._checks: StepLog | None = None
        self._counter: StepCounter | None = None
        if _needs_checks(env):
            self._checks = step_log(env, watcher.recorder)
        elif class_names(type(env)) & _PETTINGZOO and unwrapped(env) is env:
            self._counter = StepCounter()
        counter = self._checks or self._counter
        if is_counted and counter:
            watcher.count_steps(env, counter)
        place = _place_of_own_wrapper(env)
        name = type(env if place else unwrapped(env)).__name__
        self._source = Source(name, env_count(env) or 1, place)
        self._source.resets_in_next_step = _resets_in_next_step(env)
        self.is_logged = True
        self._is_checked_outside = False
        self._action: Any = None
        self._saves_told = 0

    def move_inside(self, outer: WatchedEnv | None) -> bool:
        """Note who calls it now. Return False if its calls will be of no more interest."""
        self.outer = outer
        if outer:
            outer._has_inner = True
        source = self._source
        source.wrapper = outer._source if outer else None
        self.is_logged = outer is None or bool(source.place or outer._source.place)
        self._is_checked_outside = bool(outer and (outer._checks or outer._is_checked_outside))
        if self._checks:
            self._checks.checks_nan = not self._is_checked_outside
        return bool(self.is_logged or self._checks or self._counter)

    def copy_action(self, method: str, action: Any) -> None:
        """Copy an action before the call, in which the environment may change it in place."""
        if method != "step_wait":
            try:
                self._action = self.log.copy(action)
            except Exception as error:
                self._stop_logging(error)

    def after(self, method: str, env: Any, action: Any, result: Any, saves: int) -> None:
        """Check and log what a call has returned. `saves` is the recorder's count before it."""
        checks = self._checks
        if checks:
            checks.is_muted = self.recorder.saves != saves
            if method == "step":
                checks.on_step(env, action, result)
            else:
                _check_other_call(checks, method, env, action, result)
            self._tell_if_news(checks)
        elif self._counter and method == "step":
            self._counter.steps += 1
        if self.is_logged and self.log.is_on:
            try:
                self._add_to_log(method, env, result)
            except Exception as error:
                self._stop_logging(error)
        if self.outer is None and method in _STEPS:
            auditor = self._auditor
            auditor.steps += 1
            if auditor.steps >= auditor.wake_at:
                auditor.after_step(self._source.envs)

    def quick_step(self, method: Callable[..., Any], usual: Callable[..., Any]) -> Any:
        """Return a `step` that only checks, if that is all that this env needs; or else None.

        The innermost env of a stack of wrappers is such, and most calls of a job are its steps.

        Args:
            method: The env's own `step`.
            usual: What watches any other call of it.
        """
        checks = self._checks
        if checks is None or self.is_logged or self.outer is None or self._has_inner:
            return None

        def step(env: Any, *args: Any, **kwargs: Any) -> Any:
            if kwargs or len(args) != 1 or self.is_running:
                return usual(env, *args, **kwargs)
            self.is_running = True
            try:
                result = method(env, args[0])
            finally:
                self.is_running = False
            if not checks.on_step(env, args[0], result):
                self._tell_if_news(checks)
            return result

        return functools.update_wrapper(step, method)

    def _tell_if_news(self, checks: StepLog) -> None:
        """Write the status after a failure or a capture, as the process may be killed soon."""
        if checks.failure:
            self._watcher.note_failure(checks.failure)
        if self.recorder.saves != self._saves_told:
            self._saves_told = self.recorder.saves
            self._watcher.write_status()

    def _add_to_log(self, method: str, env: Any, result: Any) -> None:
        if method in _STEPS:
            self.log.add_step(self._source, self._action, result)
        elif method == "reset":
            self.log.add_reset(self._source, _observation_of_reset(result))

    def _stop_logging(self, error: Exception) -> None:
        self.is_logged = False
        if not (self._checks and self._checks.failure):
            self._watcher.note_failure(f"cannot log the steps of {self._source.name}: {error!r}")


class _WatchedAgents(WatchedEnv):
    """An environment that takes and returns dicts by agent. Each agent is a source of the log."""

    def __init__(self, env: Any, watcher: Watcher, is_counted: bool) -> None:
        super().__init__(env, watcher, is_counted)
        self._agents: dict[Any, Source] = {}
        # An agent's action and rewards wait here for its next observation.
        self._actions: dict[Any, Any] = {}
        self._rewards: dict[Any, Any] = {}

    def move_inside(self, outer: WatchedEnv | None) -> bool:
        is_wanted = super().move_inside(outer)
        self.is_logged = outer is None
        return is_wanted

    def _add_to_log(self, method: str, env: Any, result: Any) -> None:
        if method == "reset":
            self._actions, self._rewards = {}, {}
            for agent, observation in (_observation_of_reset(result) or {}).items():
                self._add_agent(agent, observation, False, False)
        elif method == "step":
            self._actions.update(self._action or {})
            for agent, reward in result[1].items():
                self._rewards[agent] = self._rewards.get(agent, 0.0) + reward
            terminated, truncated = result[2], result[3] if len(result) == 5 else {}
            for agent, observation in result[0].items():
                self._add_agent(
                    agent, observation, _flag(terminated, agent), _flag(truncated, agent)
                )

    def _add_agent(self, agent: Any, observation: Any, terminated: bool, truncated: bool) -> None:
        """Log an agent's observation: as a step if the agent has acted, and else as a reset."""
        if agent not in self._agents:
            self._agents[agent] = Source(self._source.name, 1)
        source, reward = self._agents[agent], self._rewards.pop(agent, 0.0)
        if agent in self._actions:
            result = (observation, reward, terminated, truncated, None)
            self.log.add_step(source, self._actions.pop(agent), result)
        else:
            self.log.add_reset(source, observation)


class _WatchedTurns(_WatchedAgents):
    """A PettingZoo environment whose agents take turns, and learn their results from `last`."""

    _agent: Any = None

    def _add_to_log(self, method: str, env: Any, result: Any) -> None:
        if method == "reset":
            self._actions, self._agent = {}, None
        elif method == "last" and self._agent is None:
            self._agent = env.agent_selection
            self._rewards[self._agent] = result[1]
            self._add_agent(self._agent, result[0], result[2], result[3])
        elif method == "step":
            if self._agent is not None and self._action is not None:
                self._actions[self._agent] = self._action
            self._agent = None


def _check_other_call(checks: StepLog, method: str, env: Any, action: Any, result: Any) -> None:
    if method == "reset":
        checks.on_reset(env, result)
    elif method == "step_async":
        checks.on_step_async(env, action)
    elif method == "step_wait":
        checks.on_step_wait(env, result)


def _flag(flags: Any, agent: Any) -> bool:
    return bool(flags.get(agent) or flags.get("__all__"))


def _observation_of_reset(result: Any) -> Any:
    """Return the observation of (observation, info), or old gym's bare observation."""
    has_info = type(result) is tuple and len(result) == 2 and isinstance(result[1], (dict, list))
    return result[0] if has_info else result


def _resets_in_next_step(env: Any) -> bool:
    """Return whether a vector env spends a step on each reset, as envpool and Gymnasium 1.x do."""
    inner = unwrapped(env)
    names = class_names(type(inner))
    if "VectorEnv" not in names:
        return "EnvPoolMixin" in names
    mode = getattr(inner, "autoreset_mode", None) or getattr(inner, "metadata", {}).get(
        "autoreset_mode"
    )
    if mode is None:  # Gymnasium 1.0 has no other mode, and earlier ones reset in the same step.
        return getattr(sys.modules.get("gymnasium"), "__version__", "").startswith("1.0")
    return getattr(mode, "value", mode) == "NextStep"


def _is_of_library(cls: type) -> bool:
    return cls.__module__.split(".")[0] in _LIBRARIES


def _needs_checks(env: Any) -> bool:
    """Return False for what only passes on the values of environments that are checked."""
    names = class_names(type(env))
    if names & (_STACKS | _PETTINGZOO) or "Environment" in names:  # envpool's `dm_env` interface.
        return False
    if not _is_of_library(type(env)):
        return True
    if "VecEnvWrapper" in names:
        return False
    if names & _WRAPPERS:
        return bool(names & _TRANSFORMS) or env.observation_space is not env.env.observation_space
    return True


def _place_of_own_wrapper(env: Any) -> Place | None:
    """Return where the script defines what this wrapper does; None if it is no such wrapper."""
    if class_names(type(env)).isdisjoint(_WRAPPERS):
        return None
    for cls in type(env).__mro__:
        for name in _WRAPPER_METHODS:
            method = getattr(cls, name) if name in vars(cls) else None
            if isinstance(method, types.FunctionType) and not _is_of_library(cls):
                return method.__code__.co_filename, method.__code__.co_firstlineno
    return None
