"""Counts false alarms on stock trainers, from their first batch to their last.

`python -m scoreboard.stock FOLDER` trains each job that FOLDER does not hold yet, and checks all.
It needs the libraries of `make test-peers`.
"""

import argparse
import json
import os
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import batchviz

DISCRETE = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "FrozenLake-v1", "Catch-v0")
CONTINUOUS = ("Pendulum-v1", "MountainCarContinuous-v0", "Reach-v0")
JOBS = {
    "sb3.PPO": (*DISCRETE, *CONTINUOUS),
    "sb3.A2C": (*DISCRETE, "Reach-v0"),
    "sb3.DQN": DISCRETE,
    "sb3.SAC": CONTINUOUS,
    "sb3.TD3": CONTINUOUS,
    "sb3.RecurrentPPO": ("CartPole-v1", "FrozenLake-v1", "Catch-v0", "Pendulum-v1", "Reach-v0"),
    "rllib.PPO": ("CartPole-v1", "Acrobot-v1", "Catch-v0", "Pendulum-v1", "Reach-v0"),
    "rllib.DQN": ("CartPole-v1", "MountainCar-v0", "Catch-v0"),
    "rllib.SAC": ("Pendulum-v1", "Reach-v0"),
}
# Small networks and quick learning rates, so that most jobs learn within their seconds.
SB3_OPTIONS: dict[str, dict[str, Any]] = {
    "PPO": {"n_steps": 256, "batch_size": 256, "learning_rate": 2e-3},
    "A2C": {"n_steps": 32, "learning_rate": 2e-3},
    "RecurrentPPO": {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "learning_rate": 2e-3},
    "DQN": {"learning_rate": 2e-3, "target_update_interval": 200, "buffer_size": 20_000},
    "SAC": {"learning_rate": 3e-3, "batch_size": 64, "buffer_size": 20_000},
    "TD3": {"learning_rate": 3e-3, "batch_size": 64, "buffer_size": 20_000},
}


def train_sb3(algorithm: str, env: str, folder: Path, is_over: Callable[[], bool]) -> list[float]:
    """Records a job's batches in `folder`, and returns its episodes' returns."""
    import sb3_contrib
    import stable_baselines3
    from stable_baselines3.common.callbacks import ConvertCallback
    from stable_baselines3.common.env_util import make_vec_env

    from batchviz.capture.sb3 import BatchCallback

    kind = getattr(sb3_contrib if algorithm == "RecurrentPPO" else stable_baselines3, algorithm)
    policy = ("Cnn" if env == "Catch-v0" else "Mlp") + "Lstm" * (algorithm == "RecurrentPPO")
    network: dict[str, Any] = {"net_arch": [64, 64]}
    if algorithm == "RecurrentPPO":
        network["lstm_hidden_size"] = 16
    envs = make_vec_env(env, 4 if "n_steps" in SB3_OPTIONS[algorithm] else 2, seed=0)
    model = kind(f"{policy}Policy", envs, policy_kwargs=network, seed=0, **SB3_OPTIONS[algorithm])
    model.learn(100_000, [BatchCallback(folder), ConvertCallback(lambda *_: not is_over())])
    return list(envs.envs[0].get_episode_rewards())


def train_rllib(algorithm: str, env: str, folder: Path, is_over: Callable[[], bool]) -> list[float]:
    """Records a job's batches in `folder`, and returns each iteration's mean return."""
    # No usage statistics, and no look-up of an outside address.
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    import ray
    from ray.tune.registry import get_trainable_cls

    from batchviz.capture.rllib import BatchCallback

    ray.init(include_dashboard=False, _node_ip_address="127.0.0.1", ignore_reinit_error=True)
    config = get_trainable_cls(algorithm).get_default_config().environment(env)
    network: dict[str, Any] = {"fcnet_hiddens": [64, 64]}
    if env == "Catch-v0":
        config.environment(env_config={"as_floats": True})
        network = {"conv_filters": [[8, 6, 6], [16, 3, 2]]}
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=4).rl_module(model_config=network)
    if algorithm == "PPO":
        config.training(train_batch_size_per_learner=1024, num_epochs=5, lr=2e-3)
    elif algorithm == "SAC":
        config.training(train_batch_size_per_learner=64, actor_lr=3e-3, critic_lr=3e-3)
    else:
        config.training(lr=2e-3)
    trainer = config.callbacks(BatchCallback(folder)).debugging(seed=0).build_algo()
    returns = []
    while not is_over():
        returns.append(trainer.train()["env_runners"].get("episode_return_mean", np.nan))
    trainer.stop()
    return [float(each) for each in returns if np.isfinite(each)]


def train(job: str, env: str, folder: Path, seconds: float) -> None:
    """Trains for so many seconds of CPU time, and saves the returns beside the batches."""
    from scoreboard import quick_envs

    quick_envs.register()
    library, algorithm = job.split(".")
    end = time.process_time() + seconds
    trainer = train_sb3 if library == "sb3" else train_rllib
    returns = trainer(algorithm, env, folder / "batches", lambda: time.process_time() > end)
    (folder / "returns.json").write_text(json.dumps(returns))


def summary(folder: Path) -> str:
    """How many batches a job has, how its returns rose, and its errors and warnings."""
    returns = json.loads((folder / "returns.json").read_text()) or [np.nan]
    tenth = len(returns) // 10 + 1
    results = batchviz.check(folder / "batches").results
    alarms = Counter(f.code for each in results for f in each.findings if f.severity.is_fault)
    rise = f"{np.mean(returns[:tenth]):8.2f} to {np.mean(returns[-tenth:]):8.2f}"
    return f"{len(results):5} batches  return {rise}  {dict(alarms) or 'no alarm'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=20, help="of CPU time for each job")
    parser.add_argument("--only", default="", help="a part of the jobs' names, such as sb3.PPO")
    options = parser.parse_args()
    for job, envs in JOBS.items():
        for env in envs:
            folder = options.folder / f"{job}-{env}"
            if options.only not in folder.name:
                continue
            if not (folder / "returns.json").exists():
                train(job, env, folder, options.seconds)
            print(f"{folder.name:40}{summary(folder)}", flush=True)


if __name__ == "__main__":
    main()
