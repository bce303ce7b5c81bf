from contextlib import closing

import pytest

from batchviz import Recorder
from batchviz.model import UnreadableError
from batchviz.workspace import BusyError, FullError, State, Workspace
from batchviz.workspace.files import is_capture
from tests.server.running import eventually


@pytest.fixture
def size(capture, tmp_path):
    return capture(tmp_path / "probe").stat().st_size


@pytest.fixture
def small(size, tmp_path):
    """A workspace with room for four captures and a cache, or five captures without one."""
    with Workspace(tmp_path / "small", budget=int(5.5 * size)) as workspace:
        yield workspace


@pytest.fixture
def add(small, capture, tmp_path):
    def add_capture(name, run="ppo", **faults):
        (entry_id,) = small.add(capture(tmp_path / name, **faults), run=run)
        assert small.wait(entry_id).state is State.READY
        return entry_id

    return add_capture


def stored(workspace):
    return {entry.name for entry in workspace.entries.page()}


def test_healthy_batches_go_first_and_uploads_and_noted_ones_never(small, add):
    add("upload", run="")
    add("bad", nan=True)
    small.notes.add(add("noted"), "A", "look")
    plain = add("plain")
    add("newer")
    assert stored(small) == {"upload", "bad", "noted", "newer"}
    assert "make room" in small.entries.get(plain).problem
    (run,) = small.entries.runs()
    assert (run.batches, run.evicted, run.faulty, run.evicted_faulty) == (3, 1, 1, 0)
    assert len(small.entries.latest("ppo")) == 4
    assert small.used <= small.budget
    assert len(list((small.root / "sources").iterdir())) == 4


def test_a_file_that_cannot_fit_evicts_nothing(small, add, save, tmp_path):
    add("upload", run="")
    add("a")
    files = {*small.root.glob("cache/*"), *small.root.glob("sources/*/*")}
    with pytest.raises(FullError, match="never evicted"):
        small.add(save(tmp_path / "large", steps=10_000))
    assert {*small.root.glob("cache/*"), *small.root.glob("sources/*/*")} == files
    assert stored(small) == {"upload", "a"}


def test_an_upload_that_names_a_run_is_never_evicted(small, add, save, tmp_path):
    small.add(save(tmp_path / "upload.bvz", steps=2000), run="ppo")
    for name in "abcde":
        add(name)
    assert stored(small) == {"upload.bvz", "c", "d", "e"}


def test_what_a_recorder_writes_is_known_as_a_capture(tmp_path):
    recorder = Recorder(tmp_path, "run")
    for steps in (1, 100_000):
        recorder.record({"rewards": [0.5] * steps})
    recorder.flush()
    assert [is_capture(path) for path in tmp_path.glob("run/*.bvz")] == [True, True]


def test_a_batch_that_was_not_understood_outlasts_healthy_ones(small, add):
    unknown = [add(f"u{i}", run="odd", unknown=True) for i in range(4)]
    assert [small.entries.get(each).healthy for each in unknown] == [False] * 4
    for each in unknown[:3]:  # These may be pinned by a finding.
        small.entries.delete(each)
    for name in "abcde":
        assert small.entries.get(add(name)).healthy
    assert stored(small) == {"u3", "c", "d", "e"}
    assert [(run.faulty, run.unverified) for run in small.entries.runs()] == [(0, 0), (0, 1)]


def test_pinned_batches_go_last_from_the_oldest_run_and_stay_counted(small, add):
    first_bad = add("old1", run="old", nan=True)
    add("old2", run="old", nan=True)
    add("new0", run="new", nan=True)
    add("new1", run="new", nan=True)
    add("new2", run="new", nan=True)
    gone = []
    for number in range(3):
        before = stored(small)
        add(f"upload{number}", run="")
        gone += before - stored(small)
    assert gone == ["old2", "old1", "new2"]
    _, old = small.entries.runs()
    assert (old.batches, old.evicted, old.faulty, old.evicted_faulty) == (0, 2, 2, 2)
    assert (old.first_bad, old.first_stored_bad) == (first_bad, None)
    with pytest.raises(UnreadableError, match=r"make room.*Its error: .*NaN"):
        small.diagnosis(first_bad)


def test_an_evicted_unreadable_capture_stays_faulty(small, add, capture, tmp_path):
    path = capture(tmp_path / "cut")
    path.write_bytes(path.read_bytes()[:-9])
    assert small.wait(small.add(path, run="ppo")[0]).state is State.UNREADABLE
    for name in "abcde":
        add(name, run="")
    assert [(run.faulty, run.evicted_faulty) for run in small.entries.runs()] == [(1, 1)]


def test_a_fault_is_not_evicted_for_a_backlog_that_may_be_healthy(size, capture, tmp_path):
    with Workspace(tmp_path / "w", budget=int(2.5 * size)) as workspace:
        workspace.wait(workspace.add(capture(tmp_path / "bad", nan=True), run="ppo")[0])
    with closing(Workspace(tmp_path / "w", budget=int(2.5 * size))) as workspace:
        (waiting,) = workspace.add(capture(tmp_path / "a"), run="ppo")
        with pytest.raises(BusyError):
            workspace.add(capture(tmp_path / "b"), run="ppo")
        workspace.start().wait(waiting)
        workspace.add(tmp_path / "b", run="ppo")
        assert stored(workspace) == {"bad", "b"}


def test_a_capture_that_does_not_fit_waits_in_the_inbox_and_blocks_no_other(save, tmp_path):
    large = save(tmp_path / "inbox" / "ppo" / "large.npz", steps=5000)
    save(tmp_path / "inbox" / "ppo" / "small.npz")
    with Workspace(tmp_path, budget=100_000) as workspace:
        assert "no room" in eventually(lambda: workspace.problems)[0]
        assert [entry.name for entry in workspace.entries.page()] == ["small.npz"]
        assert large.exists()
