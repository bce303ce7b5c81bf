"""Batches of responses for the tests: the recorded ones, and made-up ones of any size."""

import json

import numpy as np

import batchviz
from tests.conftest import DATA

TOKENS = DATA / "tokens"
CASES = json.loads((TOKENS / "manifest.json").read_text())
EOS, PAD = 2, 0


def settings_of(case):
    pairs = zip(case["args"][::2], case["args"][1::2], strict=True)
    return {name[2:].replace("-", "_"): json.loads(value) for name, value in pairs}


def alarms(source, **settings):
    """The codes of the errors and warnings that nothing else explains."""
    diagnosis = batchviz.check(source, **settings)
    assert [result.failures for result in diagnosis.results if result.failures] == []
    return [f.code for f in diagnosis.findings if f.severity != "note" and not f.cause]


def finding(source, code, **settings):
    return next(f for f in batchviz.check(source, **settings).findings if f.code == code)


def grpo_advantages(rewards, size):
    groups = rewards.reshape(-1, size)
    centred = groups - groups.mean(axis=1, keepdims=True)
    return (centred / (groups.std(axis=1, ddof=1, keepdims=True) + 1e-6)).ravel()


def grpo(groups=6, size=4, width=24, prompt_width=10, seed=0):
    """A healthy batch with verl's names. Each response ends in an EOS, with its reward."""
    rng, count = np.random.default_rng(seed), groups * size
    lengths = rng.integers(width // 2, width, count)
    prompt_lengths = rng.integers(prompt_width // 2, prompt_width + 1, groups).repeat(size)
    mask = np.arange(width) < lengths[:, None]
    is_last = np.arange(width) == lengths[:, None] - 1
    prompt_mask = np.arange(prompt_width)[::-1] < prompt_lengths[:, None]
    prompts = rng.integers(10, 5000, (groups, prompt_width)).repeat(size, axis=0) * prompt_mask
    responses = np.where(is_last, EOS, rng.integers(10, 5000, (count, width))) * mask
    attention = np.hstack([prompt_mask, mask]).astype(np.int64)
    engine = (-rng.exponential(1.5, (count, width)) - 0.05).astype(np.float32) * mask
    noise = rng.uniform(-0.03, 0.03, (count, width)).astype(np.float32)
    rewards = rng.random(count).astype(np.float32)
    return {
        "prompts": prompts,
        "responses": responses,
        "input_ids": np.hstack([prompts, responses]),
        "attention_mask": attention,
        "position_ids": (attention.cumsum(axis=1) - 1).clip(0),
        "response_mask": mask.astype(np.int64),
        "rollout_log_probs": engine,
        "old_log_probs": (engine + noise) * mask,
        "token_level_rewards": is_last * rewards[:, None],
        "advantages": mask * grpo_advantages(rewards, size).astype(np.float32)[:, None],
        "uid": np.array([f"prompt-{group}" for group in range(groups)]).repeat(size),
    }


def rows(table, chosen):
    return {name: column[chosen] for name, column in table.items()}


def without(table, *names):
    return {name: column for name, column in table.items() if name not in names}


def unpadded(table):
    """The same batch as one record for each response, with lists."""
    records = []
    prompt_width = table["prompts"].shape[1]
    for row, attended in enumerate(table["attention_mask"] == 1):
        masks = {
            len(attended): attended,
            prompt_width: attended[:prompt_width],
            len(attended) - prompt_width: attended[prompt_width:],
        }
        cells = {name: column[row] for name, column in table.items()}
        records.append(
            {name: (c[masks[len(c)]] if c.ndim else c).tolist() for name, c in cells.items()}
        )
    return records
