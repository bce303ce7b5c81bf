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
    advantage, value = 0.0, 9 - 8 * obs @ obs  # That of the observation after the last step.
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


def pole_step(state: np.ndarray, action: np.ndarray) -> np.ndarray:
    """The next (envs, 4) states of poles on carts, with CartPole's dynamics made linear."""
    _, speed, angle, spin = state.T
    push = 2.0 * action - 1
    rates = speed, 9.76 * push - 0.72 * angle, spin, 15.8 * angle - 14.6 * push
    return state + 0.02 * np.stack(rates, axis=1)


def pole_rollout(rng: np.random.Generator, resets_late: bool) -> dict[str, np.ndarray]:
    """128 steps of four envs, as (time, env).

    Args:
        resets_late: Whether an env resets in the step after its end, as Gymnasium 1.0's vector
            envs do by default. That step ignores the action, and has no reward.
    """
    rows, obs, was_done = [], rng.uniform(-0.05, 0.05, (4, 4)), np.zeros(4, bool)
    for _ in range(128):
        chance = 1 / (1 + np.exp(-3 * obs[:, 2] - 0.3 * obs[:, 3]))
        action = (rng.random(4) < chance).astype(np.int64)
        fresh = rng.uniform(-0.05, 0.05, obs.shape)
        after = np.where(was_done[:, None], fresh, pole_step(obs, action))
        done = abs(after[:, 2]) > 0.21
        log_prob = np.log(np.where(action, chance, 1 - chance))
        rows.append((obs, after, action, log_prob, 1.0 - was_done, done, pole_value(obs)))
        if resets_late:
            obs, was_done = after, done
        else:
            obs = np.where(done[:, None], fresh, after)
    names = ("obs", "next_obs", "actions", "logprobs", "rewards", "terminated", "values")
    arrays = (np.array(column) for column in zip(*rows, strict=True))
    return dict(
        zip(names, (a.astype("f4") if a.dtype == float else a for a in arrays), strict=True)
    )


def pole_value(obs: np.ndarray) -> np.ndarray:
    """A critic that has learned a little: a pole that is falling is worth less."""
    return 12 / (1 + 40 * (obs[:, 2] + 0.15 * obs[:, 3]) ** 2)


def with_gae(batch: dict[str, np.ndarray], cuts_at_ends: bool) -> dict[str, np.ndarray]:
    """A (time, env) rollout with its advantages and returns."""
    advantages = np.zeros_like(batch["values"])
    advantage, value = np.zeros(4), pole_value(batch["next_obs"][-1])
    for step in reversed(range(len(advantages))):
        flows = GAMMA * ~batch["terminated"][step] if cuts_at_ends else GAMMA
        target = batch["rewards"][step] + flows * (value + LAMBDA * advantage)
        value = batch["values"][step]
        advantages[step] = advantage = target - value
    return {**batch, "advantages": advantages, "returns": advantages + batch["values"]}


def retokenized() -> dict[str, Any]:
    """A GRPO batch that verl made of a small model's responses, with the tokenizer for its text."""
    folder = HERE.parent / "tests/data/tokens"
    proto = formats.read(folder / "bug_verl_retokenised.pkl.gz").attrs
    columns = {name: np.array(column) for name, column in proto["batch"].items()}
    small = {name: c.astype("i4") if c.dtype == np.int64 else c for name, c in columns.items()}
    uid = proto["non_tensor_batch"]["uid"].tolist()
    return {**small, "uid": uid, "tokenizer": (folder / "tokenizer.json").read_text().strip()}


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
        (
            "silent_reset_rows.pkl",
            "Resets that pass for steps",
            "A vector env resets one step late, and PPO trains on a row that is no transition.",
            with_gae(pole_rollout(rng, resets_late=True), cuts_at_ends=True),
            {"rule": "fixed", "size": 128},
        ),
        (
            "silent_gae_leak.pkl",
            "Advantages that leak",
            "GAE runs on past each episode's end, so a fall looks as good as any other step.",
            with_gae(pole_rollout(rng, resets_late=False), cuts_at_ends=False),
            {"rule": "fixed", "size": 128},
        ),
        (
            "silent_retokenized.pkl",
            "A response tokenized twice",
            "GRPO on a language model: one response is trained on tokens that were never sampled.",
            retokenized(),
            {"rule": "verl.dynamic", "size": 256, "num_shards": 2, "eos_id": 2},
        ),
    ]
    index = []
    for file, title, blurb, batch, settings in samples:
        part = "steps" if "observation_space" in settings else "batch"
        capture = {"batchviz_capture": FORMAT_VERSION, "part": part, "batch": batch}
        (HERE / file).write_bytes(pickle.dumps({**capture, "settings": settings}, protocol=4))
        kind = next((kind for kind in ("healthy", "silent") if file.startswith(kind)), "classic")
        index.append({"file": file, "title": title, "blurb": blurb, "kind": kind})
    (HERE / "samples.json").write_text(json.dumps(index, indent=2) + "\n")


if __name__ == "__main__":
    main()
