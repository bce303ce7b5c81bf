"""Streaming each rollout of rsl_rl, with the rule that will cut it."""

from __future__ import annotations

import functools
import os
from typing import Any

from batchviz.probe import Recorder
from batchviz.probe.trainers import rsl_rl_settings


def record_rollouts(
    runner: Any, target: str | os.PathLike[str] | None = None, **options: Any
) -> Recorder:
    """Have a runner's algorithm record its storage before each update. Return the recorder.

    Args:
        runner: An `OnPolicyRunner`.
        target: A folder, or the link that the app prints. By default, your workspace.
        **options: What `Recorder` takes besides: `run`, `every`, and settings.
    """
    recorder, algorithm = Recorder(target, **options), runner.alg
    update, steps = algorithm.update, 0

    @functools.wraps(update)
    def recording_update(*args: Any, **kwargs: Any) -> Any:
        nonlocal steps
        with recorder.suppress_errors():
            storage = algorithm.storage
            steps += storage.num_envs * storage.num_transitions_per_env
            settings = {**rsl_rl_settings(algorithm), **recorder.settings}
            recorder.record(storage, step=steps, **settings)
        return update(*args, **kwargs)

    algorithm.update = recording_update
    return recorder
