"""Small healthy environments with other spaces than the recorded test files have."""

import gymnasium
import numpy as np
from gymnasium import spaces

VECTOR = spaces.Box(-2, 3, (7,))
SPACES = {
    "vector": (VECTOR, spaces.Box(0, 5, (2,))),
    "dict": (
        spaces.Dict(grid=spaces.Box(0, 1, (3, 2)), level=spaces.Discrete(4), own=VECTOR),
        spaces.Discrete(5),
    ),
    "tuple": (spaces.Tuple([VECTOR, spaces.MultiBinary(3)]), spaces.MultiDiscrete([2, 4])),
    "image": (spaces.Box(0, 255, (36, 40, 3), np.uint8), spaces.Discrete(3)),
    "discrete": (spaces.Discrete(3), spaces.Discrete(2)),
}


class World(gymnasium.Env):
    """Random observations and rewards; episodes terminate at random, or run out after 13 steps."""

    def __init__(self, config=None, kind="vector"):
        self.observation_space, self.action_space = SPACES[(config or {}).get("kind", kind)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.t += 1
        terminated = bool(self.np_random.random() < 0.06)
        truncated = self.t == 13 and not terminated
        return self.observation_space.sample(), self.np_random.normal(), terminated, truncated, {}


def two_worlds(config=None):
    """Two agents with different spaces, of which one may finish early."""
    from ray.rllib.env.multi_agent_env import MultiAgentEnv

    class Both(MultiAgentEnv):
        def __init__(self):
            super().__init__()
            self.worlds = {"a": World(), "b": gymnasium.make("CartPole-v1", max_episode_steps=17)}
            self.agents = self.possible_agents = list(self.worlds)
            self.observation_spaces = {k: w.observation_space for k, w in self.worlds.items()}
            self.action_spaces = {k: w.action_space for k, w in self.worlds.items()}

        def reset(self, *, seed=None, options=None):
            self.running = set(self.worlds)
            return {k: w.reset(seed=seed)[0] for k, w in self.worlds.items()}, {}

        def step(self, actions):
            results = {k: self.worlds[k].step(actions[k]) for k in actions if k in self.running}
            obs, rewards, terminated, truncated, _ = (
                {k: r[i] for k, r in results.items()} for i in range(5)
            )
            self.running -= {k for k in results if terminated[k] or truncated[k]}
            terminated["__all__"], truncated["__all__"] = not self.running, False
            return obs, rewards, terminated, truncated, {}

    return Both()
