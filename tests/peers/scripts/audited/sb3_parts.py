"""Stable-Baselines3, stock and with parts of the script's own."""

import sys

import gymnasium as gym
import numpy as np
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

variant = sys.argv[1]


class LateRewards(RolloutBuffer):
    earlier = 0

    def add(self, obs, action, reward, *rest):
        super().add(obs, action, self.earlier + 0 * reward, *rest)
        self.earlier = reward


class OneFlag(gym.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated or truncated, False, info


class Pixels(gym.ObservationWrapper):
    observation_space = gym.spaces.Box(0, 255, (40, 40, 3), np.uint8)

    def observation(self, obs):
        return (
            (127 + 100 * np.sin(np.resize(obs, 4800) * np.arange(4800)))
            .astype(np.uint8)
            .reshape(40, 40, 3)
        )


class Keys(gym.ObservationWrapper):
    observation_space = gym.spaces.Dict(
        cart=gym.spaces.Box(-9, 9, (2,)), pole=gym.spaces.Box(-9, 9, (2,))
    )

    def observation(self, obs):
        return {"cart": obs[:2], "pole": obs[2:]}


def envs(name, count, **options):
    return make_vec_env(name, count, seed=0, env_kwargs={"max_episode_steps": 40}, **options)


def ppo(env, policy="MlpPolicy", **options):
    return PPO(policy, env, n_steps=128, n_epochs=2, seed=0, **options)


MODELS = {
    "ppo": lambda: ppo(envs("CartPole-v1", 2)),
    "normalised": lambda: ppo(VecFrameStack(VecNormalize(envs("Pendulum-v1", 2)), 2)),
    "early_stop": lambda: ppo(envs("Pendulum-v1", 2), target_kl=1e-6, batch_size=16),
    "pixels": lambda: ppo(envs("CartPole-v1", 1, wrapper_class=Pixels), "CnnPolicy"),
    "keys": lambda: ppo(envs("CartPole-v1", 2, wrapper_class=Keys), "MultiInputPolicy"),
    "recurrent": lambda: RecurrentPPO(
        "MlpLstmPolicy",
        envs("CartPole-v1", 2),
        n_steps=64,
        n_epochs=1,
        batch_size=64,
        policy_kwargs={"lstm_hidden_size": 8},
        seed=0,
    ),
    "a2c": lambda: A2C("MlpPolicy", envs("CartPole-v1", 8), seed=0),
    "dqn": lambda: DQN("MlpPolicy", envs("CartPole-v1", 2), seed=0),
    "sac": lambda: SAC("MlpPolicy", envs("Pendulum-v1", 1), train_freq=16, batch_size=32, seed=0),
    "late_rewards": lambda: ppo(envs("Pendulum-v1", 2), rollout_buffer_class=LateRewards),
    "one_flag": lambda: ppo(envs("Pendulum-v1", 2, wrapper_class=OneFlag)),
    "one_flag_in_worker": lambda: ppo(
        envs(
            "Pendulum-v1",
            1,
            wrapper_class=OneFlag,
            vec_env_cls=SubprocVecEnv,
            vec_env_kwargs={"start_method": "fork"},
        )
    ),
}
model = MODELS[variant]()
evaluation = (
    EvalCallback(envs("CartPole-v1", 1), eval_freq=100, verbose=0) if variant == "ppo" else None
)
model.learn(256 if variant == "pixels" else 768, evaluation)
model.env.close()
