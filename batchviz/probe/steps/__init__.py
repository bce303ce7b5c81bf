"""Checking each step of an environment, to save a bad one with the steps that led up to it."""

from __future__ import annotations

from typing import Any

from ..recorder import Recorder
from ..snapshots import class_names
from .multi_agent import MultiAgentStepLog
from .single import StepCounter, StepLog, unwrapped
from .vector import VectorStepLog, env_count

__all__ = ["StepCounter", "StepLog", "env_count", "step_log", "unwrapped"]


def step_log(env: Any, recorder: Recorder) -> StepLog:
    """Return a new log of the kind that suits `env`."""
    inner = unwrapped(env)
    if "MultiAgentEnv" in class_names(type(inner)) or hasattr(inner, "possible_agents"):
        return MultiAgentStepLog(recorder)
    if env_count(env):
        return VectorStepLog(recorder)
    return StepLog(recorder)
