"""A synthetic training run that goes wrong, to try the Live page with no RL library."""

import os
import time
from typing import Any

import numpy as np

from batchviz.probe import Recorder
from batchviz.probe.paths import run_name

HEALTHY_BATCHES = 8
FAULTY_BATCHES = 4
MAX_SEQ_LEN = 20
MINIBATCH_SIZE = 128
STEPS = 8 * MINIBATCH_SIZE


def stream_demo(
    target: str | os.PathLike[str] | None, interval: float = 0.5, run: str | None = None
) -> str:
    """Record a recurrent run whose padding starts to skip the observations, then return its name.

    Args:
        target: A folder, a workspace or the app's link, as for `Recorder`.
        interval: Seconds between batches.
        run: Its name; by default `demo` and the time.
    """
    recorder = Recorder(
        target, run or run_name("demo"), rule="rllib.loaded_batch", size=MINIBATCH_SIZE
    )
    rng = np.random.default_rng(0)
    for index in range(HEALTHY_BATCHES + FAULTY_BATCHES):
        recorder.record(_train_batch(rng, index))
        time.sleep(interval)
    recorder.flush()
    return recorder.run


def _train_batch(rng: np.random.Generator, index: int) -> dict[str, Any]:
    """Return a zero-padded RLlib batch, in the form in which a capture holds a `SampleBatch`.

    Episodes grow longer and rewards higher with `index`, as if the agent were learning. From
    `HEALTHY_BATCHES` on, `obs` alone is left unpadded.
    """
    ends = np.cumsum(rng.integers(12 + 2 * index, 40 + 3 * index, STEPS))
    step = np.arange(STEPS)
    episode = np.searchsorted(ends, step, side="right")
    t = step - np.append(0, ends)[episode]
    # A sequence starts with each episode, and again every MAX_SEQ_LEN steps.
    seq_lens = np.diff(np.append(np.flatnonzero(t % MAX_SEQ_LEN == 0), STEPS))
    is_step = (np.arange(MAX_SEQ_LEN) < seq_lens[:, None]).ravel()

    def padded(column: np.ndarray) -> np.ndarray:
        rows = np.zeros((len(is_step), *column.shape[1:]), column.dtype)
        rows[is_step] = column
        return rows

    obs = rng.normal(size=(STEPS, 6)).astype(np.float32)
    columns = {
        "obs": padded(obs) if index < HEALTHY_BATCHES else obs,
        "actions": padded(rng.integers(0, 4, STEPS)),
        "rewards": padded(rng.normal(0.1 * min(index, HEALTHY_BATCHES), 1, STEPS)),
        "terminateds": padded(np.isin(step + 1, ends)),
        "eps_id": padded(episode + 1000 * (index + 1)),
        "t": padded(t),
        "state_in_0": rng.normal(size=(len(seq_lens), 8)).astype(np.float32),
        "seq_lens": seq_lens,
    }
    attrs = {"count": STEPS, "zero_padded": True, "max_seq_len": MAX_SEQ_LEN, "time_major": False}
    name = "ray.rllib.policy.sample_batch.SampleBatch"
    return {"__object__": name, "items": columns, "attrs": attrs, "args": ()}
