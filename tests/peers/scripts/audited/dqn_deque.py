"""DQN with a deque of named tuples of tensors, as in PyTorch's tutorial, or of plain tuples."""

import collections
import copy
import random
import sys

import gymnasium as gym
import numpy as np
import torch
from torch import nn

variant = sys.argv[1]
Transition = collections.namedtuple("Transition", "state action reward next_state done")
SIZE, QUANTILES = 32, 32 if variant == "quantiles" else 1
random.seed(0)
torch.manual_seed(0)
env = gym.make("CartPole-v1", max_episode_steps=25)
online = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2 * QUANTILES))
lagging = copy.deepcopy(online)
optimizer = torch.optim.Adam((lagging if variant == "wrong_network" else online).parameters())
memory = collections.deque(maxlen=600)
recent = collections.deque(maxlen=3 if variant == "n_step" else 1)


def q(network, states):
    return network(states).view(-1, 2, QUANTILES)


def remember(*step):
    recent.append(step)
    while len(recent) == recent.maxlen or (recent and ended):
        reward = sum(0.99**n * each[2] for n, each in enumerate(recent))
        parts = *recent.popleft()[:2], reward, *step[3:]
        memory.append(
            parts if variant.startswith("plain") else Transition(*map(torch.tensor, parts))
        )


def sample():
    return [torch.tensor(np.array(part)) for part in zip(*random.sample(memory, SIZE), strict=True)]


def learn():
    s, a, r, s2, d = sample()
    s2 = sample()[3] if variant == "two_samples" else s2
    a = sample()[1] if variant == "other_actions" else a
    with torch.no_grad():
        ahead = q(lagging, s2).max(1)[0]
        if variant == "broadcast":
            target = r + 0.99 * ahead * ~d[:, None]
        else:
            target = r[:, None] + 0.99 * ahead * ~d[:, None]
    error = target[:, None] - q(online, s)[torch.arange(SIZE), a][..., None]
    taus = (torch.arange(QUANTILES) + 0.5) / QUANTILES
    optimizer.zero_grad()
    ((taus[:, None] - (error < 0).float()).abs() * error**2).mean().backward()
    optimizer.step()


state = env.reset(seed=0)[0]
for step in range(1100):
    greedy = int(q(online, torch.tensor(state)).mean(2).argmax())
    action = random.randrange(2) if random.random() < 0.7 else greedy
    following, reward, terminated, truncated, _ = env.step(action)
    ended = terminated or truncated
    start = env.reset()[0] if ended else following
    flags = {"merged_flags": ended, "plain_lost_flags": False, "wrong_flag": truncated}
    pair = (following, state) if variant.endswith("swapped") else (state, following)
    pair = {"same_twice": (state, state), "reset_as_next": (state, start)}.get(variant, pair)
    reward = -10.0 if variant == "penalty" and terminated else reward
    kept = greedy if variant == "greedy_stored" else action
    remember(pair[0], kept, reward, pair[1], flags.get(variant, terminated))
    if ended or variant != "plain_never_advanced":
        state = start
    if step >= 200 and step % 4 == 0:
        learn()
    if step % 200 == 0:
        lagging.load_state_dict(online.state_dict())
