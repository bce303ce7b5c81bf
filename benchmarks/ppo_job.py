"""PPO on CartPole with CleanRL's defaults. It does one update for each line of its input.

After each it prints its thread's CPU time, and at the end its weights' digest and peak memory.
"""

import hashlib
import resource
import sys
import time

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

T, N, SIZE, EPOCHS = 128, 4, 128, 4


def network(outputs):
    layers = nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)
    return nn.Sequential(*layers)


torch.manual_seed(0)
np.random.seed(0)
envs = gym.vector.SyncVectorEnv([lambda: gym.make("CartPole-v1")] * N, autoreset_mode="SameStep")
actor, critic = network(2), network(1)
weights = [*actor.parameters(), *critic.parameters()]
optimizer = torch.optim.Adam(weights, 2.5e-4, eps=1e-5)
obs = torch.zeros(T, N, 4)
actions, logprobs, rewards, dones, values = torch.zeros(5, T, N).unbind()
next_obs, next_done = torch.tensor(envs.reset(seed=0)[0]), torch.zeros(N)

for _ in sys.stdin:
    with torch.no_grad():
        for t in range(T):
            obs[t], dones[t] = next_obs, next_done
            policy = Categorical(logits=actor(next_obs))
            actions[t] = action = policy.sample()
            logprobs[t], values[t] = policy.log_prob(action), critic(next_obs).flatten()
            after, reward, terminated, truncated, _ = envs.step(action.numpy())
            rewards[t] = torch.tensor(reward)
            next_obs, next_done = torch.tensor(after), torch.tensor(terminated | truncated).float()
        advantages, carry = torch.zeros(T, N), 0
        ahead, alive = critic(next_obs).flatten(), 1 - next_done
        for t in reversed(range(T)):
            advantages[t] = carry = rewards[t] + 0.99 * alive * (ahead + 0.95 * carry) - values[t]
            ahead, alive = values[t], 1 - dones[t]
        returns = advantages + values
    for _ in range(EPOCHS):
        for rows in np.random.permutation(T * N).reshape(-1, SIZE):
            states, advantage = obs.flatten(0, 1)[rows], advantages.flatten()[rows]
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
            policy = Categorical(logits=actor(states))
            ratio = (policy.log_prob(actions.flatten()[rows]) - logprobs.flatten()[rows]).exp()
            loss = torch.max(-advantage * ratio, -advantage * ratio.clamp(0.8, 1.2)).mean()
            error = critic(states).flatten() - returns.flatten()[rows]
            optimizer.zero_grad()
            (loss + 0.25 * (error**2).mean() - 0.01 * policy.entropy().mean()).backward()
            nn.utils.clip_grad_norm_(weights, 0.5)
            optimizer.step()
    print(time.thread_time(), flush=True)

digest = hashlib.sha256(b"".join(weight.detach().numpy().tobytes() for weight in weights))
print(digest.hexdigest(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, flush=True)
