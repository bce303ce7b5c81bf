"""Rebuilds the samples: `python sample_data/rebuild.py`.

Each is a capture file, so that it carries its trainer's rule and size. The first two classics are
the real `SampleBatch` objects in `tests/data/classics`; the others are simulated here.
"""

import json
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from batchviz import formats
from batchviz.probe import FORMAT_VERSION

HERE = Path(__file__).parent
GAMMA, LAMBDA = 0.99, 0.95


def classic(name: str) -> dict[str, Any]:
    """A pickled `SampleBatch`, as a capture spells it."""
    batch = formats.read(HERE.parent / "tests/data/classics" / name)
    kept = ("count", "zero_padded", "max_seq_len", "seq_lens")
    attrs = {key: batch.attrs[key] for key in kept if key in batch.attrs}
    return {"__object__": f"{batch.module}.{batch.name}", "items": batch.items, "attrs": attrs}


def wrong_width(rng: np.random.Generator) -> dict[str, Any]:
    """9 values of its own and 21 for each of 8 units in sight, until a ninth comes into view."""
    walk = rng.normal(size=177) + rng.normal(0, 0.03, (97, 177)).cumsum(axis=0)
    observations = list(np.tanh(walk).astype(np.float32))
    observations[96] = np.insert(observations[96], 9 + 3 * 21, rng.uniform(-1, 1, 21))
    episode = {
        "obs": observations,
        "actions": [*rng.integers(0, 4, 95).tolist(), 5],
        "rewards": rng.normal(0.1, 0.3, 96).round(2),
        "terminateds": np.zeros(96, bool),
        "eps_id": 3,
        "agent_id": "scout_0",
        "t_started": 0,
    }
    return {"scout_0": [episode]}


def rollout(rng: np.random.Generator, steps: int) -> dict[str, np.ndarray]:
    """A point that drifts until it leaves its arena, with advantages by GAE."""
    rows, episode, t, obs = [], 0, 0, rng.normal(0, 0.05, 4)
    for _ in range(steps):
        action = rng.integers(2)
        after = obs + rng.normal(0, 0.04, 4) + (action - 0.5) * np.array([0.02, 0.2, 0, -0.1])
        done = bool(np.abs(after).max() > 0.7)
        rows.append((obs, after, action, 1 - abs(after[1]), done, episode, t, 9 - 8 * obs @ obs))
        episode, t, obs = (
            (episode + 1, 0, rng.normal(0, 0.05, 4)) if done else (episode, t + 1, after)
        )
    names = ("obs", "new_obs", "actions", "rewards", "terminateds", "eps_id", "t", "vf_preds")
    arrays = map(np.array, zip(*rows, strict=True))
    batch = dict(
        zip(names, (a.astype("f4") if a.dtype == float else a for a in arrays), strict=True)
    )
    batch["advantages"] = np.zeros(steps, np.float32)
    advantage = value = 0.0
    for step in reversed(range(steps)):
        flows = GAMMA * (not batch["terminateds"][step])
        advantage = batch["rewards"][step] + flows * (value + LAMBDA * advantage)
        value = batch["vf_preds"][step]
        batch["advantages"][step] = advantage = advantage - value
    return batch


def recurrent(rng: np.random.Generator, width: int = 16) -> dict[str, np.ndarray]:
    """A rollout as (sequences, time), with padding and a mask."""
    flat = rollout(rng, 1024)
    lengths = np.diff(np.flatnonzero(flat["t"] % width == 0), append=len(flat["t"]))
    mask = np.arange(width) < lengths[:, None]
    batch = {name: np.zeros(mask.shape + c.shape[1:], c.dtype) for name, c in flat.items()}
    for name, column in flat.items():
        batch[name][mask] = column
    state = rng.normal(size=(len(lengths), 8)).astype(np.float32)
    return {**batch, "loss_mask": mask, "seq_lens": lengths, "state_in": state}


def main() -> None:
    rng = np.random.default_rng(0)
    gae = {"gamma": GAMMA, "lambda_": LAMBDA}
    box = {
        "__object__": "gymnasium.spaces.Box",
        "attrs": {"low": -np.ones(177), "high": np.ones(177)},
    }
    samples: list[tuple[str, str, str, Any, dict[str, Any]]] = [
        (
            "empty_minibatch.pkl",
            "The empty minibatch",
            "PPO with an LSTM: some minibatches have normal seq_lens, but no rows.",
            classic("empty_minibatch.pkl"),
            {"rule": "rllib.loaded_batch", "size": 128, "rllib_version": "1.7.0"},
        ),
        (
            "endless_loop.pkl",
            "The endless loop",
            "DQN with an LSTM hangs while slicing eight rows.",
            classic("endless_loop.pkl"),
            {"rule": "rllib.legacy_timeslices", "size": 1, "rllib_version": "1.3.0"},
        ),
        (
            "wrong_width.pkl",
            "The wrong-width observation",
            "After 96 good steps, an environment returns 198 values, not 177.",
            wrong_width(rng),
            {"observation_space": box},
        ),
        (
            "healthy_ppo.pkl",
            "A healthy PPO rollout",
            "2,048 steps in minibatches of 256, with advantages that match GAE.",
            rollout(rng, 2048),
            {"rule": "fixed", "size": 256, **gae},
        ),
        (
            "healthy_lstm.pkl",
            "A healthy LSTM batch",
            "Padded sequences with a mask and initial states.",
            recurrent(rng),
            {"rule": "whole_sequences", "size": 128, **gae},
        ),
    ]
    index = []
    for file, title, blurb, batch, settings in samples:
        part = "steps" if "observation_space" in settings else "batch"
        capture = {"batchviz_capture": FORMAT_VERSION, "part": part, "batch": batch}
        (HERE / file).write_bytes(pickle.dumps({**capture, "settings": settings}, protocol=4))
        index.append(
            {"file": file, "title": title, "blurb": blurb, "faulty": "healthy" not in file}
        )
    (HERE / "samples.json").write_text(json.dumps(index, indent=2) + "\n")


if __name__ == "__main__":
    main()
