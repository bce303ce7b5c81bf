"""Policy gradients on whole episodes, whose log-probabilities and values keep their graph."""

import sys

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

variant = sys.argv[1]
torch.manual_seed(0)
env = gym.make("CartPole-v1", max_episode_steps=30)
actor, critic = (nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, n)) for n in (2, 1))
optimizers = [torch.optim.Adam(network.parameters(), 1e-3) for network in (actor, critic)]


def act(obs):
    """Returns an action, its log-probability and the policy's entropy."""
    logits = actor(obs)
    if variant.startswith("by_hand"):
        probs, logs = logits.softmax(-1), logits.log_softmax(-1)
        action = probs.multinomial(1).item()
        return action, logs[action], (probs * logs).sum() * (1 if "sign" in variant else -1)
    policy = Categorical(logits=logits.softmax(-1) if variant == "softmax_twice" else logits)
    action = policy.sample()
    return action.item(), policy.log_prob(action), policy.entropy()


def discounted(rewards, ends):
    total, sums = 0, []
    order = zip(rewards, ends, strict=True)
    for reward, is_end in order if variant == "forwards" else reversed(list(order)):
        total = reward + 0.99 * total * (not is_end or variant == "no_cut")
        sums.append(total)
    return torch.tensor(sums if variant == "forwards" else sums[::-1])


for update in range(6):
    log_probs, values, entropies, rewards, ends = [], [], [], [], []
    for episode in range(1 if variant == "one_episode" else 3):
        obs, done = env.reset(seed=3 * update + episode)[0], False
        while not done:
            action, log_prob, entropy = act(torch.tensor(obs))
            values.append(critic(torch.tensor(obs)))
            obs, reward, terminated, truncated, _ = env.step(action)
            done = terminated or truncated
            log_probs.append(log_prob)
            entropies.append(entropy)
            rewards.append(reward)
            ends.append(done)
    returns = discounted(rewards, ends)
    if variant == "normalised":
        returns = (returns - returns.mean()) / returns.std()
    advantages = returns - (torch.stack(values) if variant == "broadcast" else torch.cat(values))
    weights = advantages if variant in ("live_advantage", "cleared_leak") else advantages.detach()
    gain = (torch.stack(log_probs) * weights).mean() * (-1 if variant == "policy_sign" else 1)
    bonus = torch.stack(entropies).mean() * (-0.01 if variant == "entropy_sign" else 0.01)
    losses = [-gain - bonus, (advantages**2).mean()]
    if variant == "cleared_leak":
        for optimizer, loss in zip(optimizers, losses, strict=True):
            optimizer.zero_grad()
            loss.backward(retain_graph=True)
            optimizer.step()
        continue
    if variant == "new_optimizer":
        optimizers = [torch.optim.Adam([*actor.parameters(), *critic.parameters()])]
    for optimizer in optimizers:
        optimizer.zero_grad()
    sum(losses).backward()
    for optimizer in optimizers:
        optimizer.step()
        if variant == "rate_runs_out":
            optimizer.param_groups[0]["lr"] -= 1e-3
