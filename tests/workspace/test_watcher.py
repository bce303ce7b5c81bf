import gzip
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

from batchviz.workspace import State, Workspace
from batchviz.workspace.files import Stamp
from batchviz.workspace.intake import watcher
from batchviz.workspace.intake.open_files import is_open_for_writing
from tests.conftest import DATA
from tests.server.running import eventually


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(watcher, "POLL_S", 0.02)
    monkeypatch.setattr(watcher, "SETTLE_S", 0.05)


def listed(workspace):
    return {entry.name: (entry.state, entry.severity) for entry in workspace.entries.page()}


def test_two_apps_empty_one_inbox_and_each_file_is_listed_once(workspace, save):
    with Workspace(workspace.root) as other:
        inbox = workspace.root / "inbox" / "ppo"
        unfinished = save(inbox / "x.npz.tmp")
        for i in range(10):
            save(inbox / f".{i}").rename(inbox / f"{i}.npz")
        eventually(lambda: listed(other) == {f"{i}.npz": (State.READY, "") for i in range(10)})
        eventually(lambda: list(inbox.iterdir()) == [unfinished])
    assert workspace.entries.count("ppo") == 10


def test_names_alone_decide_which_files_are_compared(workspace, save, tmp_path):
    for name, width in [("a_1.npz", 4), ("a_2.npz", 5), ("other.npz", 6)]:
        save(tmp_path / "dump" / name, width=width)
    workspace.open(tmp_path / "dump")
    eventually(lambda: len(workspace.entries.latest("dump")) == 3)
    for name in ("new.npz", "b_3.npz", "a_3.npz"):
        save(tmp_path / "dump" / name, width=7)
    eventually(lambda: len(workspace.entries.latest("dump")) == 6)
    drifted = {entry.name for entry in workspace.entries.page() if entry.severity}
    assert drifted == {"a_2.npz", "a_3.npz"}
    assert len(list((tmp_path / "dump").iterdir())) == 6


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who is writing")
def test_a_file_being_written_is_waited_for(workspace, save, tmp_path):
    data = save(tmp_path / "whole.npz").read_bytes()
    (folder := tmp_path / "dump").mkdir()
    workspace.open(folder)
    with (folder / "slow.npz").open("wb", buffering=0) as file:
        file.write(data[:500])
        save(folder / "quick.npz")
        eventually(lambda: listed(workspace) == {"quick.npz": (State.READY, "")})
        file.write(data[500:])
    eventually(lambda: listed(workspace).get("slow.npz") == (State.READY, ""))


def test_a_file_written_in_several_goes_is_never_called_damaged(workspace, save, tmp_path):
    data = save(tmp_path / "whole.npz").read_bytes()
    (folder := tmp_path / "dump").mkdir()
    workspace.open(folder)
    (folder / "slow.npz").write_bytes(data[:500])
    save(folder / "quick.npz")
    eventually(lambda: listed(workspace).get("quick.npz") == (State.READY, ""))
    time.sleep(0.2)
    assert listed(workspace).get("slow.npz", [State.DECODING])[0] is State.DECODING
    (folder / "slow.npz").write_bytes(data)
    eventually(lambda: [e.state for e in workspace.entries.page(search="slow")] == [State.READY])


def test_a_deleted_file_does_not_come_back_with_a_restart(save, tmp_path):
    save(tmp_path / "dump" / "a.npz")
    with Workspace(tmp_path / "workspace") as first:
        first.open(tmp_path / "dump")
        first.entries.delete(eventually(first.entries.page)[0].id)
    save(tmp_path / "dump" / "b.npz")
    with Workspace(tmp_path / "workspace") as second:
        second.open(tmp_path / "dump")
        eventually(lambda: "b.npz" in listed(second))
        assert list(listed(second)) == ["b.npz"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has leases")
@pytest.mark.parametrize(("file_system", "is_believed"), [("ext4", True), ("nfs4", False)])
def test_a_refused_lease_means_nothing_on_nfs(tmp_path, monkeypatch, file_system, is_believed):
    mounts = [SimpleNamespace(mountpoint=str(tmp_path), fstype=file_system)]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    with (tmp_path / "a").open("wb"):
        assert is_open_for_writing(tmp_path / "a") is is_believed


def test_loose_arrays_are_stamped_alone_and_run_under_their_folders_name(workspace, tmp_path):
    (folder := tmp_path / "dump").mkdir()
    workspace.open(folder)
    np.save(folder / "obs.npy", np.arange(9.0))
    np.save(folder / "rewards.npy", np.ones(9))
    stamp = Stamp.of(folder)
    (folder / "notes.txt").write_text("Tried a lower rate.")
    assert Stamp.of(folder) == stamp
    assert eventually(workspace.entries.page)[0].run == "dump"


def test_slimes_dump_folder_is_followed_as_it_fills(workspace, tmp_path):
    def dump(path, sample):
        (path := tmp_path / "dump" / path).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.decompress((DATA / f"tokens/{sample}.pt.gz").read_bytes()))

    def severities():
        return sorted(
            severity for state, severity in listed(workspace).values() if state is State.READY
        )

    dump("rollout_data/0.pt", "slime_rollout")
    workspace.open(tmp_path / "dump")
    eventually(lambda: len(severities()) == 1)
    dump("train_data/0_0.pt", "slime_train")
    dump("rollout_data/1.pt", "bug_slime_mask_length")
    eventually(lambda: len(severities()) == 3)
    assert severities().count("error") == 1
