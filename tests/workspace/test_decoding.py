import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np
import pytest

from batchviz.diagnosis import Settings
from batchviz.model import UnreadableError
from batchviz.workspace import State, Workspace
from batchviz.workspace.cache import Cache
from batchviz.workspace.intake import store
from batchviz.workspace.workers import decoder
from tests.server.running import eventually

CORPUS = Path(__file__).parents[1] / "data" / "corpus"


def codes(diagnosis):
    return [finding.code for finding in diagnosis.findings]


def test_viewers_share_one_diagnosis_and_a_lost_cache_is_rebuilt(workspace, save, tmp_path):
    cut = Settings.from_dict({"rule": "fixed", "size": 10})
    (entry_id,) = workspace.add(save(tmp_path / "a.npz", nan=True))
    assert workspace.wait(entry_id).severity == "error"
    workspace.hdf5_copy(entry_id).unlink()
    with ThreadPoolExecutor(20) as pool:
        shown = list(pool.map(lambda i: workspace.diagnosis(entry_id, cut), range(20)))
    assert all(each is shown[0] for each in shown)
    assert (shown[0].settings, codes(shown[0])) == (cut, ["non-finite"])


def test_a_run_is_diagnosed_in_sequence_also_when_reopened(workspace, save, tmp_path):
    files = [save(tmp_path / f"{i}.npz", width=width) for i, width in enumerate([4, 4, 5, 5, 4])]
    ids = [workspace.add(file, run="ppo")[0] for file in files]
    (alone,) = workspace.add(files[2])
    assert workspace.wait(alone).severity == ""
    (run,) = workspace.entries.runs()
    assert (run.name, run.batches, run.faulty, run.first_bad) == ("ppo", 5, 2, ids[2])
    assert [entry.id for entry in workspace.entries.latest("ppo")] == ids
    with closing(Workspace(workspace.root)) as reopened:
        found = [codes(reopened.diagnosis(each)) for each in ids]
    assert found == [[], [], ["shape-drift"], ["shape-drift"], []]


def test_large_hdf5_and_datasets_are_read_where_they_lie(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "COPIED_UP_TO", 0)
    with h5py.File(tmp_path / "flat.h5", "w") as file:
        file["obs"], file["rewards"] = np.arange(60.0).reshape(20, 3), np.full(20, np.nan)
    workspace.open(tmp_path / "flat.h5")
    workspace.open(CORPUS / "minari_cartpole")
    flat, minari = map(workspace.wait, workspace.opened)
    assert (codes(workspace.diagnosis(flat.id)), codes(workspace.diagnosis(minari.id))) == (
        ["non-finite"],
        [],
    )
    assert (minari.name, workspace.used) == ("minari_cartpole", 0)
    os.utime(tmp_path / "flat.h5", (0, 0))
    with pytest.raises(UnreadableError, match="changed or gone"):
        workspace.diagnosis(flat.id)
    workspace.entries.delete(flat.id)
    assert (tmp_path / "flat.h5").exists()


@pytest.mark.parametrize("steps", [1000, 40], ids=["large", "small"])
def test_a_stuck_file_holds_up_no_small_one_and_its_crash_is_survived(
    idle, save, tmp_path, monkeypatch, steps
):
    monkeypatch.setattr(decoder, "LARGE_BYTES", 20_000)
    real_call, pid = decoder.Worker.call, tmp_path / "pid"
    stuck = f"import os, time; os.symlink(str(os.getpid()), {str(pid)!r}); time.sleep(60)"

    def call(worker, seconds, function, *args):
        if getattr(args[1:] and args[1], "name", "") == "fatal.npz":
            if seconds == decoder.QUICK_LIMIT_S:
                return real_call(worker, 0.1, time.sleep, 60)
            function, args = exec, [stuck]
        return real_call(worker, seconds, function, *args)

    monkeypatch.setattr(decoder.Worker, "call", call)
    (fatal,) = idle.add(save(tmp_path / "fatal.npz", steps=steps))
    (later,) = idle.add(save(tmp_path / "later.npz", steps=1000))
    (small,) = idle.add(save(tmp_path / "small.npz"))
    assert idle.start().wait(small).state is State.READY
    assert idle.entries.get(fatal).state is State.DECODING
    eventually(pid.is_symlink)
    os.kill(int(pid.readlink().name), signal.SIGSEGV)
    assert "crashed the process" in idle.wait(fatal).problem
    assert idle.wait(later).state is State.READY


def test_the_shared_cache_is_bounded_by_count_and_weight():
    cache, made = Cache(count=3, weight=10), []
    for key, weight in [*zip("abcadb", [1] * 6, strict=True), ("x", 20), ("y", 20), ("x", 20)]:
        cache.get(key, lambda key=key: made.append(key) or key, weight)
    cache.get("b", lambda: made.append("b") or "b", 1)
    assert "".join(made) == "abcdbxyb"
