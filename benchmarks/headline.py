"""A full diagnosis beside the owning library, which only loads or slices."""

import pickle
import sys

import h5py
import numpy as np

import batchviz
from batchviz.slicing import Geometry, plan
from benchmarks import inputs
from benchmarks.timing import BATCHVIZ, best, heading, process, row, spelled

LOAD = "import pickle, sys, ray.rllib; data = pickle.load(open(sys.argv[1], 'rb'))"
SUMMARIZE = LOAD + "; from ray.rllib.utils.debug import summarize; print(summarize(data))"


def compared(work, peer, ours, theirs, rounds=3):
    mine, other = best(ours, theirs, rounds=rounds)
    ratio = f"{other / mine:.1f}x faster" if mine < other else f"{mine / other:.1f}x the time"
    row(work, spelled(mine), peer, spelled(other), ratio)


def whole_processes(folder):
    for work, path, script in (
        ("Small RLlib pickle", inputs.rllib_pickle(folder, 4000), SUMMARIZE),
        ("Pickle of 500 RLlib episodes", inputs.rllib_episodes(folder, 500), LOAD),
    ):
        compared(
            f"{work}, whole process",
            "importing Ray and loading it",
            lambda path=path: process(*BATCHVIZ, "check", path),
            lambda path=path, script=script: process(sys.executable, "-c", script, path),
        )


def readers(folder):
    import minari
    from ray.rllib.offline import JsonReader

    for kind, batches, steps in (("plain", 175, 1200), ("packed", 700, 1000)):
        (path,) = inputs.rllib_json(folder, batches, steps, kind == "packed").iterdir()
        compared(
            f"{path.stat().st_size / 1e6:.0f} MB of RLlib JSON, {kind}",
            "RLlib's reader",
            lambda path=path: batchviz.check(path),
            lambda path=path: list(JsonReader(str(path)).read_all_files()),
        )
    data = inputs.minari_dataset(folder, 3000) / "bench-v0/data"
    compared(
        "Minari dataset of 3,000 episodes",
        "Minari iterating over it",
        lambda: batchviz.check(data),
        lambda: list(minari.MinariDataset(data)),
    )
    flat = inputs.flat_hdf5(folder, 1_000_000, 40)

    def read_flat():
        with h5py.File(flat) as file:
            return [np.isfinite(dataset[:]).all() for dataset in file.values()]

    compared("334 MB of flat HDF5", "h5py and `isfinite`", lambda: batchviz.check(flat), read_flat)


def step_lists(folder):
    for kind, work in (("tuples", "tuples"), ("dicts", "step records")):
        path = inputs.step_list(folder, kind, 120_000)
        compared(
            f"Pickle of 120,000 {work}",
            "`pickle.load`",
            lambda path=path: batchviz.check(path),
            lambda path=path: pickle.loads(path.read_bytes()),
        )


def planning():
    from ray.rllib.policy.rnn_sequencing import timeslice_along_seq_lens_with_overlap
    from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
    from ray.rllib.utils.minibatch_utils import MiniBatchCyclicIterator, ShardBatchIterator
    from ray.rllib.utils.sgd import minibatches

    lengths, steps = np.full(2**16, 16), 2**20
    windows = [(start, start + 128) for start in range(0, steps, 128)]

    def batch():
        columns = {"obs": np.zeros((steps, 4)), "eps_id": np.zeros(steps), "seq_lens": lengths}
        return SampleBatch(columns, state_in_0=np.zeros(len(lengths)), state_out_0=np.zeros(steps))

    def cut_by_index():
        whole = batch()
        return [whole[start:stop] for start, stop in windows]

    def learner_batch():
        return MultiAgentBatch({"policy": batch()}, steps)

    cyclic = {"minibatch_size": 128, "num_epochs": 1, "shuffle_batch_per_epoch": False}
    for rule, params, theirs in (
        ("getitem", {"windows": windows}, cut_by_index),
        ("loaded_batch", {"size": 128}, cut_by_index),
        ("timeslices", {"size": 128}, lambda: batch().timeslices(128)),
        ("sgd_minibatches", {"size": 128}, lambda: list(minibatches(batch(), 128, False))),
        ("cyclic", {"size": 128}, lambda: list(MiniBatchCyclicIterator(learner_batch(), **cyclic))),
        ("shard", {"num_shards": 8192}, lambda: list(ShardBatchIterator(learner_batch(), 8192))),
        ("burn_in", {}, lambda: timeslice_along_seq_lens_with_overlap(batch())),
    ):

        def ours(rule=rule, params=params):
            return plan(Geometry.of_lengths(lengths), f"rllib.{rule}", **params).rows("obs")

        compared(f"Planning 1M steps, `{rule}`", "RLlib slicing them", ours, theirs, rounds=2)


def main(folder):
    heading("Work", "batchviz", "Beside", "Its time", "Ratio")
    whole_processes(folder)
    readers(folder)
    step_lists(folder)
    planning()
