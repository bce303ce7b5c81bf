"""One shared policy for two PettingZoo agents, in parallel or in turns, with lists by agent."""

import sys

import gymnasium as gym
import numpy as np
import torch
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec
from torch import nn
from torch.distributions import Categorical

variant = sys.argv[1]


class Chase(ParallelEnv):
    metadata, render_mode, possible_agents = {"name": "chase"}, None, ["cat", "dog"]

    def observation_space(self, agent):
        return gym.spaces.Box(-np.inf, np.inf, (2,))

    def action_space(self, agent):
        return gym.spaces.Discrete(3)

    def seen(self):
        return {"cat": self.x.copy(), "dog": self.x[::-1].copy()}

    def reset(self, seed=None, options=None):
        self.agents, self.t = list(self.possible_agents), 0
        self.x = np.random.normal(size=2).astype(np.float32)
        return self.seen(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.x += [actions[a] - 1 + np.random.normal(0, 0.1) for a in self.agents]
        self.t += 1
        rewards = {a: -abs(float(x)) for a, x in zip(self.agents, self.x, strict=True)}
        flags = [
            dict.fromkeys(self.agents, flag) for flag in (self.t == 20 or self.x[0] > 3, False, {})
        ]
        self.agents = [] if flags[0]["cat"] else self.agents
        return self.seen(), rewards, *flags


def act(obs):
    return int(Categorical(logits=network(torch.tensor(obs))).sample())


def play_in_parallel(memory):
    obs = env.reset()[0]
    while env.agents:
        actions = {agent: act(obs[agent]) for agent in env.agents}
        following, rewards, *_ = env.step(actions)
        for agent, other in (("cat", "dog"), ("dog", "cat")):
            reward = rewards[other if variant == "other_agent" else agent]
            memory[agent].append([obs[agent], actions[agent], reward])
        obs = following


def play_in_turns(memory):
    env.reset()
    acted = set()
    for agent in env.agent_iter():
        obs, reward, terminated, _, _ = env.last()
        if agent in acted and variant != "turns_late_reward":
            memory[agent][-1][2] = reward
        action = None if terminated else act(obs)
        if not terminated:
            memory[agent].append([obs, action, reward])
        acted.add(agent)
        env.step(action)


np.random.seed(0)
torch.manual_seed(0)
env = parallel_to_aec(Chase()) if variant.startswith("turns") else Chase()
network = nn.Linear(2, 3)
optimizer = torch.optim.SGD(network.parameters(), 1e-3)
for _ in range(3):
    memory = {"cat": [], "dog": []}
    for _ in range(5):
        (play_in_turns if variant.startswith("turns") else play_in_parallel)(memory)
    for own in memory.values():
        s, a, r = (torch.tensor(np.array(part)) for part in zip(*own, strict=True))
        optimizer.zero_grad()
        (-Categorical(logits=network(s)).log_prob(a) * r).mean().backward()
        optimizer.step()
