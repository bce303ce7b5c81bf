"""Trains with Stable-Baselines3 and prints a digest of the weights: SCENARIO [TARGET]."""

import hashlib
import sys

import torch
from envs import Market
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

SMALL = {"policy_kwargs": {"net_arch": [8]}, "seed": 0, "device": "cpu"}


def ppo(env):
    return PPO("MlpPolicy", env, n_steps=128, batch_size=64, n_epochs=2, **SMALL)


def model_for(scenario, target):
    if scenario == "sac":
        return SAC("MlpPolicy", "Pendulum-v1", buffer_size=1000, learning_starts=500, **SMALL)
    if scenario == "normalised":
        return ppo(VecNormalize(make_vec_env("Pendulum-v1", 2)))
    if scenario == "wrapper":
        from batchviz.capture.gymnasium import WatchSteps

        return ppo(WatchSteps(Market(), target))
    if scenario == "lone-row":
        from sb3_contrib import RecurrentPPO

        return RecurrentPPO("MlpLstmPolicy", "CartPole-v1", n_steps=17, batch_size=8, **SMALL)
    if scenario == "subprocess":
        return ppo(SubprocVecEnv([Market, Market]))
    model = ppo(make_vec_env("CartPole-v1", 2))
    if scenario == "crash":
        model.policy.evaluate_actions = lambda *args: 1 / 0
    return model


def main(scenario, target=None):
    torch.set_num_threads(1)
    callback = None
    if target:
        from batchviz.capture.sb3 import BatchCallback

        callback = BatchCallback(target)
    model = model_for(scenario, target).learn(512, callback)
    weights = b"".join(weight.detach().numpy().tobytes() for weight in model.policy.parameters())
    print("weights", hashlib.sha256(weights).hexdigest())


if __name__ == "__main__":
    main(*sys.argv[1:])
