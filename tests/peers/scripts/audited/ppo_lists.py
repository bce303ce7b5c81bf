"""PPO with classes and lists: one env, continuous actions, and wrappers of its own."""

import sys

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Normal

variant = sys.argv[1]


class Own(gym.Wrapper):
    def reset(self, **options):
        self.last, info = self.env.reset(**options)
        return self.last / 4 if variant == "scaling_wrapper" else self.last, info

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        if variant == "action_repeat" and not truncated:
            obs, more, terminated, truncated, info = self.env.step(action)
            reward += more
        if variant == "merging_wrapper":
            terminated, truncated = terminated or truncated, False
        if variant == "stale_wrapper":
            obs, self.last = self.last, obs
        if variant in ("scaling_wrapper", "raw_reset"):
            obs = obs / 4
        return obs, reward / 8, terminated, truncated, info


class Normaliser:
    def __init__(self):
        self.count, self.mean, self.square = 1, np.zeros(3), np.ones(3)

    def __call__(self, x):
        self.count += 1
        self.mean += (x - self.mean) / self.count
        self.square += ((x - self.mean) ** 2 - self.square) / self.count
        return np.clip((x - self.mean) / np.sqrt(self.square), -5, 5).astype(np.float32)


class Memory:
    def __init__(self):
        self.s, self.a, self.r, self.alive, self.logp, self.v = ([] for _ in range(6))

    def add(self, s, a, r, alive, logp, v):
        self.s.append(s)
        self.a.append(a)
        self.r.append(r)
        self.alive.append(alive)
        self.logp.append(logp)
        self.v.append(v)


class Agent(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.encoder = nn.Linear(width, 32).requires_grad_(variant != "frozen_encoder")
        self.mean, self.critic = nn.Linear(32, 1), nn.Linear(32, 1)
        layers = [nn.Linear(32, 32), nn.Linear(32, 32)] if variant.endswith("_list") else []
        self.layers = layers if variant == "plain_list" else nn.ModuleList(layers)
        self.optimizer = torch.optim.Adam(self.parameters(), 1e-3)
        self.std = nn.Parameter(torch.tensor(1.5), requires_grad=variant == "std_left_out")
        self.memory = Memory()

    def forward(self, s):
        hidden = self.encoder(torch.as_tensor(s)).tanh()
        for layer in self.layers:
            hidden = layer(hidden).tanh()
        return Normal(self.mean(hidden), self.std), self.critic(hidden).squeeze(-1)

    def learn(self, last):
        m, carry, advantages = self.memory, 0, []
        for r, alive, v, ahead in reversed(
            list(zip(m.r, m.alive, m.v, [*m.v[1:], last], strict=True))
        ):
            carry = r + 0.9 * alive * (ahead + 0.95 * carry) - v
            advantages.insert(0, carry)
        states, actions, old = np.array(m.s), torch.stack(m.a), torch.tensor(m.logp)
        advantages = torch.tensor(advantages).float()
        returns = advantages + torch.tensor(m.v)
        if variant == "shuffled_in_place":
            order = np.random.permutation(len(states))
            states, actions, old = states[order], actions[order], old[order]
            advantages, returns = advantages[order], returns[order]
        for _ in range(2):
            for rows in np.random.permutation(len(states)).reshape(4, -1):
                policy, value = self(states[rows])
                new = policy.log_prob(actions[rows])
                ratio = torch.exp((new if variant == "unsummed" else new.sum(-1)) - old[rows])
                gain = torch.min(ratio * advantages[rows], ratio.clamp(0.8, 1.2) * advantages[rows])
                self.optimizer.zero_grad()
                (nn.functional.mse_loss(value, returns[rows]) - gain.mean()).backward()
                self.optimizer.step()
        if variant != "never_cleared":
            self.memory = Memory()


def evaluate(agent, env):
    obs, done = env.reset(seed=9)[0], False
    while not done:
        obs, _, _, done, _ = env.step(agent(obs)[0].mean.detach().numpy())


def main():
    torch.manual_seed(0)
    np.random.seed(0)
    env = Own(gym.make("Pendulum-v1", max_episode_steps=50))
    agent = Agent(6 if variant == "frame_stack" else 3)
    normalise = Normaliser() if variant == "normalised" else lambda x: x

    def seen(obs, before):
        return np.concatenate([before, obs]) if variant == "frame_stack" else normalise(obs)

    obs = env.reset(seed=0)[0]
    state = seen(obs, obs)
    for step in range(1, 1025):
        with torch.no_grad():
            policy, value = agent(state)
            action = policy.sample()
            before, (obs, reward, terminated, truncated, _) = (
                obs,
                env.step(action.clamp(-2, 2).numpy()),
            )
            following = seen(obs, before)
            reward += 0.1 * obs[0] if variant == "shaped" else 0
            reward = -reward if variant == "negated" else reward
            reward += 0.9 * agent(following)[1].item() if truncated else 0
            kept = {"clipped_action": action.clamp(-2, 2), "whole_actions": action.long()}
            alive, logp = float(not (terminated or truncated)), policy.log_prob(action).item()
            agent.memory.add(state, kept.get(variant, action), reward, alive, logp, value.item())
        state = following
        if terminated or truncated:
            obs = env.reset()[0]
            state = state if variant == "stale_after_reset" else seen(obs, obs)
        if step % 256 == 0:
            if variant == "evaluates":
                evaluate(agent, gym.make("Pendulum-v1"))
            agent.learn(agent(state)[1].item())


main()
