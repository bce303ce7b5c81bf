"""Inputs written by the real libraries. Each is made once per folder."""

import os
import pickle
from collections import deque
from functools import wraps

import h5py
import numpy as np


def weak_cache(write):
    """Turns a function that writes a path into one that gives it, writing only if it is absent."""

    @wraps(write)
    def path_in(folder, *sizes):
        path = folder / "-".join([write.__name__, *map(str, sizes)])
        if not path.exists():
            write(path, *sizes)
        return path

    return path_in


def transitions(steps, width, first=0, episode=200):
    """Flat columns of healthy episodes, as RLlib names them."""
    rng, step = np.random.default_rng(first), np.arange(first, first + steps)
    obs = rng.random((steps + 1, width), np.float32)
    new_obs, ends = obs[1:].copy(), step % episode == episode - 1
    new_obs[ends] = rng.random((ends.sum(), width), np.float32)
    return {
        "obs": obs[:-1],
        "new_obs": new_obs,
        "actions": rng.integers(4, size=steps),
        "rewards": rng.random(steps, np.float32),
        "terminateds": np.zeros(steps, bool),
        "truncateds": ends,
        "eps_id": step // episode,
        "t": step % episode,
    }


@weak_cache
def rllib_pickle(path, steps):
    from ray.rllib.policy.sample_batch import SampleBatch

    path.write_bytes(pickle.dumps(SampleBatch(transitions(steps, 8))))


@weak_cache
def step_list(path, kind, count):
    """A deque of `tuples`, or a list of `dicts`, as a loop over an env with 8 numbers fills it."""
    table, steps = transitions(count, 8), []
    next_obs, done = None, True
    for step in range(count):
        obs = table["obs"][step].copy() if done else next_obs
        next_obs, done = table["new_obs"][step].copy(), bool(table["truncateds"][step])
        action, reward = int(table["actions"][step]), float(table["rewards"][step])
        steps.append((obs, action, reward, next_obs, done))
    names = ("obs", "action", "reward", "next_obs", "done")
    records = [dict(zip(names, step, strict=True)) for step in steps]
    path.write_bytes(pickle.dumps(deque(steps) if kind == "tuples" else records))


@weak_cache
def rllib_json(path, batches, steps, compressed):
    from ray.rllib.offline import JsonWriter
    from ray.rllib.policy.sample_batch import SampleBatch

    packed = ["obs", "new_obs"] if compressed else []
    writer = JsonWriter(str(path), max_file_size=2**40, compress_columns=packed)
    for index in range(batches):
        writer.write(SampleBatch(transitions(steps, 20, index * steps)))


@weak_cache
def rllib_episodes(path, count):
    import gymnasium
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    env, episodes = gymnasium.make("Pendulum-v1"), []
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    for seed in range(count):
        episodes.append(episode := SingleAgentEpisode(**spaces))
        episode.add_env_reset(*env.reset(seed=seed))
        while not episode.is_done:
            obs, reward, terminated, truncated, _ = env.step(action := env.action_space.sample())
            episode.add_env_step(obs, action, reward, terminated=terminated, truncated=truncated)
    path.write_bytes(pickle.dumps(episodes))


@weak_cache
def minari_dataset(path, count):
    import gymnasium
    import minari
    from minari.data_collector import EpisodeBuffer

    os.environ["MINARI_DATASETS_PATH"] = str(path)
    env, rng, buffers = gymnasium.make("Acrobot-v1"), np.random.default_rng(0), []
    for index, steps in enumerate(rng.integers(20, 200, count)):
        buffers.append(
            EpisodeBuffer(
                id=index,
                observations=rng.uniform(-1, 1, (steps + 1, 6)).astype(np.float32),
                actions=rng.integers(3, size=steps),
                rewards=rng.random(steps),
                terminations=np.arange(steps) == steps - 1,
                truncations=np.zeros(steps, bool),
            )
        )
    minari.create_dataset_from_buffers("bench-v0", buffers, env=env)


@weak_cache
def flat_hdf5(path, steps, width):
    """D4RL's columns, written in pieces."""
    names = {"obs": "observations", "new_obs": "next_observations", "terminateds": "terminals"}
    names |= {"truncateds": "timeouts", "actions": "actions", "rewards": "rewards"}
    with h5py.File(path, "w") as file:
        for start in range(0, steps, 100_000):
            piece = transitions(min(100_000, steps - start), width, start, episode=1000)
            for key, name in names.items():
                values = piece[key]
                dataset = file.require_dataset(name, (steps, *values.shape[1:]), values.dtype)
                dataset[start : start + len(values)] = values
