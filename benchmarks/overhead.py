"""What capture costs, beside the same work without it. Needs the RL libraries.

Times are CPU time, which a busy machine disturbs least. Each is the best of several rounds that
alternate between the two variants.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium

from benchmarks.timing import BATCHVIZ, heading, row, spelled

STEPS = 20_000
PPO_STEPS = 4096


def cpu_seconds(work: Callable[..., object], *args: Any) -> float:
    """Time some work, with that of any threads that it starts."""
    start = time.process_time()
    work(*args)
    return time.process_time() - start


def compare(title: str, measure: Callable[[bool], float], rounds: int) -> None:
    """Print the best time without capture and with it."""
    times = [(measure(False), measure(True)) for _ in range(rounds)]
    bare, captured = map(min, zip(*times, strict=True))
    row(title, spelled(bare), spelled(captured), f"{captured / bare - 1:+.1%}")


def play(env: gymnasium.Env) -> None:
    """Step with no policy, so that there is nothing but the environment to hide a cost behind."""
    env.reset(seed=0)
    for step in range(STEPS):
        if any(env.step(step % 2)[2:4]):
            env.reset()


def steps(folder: str) -> None:
    """`WatchSteps` on CartPole."""
    from batchviz.capture.gymnasium import WatchSteps

    def measure(capture: bool) -> float:
        env = gymnasium.make("CartPole-v1")
        return cpu_seconds(play, WatchSteps(env, folder) if capture else env)

    compare(f"{STEPS:,} CartPole steps, WatchSteps", measure, rounds=15)


def sb3(folder: str) -> None:
    """The callback on PPO with its default settings."""
    from stable_baselines3 import PPO

    from batchviz.capture.sb3 import BatchCallback

    def measure(capture: bool) -> float:
        model = PPO("MlpPolicy", "CartPole-v1", seed=0, device="cpu")
        return cpu_seconds(model.learn, PPO_STEPS, BatchCallback(folder) if capture else None)

    compare(f"SB3 PPO, {PPO_STEPS:,} steps, BatchCallback", measure, rounds=5)


def rllib(folder: str) -> None:
    """The callback on PPO with an LSTM, sampling and learning in this process."""
    import ray
    from ray.rllib.algorithms.ppo import PPOConfig

    from batchviz.capture.rllib import BatchCallback

    ray.init("local", num_cpus=1, include_dashboard=False)
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
    config.training(train_batch_size=1000, num_epochs=4).debugging(seed=0)
    config.rl_module(model_config={"use_lstm": True, "max_seq_len": 20})
    configs = [config, config.copy().callbacks(BatchCallback(folder))]

    # Built anew for each round, so that both variants play the same episodes.
    def measure(capture: bool) -> float:
        return cpu_seconds(configs[capture].build_algo().train)

    compare("RLlib PPO with an LSTM, 1,000 steps, BatchCallback", measure, rounds=5)
    ray.shutdown()


def run(folder: str) -> None:
    """`batchviz run`: the script's own work, and then all processes from start to exit."""
    supervised = [*BATCHVIZ, "run", "--workspace", folder]
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}

    def inside(capture: bool, work: str) -> float:
        command = [*(supervised if capture else [sys.executable]), __file__, work]
        return float(subprocess.run(command, env=env, capture_output=True, check=True).stdout)

    def in_all(capture: bool) -> float:
        start = sum(os.times()[2:4])
        inside(capture, "ppo")
        return sum(os.times()[2:4]) - start

    compare(f"{STEPS:,} CartPole steps, batchviz run", lambda on: inside(on, "steps"), rounds=3)
    compare(f"SB3 PPO, {PPO_STEPS:,} steps, batchviz run", lambda on: inside(on, "ppo"), rounds=3)
    compare("The same with start-up and the supervisor", in_all, rounds=3)


def child(work: str) -> float:
    """The script that `run` times."""
    if work == "steps":
        return min(cpu_seconds(play, gymnasium.make("CartPole-v1")) for _ in range(5))
    from stable_baselines3 import PPO

    return cpu_seconds(PPO("MlpPolicy", "CartPole-v1", seed=0, device="cpu").learn, PPO_STEPS)


def main(folder: Path) -> None:
    """Print the table."""
    os.environ.update(OMP_NUM_THREADS="1", RAY_USAGE_STATS_ENABLED="0")
    heading("Work and hook", "CPU time without", "With", "Overhead")
    for part in (steps, sb3, rllib, run):
        part(str(folder / "captures"))


if __name__ == "__main__":
    print(child(sys.argv[1]))
