"""Recurrent PPO over a list of envs: dicts of steps, and minibatches of whole sequences."""

import sys

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

variant = sys.argv[1]
T, N = 32, 8
torch.manual_seed(0)
envs = [gym.make("CartPole-v1") for _ in range(N)]
cell, head = nn.GRUCell(4, 16), nn.Linear(16, 3)
optimizer = torch.optim.Adam([*cell.parameters(), *head.parameters()], 3e-3)


def forward(obs, hidden, first):
    hidden = cell(obs, hidden if variant == "never_reset" else hidden * (1 - first)[:, None])
    out = head(hidden)
    return Categorical(logits=out[:, :2]), out[:, 2], hidden


def collect(obs, hidden, first):
    steps = []
    for _ in range(T):
        policy, value, hidden = forward(obs, hidden, first)
        action = policy.sample()
        results = [env.step(int(a)) for env, a in zip(envs, action, strict=True)]
        step = {"obs": obs, "action": action, "first": first, "value": value}
        reward = torch.tensor([r[1] - abs(r[0][2]) for r in results]).float()
        steps.append({**step, "log_prob": policy.log_prob(action), "reward": reward})
        first = torch.tensor([r[2] or r[3] for r in results]).float()
        following = [
            e.reset()[0] if f else r[0] for e, r, f in zip(envs, results, first, strict=True)
        ]
        obs = torch.tensor(np.array(following))
    return {key: torch.stack([s[key] for s in steps]) for key in steps[0]}, (obs, hidden, first)


def train(batch, start, last):
    carry, ahead, alive = 0, forward(*last)[1].detach(), 1 - last[2]
    batch["advantage"] = torch.zeros(T, N)
    for t in reversed(range(T)):
        carry = batch["reward"][t] + 0.99 * alive * (ahead + 0.95 * carry) - batch["value"][t]
        batch["advantage"][t], ahead, alive = carry, batch["value"][t], 1 - batch["first"][t]
    for own in torch.randperm(N).view(2, -1):
        hidden, news, values = start[own] * (variant != "zero_state"), [], []
        for t in range(T):
            first = batch["first"][t, own] * (variant != "state_not_reset")
            policy, value, hidden = forward(batch["obs"][t, own], hidden, first)
            news.append(policy.log_prob(batch["action"][t, own]))
            values.append(value)
        ratio = (torch.stack(news) - batch["log_prob"][:, own]).exp()
        advantage = batch["advantage"][:, own]
        error = torch.stack(values) - advantage - batch["value"][:, own]
        optimizer.zero_grad()
        ((error**2).mean() - (ratio.clamp(0.8, 1.2) * advantage).mean()).backward()
        optimizer.step()


starts = np.array([env.reset(seed=n)[0] for n, env in enumerate(envs)])
now = torch.tensor(starts), torch.zeros(N, 16), torch.ones(N)
for _ in range(3):
    with torch.no_grad():
        rollout, then = collect(*now)
    train(rollout, now[1], then)
    now = then
