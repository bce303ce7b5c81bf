"""Recurrent PPO on whole episodes, padded to the longest."""

import sys

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical
from torch.nn.utils.rnn import pad_sequence

variant = sys.argv[1]
torch.manual_seed(0)
env = gym.make("CartPole-v1")
env.reset(seed=0)
lstm, actor, critic = nn.LSTM(4, 16, batch_first=True), nn.Linear(16, 2), nn.Linear(16, 1)
optimizer = torch.optim.Adam(nn.ModuleList([lstm, actor, critic]).parameters(), 3e-3)


@torch.no_grad()
def play():
    obs, state, done, steps = env.reset()[0], None, False, []
    while not done:
        out, state = lstm(torch.tensor(obs)[None, None], state)
        policy = Categorical(logits=actor(out[0, 0]))
        action = policy.sample()
        after, reward, terminated, truncated, _ = env.step(int(action))
        steps.append((torch.tensor(obs), action, policy.log_prob(action), torch.tensor(reward)))
        obs, done = after, terminated or truncated
    columns = map(torch.stack, zip(*steps, strict=True))
    episode = dict(zip(("obs", "actions", "log_probs", "rewards"), columns, strict=True))
    return episode | {"returns": episode["rewards"].flip(0).cumsum(0).flip(0)}


def learn(episodes):
    batch = {key: pad_sequence([e[key] for e in episodes], batch_first=True) for key in episodes[0]}
    mask = batch["rewards"] > 0
    for _ in range(2):
        out = lstm(batch["obs"])[0]
        ratio = (
            Categorical(logits=actor(out)).log_prob(batch["actions"]) - batch["log_probs"]
        ).exp()
        error = batch["returns"] - critic(out)[..., 0]
        gain = torch.min(ratio * error.detach(), ratio.clamp(0.8, 1.2) * error.detach())
        losses = error**2 - gain
        loss = {"padding": losses.mean(), "indexed": losses[mask].mean()}
        optimizer.zero_grad()
        loss.get(variant, (losses * mask).sum() / mask.sum()).backward()
        optimizer.step()


for _ in range(2):
    learn([play() for _ in range(6)])
