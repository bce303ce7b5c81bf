"""A2C on a vector env, with n-step returns from lists of tensors that keep their graph."""

import sys

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

variant = sys.argv[1]
torch.manual_seed(0)
envs = gym.vector.SyncVectorEnv([lambda: gym.make("CartPole-v1")] * 8, autoreset_mode="SameStep")
body, policy_head, value_head = nn.Linear(4, 32), nn.Linear(32, 2), nn.Linear(32, 1)
optimizer = torch.optim.RMSprop(nn.ModuleList([body, policy_head, value_head]).parameters(), 1e-3)


def forward(obs):
    hidden = body(torch.tensor(obs)).relu()
    probs = policy_head(hidden).softmax(0 if variant == "softmax_over_rows" else 1)
    return Categorical(probs), value_head(hidden)


obs = envs.reset(seed=0)[0]
for _ in range(5):
    log_probs, values, rewards, masks = [], [], [], []
    for _ in range(16):
        policy, value = forward(obs)
        action = policy.sample()
        obs, reward, terminated, truncated, _ = envs.step(action.numpy())
        log_probs.append(policy.log_prob(action)[:, None])
        values.append(value)
        rewards.append(torch.tensor(reward).float()[:, None])
        masks.append(torch.tensor(1.0 - (terminated | truncated)).float()[:, None])
    total, returns = forward(obs)[1], []
    for reward, mask in zip(rewards[::-1], masks[::-1], strict=True):
        total = reward + 0.99 * total * (1 if variant == "no_cut" else mask)
        returns.insert(0, total)
    returns = torch.cat(returns) if variant == "live_target" else torch.cat(returns).detach()
    log_probs, values = torch.cat(log_probs), torch.cat(values)
    advantage = returns - values
    optimizer.zero_grad()
    (advantage.pow(2).mean() - (log_probs * advantage.detach()).mean()).backward()
    optimizer.step()
