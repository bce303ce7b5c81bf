"""Which entries form a run, what is kept of their pasts, and that every interface agrees."""

import json
import shutil
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import batchviz
from batchviz.cli.check import check
from batchviz.cli.report import report
from batchviz.diagnosis import Settings
from batchviz.model import UnreadableError
from batchviz.workspace import State, Workspace
from batchviz.workspace.index import run_history
from batchviz.workspace.intake import store, watcher
from batchviz.workspace.workers import checking, decoder
from tests.server.running import eventually
from tests.workspace.test_database import query


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(watcher, "POLL_S", 0.02)
    monkeypatch.setattr(watcher, "SETTLE_S", 0.05)


def rollout(path, episode, width=4):
    """Saves one whole episode of 20 steps, whose values depend on its id."""
    rng = np.random.default_rng(episode)
    np.savez(
        path,
        obs=rng.normal(size=(20, width)),
        actions=rng.integers(0, 3, 20),
        rewards=rng.normal(size=20),
        dones=np.arange(20) == 19,
        eps_id=np.full(20, episode),
        t=np.arange(20),
    )
    return path


def in_app(workspace):
    """By file name, the messages of each entry's findings."""
    return {
        Path(entry.name).name: [f.message for f in workspace.diagnosis(entry.id).findings]
        for entry in workspace.entries.page()
    }


def on_command_line(*arguments):
    """The exit status of `batchviz check`, and by file name the messages of its findings."""
    ended = CliRunner().invoke(check, ["--json", *map(str, arguments)])
    return ended.exit_code, {
        Path(file["path"]).name: [
            finding["message"] for batch in file["batches"] for finding in batch["findings"]
        ]
        for file in json.loads(ended.stdout)["files"]
    }


def in_report(workspace, tmp_path, *arguments):
    """The diagnosis that `batchviz report` gives of a workspace."""
    CliRunner().invoke(report, [str(workspace.root), "-o", str(tmp_path / "r.html"), *arguments])
    return batchviz.check(tmp_path / "r.html")


def faulty(workspace):
    return {entry.name for entry in workspace.entries.page() if entry.severity}


def test_a_folder_that_widens_is_the_same_error_everywhere(workspace, save, tmp_path):
    folder = tmp_path / "dump"
    for number, width in [(10, 5), (2, 4), (1, 4)]:  # The last of the run is the oldest file.
        save(folder / f"batch_{number}.npz", width=width)
    workspace.open(folder)
    eventually(lambda: len(workspace.entries.latest("dump")) == 3)
    (finding,) = batchviz.check(folder).findings
    assert finding.title == "`obs` has shape (5,), but had (4,) in earlier batches"
    expected = {"batch_1.npz": [], "batch_2.npz": [], "batch_10.npz": [finding.message]}
    assert (in_app(workspace), faulty(workspace)) == (expected, {"batch_10.npz"})
    assert on_command_line(folder) == on_command_line(workspace.root) == (1, expected)
    assert [f.message for f in batchviz.check(workspace.root).findings] == [finding.message]
    assert [f.title for f in in_report(workspace, tmp_path).findings] == [finding.title]


def test_a_file_that_comes_late_takes_its_place_by_name(workspace, save, tmp_path):
    save(tmp_path / "dump" / "batch_2.npz", width=5)
    workspace.open(tmp_path / "dump")
    eventually(lambda: workspace.entries.latest("dump"))
    save(tmp_path / "dump" / "batch_1.npz", width=4)
    assert eventually(lambda: faulty(workspace)) == {"batch_2.npz"}
    assert (1, in_app(workspace)) == on_command_line(tmp_path / "dump")


def test_a_restarted_trainer_is_compared_with_its_own_files(workspace, save, tmp_path):
    (folder := tmp_path / "dump").mkdir()
    workspace.open(folder)
    for count, (number, width) in enumerate([(1, 4), (2, 4), (1, 5), (2, 5)], 1):
        save(tmp_path / f"batch_{number}.npz", width=width).replace(folder / f"batch_{number}.npz")
        eventually(lambda count=count: len(workspace.entries.latest("dump")) == count)
    assert [workspace.diagnosis(each.id).findings for each in workspace.entries.page()] == [[]] * 4
    assert on_command_line(workspace.root)[0] == 0


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_the_members_of_an_archive_form_runs_by_name(workspace, save, tmp_path, kind):
    archive = tmp_path / f"all.{kind}"
    with zipfile.ZipFile(archive, "w") if kind == "zip" else tarfile.open(archive, "w") as file:
        for name, width in [("b_10.npz", 5), ("b_2.npz", 4), ("other.npz", 6)]:
            (file.write if kind == "zip" else file.add)(save(tmp_path / name, width=width), name)
    for entry_id in workspace.add(archive):
        workspace.wait(entry_id)
    assert faulty(workspace) == {f"all.{kind}/b_10.npz"}
    assert (1, in_app(workspace)) == on_command_line(archive) == on_command_line(workspace.root)


def test_a_small_batch_waits_for_a_large_one_before_it(idle, save, tmp_path, monkeypatch):
    monkeypatch.setattr(decoder, "LARGE_BYTES", 20_000)
    (large,) = idle.add(save(tmp_path / "a.npz", steps=1000), run="ppo")
    (small,) = idle.add(save(tmp_path / "b.npz", width=5), run="ppo")
    assert idle._store.queue.next_to_decode(slow=False, large_bytes=20_000) is None
    assert idle.start().wait(small).severity == "error"
    assert idle.entries.get(large).state is State.READY


@pytest.mark.parametrize("removal", ["deleted", "evicted"])
def test_faults_outlive_their_predecessors(workspace, tmp_path, monkeypatch, removal):
    monkeypatch.setattr(run_history, "MOST_BATCHES", 2)
    batches = [(0, 4), (0, 4), (1, 5), *((episode, 4) for episode in range(2, 10))]
    ids = []
    for number, (episode, width) in enumerate(batches):
        ids += workspace.add(rollout(tmp_path / f"{number}.npz", episode, width), run="ppo")
        workspace.wait(ids[-1])
    expected = {name: found for name, found in in_app(workspace).items() if found}
    assert [len(expected[name]) for name in ("1.npz", "2.npz")] == [1, 1]
    with_hashes = "SELECT entry FROM records WHERE hashes IS NOT NULL ORDER BY position"
    assert query(workspace.root, with_hashes) == [(ids[0],), (ids[-2],), (ids[-1],)]

    if removal == "deleted":
        workspace.entries.delete(ids[0], *ids[3:])
    else:
        query(workspace.root, "UPDATE entries SET streamed = severity = ''")
        workspace._store.quota.evict(10**9)
    monkeypatch.setattr(checking, "__version__", "later")  # So that they are checked again.
    assert in_app(workspace) == expected
    assert on_command_line(workspace.root) == (1, expected)
    assert on_command_line(workspace.root, "--jobs", 2) == (1, expected)
    codes = [finding.code for finding in in_report(workspace, tmp_path).findings]
    assert codes == ["repeated-steps", "shape-drift"]

    workspace.entries.delete(*ids[1:3])
    assert query(workspace.root, with_hashes) == []
    assert query(workspace.root, "SELECT 1 FROM results") == []


def test_a_deleted_batch_does_not_count_against_later_ones(workspace, tmp_path):
    (mistake,) = workspace.add(rollout(tmp_path / "wrong.npz", 0, width=9), run="ppo")
    workspace.wait(mistake)
    workspace.entries.delete(mistake)
    assert workspace.wait(workspace.add(rollout(tmp_path / "a.npz", 0), run="ppo")[0]).healthy


def test_check_carries_a_run_on_through_what_the_app_has_not_read(save, tmp_path):
    with Workspace(tmp_path / "w") as workspace:
        first = workspace.wait(workspace.add(rollout(tmp_path / "a.npz", 0), run="ppo")[0])
    with closing(Workspace(tmp_path / "w")) as workspace:
        workspace.add(rollout(tmp_path / "b.npz", 1), run="ppo")
        workspace.entries.delete(first.id)
    (inbox := workspace.root / "inbox" / "ppo").mkdir()
    shutil.copy(tmp_path / "b.npz", inbox)  # Taken in already.
    rollout(inbox / "c.npz", 1)
    assert [f.code for f in batchviz.check(workspace.root).findings] == ["repeated-steps"]


def test_check_reads_an_inbox_file_that_only_shares_an_entrys_name(idle, save, tmp_path):
    idle.add(save(tmp_path / "a.npz"), run="ppo")
    save(idle.root / "inbox" / "ppo" / "a.npz", nan=True)
    assert [f.code for f in batchviz.check(idle.root).findings] == ["non-finite"]


def test_check_and_report_use_the_stored_rule_and_size(workspace, tmp_path):
    path = tmp_path / "lstm.npz"
    steps = np.arange(20.0)
    np.savez(path, obs=steps, rewards=steps, seq_lens=[7, 7, 6], state_in_0=np.ones((3, 2)))
    workspace.wait(workspace.add(path, Settings(rule="rllib.cyclic", size=5))[0])
    expected = in_app(workspace)
    assert expected["lstm.npz"]
    assert on_command_line(path)[1] == {"lstm.npz": []}
    assert on_command_line(workspace.root)[1] == expected
    assert [f.message for f in in_report(workspace, tmp_path).findings] == expected["lstm.npz"]


@pytest.mark.parametrize("copied_up_to", [0, 10**6], ids=["left in place", "copied"])
def test_replacing_the_file_of_an_error_does_not_pass(
    workspace, save, tmp_path, monkeypatch, copied_up_to
):
    monkeypatch.setattr(store, "COPIED_UP_TO", copied_up_to)
    workspace.open(save(tmp_path / "a.npz", nan=True))
    assert workspace.wait(workspace.opened[0]).severity == "error"
    save(tmp_path / "a.npz")
    status = 1 if copied_up_to else 2
    assert on_command_line(workspace.root)[0] == status
    ended = CliRunner().invoke(report, [str(workspace.root), "-o", str(tmp_path / "r.html")])
    if copied_up_to:
        assert (ended.exit_code, batchviz.check(workspace.root).ok) == (1, False)
    else:
        assert "changed or gone" in str(ended.exception)
        with pytest.raises(UnreadableError, match="changed or gone"):
            batchviz.check(workspace.root)
