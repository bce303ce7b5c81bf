"""A Gymnasium wrapper that catches a misshapen observation before the trainer dies of it."""

from __future__ import annotations

import os
from typing import Any

import gymnasium

from batchviz.probe import Recorder
from batchviz.probe.steps import step_log


class WatchSteps(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Compares each observation with the declared space, and passes it on unchanged.

    One that does not fit or holds NaN, or a NaN reward, is saved with the steps before it, before
    `step` or `reset` returns.

    Args:
        env: The environment. It may be one of RLlib's multi-agent environments.
        target: A folder, or the link that the app prints. By default, your workspace.
        run: The name that captures are shown under.
    """

    def __init__(
        self, env: Any, target: str | os.PathLike[str] | None = None, run: str | None = None
    ) -> None:
        # The target stays out of `env.spec`, which is logged and saved: a link holds a token.
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)
        self._log = step_log(env, Recorder(target, run))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Reset the environment, and check the first observation."""
        result = self.env.reset(seed=seed, options=options)
        self._log.on_reset(self.env, result)
        return result

    def step(self, action: Any) -> Any:
        """Step the environment, and check the observation."""
        result = self.env.step(action)
        self._log.on_step(self.env, action, result)
        return result
