"""PPO in the style of CleanRL: module variables, (time, env) tensors and a vector env."""

import hashlib
import sys

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

variant = sys.argv[1]
T, N = 64, 4
SIZE = 51 if variant in ("one_row", "guarded_one_row") else 64
torch.manual_seed(0)
np.random.seed(0)
mode = "NextStep" if variant in ("reset_rows", "masked_reset_rows") else "SameStep"
envs = gym.vector.SyncVectorEnv([lambda: gym.make("CartPole-v1")] * N, autoreset_mode=mode)
envs = gym.wrappers.vector.TransformReward(envs, lambda r: r * np.random.uniform(0.5, 1, N))
dropout = nn.Dropout(0.1 if variant == "dropout" else 0)
actor = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), dropout, nn.Linear(32, 2))
critic = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1))
trained = [actor] if variant == "critic_left_out" else [actor, critic]
optimizer = torch.optim.Adam(
    nn.ModuleList(trained).parameters(), 0 if variant == "no_rate" else 3e-3
)
obs = torch.zeros(T, N, 4)
actions, logprobs, dones, values = (torch.zeros(T, N) for _ in range(4))
rewards = torch.zeros(T, N, dtype=torch.long if variant == "whole_rewards" else torch.float)
next_obs, next_done, reward = torch.tensor(envs.reset(seed=0)[0]), torch.zeros(N), np.zeros(N)

for update in range(4):
    for t in range(T):
        obs[t], dones[t] = next_obs, 0 if variant == "no_dones" else next_done
        with torch.no_grad():
            policy = Categorical(logits=actor(next_obs))
            actions[t] = action = policy.sample()
            logprobs[t], values[t] = policy.log_prob(action), critic(next_obs).flatten()
        earlier = reward
        after, reward, terminated, truncated, _ = envs.step(action.numpy())
        stored = {"late_reward": earlier, "other_env": np.roll(reward, 1), "scaled": reward / 10}
        rewards[t] = torch.tensor(stored.get(variant, reward))
        next_obs, next_done = torch.tensor(after), torch.tensor(terminated | truncated).float()
        if variant == "early_obs":
            obs[t] = next_obs
    with torch.no_grad():
        advantages, carry = torch.zeros(T, N), 0
        ahead, alive = critic(next_obs).flatten(), 1 - next_done
        for t in reversed(range(T)):
            advantages[t] = carry = rewards[t] + 0.99 * alive * (ahead + 0.95 * carry) - values[t]
            ahead, alive = values[t], 1 - dones[t]
        returns = advantages + values
    b_obs = obs.reshape(-1, 4)
    b_act, b_logp, b_adv, b_ret = (x.reshape(-1) for x in (actions, logprobs, advantages, returns))
    if variant == "flattened_by_env":
        b_ret = returns.T.reshape(-1)
    if variant == "normalised_first":
        b_adv = (b_adv - b_adv.mean()) / b_adv.std()
    for _ in range(2):
        order = np.random.permutation(T * N)
        if variant == "masked_reset_rows":
            order = order[dones.reshape(-1).numpy()[order] == 0]
        if variant == "half_the_rows":
            order = np.random.permutation(T * N // 2)
        for start in range(0, len(order), SIZE):
            rows = order[start : start + SIZE]
            other = np.random.permutation(T * N)[: len(rows)]
            advantage = b_adv[other if variant == "two_permutations" else rows]
            if variant != "guarded_one_row" or len(rows) > 1:
                advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
            new = Categorical(logits=actor(b_obs[rows])).log_prob(b_act[rows])
            ratio = (new - (new.detach() if variant == "fixed_ratio" else b_logp[rows])).exp()
            own = other if variant == "critic_has_own_rows" else rows
            value = critic(b_obs[own]) if variant == "broadcast" else critic(b_obs[own]).flatten()
            value = value.detach() if variant == "detached_critic" else value
            clipped = ratio.clamp(-0.2, 0.2) if variant == "clip_range" else ratio.clamp(0.8, 1.2)
            worse = torch.min if variant == "optimistic" else torch.max
            loss = worse(-advantage * ratio, -advantage * clipped).mean()
            loss = -loss if variant == "policy_sign" else loss
            label = {"fits_advantages": b_adv, "fits_values": values.flatten()}.get(variant, b_ret)
            loss = loss + 0.5 * ((value - label[own]) ** 2).mean()
            if variant == "cleared_by_module":
                nn.ModuleList(trained).zero_grad(set_to_none=False)
            elif variant not in ("accumulates", "no_zero_grad"):
                optimizer.zero_grad()
            if variant == "early_clip":
                nn.utils.clip_grad_norm_(critic.parameters(), 0.5)
            loss.backward()
            nn.utils.clip_grad_norm_(actor.parameters(), 0.5)
            if variant == "late_zero_grad":
                optimizer.zero_grad()
            if variant not in ("no_step", "accumulates"):
                optimizer.step()
    if variant == "accumulates" and update % 2:
        optimizer.step()
        optimizer.zero_grad()

weights = torch.cat([p.detach().flatten() for p in (*actor.parameters(), *critic.parameters())])
print("weights", hashlib.sha256(weights.numpy().tobytes()).hexdigest())
