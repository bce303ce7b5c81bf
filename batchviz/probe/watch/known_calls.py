"""Reading the batch, with its rule and size, from the calls of RLlib, SB3, rsl_rl and TRL.

Each reader names the local variables of one function, as they are in Ray 1.3 to 2.61 and
Stable-Baselines3 2.9. `tests/peers/test_run.py` runs them against those libraries.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..labels import Part
from ..snapshots import class_names
from ..trainers import (
    Settings,
    learner_settings,
    policy_settings,
    rllib_rule,
    rsl_rl_settings,
    sb3_newest_rows,
    sb3_rollout,
)
from . import trl
from .found import FoundBatch, Rank

# A replay buffer may take gigabytes. A fault that has just caused a crash is in its newest steps.
REPLAY_STEPS = 10_000

Variables = Any  # A frame's variables, by name.


def batch_of_known_call(frame: FrameType, variables: Variables) -> FoundBatch | None:
    """Return the batch of a frame whose function is in `_READERS`, or else None."""
    owners = class_names(type(variables.get("self"))) | {""}
    for owner, function, read in _READERS:
        if function == frame.f_code.co_name and owner in owners:
            # The call may have failed before it set the variables that `read` looks for.
            with contextlib.suppress(Exception):
                return read(variables, frame)
    return None


def _timeslices(variables: Variables, frame: FrameType) -> FoundBatch:
    if not frame.f_globals["__name__"].startswith("ray."):
        raise LookupError("an override, which no rule describes")
    # Before the call took `num_slices`, it went through `_get_slice_indices`.
    if "num_slices" not in variables:
        rule = rllib_rule("legacy_timeslices", variables["k"])
    elif variables["size"] is None:
        rule = rllib_rule("timeslices", None, num_slices=variables["num_slices"])
    else:
        rule = rllib_rule("timeslices", variables["size"])
    return FoundBatch(Rank.SLICER, variables["self"], Part.BATCH, rule)


def _minibatches(variables: Variables, frame: FrameType) -> FoundBatch:
    rule = rllib_rule("sgd_minibatches", variables["sgd_minibatch_size"])
    return FoundBatch(Rank.SLICER, variables["samples"], Part.BATCH, rule)


def _minibatch_sgd(variables: Variables, frame: FrameType) -> FoundBatch:
    rule = rllib_rule("sgd_minibatches", variables["sgd_minibatch_size"])
    policies = variables["policies"].items()
    settings = {"policies": {name: policy_settings(policy, rule) for name, policy in policies}}
    return FoundBatch(Rank.TRAINER, variables["samples"], Part.BATCH, settings)


def _loading(variables: Variables, frame: FrameType) -> FoundBatch:
    policy = variables["self"]
    return FoundBatch(Rank.TRAINER, variables["batch"], Part.BATCH, _loaded_settings(policy))


def _loaded(variables: Variables, frame: FrameType) -> FoundBatch:
    policy = variables["self"]
    # On several devices there is no one loaded batch. The caller's variables have the whole.
    (batch,) = policy._loaded_batches[variables["buffer_index"]]
    return FoundBatch(Rank.TRAINER, batch, Part.BATCH, _loaded_settings(policy))


def _loaded_settings(policy: Any) -> Settings:
    sizes = map(policy.config.get, ("minibatch_size", "sgd_minibatch_size", "train_batch_size"))
    size = next(size for size in sizes if isinstance(size, int) and size > 0)
    return policy_settings(policy, rllib_rule("loaded_batch", size))


def _learner(variables: Variables, frame: FrameType) -> FoundBatch:
    # `batch` is often None here. The whole batch is in the iterator that makes the minibatches.
    batch = variables["batch_iter"]._batch if "batch_iter" in variables else variables["batch"]
    return FoundBatch(
        Rank.TRAINER, batch, Part.BATCH, learner_settings(variables["self"], batch, variables)
    )


def _sb3_train(variables: Variables, frame: FrameType) -> FoundBatch:
    buffer, settings = sb3_rollout(variables["self"])
    return FoundBatch(Rank.TRAINER, buffer, Part.BATCH, settings)


def _sb3_collect(variables: Variables, frame: FrameType) -> FoundBatch:
    buffer, _ = sb3_rollout(variables["self"])
    return FoundBatch(Rank.TRAINER, buffer if buffer["attrs"]["pos"] else None, Part.UNFINISHED, {})


def _sb3_replay(variables: Variables, frame: FrameType) -> FoundBatch:
    model = variables["self"]
    rows = sb3_newest_rows(model, max(1, REPLAY_STEPS // model.n_envs))
    return FoundBatch(Rank.TRAINER, rows if rows["attrs"]["pos"] else None, Part.UNFINISHED, {})


def _rsl_rl_update(variables: Variables, frame: FrameType) -> FoundBatch:
    algorithm = variables["self"]
    return FoundBatch(Rank.SLICER, algorithm.storage, Part.BATCH, rsl_rl_settings(algorithm))


def _rsl_rl_learn(variables: Variables, frame: FrameType) -> FoundBatch:
    # Weights that an update made NaN raise at the next step, before that rollout is overwritten.
    algorithm = variables["self"].alg
    if algorithm.storage.step:
        return FoundBatch(Rank.TRAINER, algorithm.storage, Part.UNFINISHED, {})
    if "loss_dict" not in variables:
        raise LookupError("there has been no rollout yet")
    return FoundBatch(Rank.TRAINER, algorithm.storage, Part.BATCH, rsl_rl_settings(algorithm))


# The class of `self` (none for a function), the function's name, and how to read its frame.
_READERS: list[tuple[str, str, Callable[[Variables, FrameType], FoundBatch]]] = [
    ("SampleBatch", "timeslices", _timeslices),
    ("", "minibatches", _minibatches),
    ("", "do_minibatch_sgd", _minibatch_sgd),
    ("Policy", "load_batch_into_buffer", _loading),
    ("Policy", "learn_on_loaded_batch", _loaded),
    ("Learner", "update", _learner),
    ("Learner", "_create_iterator_if_necessary", _learner),
    ("Learner", "_update_from_batch_or_episodes", _learner),
    ("OnPolicyAlgorithm", "train", _sb3_train),
    ("OnPolicyAlgorithm", "collect_rollouts", _sb3_collect),
    ("OffPolicyAlgorithm", "learn", _sb3_replay),
    ("PPO", "update", _rsl_rl_update),
    ("OnPolicyRunner", "learn", _rsl_rl_learn),
    ("GRPOTrainer", "compute_loss", trl.batch_in_training),
    ("GRPOTrainer", "_generate_and_score_completions", trl.batch_in_the_making),
    ("Accelerator", "backward", trl.batch_in_training),
    ("RLOOTrainer", "compute_loss", trl.batch_in_training),
    ("RLOOTrainer", "_generate_and_score_completions", trl.batch_in_the_making),
]
