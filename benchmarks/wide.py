"""Every format, layout and check on awkward shapes, at one size and at ten times that."""

import gzip
import json
import pickle
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd

import batchviz
from batchviz import checks, formats
from batchviz.checks.running import run_check
from batchviz.diagnosis.compare import compare
from batchviz.report import html_report
from batchviz.slicing import survey
from benchmarks.inputs import transitions
from benchmarks.timing import BATCHVIZ, best, heading, process, row, spelled
from benchmarks.visitor import visiting
from tests import synthetic

SMALL, LARGE = 20_000, 200_000
SIZES = (f"{SMALL:,} steps", f"{LARGE:,} steps", "Growth")
SETTINGS = {"rule": "fixed", "size": 128, "gamma": 0.99, "lambda_": 0.95}


def with_advantages(steps, **options):
    table = transitions(steps, 8, **options)
    return {**table, "vf_preds": table["rewards"] * 2, "advantages": table["rewards"] - 1}


def on_grid(steps):
    return {
        k: v.reshape(8, -1, *v.shape[1:]) for k, v in with_advantages(steps, episode=50).items()
    }


def shuffled(steps):
    order = np.random.default_rng(0).permutation(steps)
    return {key: value[order] for key, value in with_advantages(steps).items()}


def tokens(steps):
    mask = np.arange(100) < np.random.default_rng(0).integers(1, 101, (steps // 50, 1))
    text = np.arange(len(mask) * 150).reshape(-1, 150)
    columns = {"response_mask": mask, "token_level_rewards": mask * 0.1, "uid": text[:, 0] // 600}
    return {"input_ids": text, "responses": text[:, 50:], **columns}


LAYOUTS = {
    "flat columns": synthetic.flat,
    "one dict a step": synthetic.records,
    "(envs, time)": synthetic.by_env,
    "(time, envs)": synthetic.by_time,
    "sequences, end to end": synthetic.sequences,
    "padded sequences": synthetic.padded,
    "sequences with a mask": synthetic.masked,
    "RLlib SampleBatch": synthetic.sample_batch,
    "one dict an episode": synthetic.episodes,
    "Minari episodes": synthetic.minari,
    "RLlib episodes": synthetic.rllib_episodes,
    "SB3 replay buffer": synthetic.sb3_ring,
    "SB3 rollout buffer": synthetic.sb3_rollout,
    "TorchRL TensorDict": synthetic.torchrl,
    "Tianshou buffer": synthetic.tianshou,
}
SHAPES = {
    "one huge episode": lambda n: with_advantages(n, episode=n),
    "two-step episodes": lambda n: with_advantages(n, episode=2),
    "two-step episodes, stored apart": lambda n: synthetic.episodes(
        {k: v[None] for k, v in transitions(n, 8, episode=2).items()}
    ),
    "shuffled rows": shuffled,
    "300 columns": lambda n: transitions(n, 8) | {f"c{i}": np.ones(n, "f4") for i in range(300)},
    "1,000 agents": lambda n: {**transitions(n, 8), "agent_id": np.arange(n) % 1000},
    "images": lambda n: {"obs": np.ones((n, 32, 32, 3), np.uint8), "rewards": np.ones(n)},
    "an outlier on every other step": lambda n: {
        "obs": [np.zeros(8 + i % 2 * (1 + i % 3)) for i in range(n)],
        "rewards": np.ones(n),
    },
    "batches of 100 steps": lambda n: [transitions(100, 8, first) for first in range(0, n, 100)],
    "tokens": tokens,
    **{name: lambda n, layout=layout: layout(on_grid(n)) for name, layout in LAYOUTS.items()},
}


def frame(table):
    return pd.DataFrame({key: value.tolist() for key, value in table.items()})


def save_torch(path, table):
    import torch

    torch.save({key: torch.from_numpy(value) for key, value in table.items()}, path)


def save_safetensors(path, table):
    from safetensors.numpy import save_file

    save_file(table, path)


FORMATS = {
    "pkl": lambda path, table: path.write_bytes(pickle.dumps(table)),
    "pkl.gz": lambda path, table: path.write_bytes(gzip.compress(pickle.dumps(table), 1)),
    "npz": lambda path, table: np.savez(path, **table),
    "pt": save_torch,
    "safetensors": save_safetensors,
    "h5": lambda path, table: formats.write_copy(table, path),
    "parquet": lambda path, table: frame(table).to_parquet(path),
    "csv": lambda path, table: frame(table).to_csv(path),
    "json": lambda path, table: path.write_text(json.dumps(frame(table).to_dict("list"))),
    "jsonl": lambda path, table: frame(table).to_json(path, orient="records", lines=True),
}


def growth(name, small, large, *more):
    seconds = best(small, large, rounds=2)
    row(name, *map(spelled, seconds), f"{seconds[1] / seconds[0]:.1f}x", *more)


def slowest_check(source):
    seconds = Counter()
    for result in batchviz.check(source, **SETTINGS).results[:50]:
        for code, check in checks.CHECKS.items():
            seconds[code] += best(partial(run_check, check, result.prepared), rounds=1)[0]
    return f"`{seconds.most_common(1)[0][0]}`"


def from_a_file(visitor, path):
    """The command line's time, and the app's from choosing the file to its first picture."""
    (command,) = best(lambda: process(*BATCHVIZ, "check", path), rounds=2)
    return spelled(command), spelled(visitor.upload(path))


def shapes(folder, visitor):
    heading("Shape", *SIZES, "Slowest check", "Command line", "Browser")
    for name, make in SHAPES.items():
        sources = make(SMALL), make(LARGE)
        (path := folder / "shape.pkl").write_bytes(pickle.dumps(sources[1]))
        works = (lambda source=source: batchviz.check(source, **SETTINGS) for source in sources)
        growth(name, *works, slowest_check(sources[1]), *from_a_file(visitor, path))


def file_formats(folder, visitor):
    heading("Format", *SIZES, "Command line", "Browser")
    for suffix, save in FORMATS.items():
        paths = [folder / f"wide-{steps}.{suffix}" for steps in (SMALL, LARGE)]
        for path, steps in zip(paths, (SMALL, LARGE), strict=True):
            save(path, transitions(steps, 8))
        works = (lambda path=path: batchviz.check(path) for path in paths)
        growth(suffix, *works, *from_a_file(visitor, paths[1]))


def features(folder, visitor):
    heading("Feature", "1,000,000 steps", "10,000,000 steps", "Growth", "Command line", "Browser")
    tables = [transitions(steps, 4) for steps in (10**6, 10**7)]
    table_of = {batchviz.check(table, **SETTINGS): table for table in tables}
    np.savez(path := folder / "long.npz", **tables[1])
    for name, feature, command, act in (
        (
            "check",
            lambda d: batchviz.check(table_of[d], **SETTINGS),
            ["check"],
            lambda: visitor.upload(path),
        ),
        (
            "slices and size strip",
            lambda d: survey(d.worst.plan),
            ["slices"],
            lambda: visitor.turn_to("Slices", ".bv-sizes"),
        ),
        (
            "Compare",
            lambda d: compare(batchviz.check(table_of[d]).worst, d.worst),
            None,
            lambda: visitor.turn_to("Compare", ".st-key-panel-changes .bv-caption"),
        ),
        ("report", html_report, ["report", "-o", folder / "long.html"], visitor.download_report),
    ):
        works = (partial(feature, diagnosis) for diagnosis in table_of)
        typed = command and best(partial(process, *BATCHVIZ, *command, path), rounds=1)
        growth(name, *works, spelled(*typed) if typed else "", spelled(act()))


def main(folder):
    with visiting() as visitor:
        for table in (shapes, file_formats, features):
            table(folder, visitor)
