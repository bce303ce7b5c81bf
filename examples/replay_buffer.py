"""Writes buffer.pkl, a deque of unnamed tuples with one bug: `batchviz check buffer.pkl`.

It needs Gymnasium.
"""

import pickle
from collections import deque
from pathlib import Path

import gymnasium as gym

env = gym.make("Pendulum-v1")
env.action_space.seed(0)
state, _ = env.reset(seed=0)
memory = deque(maxlen=100_000)

for _ in range(2000):
    action = env.action_space.sample()
    next_state, reward, terminated, truncated, _ = env.step(action)
    done = terminated or truncated
    memory.append((state, action, reward, next_state, done))
    state = env.reset()[0] if done else next_state

Path("buffer.pkl").write_bytes(pickle.dumps(memory))
