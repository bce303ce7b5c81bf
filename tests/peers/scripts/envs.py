"""Environments that declare 177 values, and return 198 at step 96."""

import gymnasium
import numpy as np

SPACE = gymnasium.spaces.Box(-1, 1, (177,))
ACTIONS = gymnasium.spaces.Discrete(2)


class Market(gymnasium.Env):
    observation_space, action_space = SPACE, ACTIONS

    def __init__(self, config=None):
        self.t = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        return self.observe(), 1.0, self.t == 150, False, {}

    def observe(self):
        return self.np_random.uniform(-1, 1, 198 if self.t == 96 else 177).astype(np.float32)


def two_traders():
    from ray.rllib.env.multi_agent_env import MultiAgentEnv

    class Traders(MultiAgentEnv):
        def __init__(self, config=None):
            super().__init__()
            self.agents = self.possible_agents = ["buyer", "seller"]
            self.observation_spaces = dict.fromkeys(self.agents, SPACE)
            self.action_spaces = dict.fromkeys(self.agents, ACTIONS)
            self.market = Market()

        def reset(self, *, seed=None, options=None):
            return dict.fromkeys(self.agents, self.market.reset(seed=seed)[0]), {}

        def step(self, actions):
            obs, reward, done, _, _ = self.market.step(0)
            observations = {"buyer": obs[:177], "seller": obs}
            rewards = dict.fromkeys(self.agents, reward)
            return observations, rewards, {"__all__": done}, {"__all__": False}, {}

    return Traders
