"""TD3 with NumPy rings, two optimizers, a delayed actor, and an env that reuses its array."""

import copy
import sys

import gymnasium as gym
import numpy as np
import torch
from torch import nn

variant = sys.argv[1]


class Drift(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))
    action_space = gym.spaces.Box(-2, 2, (2,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.normal(size=3).astype(np.float32), 0
        return self.x, {}

    def step(self, action):
        self.x[:2] += 0.3 * action
        self.x[2] += 0.1 * self.x[0]
        self.t += 1
        return self.x, -float(self.x @ self.x), bool(abs(self.x[0]) > 3), self.t == 30, {}


class Ring:
    def __init__(self, capacity):
        self.o, self.o2 = np.zeros((2, capacity, 3), np.float32)
        self.u = np.zeros((capacity, 2), np.int8 if variant == "whole_actions" else np.float32)
        self.rew, self.not_done = np.zeros((2, capacity, 1), np.float32)
        self.ptr, self.size = 0, 0

    def add(self, o, u, rew, o2, done):
        i, capacity = self.ptr, len(self.o)
        self.o[i], self.u[i], self.o2[i], self.not_done[i] = o, u, o2, 1 - done
        self.rew[(i + 1) % capacity if variant == "late_reward" else i] = rew
        self.ptr, self.size = (i + 1) % capacity, min(self.size + 1, capacity)

    def sample(self):
        rows, other = np.random.randint(
            len(self.o) if variant == "unfilled" else self.size, size=(2, 64)
        )
        parts = self.o[rows], self.u[rows], self.rew[other if variant == "two_draws" else rows]
        return [torch.from_numpy(x).float() for x in (*parts, self.o2[rows], self.not_done[rows])]


def network(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Linear(32, outputs))


class TD3:
    def __init__(self):
        self.pi, self.q1, self.q2 = network(3, 2), network(5, 1), network(5, 1)
        self.slow = copy.deepcopy([self.pi, self.q1, self.q2])
        self.pi_optimizer = torch.optim.Adam(self.pi.parameters())
        self.q_optimizer = torch.optim.Adam([*self.q1.parameters(), *self.q2.parameters()])
        self.ring = Ring({"small_ring": 300, "huge_ring": 2_000_000}.get(variant, 2000))

    def learn(self, step):
        o, u, r, o2, alive = self.ring.sample()
        with torch.no_grad():
            ahead = torch.cat([o2, self.slow[0](o2).tanh()], 1)
            value = torch.min(self.slow[1](ahead), self.slow[2](ahead))
            target = r + 0.99 * alive * (value.squeeze(1) if variant == "broadcast" else value)
        critics = [self.q1] if variant == "one_critic_trained" else [self.q1, self.q2]
        self.q2(torch.cat([o, u], 1))
        self.q_optimizer.zero_grad()
        sum(((q(torch.cat([o, u], 1)) - target) ** 2).mean() for q in critics).backward()
        self.q_optimizer.step()
        if step % 8 == 0 and (variant != "critic_warm_up" or step > 900):
            action = self.pi(o).tanh()
            action = action.detach() if variant == "detached_actor" else action
            self.pi_optimizer.zero_grad()
            value = self.q1(torch.cat([o, action], 1)).mean()
            (value if variant == "actor_sign" else -value).backward()
            if variant != "actor_never_steps":
                self.pi_optimizer.step()
            for slow, fast in zip(self.slow, (self.pi, self.q1, self.q2), strict=True):
                for old, new in zip(slow.parameters(), fast.parameters(), strict=True):
                    old.data.lerp_(new.data, 0.01)


np.random.seed(0)
torch.manual_seed(0)
env, agent = Drift(), TD3()
obs = env.reset(seed=0)[0]
for step in range(1100):
    obs = obs if variant == "aliased" else obs.copy()
    with torch.no_grad():
        mean = agent.pi(torch.tensor(obs)).tanh().numpy()
    action = np.clip(mean + np.random.normal(0, 0.5, 2), -1, 1)
    following, reward, terminated, truncated, _ = env.step(2 * action)
    stored = {"noiseless_stored": mean, "whole_actions": 2 * action}.get(variant, action)
    agent.ring.add(obs, stored, reward / 10, following, terminated)
    obs = env.reset()[0] if terminated or truncated else following
    if step >= 200 and step % 4 == 0:
        agent.learn(step)
