"""Policy gradients on whole episodes, whose log-probabilities keep their graph."""

import sys

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

variant = sys.argv[1]
torch.manual_seed(0)
env = gym.make("CartPole-v1")
network = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 3))
optimizer = torch.optim.Adam(network.parameters(), 1e-3)

for episode in range(40):
    obs, done, log_probs, values, rewards = env.reset(seed=episode)[0], False, [], [], []
    while not done:
        out = network(torch.tensor(obs))
        policy = Categorical(logits=out[:2])
        action = policy.sample()
        obs, reward, terminated, truncated, _ = env.step(action.item())
        done = terminated or truncated
        log_probs.append(policy.log_prob(action))
        values.append(out[2:])
        rewards.append(reward)
    returns = torch.tensor(
        [sum(0.99**k * r for k, r in enumerate(rewards[t:])) for t in range(len(rewards))]
    )
    advantages = returns - (torch.stack(values) if variant == "broadcast" else torch.cat(values))
    optimizer.zero_grad()
    ((advantages**2).mean() - (torch.stack(log_probs) * advantages.detach()).mean()).backward()
    optimizer.step()
