"""A workspace of 10,000 batches, beside one of 1,000; step records in the app; many shards."""

import pickle
import tempfile
import time
from pathlib import Path

import numpy as np

import batchviz
from batchviz.workspace import Workspace
from benchmarks.inputs import transitions
from benchmarks.timing import BATCHVIZ, best, heading, process, row, spelled
from benchmarks.visitor import visiting


def timings(root, count):
    """Streams `count` batches in, then times what the pages ask for."""
    with Workspace(root) as workspace:
        recorder, entries, start = batchviz.Recorder(root, "run"), workspace.entries, time.time()
        for index in range(count):
            recorder.record(transitions(200, 4, index * 200))
        while entries.count() < count or not entries.page()[0].summary:
            time.sleep(0.1)
        seconds = {"record, store and diagnose all": time.time() - start}
        asks = {
            "one page of the list": entries.page,
            "a search with no match": lambda: entries.page(search="absent"),
            "the runs": entries.runs,
            "a run's trend": lambda: entries.points("run", count),
        }
        seconds |= dict(zip(asks, best(*asks.values()), strict=True))
    with visiting(workspace=root) as visitor:
        seconds["the Workspace page"] = visitor.turn_to("Workspace", ".bv-table")
        seconds["the Live page"] = visitor.turn_to("Live", ".st-key-panel-batch [data-drawn]")
    (seconds["`batchviz check` on it"],) = best(lambda: process(*BATCHVIZ, "check", root), rounds=1)
    return seconds


def step_records(scratch, count):
    """Seconds from the upload of step records until they are checked, and then until they open."""
    columns, path = transitions(count, 8), Path(scratch, "records.pkl")
    steps = zip(*columns.values(), strict=True)
    path.write_bytes(pickle.dumps([dict(zip(columns, step, strict=True)) for step in steps]))
    with Workspace(Path(scratch, "records")) as workspace:
        workspace.warm_up()
        start = time.perf_counter()
        entry = workspace.wait(workspace.add(path)[0], 300)
        checked = time.perf_counter()
        workspace.diagnosis(entry.id)
        return checked - start, time.perf_counter() - checked


def main(folder):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        small, large = (timings(Path(scratch, str(count)), count) for count in (1000, 10_000))
        heading("Workspace", "1,000 batches", "10,000 batches", "Growth")
        for name, seconds in small.items():
            row(name, spelled(seconds), spelled(large[name]), f"{large[name] / seconds:.1f}x")

        heading("In the app", "Upload to verdict", "Opening it")
        row("200,000 step records", *map(spelled, step_records(scratch, 200_000)))

        (shards := Path(scratch, "shards")).mkdir()
        for index in range(200):
            np.savez_compressed(shards / f"{index}.npz", **transitions(20_000, 20, index * 20_000))
        runs = (lambda n=n: process(*BATCHVIZ, "check", shards, "--jobs", n) for n in (1, 2))
        heading("Shards", "One process", "`--jobs 2`")
        row("200 compressed npz of 20,000 steps", *map(spelled, best(*runs)))
