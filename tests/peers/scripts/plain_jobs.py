"""Small jobs in many styles, which know nothing of batchviz: plain_jobs.py JOB [FAULT]."""

import collections
import random
import sys

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import vector

Transition = collections.namedtuple("Transition", "state action next_state reward")


def reset_keys(fault):
    """`reset` may forget a key of the declared space, of which Stable-Baselines3 dies."""
    from stable_baselines3 import PPO

    class Arm(gymnasium.Env):
        observation_space = Dict(pos=Box(-1, 1, (3,)), vel=Box(-1, 1, (3,)))
        action_space = Discrete(2)

        def reset(self, seed=None, options=None):
            whole = self.observation_space.sample()
            return {"pos": whole["pos"]} if fault else whole, {}

        def step(self, action):
            return self.observation_space.sample(), 1.0, False, False, {}

    PPO("MultiInputPolicy", Arm(), n_steps=16, batch_size=16).learn(16)


def isaac_lab(fault):
    """The contract of `DirectRLEnv`: a batched space, and tensors under "policy"."""
    import torch

    class DirectRLEnv(gymnasium.Env):
        num_envs = 4
        observation_space = batch_space(Box(-np.inf, np.inf, (3,)), 4)
        rewards = torch.zeros(4)

        def reset(self, seed=None, options=None):
            return {"policy": torch.randn(4, 3), "critic": torch.randn(4, 5)}, {}

        def step(self, action):
            observations = {"policy": torch.randn(4, 3), "critic": torch.randn(4, 5)}
            self.rewards[:] = torch.rand(4)
            if action == 5 and fault == "observation":
                observations["policy"][2] = np.nan
            if action == 5 and fault == "reward":
                self.rewards[1] = np.nan
            never = torch.zeros(4, dtype=torch.bool)
            return observations, self.rewards, never, never, {}

    env = DirectRLEnv()
    env.reset()
    for step in range(10):
        env.step(step)


def make_vec(fault):
    """CartPole's native vector environment, which is no `gymnasium.Env`."""
    envs = gymnasium.make_vec("CartPole-v1", num_envs=4)
    envs.reset(seed=0)
    for step in range(30):
        if fault and step == 5:
            envs.unwrapped.state[0, 1] = np.nan
        envs.step(np.full(4, step % 2))


def vector_wrappers(fault):
    """A wrapper of the user's own, over every kind of vector and space."""

    class Own(gymnasium.vector.VectorWrapper):
        def step(self, actions):
            return self.env.step(actions)

    kinds = [("CartPole-v1", None), ("Blackjack-v1", "sync"), ("FrozenLake-v1", "async")]
    for count in (1, 4):
        for name, mode in kinds:
            envs = Own(vector.DictInfoToList(gymnasium.make_vec(name, count, mode)))
            envs.reset(seed=0)
            for _ in range(30):
                envs.step(envs.action_space.sample())
            envs.close()


def own_vec_env(fault):
    """A simulator that is a `VecEnv` of Stable-Baselines3 by itself."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecEnv, VecMonitor, VecNormalize

    class Simulator(VecEnv):
        steps = 0

        def reset(self):
            return np.random.rand(3, 3)

        def step_wait(self):
            self.steps += 1
            observations = np.random.rand(3, 3)
            if fault and self.steps == 9:
                observations[2, 1] = np.nan
            return observations, np.ones(3), np.zeros(3, bool), [{}, {}, {}]

        def get_attr(self, *args, **kwargs):
            return [None] * 3

        step_async = close = set_attr = env_method = env_is_wrapped = get_attr

    envs = VecNormalize(VecMonitor(Simulator(3, Box(0, 1, (3,)), Discrete(2))))
    PPO("MlpPolicy", envs, n_steps=16, batch_size=16).learn(48)


def dqn(fault):
    """A DQN that may keep the (observation, info) of one reset as its state."""

    class Agent:
        def __init__(self):
            self.memory = collections.deque(maxlen=1000)

        def learn(self):
            return np.stack([row.state for row in random.sample(self.memory, 32)])

    random.seed(0)
    env, agent = gymnasium.make("CartPole-v1"), Agent()
    state, _ = env.reset(seed=0)
    for step in range(300):
        action = random.randrange(2)
        next_state, reward, terminated, _, _ = env.step(action)
        agent.memory.append(Transition(state, action, next_state, reward))
        state = next_state
        if terminated:
            state = env.reset() if fault and step > 60 else env.reset()[0]
        if step > 40:
            agent.learn()


def torch_dqn(fault):
    """Sound tensors, with None after an episode's end. The crash has nothing to do with them."""
    import torch

    env, memory = gymnasium.make("CartPole-v1"), collections.deque(maxlen=1000)
    state = torch.tensor(env.reset(seed=0)[0])[None]
    for step in range(200):
        observation, reward, terminated, _, _ = env.step(step // 3 % 2)
        after = None if terminated else torch.tensor(observation)[None]
        memory.append(Transition(state, torch.tensor([[step // 3 % 2]]), after, torch.ones(1)))
        state = torch.tensor(env.reset()[0])[None] if terminated else after
    raise RuntimeError(f"out of memory, after a reward of {reward}")


def pool(fault):
    """envpool, bare and wrapped as CleanRL wraps it."""
    import envpool

    class Statistics(gymnasium.Wrapper):
        def reset(self, **kwargs):
            return self.env.reset()

        def step(self, actions):
            return self.env.step(actions)

    for wrap in (Statistics, lambda envs: envs):
        envs = wrap(envpool.make("CartPole-v1", env_type="gymnasium", num_envs=4))
        envs.reset()
        for _ in range(50):
            envs.step(np.zeros(4, int))


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2] if len(sys.argv) > 2 else "")
