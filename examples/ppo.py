"""A PPO on CartPole with one bug, which raises nothing: `batchviz run examples/ppo.py`.

It needs PyTorch and Gymnasium.
"""

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

STEPS, UPDATES, GAMMA, LAMBDA = 512, 4, 0.99, 0.95

torch.manual_seed(0)
env = gym.make("CartPole-v1")
actor = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 2))
critic = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 1))
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=1e-3)
state, _ = env.reset(seed=0)

for _ in range(UPDATES):
    obs, next_obs = torch.zeros(2, STEPS, 4)
    actions, log_probs, rewards, terminated, truncated, advantages = torch.zeros(6, STEPS)
    with torch.no_grad():
        for t in range(STEPS):
            obs[t] = torch.tensor(state)
            policy = Categorical(logits=actor(obs[t]))
            actions[t] = action = policy.sample()
            log_probs[t] = policy.log_prob(action)
            state, rewards[t], terminated[t], truncated[t], _ = env.step(action.item())
            next_obs[t] = torch.tensor(state)
            if terminated[t] or truncated[t]:
                state, _ = env.reset()

        values, next_values = critic(obs).squeeze(1), critic(next_obs).squeeze(1)
        deltas = rewards + GAMMA * next_values * (1 - terminated) - values
        advantage = torch.tensor(0.0)
        for t in reversed(range(STEPS)):
            goes_on = (1 - terminated[t]) * (1 - truncated[t])
            advantages[t] = advantage = deltas[t] + GAMMA * LAMBDA * goes_on * advantage
        returns = advantages + values

    for _ in range(4):
        for rows in torch.randperm(STEPS).split(64):
            new_log_probs = Categorical(logits=actor(obs[rows])).log_prob(actions[rows])
            ratio = (new_log_probs - log_probs[rows]).exp()
            gain = torch.min(ratio * advantages[rows], ratio.clamp(0.8, 1.2) * advantages[rows])
            value_loss = (critic(obs[rows]) - returns[rows]).pow(2).mean()
            optimizer.zero_grad()
            (0.5 * value_loss - gain.mean()).backward()
            optimizer.step()
