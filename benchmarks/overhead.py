"""What capture costs, beside the same work without it. Needs the RL libraries.

A shared machine's speed drifts by more than the cost looked for. So the two variants take many
short turns, and the overhead is the median ratio of neighbouring turns, with its quartiles.
"""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import gymnasium

from benchmarks.timing import BATCHVIZ, heading, row, spelled

STEPS = 2000
PPO_STEPS = 512


def cpu_seconds(work):
    """Times some work, with that of this process's other threads."""
    start = time.process_time()
    work()
    return time.process_time() - start


def compare(title, measure_bare, measure_captured, turns):
    pairs = [(measure_bare(), measure_captured()) for _ in range(turns + 1)][1:]
    low, middle, high = (ratio - 1 for ratio in quantiles(b / a for a, b in pairs))
    bare = spelled(median(a for a, _ in pairs))
    row(title, turns, bare, f"{middle:+.1%}", f"{low:+.0%} to {high:+.0%}")


def playing(wrap=lambda env: env):
    """Steps with no policy, so that there is nothing but the environment to hide a cost behind."""
    env = wrap(gymnasium.make("CartPole-v1"))

    def play():
        env.reset(seed=0)
        for step in range(STEPS):
            if any(env.step(step % 2)[2:4]):
                env.reset()

    return partial(cpu_seconds, play)


def sb3_learning(callback=None):
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", "CartPole-v1", n_steps=PPO_STEPS, seed=0, device="cpu")
    return partial(cpu_seconds, partial(model.learn, PPO_STEPS, callback))


def hooks(folder):
    import ray
    from ray.rllib.algorithms.ppo import PPOConfig

    from batchviz.capture import rllib, sb3
    from batchviz.capture.gymnasium import WatchSteps

    watched = playing(lambda env: WatchSteps(env, folder))
    compare(f"{STEPS:,} CartPole steps, `WatchSteps`", playing(), watched, 200)
    recorded = sb3_learning(sb3.BatchCallback(folder))
    compare(f"SB3 PPO, {PPO_STEPS} steps, `BatchCallback`", sb3_learning(), recorded, 100)

    ray.init("local", num_cpus=1, include_dashboard=False, logging_level="error")
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
    config.training(train_batch_size=256, num_epochs=2).debugging(seed=0)
    config.rl_module(model_config={"use_lstm": True, "max_seq_len": 20})
    configs = config, config.copy().callbacks(rllib.BatchCallback(folder))
    bare, recorded = (partial(cpu_seconds, each.build_algo().train) for each in configs)
    compare("RLlib PPO with an LSTM, 256 steps, `BatchCallback`", bare, recorded, 60)
    ray.shutdown()


def supervised(folder):
    """This file as a script, by itself and under `batchviz run`. A line of input starts a turn."""
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}

    def turn(script, work):
        print(work, file=script.stdin, flush=True)
        return float(script.stdout.readline())

    with ExitStack() as stack:
        scripts = [
            stack.enter_context(subprocess.Popen([*start, __file__], env=env, text=True, **pipes))
            for start in ([sys.executable], [*BATCHVIZ, "run", "--workspace", folder])
        ]
        for title, work, turns in (
            (f"{STEPS:,} CartPole steps", "steps", 200),
            (f"SB3 PPO, {PPO_STEPS} steps", "ppo", 100),
        ):
            compare(f"{title}, `batchviz run`", *(partial(turn, s, work) for s in scripts), turns)


def main(folder):
    import torch

    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    heading("One turn, and the hook", "Turns", "CPU time without", "Overhead", "Quartiles")
    hooks(str(folder / "captures"))
    supervised(str(folder / "captures"))


if __name__ == "__main__":
    works = {"steps": playing(), "ppo": sb3_learning()}
    for line in sys.stdin:
        print(works[line.strip()](), flush=True)
