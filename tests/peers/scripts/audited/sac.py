"""SAC with a tanh-squashed Gaussian, twin critics, a learned temperature and Polyak averaging."""

import copy
import random
import sys

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Normal, TanhTransform, TransformedDistribution

variant = sys.argv[1]
random.seed(0)
torch.manual_seed(0)
env = gym.make("Pendulum-v1", max_episode_steps=40)
actor, *critics = (
    nn.Sequential(nn.Linear(inputs, 16), nn.Tanh(), nn.Linear(16, outputs))
    for inputs, outputs in ((3, 2), (4, 1), (4, 1))
)
critic = nn.ModuleList(critics)
target = critic if variant == "aliased_target" else copy.deepcopy(critic)
log_alpha = torch.zeros(1, requires_grad=True)
actor_optimizer, critic_optimizer, alpha_optimizer = (
    torch.optim.Adam(weights) for weights in (actor.parameters(), critic.parameters(), [log_alpha])
)


def draw(obs):
    mean, log_std = actor(obs).chunk(2, -1)
    normal = Normal(mean, log_std.clamp(-5, 2).exp())
    if variant == "transformed":
        squashed = TransformedDistribution(normal, TanhTransform(cache_size=1))
        action = squashed.rsample()
        return action, squashed.log_prob(action)
    raw = normal.sample() if variant == "sample" else normal.rsample()
    action, log_prob = raw.tanh(), normal.log_prob(raw)
    if variant == "softplus":
        log_prob -= 2 * (np.log(2) - raw - nn.functional.softplus(-2 * raw))
    elif variant == "added_correction":
        log_prob = log_prob + (1 - action**2 + 1e-6).log()
    elif variant != "no_correction":
        log_prob -= (1 - action**2 + 1e-6).log()
    return action, log_prob.sum(-1, keepdim=True)


def values(networks, obs, action):
    return [network(torch.cat([obs, action], 1)) for network in networks]


def descend(optimizer, loss):
    is_late = variant == "cleared_after_step"
    if not is_late:
        optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if is_late:
        optimizer.zero_grad()


def learn(step):
    parts = zip(*random.sample(memory, 32), strict=True)
    obs, action, reward, after, done = (
        torch.tensor(np.array(p)).float().view(32, -1) for p in parts
    )
    alpha = log_alpha.exp() if variant == "live_alpha" else log_alpha.exp().item()
    with torch.no_grad():
        ahead, log_prob = draw(after)
        pair = values(critic if variant == "unused_target" else target, after, ahead)
        value = torch.max(*pair) if variant == "larger_critic" else torch.min(*pair)
        value = value + alpha * log_prob if variant == "entropy_sign" else value - alpha * log_prob
        wanted = reward + 0.99 * (1 - done) * value
    descend(critic_optimizer, sum((q - wanted).pow(2).mean() for q in values(critic, obs, action)))
    own, log_prob = draw(obs)
    descend(actor_optimizer, (alpha * log_prob - torch.min(*values(critic, obs, own))).mean())
    descend(alpha_optimizer, -(log_alpha * (log_prob.detach() - 1)).mean())
    if variant == "hard_update" and step % 50 == 0:
        target.load_state_dict(critic.state_dict())
    kept, taken = {"swapped_tau": (0.005, 0.995), "no_average": (1, 0.005), "tau_one": (0, 1)}.get(
        variant, (0.995, 0.005)
    )
    for slow, fast in zip(target.parameters(), critic.parameters(), strict=True):
        slow, fast = (fast, slow) if variant == "backwards" else (slow, fast)
        if variant != "hard_update":
            slow.data.copy_(kept * slow.data + taken * fast.data)


memory, obs = [], env.reset(seed=0)[0]
for step in range(340):
    action = draw(torch.tensor(obs))[0].detach().numpy()
    after, reward, terminated, truncated, _ = env.step(2 * action)
    memory.append((obs, action, reward, after, terminated))
    obs = env.reset(seed=0 if variant == "same_seed" else None)[0] if truncated else after
    if step >= 220:
        learn(step)
