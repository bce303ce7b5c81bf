"""A real disk of 16 MiB. These tests run again in a child process that has it mounted."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

from batchviz.workspace import FullError, State, Workspace
from batchviz.workspace.intake.drops import DropNotice
from tests.server.running import eventually

STEPS = 30_000  # A capture of about 1.5 MB.
DISK = os.getenv("SMALL_TEST_DISK")
UNSHARE = ["unshare", "--map-root-user", "--mount"]


@pytest.mark.skipif(bool(DISK), reason="already on it")
def test_on_a_small_disk(tmp_path):
    mount = 'mount -t tmpfs -o size=16m tmpfs "$SMALL_TEST_DISK" && exec "$@"'
    on_disk = [*UNSHARE, "sh", "-c", mount, "sh"]
    env = os.environ | {"SMALL_TEST_DISK": str(tmp_path)}
    if not shutil.which("unshare") or subprocess.call([*on_disk, "true"], env=env):
        pytest.skip("mounting a tmpfs without root needs Linux's user namespaces")
    tests = [sys.executable, "-m", "pytest", "-q", f"{__file__}::TestSmallDisk"]
    ended = subprocess.run([*on_disk, *tests], env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout


@pytest.fixture
def disk():
    with tempfile.TemporaryDirectory(dir=DISK) as folder:
        yield Path(folder)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(os.urandom(4096))
    assert shutil.disk_usage(disk).free == 0


def faulty(workspace):
    return [entry.name for entry in workspace.entries.page() if entry.severity]


class TestSmallDisk:
    __test__ = bool(DISK)

    @pytest.mark.parametrize("way", ["upload", "inbox"])
    def test_healthy_batches_make_way_for_a_late_fault(self, disk, capture, tmp_path, way):
        with Workspace(disk / "w") as workspace:
            (inbox := workspace.root / "inbox" / "ppo").mkdir()
            for number in range(16):
                path = capture(tmp_path / f"{number}.bvz", STEPS, nan=number == 12)
                if way == "upload":
                    workspace.add(path, run="ppo")
                else:
                    shutil.copy(path, inbox / ".part").rename(inbox / path.name)
                eventually(lambda count=number + 1: len(workspace.entries.latest("ppo")) == count)
            assert (faulty(workspace), workspace.problems) == (["12.bvz"], [])
            assert workspace.entries.page()[0].name == "15.bvz"
            assert workspace.used <= workspace.room < 16 << 20

    def test_an_upload_of_unknown_size_gets_room_as_it_comes(self, disk, capture, tmp_path):
        with Workspace(disk / "w") as workspace:
            for name in "abcdef":
                workspace.wait(workspace.add(capture(tmp_path / name, STEPS), run="ppo")[0])
            with pytest.raises(FullError, match="disk"), workspace.receive(20 << 20):
                pass
            assert workspace.entries.count() == 6
            with workspace.receive() as incoming:
                for _ in range(176):
                    incoming.write(os.urandom(1 << 16))
                (kept,) = workspace.keep(incoming, "large")
            assert workspace.original(kept).stat().st_size == 11 << 20

    def test_an_inbox_that_fills_the_disk_is_taken_in(self, disk, capture):
        Workspace(disk / "w").close()
        for number in range(9):
            capture(disk / "w" / "inbox" / "ppo" / f"{number}.bvz", STEPS, nan=number == 8)
        fill(disk)
        with Workspace(disk / "w") as workspace:
            assert eventually(lambda: faulty(workspace)) == ["8.bvz"]

    def test_a_cache_too_large_for_the_disk_leaves_its_batch_checked(self, disk, tmp_path):
        np.savez_compressed(tmp_path / "a.npz", obs=np.zeros((3000, 1000)), rewards=np.ones(3000))
        with Workspace(disk / "w") as workspace:
            entry = workspace.wait(workspace.add(tmp_path / "a.npz")[0])
            assert (entry.state, entry.problem) == (State.READY, "")
            with pytest.raises(FullError, match="no room to open"):
                workspace.hdf5_copy(entry.id)

    def test_with_no_byte_free_it_opens_deletes_and_counts_drops(self, disk, save, tmp_path):
        with closing(Workspace(disk / "w")) as workspace:
            ids = [workspace.add(save(tmp_path / name))[0] for name in "abc"]
        fill(disk)
        with closing(Workspace(disk / "w")) as workspace:
            for entry_id in ids:
                fill(disk)
                workspace.entries.delete(entry_id)
            fill(disk)
            workspace.record_drops("ppo", DropNotice("w", 2))
            assert (workspace.used, workspace.entries.runs()[0].dropped) == (0, 2)
