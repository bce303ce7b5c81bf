"""An RLlib callback that streams every train batch, with the minibatches that are cut from it.

RLlib shows that batch to no callback, so this one wraps internal methods that receive it. They are
those of Ray 2.61, and tests/peers runs them against it.
"""

from __future__ import annotations

import copy
import functools
import math
import os
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

# From Ray 2.41 on, this is another name for `RLlibCallback`.
from ray.rllib.algorithms.callbacks import DefaultCallbacks
from ray.rllib.policy.sample_batch import MultiAgentBatch

from batchviz.capture.rllib_rows import RowTracker
from batchviz.probe import Recorder
from batchviz.probe.trainers import learner_settings, policy_settings, rllib_rule
from batchviz.probe.training import Training


class BatchCallback(DefaultCallbacks):
    """Records train batches with their minibatches, rule, gamma and spaces, on both API stacks.

    Give `config.callbacks` the class, or an instance to choose a target.

    Args:
        target: A folder, or the link that the app prints. By default, your workspace.
        **options: What `Recorder` takes besides: `run`, `every`, and settings.
    """

    def __init__(self, target: str | os.PathLike[str] | None = None, **options: Any) -> None:
        super().__init__()
        self.recorder = Recorder(target, **options)

    def __call__(self) -> BatchCallback:
        """Return this instance. RLlib expects a class, and calls it to make the callback."""
        return self

    def on_algorithm_init(self, *, algorithm: Any, **kwargs: Any) -> None:
        """Hook into the Learners or, on the old API stack, into the local worker."""
        recorder = copy.copy(self.recorder)
        with recorder.suppress_errors():
            # Outside Tune, `Trainable.trial_id` is "default".
            if algorithm.trial_id != "default":
                recorder.run += f"-{algorithm.trial_id}"
            if getattr(algorithm, "learner_group", None) is not None:
                algorithm.learner_group.foreach_learner(functools.partial(_hook_learner, recorder))
            else:
                _hook_old_stack(recorder, algorithm)


class _Updates:
    """The train batches that are being trained on, and the trackers of their rows."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._trainings: dict[str, Training] = {}
        self._trackers: dict[str, RowTracker] = {}
        self._training_thread: int | None = None

    def start(self, batch: Any, step: Any, settings: dict[str, Any]) -> None:
        """Copy a multi-agent batch, after finishing any earlier batch of its policies."""
        if self._trainings.keys() & batch.policy_batches.keys():
            self.finish()
        self._training_thread = threading.get_ident()
        training = self.recorder.training_on(batch, step, **settings)
        self._trainings.update(dict.fromkeys(batch.policy_batches, training))
        if not batch.policy_batches:
            training.finish()

    def track(self, policy: str, batch: Any, **layout: bool) -> None:
        """Follow the rows of a policy's batch, if that is being recorded and not yet followed."""
        training = self._trainings.get(policy)
        if training and training.is_open and policy not in self._trackers:
            self._trackers[policy] = RowTracker(batch, **layout)

    def note_minibatch(self, *args: Any, **kwargs: Any) -> None:
        """Note what was cut since the last call as one minibatch of each policy."""
        for policy, tracker in self._trackers.items():
            minibatch = tracker.pop_minibatch()
            if minibatch:
                self._trainings[policy].add(policy=policy, **minibatch)

    def finish(self, early: bool = False) -> None:
        """Write the captures. `early` says that the update raised."""
        with self.recorder.suppress_errors():
            while self._trackers:
                self._trackers.popitem()[1].close()
            while self._trainings:
                self._trainings.popitem()[1].finish(early)

    def call_before(self, owner: Any, method: str, hook: Callable[..., None]) -> None:
        """Wrap a method of one object, so that `hook` first gets the caller's frame and arguments.

        An error in the hook counts as a dropped capture, and the method still runs. If the method
        raises, the captures are written.
        """
        original = getattr(owner, method)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            with self.recorder.suppress_errors():
                hook(sys._getframe(1), *args, **kwargs)
            try:
                return original(*args, **kwargs)
            except BaseException:
                self.finish(early=True)
                raise

        setattr(owner, method, wrapper)

    def finish_after(self, owner: Any, method: str) -> None:
        """Wrap a method of one object, so that the captures are written when it ends.

        A call from another thread ends nothing: IMPALA's and APPO's `update` only queues a batch.
        """
        original = getattr(owner, method)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            has_raised = True
            try:
                result = original(*args, **kwargs)
                has_raised = False
                return result
            finally:
                if threading.get_ident() == self._training_thread:
                    self.finish(early=has_raised)

        setattr(owner, method, wrapper)


def _hook_learner(recorder: Recorder, learner: Any, **kwargs: Any) -> None:
    """Record each train batch of a Learner of the new API stack.

    In Ray 2.61 (rllib/core/learner/learner.py), `Learner.update` has the private
    `_set_slicing_by_batch_id(batch, value=True)` called just before it cuts the whole batch, by a
    function that has `minibatch_size` and `num_epochs` among its locals. It then calls `_update`
    for each minibatch, and at last `after_gradient_based_update`. In Ray 2.20 to 2.40, all of
    this happens in `_update_from_batch_or_episodes`.
    """
    updates = _Updates(recorder)

    def on_set_slicing(caller: FrameType, batch: Any, *, value: bool) -> None:
        if not value:
            return
        updates.finish()
        # The caller, or the function that called it, has RLlib's counters.
        call = {**(caller.f_back.f_locals if caller.f_back else {}), **caller.f_locals}
        step = (call.get("timesteps") or {}).get("num_env_steps_sampled_lifetime")
        updates.start(batch, step, learner_settings(learner, batch, call))
        for policy, columns in batch.policy_batches.items():
            updates.track(policy, columns, by_sequence=True)

    with recorder.suppress_errors():
        updates.call_before(learner, "_set_slicing_by_batch_id", on_set_slicing)
        updates.call_before(learner, "_update", updates.note_minibatch)
        for method in ("update", "after_gradient_based_update", "_update_from_batch_or_episodes"):
            if hasattr(learner, method):
                updates.finish_after(learner, method)


def _hook_old_stack(recorder: Recorder, algorithm: Any) -> None:
    """Record each train batch of the old API stack, whichever way it reaches the policies.

    Ray 2.61 has three ways (rllib/execution/train_ops.py and rllib/utils/sgd.py):

    - `multi_gpu_train_one_step` gives each policy its batch in `load_batch_into_buffer`, which
      pads it. On the CPU, `learn_on_loaded_batch` cuts a minibatch for the policy's
      `learn_on_batch`.
    - `train_one_step`, with minibatches, first passes the batch to `get_policies_to_train`. Then
      `do_minibatch_sgd` gives each minibatch to the worker's `learn_on_batch`.
    - Without minibatches, the worker's `learn_on_batch` gets the whole batch.
    """
    updates, config = _Updates(recorder), algorithm.config
    # Older releases, such as 2.20, have only `workers`.
    worker = getattr(algorithm, "env_runner", None) or algorithm.workers.local_worker()
    sizes = (getattr(config, name, None) for name in ("minibatch_size", "sgd_minibatch_size"))
    minibatch_size = next((size for size in sizes if isinstance(size, int) and size > 0), None)
    was_padded: dict[str, bool] = {}

    def start(batch: Any, rule: dict[str, Any]) -> None:
        batch = batch.as_multi_agent()
        policies = {
            name: policy_settings(worker.get_policy(name), rule) for name in batch.policy_batches
        }
        step = algorithm._counters.get("num_env_steps_sampled")
        updates.start(batch, step, {"policies": policies})

    def on_load(name: str, caller: FrameType, batch: Any, *args: Any, **kwargs: Any) -> None:
        # Mirrors `per_device_batch_size` in `multi_gpu_train_one_step`.
        size = (minibatch_size or config.train_batch_size) // math.ceil(config.num_gpus or 1)
        start(MultiAgentBatch({name: batch}, batch.count), rllib_rule("loaded_batch", size))
        was_padded[name] = not batch.zero_padded and dict.get(batch, "seq_lens") is not None

    def on_learn_loaded(name: str, caller: FrameType, *args: Any, **kwargs: Any) -> None:
        if not config.num_gpus and config.framework_str == "torch":
            loaded = worker.get_policy(name)._loaded_batches[0][0]
            updates.track(name, loaded, was_padded=was_padded[name])

    def on_get_policies(caller: FrameType, batch: Any = None) -> None:
        if caller.f_code.co_name == "train_one_step":
            start(batch, rllib_rule("sgd_minibatches", minibatch_size))
            for name, columns in batch.as_multi_agent().policy_batches.items():
                updates.track(name, columns)

    def on_learn(caller: FrameType, samples: Any) -> None:
        if caller.f_code.co_name != "do_minibatch_sgd":
            start(samples, rllib_rule("sgd_minibatches", None))
            updates.finish()

    updates.finish_after(algorithm, "training_step")
    updates.call_before(worker, "get_policies_to_train", on_get_policies)
    updates.call_before(worker, "learn_on_batch", on_learn)
    for name in worker.policy_map.keys():  # noqa: SIM118 (PolicyMap lists stashed policies here)
        policy = worker.get_policy(name)
        updates.call_before(policy, "load_batch_into_buffer", functools.partial(on_load, name))
        updates.call_before(
            policy, "learn_on_loaded_batch", functools.partial(on_learn_loaded, name)
        )
        updates.call_before(policy, "learn_on_batch", updates.note_minibatch)
