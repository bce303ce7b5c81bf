"""Saving the rollouts of rsl_rl, whose envs are its own kind and so have no log to audit by."""

from __future__ import annotations

import itertools
from typing import Any

from ..labels import Event, Part
from ..trainers import rsl_rl_settings
from .patching import Call, ImportHooks
from .watcher import Watcher


def attach(hooks: ImportHooks, watcher: Watcher) -> None:
    """Save the storage before updates 1, 2, 4, 8 and so on, with the rule that will cut it."""
    numbers = itertools.count(1)

    def update(call: Call) -> Any:
        number = next(numbers)
        if bin(number).count("1") == 1:
            with watcher.noting_failure("save a rollout of rsl_rl"):
                algorithm = call.args[0]
                storage, settings = algorithm.storage, rsl_rl_settings(algorithm)
                step = number * storage.num_envs * storage.num_transitions_per_env
                watcher.recorder.save(storage, Part.BATCH, Event.RECORD, settings, step=step)
        return call()

    hooks.intercept("rsl_rl.algorithms.ppo", "PPO.update", update)
