"""What the objects of RLlib, SB3 and rsl_rl say about a batch: its rule, sizes, gamma and spaces.

Shared by the callbacks and by `batchviz run`. Nothing here imports those libraries.
"""

from __future__ import annotations

import contextlib
import sys
from typing import Any

from .snapshots import snapshot

Settings = Any  # A dict, with the keys that `Recorder` takes.

_REPLAY_COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
# In 2.9, PPO normalises only `if len(advantages) > 1`, and TRPO normalises the whole rollout.
# RecurrentPPO and MaskablePPO have no such guard, and a subclass's own `train` may have none.
_SAFE_WITH_ONE_ROW = ("stable_baselines3.ppo.ppo.PPO.train", "sb3_contrib.trpo.trpo.TRPO.train")


def rllib_rule(name: str, size: Any, **params: Any) -> Settings:
    """Return the settings for one of RLlib's slicing rules, in the release that is running.

    With no size and no parameters nothing is sliced, so only the version is returned.
    """
    settings = {"rllib_version": sys.modules["ray"].__version__}
    if size is None and not params:
        return settings
    return _without_nones(
        {**settings, "rule": f"rllib.{name}", "size": size, "params": params or None}
    )


def cyclic_rule(batch: Any, size: int | None, **params: Any) -> Settings:
    """Return the settings of Ray 2.61's `MiniBatchCyclicIterator` for one module's batch."""
    if not size:
        return rllib_rule("cyclic", None)
    # Through dict itself, since a SampleBatch notes every access.
    by_sequence = dict.get(batch, "seq_lens") is not None
    return rllib_rule("cyclic", size, by_sequence=by_sequence, **params)


def learner_settings(learner: Any, batch: Any, call: dict[str, Any]) -> Settings:
    """Return the settings of a new-stack train batch, given the arguments of the update."""
    policies = {}
    for name, columns in batch.policy_batches.items():
        module = config = None
        if name in learner.module.keys():  # noqa: SIM118
            module = learner.module[name]
            config = learner.config.get_config_for_module(name)
        epochs = call.get("num_epochs", call.get("num_iters", 1))  # The second up to Ray 2.37.
        policies[name] = {
            **cyclic_rule(columns, call.get("minibatch_size"), num_epochs=epochs),
            **_discounts(getattr(config, "gamma", None), getattr(config, "lambda_", None)),
            **_spaces(module),
        }
    return {"policies": policies}


def policy_settings(policy: Any, rule: Settings) -> Settings:
    """Return the settings of an old-stack policy's train batch."""
    config, spaces = policy.config, _spaces(policy)
    # A flattened or filtered observation is not bound by the space that the policy reports.
    flattened = hasattr(policy.observation_space, "original_space")
    if flattened or config.get("observation_filter", "NoFilter") != "NoFilter":
        spaces.pop("observation_space", None)
    uses_gae = config.get("use_gae") and not config.get("vtrace")
    lambda_ = config.get("lambda_", config.get("lambda")) if uses_gae else None
    return {**rule, **_discounts(config.get("gamma"), lambda_), **spaces}


def sb3_rollout(model: Any) -> tuple[Any, Settings]:
    """Return an on-policy model's rollout buffer, and its settings."""
    buffer = snapshot(model.rollout_buffer, copy=False)
    if model.get_vec_normalize_env() is not None:  # What is stored is not bound by the space.
        del buffer["attrs"]["observation_space"]
    size = getattr(model, "batch_size", None)
    settings = _discounts(model.gamma, model.gae_lambda)
    if size:
        is_recurrent = hasattr(model.rollout_buffer, "hidden_states_pi")
        settings["rule"] = "sb3.recurrent" if is_recurrent else "sb3.rollout"
        settings["size"] = size
        settings["params"] = {"single_row_ok": _tolerates_single_row(model)}
    return buffer, settings


def _tolerates_single_row(model: Any) -> bool:
    """Return whether a minibatch of one row leaves an on-policy model's advantages finite."""
    train = type(model).train
    if f"{train.__module__}.{train.__qualname__}" in _SAFE_WITH_ONE_ROW:
        return True
    return not getattr(model, "normalize_advantage", True)


def sb3_newest_rows(model: Any, count: int) -> Any:
    """Return the last `count` rows of a model's replay buffer, as a buffer of just that size.

    It follows `ReplayBuffer` of Stable-Baselines3 2.9. With `optimize_memory_usage`, that keeps
    each next observation in the following row, so a full buffer has one row that is no step.
    """
    live = model.replay_buffer
    stored = live.pos
    if live.full:
        stored = live.buffer_size - 1 if live.optimize_memory_usage else live.buffer_size
    rows = [row % live.buffer_size for row in range(live.pos - min(count, stored), live.pos)]
    columns = {name: _take(getattr(live, name, None), rows) for name in _REPLAY_COLUMNS}
    if live.optimize_memory_usage:
        following = [(row + 1) % live.buffer_size for row in rows]
        columns["next_observations"] = _take(live.observations, following)
    kept = ("n_envs", "obs_shape", "action_dim", "observation_space", "action_space")
    attrs = {
        **{name: getattr(live, name) for name in kept},
        **_without_nones(columns),
        "buffer_size": len(rows),
        "pos": len(rows),
        "full": False,
        "optimize_memory_usage": False,
    }
    name = "DictReplayBuffer" if isinstance(live.observations, dict) else "ReplayBuffer"
    name = f"stable_baselines3.common.buffers.{name}"
    return {"__object__": name, "items": {}, "attrs": attrs, "args": ()}


def rsl_rl_settings(algorithm: Any) -> Settings:
    """Return the settings of the rollout in the storage of rsl_rl's PPO, from 2.3 to 6.1."""
    networks = (
        getattr(algorithm, name, None) for name in ("actor", "critic", "policy", "actor_critic")
    )
    is_recurrent = any(getattr(network, "is_recurrent", False) for network in networks)
    params = {"num_epochs": algorithm.num_learning_epochs}
    with contextlib.suppress(ImportError):  # Python 3.7, or a checkout that was not installed.
        from importlib import metadata

        params["version"] = metadata.version("rsl-rl-lib")
    return {
        "rule": "rsl_rl.recurrent" if is_recurrent else "rsl_rl.minibatches",
        "num_shards": algorithm.num_mini_batches,
        "params": params,
        **_discounts(algorithm.gamma, algorithm.lam),
    }


def _take(column: Any, rows: list[int]) -> Any:
    if isinstance(column, dict):
        return {key: part[rows] for key, part in column.items()}
    return None if column is None else column[rows]


def _discounts(gamma: Any, lambda_: Any) -> Settings:
    return _without_nones({"gamma": gamma, "lambda_": lambda_})


def _spaces(owner: Any) -> Settings:
    return _without_nones(
        {key: getattr(owner, key, None) for key in ("observation_space", "action_space")}
    )


def _without_nones(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}
