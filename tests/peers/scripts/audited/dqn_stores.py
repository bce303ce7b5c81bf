"""Q-learning from buffers of other builds: packed rows, a sum tree, episodes, and a grid world."""

import sys

import gymnasium as gym
import numpy as np
import torch
from torch import nn

store, _, variant = sys.argv[1].partition("+")


class Skip(gym.Wrapper):
    def step(self, action):
        total = 0
        for _ in range(2):
            obs, reward, terminated, truncated, info = self.env.step(action)
            total = reward + (0 if variant == "last_reward_only" else total)
            if terminated or truncated:
                break
        return obs, total, terminated, truncated, info


class Timed(gym.Wrapper):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (5,))

    def reset(self, **options):
        self.t = 0
        return np.append(self.env.reset(**options)[0], 0), {}

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.t += 1
        return np.append(obs, self.t / 12), reward, terminated or truncated, False, info


class Rows:
    def __init__(self):
        self.table, self.counter = np.zeros((2000, 2 * WIDTH + 3)), 0

    def add(self, s, a, r, s2, done, ended):
        self.table[self.counter] = np.hstack((s, a, r, s2, done))
        self.counter += 1

    def sample(self):
        rows = self.table[np.random.choice(self.counter, 32)]
        return (
            rows[:, :WIDTH],
            rows[:, WIDTH],
            rows[:, WIDTH + 1],
            rows[:, WIDTH + 2 : -1],
            rows[:, -1],
        )


class Tree:
    def __init__(self):
        self.data, self.priorities, self.write = np.zeros(2000, object), np.zeros(3999), 0

    def add(self, *step):
        self.data[self.write] = step[:5]
        self.write += 1

    def sample(self):
        return map(np.array, zip(*self.data[np.random.choice(self.write, 32)], strict=True))


class Episodes:
    def __init__(self):
        self.finished, self.current = [], []

    def add(self, s, a, r, s2, done, ended):
        self.current.append({"obs": s, "act": a, "rew": r, "next_obs": s2, "done": done})
        if ended:
            self.finished.append(
                {key: np.array([t[key] for t in self.current]) for key in self.current[0]}
            )
            self.current = []

    def sample(self):
        picked = [self.finished[n] for n in np.random.choice(len(self.finished), 8)]
        return (np.concatenate([each[key][:4] for each in picked]) for key in picked[0])


def encoded(obs):
    return np.eye(16)[obs] if store == "grid" else obs


def main():
    np.random.seed(0)
    torch.manual_seed(0)
    env = (
        gym.make("FrozenLake-v1")
        if store == "grid"
        else gym.make("CartPole-v1", max_episode_steps=12 if variant == "timed" else 60)
    )
    if store != "grid":
        env = gym.wrappers.TransformReward(env, lambda r: r * np.random.uniform())
        env = Timed(env) if variant == "timed" else Skip(env)
    network = nn.ModuleDict(
        {"value": nn.Linear(WIDTH, 1), "edge": nn.Linear(WIDTH, env.action_space.n)}
    )
    optimizer = torch.optim.SGD(network.parameters(), 1e-2)
    memory = {"rows": Rows, "episodes": Episodes}.get(store, Tree)()
    obs, earlier = encoded(env.reset(seed=0)[0]), 0
    for step in range(700):
        action = np.random.randint(env.action_space.n)
        following, reward, terminated, truncated, _ = env.step(action)
        following, ended = encoded(following), terminated or truncated
        stored = earlier if variant == "late_action" else action
        memory.add(obs, stored, reward, following, terminated ^ (variant == "inverted"), ended)
        obs, earlier = encoded(env.reset()[0]) if ended else following, action
        if step >= 300 and step % 4 == 0:
            s, a, r, s2, done = (torch.tensor(x).float() for x in memory.sample())
            value = network["value"](s).detach() if variant == "detached" else network["value"](s)
            q = (
                (value + network["edge"](s))
                .gather(int(variant != "gathers_rows"), a.long()[:, None])
                .squeeze(1)
            )
            q = (value + network["edge"](s)).max(1)[0] if variant == "greedy" else q
            ahead = network["edge"](s if variant == "same_state" else s2).max(1)[0]
            ahead = ahead if variant == "live_target" else ahead.detach()
            target = r + 0.9 * {"times_done": done, "no_mask": 1}.get(variant, 1 - done) * ahead
            target = target * (1 - done) if variant == "masked_reward" else target
            optimizer.zero_grad()
            if variant != "no_backward":
                nn.functional.smooth_l1_loss(q, target).backward()
            optimizer.step()


WIDTH = 16 if store == "grid" else 4 + (variant == "timed")
main()
