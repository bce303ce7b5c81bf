"""A Stable-Baselines3 callback that streams every rollout, with the minibatches cut from it.

The `_on_*` methods are those that `BaseCallback` asks its subclasses for. The comments describe
Stable-Baselines3 2.9, and tests/peers runs the callback against it.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from batchviz.probe import Recorder
from batchviz.probe.minibatches import BY_ENV
from batchviz.probe.trainers import sb3_newest_rows, sb3_rollout
from batchviz.probe.training import Training

# The rules that can stand for SB3, and so take the `single_row_ok` that `sb3_rollout` sets. They
# are not asked, since a trainer's machine may lack what `batchviz.slicing` needs.
_RULES_WITH_GUARD = ("fixed", "shuffled", "sb3.rollout", "sb3.recurrent")


class BatchCallback(BaseCallback):
    """Records each rollout of an on-policy model, or the new rows of an off-policy one.

    Args:
        target: A folder, or the link that the app prints. By default, your workspace.
        min_steps: Off-policy, how many new steps make a capture. Such a model may train after
            every step, and a file for each would cost more than the training.
        **options: What `Recorder` takes besides: `run`, `every`, and settings.
    """

    def __init__(
        self, target: str | os.PathLike[str] | None = None, min_steps: int = 1000, **options: Any
    ) -> None:
        super().__init__()
        self.recorder = Recorder(target, **options)
        self._min_steps = min_steps
        self._recorded_steps = 0
        self._latest_losses: dict[str, Any] = {}

    def _on_training_start(self) -> None:
        self._recorded_steps = self.model.num_timesteps

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        self._finish_update()

    def _on_rollout_end(self) -> None:
        # `OnPolicyAlgorithm.collect_rollouts` calls this after it has computed the advantages, and
        # before `RolloutBuffer.get` flattens the buffer in place.
        with self.recorder.suppress_errors():
            if getattr(self.model, "replay_buffer", None) is None:
                self._start_update()
            else:
                # Half the buffer at most, so that no row is overwritten before it is recorded.
                # `ReplayBuffer.__init__` has divided `buffer_size` by the number of environments.
                half = self.model.replay_buffer.buffer_size * self.model.n_envs // 2
                self._record_new_rows(min(self._min_steps, half))

    def _on_training_end(self) -> None:
        self._finish_update()
        if getattr(self.model, "replay_buffer", None) is not None:
            with self.recorder.suppress_errors():
                self._record_new_rows(1)

    def _start_update(self) -> None:
        buffer, settings = sb3_rollout(self.model)
        own = self.recorder.settings
        if own.get("rule", "fixed") not in _RULES_WITH_GUARD:
            settings.pop("params", None)
        training = self.recorder.training_on(
            buffer, self.model.num_timesteps, numbering=BY_ENV, **{**settings, **own}
        )
        if training.is_open:
            _watch_class(type(self.model.rollout_buffer))
            _UPDATES[self.model.rollout_buffer] = _Update(self.model, training)

    def _finish_update(self) -> None:
        with self.recorder.suppress_errors():
            buffer = getattr(self.model, "rollout_buffer", None)
            update = None if buffer is None else _UPDATES.pop(buffer, None)
            losses = self._losses()
            if update:
                update.training.finish(update.was_stopped, losses)

    def _losses(self) -> dict[str, Any]:
        """Return the numbers that the model logged of its last update.

        They are remembered, since the logger forgets them whenever it prints.
        """
        logged = self.model.logger.name_to_value.items()
        losses = {name: value for name, value in logged if name.startswith("train/")}
        self._latest_losses = losses or self._latest_losses
        return self._latest_losses

    def _record_new_rows(self, min_steps: int) -> None:
        """Record the steps since the last capture, if there are at least `min_steps` of them."""
        steps = self.model.num_timesteps - self._recorded_steps
        if steps >= max(1, min_steps):
            self._recorded_steps = self.model.num_timesteps
            rows = sb3_newest_rows(self.model, steps // self.model.n_envs)
            self.recorder.record(rows, step=self.model.num_timesteps, scalars=self._losses())


class _Update:
    """One call of a model's `train`, whose minibatches are being noted.

    Attributes:
        was_stopped: Whether `train` left an epoch before its end.
    """

    def __init__(self, model: Any, training: Training) -> None:
        self.training = training
        self.was_stopped = False
        self._has_minibatches = bool(getattr(model, "batch_size", None))
        self._may_stop_early = getattr(model, "target_kl", None) is not None
        self._epochs = 0

    def epoch(self, buffer: Any, samples: Iterator[Any], batch_size: Any) -> Iterator[Any]:
        """Yield what the buffer's `get` yields, and note the rows of each."""
        if batch_size is None and self._has_minibatches:  # TRPO's one look at the whole rollout.
            yield from samples
            return
        get_samples = functools.partial(self._noting, buffer, self._epochs)
        self._epochs += 1
        try:
            while True:
                buffer._get_samples = get_samples
                try:
                    sample = next(samples, None)
                finally:
                    del buffer._get_samples
                if sample is None:
                    return
                yield sample
        except BaseException:  # `GeneratorExit`, if `train` breaks off or raises.
            self.was_stopped = True
            if not self._may_stop_early:  # Then it raised, and no callback will be called again.
                self.training.finish(early=True)
            raise

    def _noting(self, buffer: Any, epoch: int, rows: Any, *args: Any, **kwargs: Any) -> Any:
        sample = type(buffer)._get_samples(buffer, rows, *args, **kwargs)
        seq_lens = None
        if hasattr(buffer, "seq_start_indices"):  # `RecurrentRolloutBuffer` has just set it.
            seq_lens = np.diff(buffer.seq_start_indices, append=len(rows))
        self.training.add(rows, epoch=epoch, seq_lens=seq_lens)
        return sample


# The update that each rollout buffer is in. Neither the buffer nor the callback holds it, since
# users pickle both.
_UPDATES: WeakKeyDictionary[Any, _Update] = WeakKeyDictionary()
_WATCHED_CLASSES: set[type] = set()


def _watch_class(buffer_class: Any) -> None:
    """Wrap `get` of a class of rollout buffer, once. It is unchanged for a buffer in no update."""
    if buffer_class in _WATCHED_CLASSES:
        return
    _WATCHED_CLASSES.add(buffer_class)
    original = buffer_class.get

    @functools.wraps(original)
    def get(buffer: Any, *args: Any, **kwargs: Any) -> Any:
        samples = original(buffer, *args, **kwargs)
        if type(buffer) is not buffer_class or buffer not in _UPDATES:
            return samples
        batch_size = args[0] if args else kwargs.get("batch_size")
        return _UPDATES[buffer].epoch(buffer, iter(samples), batch_size)

    buffer_class.get = get
