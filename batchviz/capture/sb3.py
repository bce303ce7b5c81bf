"""A Stable-Baselines3 callback that streams every rollout.

The `_on_*` methods are those that `BaseCallback` asks its subclasses for. The comments describe
Stable-Baselines3 2.9, and tests/peers runs the callback against it.
"""

from __future__ import annotations

import os
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from batchviz.probe import Recorder
from batchviz.probe.trainers import sb3_newest_rows, sb3_rollout


class BatchCallback(BaseCallback):
    """Records each rollout of an on-policy model, or the new rows of an off-policy one.

    Args:
        target: A folder, or the link that the app prints. By default, your workspace.
        min_steps: Off-policy, how many new steps make a capture. Such a model may train after
            every step, and a file for each would cost more than the training.
        **options: What `Recorder` takes besides: `run`, and settings.
    """

    def __init__(
        self, target: str | os.PathLike[str] | None = None, min_steps: int = 1000, **options: Any
    ) -> None:
        super().__init__()
        self.recorder = Recorder(target, **options)
        self._min_steps = min_steps
        self._recorded_steps = 0

    def _on_training_start(self) -> None:
        self._recorded_steps = self.model.num_timesteps

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        # `OnPolicyAlgorithm.collect_rollouts` calls this after it has computed the advantages, and
        # before `RolloutBuffer.get` flattens the buffer in place.
        with self.recorder.suppress_errors():
            if getattr(self.model, "replay_buffer", None) is None:
                buffer, settings = sb3_rollout(self.model)
                settings = {**settings, **self.recorder.settings}
                self.recorder.record(buffer, step=self.model.num_timesteps, **settings)
            else:
                # Half the buffer at most, so that no row is overwritten before it is recorded.
                # `ReplayBuffer.__init__` has divided `buffer_size` by the number of environments.
                half = self.model.replay_buffer.buffer_size * self.model.n_envs // 2
                self._record_new_rows(min(self._min_steps, half))

    def _on_training_end(self) -> None:
        if getattr(self.model, "replay_buffer", None) is not None:
            with self.recorder.suppress_errors():
                self._record_new_rows(1)

    def _record_new_rows(self, min_steps: int) -> None:
        """Record the steps since the last capture, if there are at least `min_steps` of them."""
        steps = self.model.num_timesteps - self._recorded_steps
        if steps >= max(1, min_steps):
            self._recorded_steps = self.model.num_timesteps
            rows = sb3_newest_rows(self.model, steps // self.model.n_envs)
            self.recorder.record(rows, step=self.model.num_timesteps)
