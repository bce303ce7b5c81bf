"""A run has one identity and one order, and a batch has one name that a search finds."""

import shutil
import time

import numpy as np
import pytest

from batchviz import Recorder
from batchviz.workspace import Workspace
from batchviz.workspace.index.search import matches, pattern_for
from batchviz.workspace.intake import watcher
from tests.server.running import eventually


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(watcher, "POLL_S", 0.02)
    monkeypatch.setattr(watcher, "SETTLE_S", 0.2)


def names(workspace, run, count):
    eventually(lambda: len(workspace.entries.latest(run)) == count)
    return [entry.name for entry in workspace.entries.latest(run)]


def record(target, run, *rewards):
    recorder = Recorder(target, run)
    for reward in rewards:
        recorder.record({"obs": np.random.default_rng().random(4), "rewards": np.full(4, reward)})
    recorder.flush()
    return recorder


def test_two_folders_of_one_name_are_two_runs_in_any_later_app(save, tmp_path):
    for number, (name, width) in enumerate([("expA", 4), ("expB", 5), ("expA", 4)]):
        save(tmp_path / name / "batches" / f"batch_{number}.npz", width=width)
        with Workspace(tmp_path / "workspace") as workspace:
            workspace.open(tmp_path / name / "batches")
            eventually(lambda n=number: sum(e.healthy for e in workspace.entries.page()) == n + 1)
            runs = {run.name: run.batches for run in workspace.entries.runs()}
    assert runs == {"expA/batches": 2, "expB/batches": 1}


def test_folders_that_are_followed_at_once_get_what_tells_them_apart(workspace, save, tmp_path):
    runs = {"a/exp/out": "a/exp/out", "b/exp/out": "b/exp/out", "b/other/out": "other/out"}
    for folder in runs:
        for number in range(3):
            save(tmp_path / folder / f"batch_{number}.npz")
    for folder in runs:
        workspace.open(tmp_path / folder)
    wanted = dict.fromkeys(runs.values(), 3)
    eventually(lambda: {run.name: run.batches for run in workspace.entries.runs()} == wanted)


def test_a_log_or_a_stray_file_is_no_batch_of_its_folders_run(
    workspace, save, tmp_path, monkeypatch
):
    monkeypatch.setattr(watcher, "PATIENCE_S", 0)
    (folder := tmp_path / "dump").mkdir()
    (folder / "progress.csv").write_text("step,loss,reward\n1,,10\n2,0.4,\n3,0.3,12\n")
    (folder / "model.pkl").write_bytes(b"\x80\x04 cut short")
    workspace.open(folder)
    assert sorted(names(workspace, "dump", 2)) == ["model.pkl", "progress.csv"]  # All that it has.
    save(folder / "batch_1.npz")
    save(folder / "crash.npz")
    (folder / "batch_2.npz").write_bytes(b"PK cut short")
    assert names(workspace, "dump", 3) == ["crash.npz", "batch_1.npz", "batch_2.npz"]
    (run,) = workspace.entries.runs()
    assert (run.batches, run.faulty, run.strays) == (3, 1, 2)
    assert workspace.entries.get(run.first_bad).name == "batch_2.npz"
    assert workspace.entries.count("dump") == 5


def test_a_recorders_run_is_the_same_by_any_way_in(workspace, tmp_path):
    record(tmp_path / "sent", "läuft 1", 1.0)
    workspace.add(next(tmp_path.glob("sent/*/*.bvz")), run="läuft 1")
    record(workspace.root, "läuft 1", 1.0)._own_outbox().count_drop("läuft 1", "too slow")
    record(tmp_path / "captures", "läuft 1", 1.0)
    workspace.open(tmp_path / "captures")
    assert names(workspace, "läuft 1", 3) == ["batch 0", "batch 1", "batch 2"]
    eventually(lambda: [(r.name, r.dropped) for r in workspace.entries.runs()] == [("läuft 1", 1)])
    assert workspace.entries.runs_in([tmp_path / "captures"]) == {"läuft 1"}


def test_no_number_is_used_twice_after_a_delete_or_a_resumed_job(workspace):
    record(workspace.root, "ppo", 1.0, 1.0)
    names(workspace, "ppo", 2)
    workspace.entries.delete(workspace.entries.newest("ppo").id)
    record(workspace.root, "ppo", 1.0)
    assert names(workspace, "ppo", 2) == ["batch 0", "batch 2"]


def test_a_folder_that_is_copied_in_any_order_is_shown_in_its_own(workspace, save, tmp_path):
    (folder := tmp_path / "dump").mkdir()
    (folder / "params.json").write_text('{"lr": 0.001}')
    (folder / "events.out.tfevents.1.host").write_bytes(bytes(range(99)))
    workspace.open(folder)
    for number in (10, 4, 11, 9):
        shutil.copy(save(tmp_path / f"batch_{number}.npz", nan=number in (10, 2)), folder)
        time.sleep(0.03)
    names(workspace, "dump", 4)
    save(folder / "batch_2.npz", nan=True)
    assert names(workspace, "dump", 5) == [f"batch_{n}.npz" for n in (2, 4, 9, 10, 11)]
    entries = workspace.entries
    assert entries.get(entries.runs()[0].first_bad).name == "batch_2.npz"
    near = entries.around(entries.latest("dump")[1], 2)
    assert [entry.name for entry in near] == [f"batch_{n}.npz" for n in (2, 4, 9)]
    assert entries.newest("dump").name == "batch_11.npz"
    assert entries.previous(entries.newest("dump")).name == "batch_10.npz"


def test_a_search_finds_what_the_rows_show(workspace):
    record(workspace.root, "Übung", *[1.0] * 12, np.nan)
    names(workspace, "Übung", 13)

    def found(search):
        return [entry.name for entry in workspace.entries.page(search=search)]

    assert found("batch 1") == ["batch 1"]
    assert found("11") == ["batch 11"]
    assert (
        found("faulty")
        == found("✖ error")
        == found("non-finite")
        == found("rewards is nan")
        == ["batch 12"]
    )
    assert (len(found("healthy")), len(found("übung")), found("(.*")) == (12, 13, [])


@pytest.mark.parametrize(
    ("search", "found", "passed_over"),
    [
        (
            "237",
            ["batch 237", "b_0237.pkl", "step237"],
            ["job-237ab1", "job-ab237", "1,237", "2370"],
        ),
        ("batch 1", ["batch 1", "batch_1.pkl"], ["batch 1,000", "batch 12", "batch 2: 1 error"]),
    ],
)
def test_a_number_is_found_only_whole(search, found, passed_over):
    assert [text for text in found + passed_over if matches(pattern_for(search), text)] == found
