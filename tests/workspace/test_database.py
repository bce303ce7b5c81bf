import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import batchviz
from batchviz import Recorder
from batchviz.workspace import State, Workspace, WorkspaceError, stored_inputs
from batchviz.workspace.index import database
from tests.server.running import BATCHVIZ, eventually

DAMAGED = r"workspace\.db is damaged: to get the stored files back"


@pytest.fixture
def released(tmp_path):
    """A workspace of format 1."""
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"), tmp_path / "released")
    return tmp_path / "released"


@pytest.fixture
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def query(root, sql):
    with closing(sqlite3.connect(root / "workspace.db")) as db, db:
        return db.execute(sql).fetchall()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def open_to_others(root):
    paths = (path for path in root.rglob("*") if stat.S_IMODE(path.stat().st_mode) & 0o077)
    return {path.relative_to(root).as_posix() for path in paths}


def damage(root):
    """Overwrites every page but the first, and counts that as a change so that readers look."""
    with (root / "workspace.db").open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(24)
        file.write(b"\x7f\0\0\0")
        file.seek(4096)
        file.write(b"\xab" * (size - 4096))


def test_a_workspace_of_format_1_opens_whole(released):
    with Workspace(released) as workspace:
        drifted, first, cut = workspace.entries.page()
        assert (cut.name, cut.settings.size, first.run) == ("cut.npz", 16, "ppo")
        assert [f.code for f in workspace.diagnosis(drifted.id).findings] == ["shape-drift"]
        assert workspace.diagnosis(cut.id).timesteps == 20
        (note,) = workspace.notes.on(drifted.id)
        assert (note.text, note.pin.stop, note.replies[0].text) == ("Wider here", 5, "Yes")
        assert (first.healthy, drifted.healthy) == (True, False)
        assert not first.streamed  # An upload that named a run.


def test_a_fault_of_format_1_shows_before_the_background_has_come_to_it(released):
    with closing(Workspace(released)) as workspace:
        drifted = workspace.entries.page()[0]
        assert [f.code for f in workspace.diagnosis(drifted.id).findings] == ["shape-drift"]


def test_check_finds_the_faults_of_format_1_without_upgrading(released):
    assert [f.code for f in batchviz.check(released).findings] == ["shape-drift"]
    assert query(released, "PRAGMA user_version") == [(1,)]


def test_followed_files_of_format_1_form_runs_by_name(released, save, tmp_path):
    query(released, "UPDATE entries SET patient_until = 1, run = 'dump' WHERE run = 'ppo'")
    for name, entry_id in query(released, "SELECT name, id FROM entries WHERE run = 'dump'"):
        path = os.fsencode(tmp_path / "dump" / name).hex()
        query(released, f"INSERT INTO seen VALUES (x'{path}', '', '{entry_id}')")
    save(tmp_path / "dump" / "3.npz", width=9)
    with Workspace(released) as workspace:
        workspace.open(tmp_path / "dump")
        (new,) = eventually(lambda: workspace.entries.page(search="3.npz earlier"))
        assert "(9,), but had (3,)" in workspace.diagnosis(new.id).findings[0].title


def test_a_workspace_of_format_2_opens_whole(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_2.zip"), tmp_path)
    codes = ["shape-drift", "repeated-steps"]
    assert [f.code for f in batchviz.check(tmp_path).findings] == codes
    with closing(Workspace(tmp_path)) as workspace:
        repeating, drifted, cut = workspace.entries.page()  # The run's first was deleted.
        found = [workspace.diagnosis(each.id) for each in (cut, drifted, repeating)]
        assert [finding.code for each in found for finding in each.findings] == codes
        assert (found[0].settings.size, workspace.notes.on(drifted.id)[0].text) == (10, "Wider")


def test_captures_and_followed_files_of_format_1_stay_evictable(released, capture):
    capture(next(released.glob("sources/*/1.npz")))
    query(released, "UPDATE entries SET patient_until = 1 WHERE name = '2.npz'")
    Workspace(released).close()
    assert query(released, "SELECT name, streamed, pinned FROM entries ORDER BY position") == [
        ("cut.npz", 0, 0),
        ("1.npz", 1, 0),
        ("2.npz", 1, 1),
    ]


def test_a_migrated_index_equals_a_new_one_and_has_no_write_ahead_log(released, tmp_path):
    columns = """
        SELECT m.name, c.name, c.type, c."notnull", c.dflt_value
        FROM sqlite_master m, pragma_table_info(m.name) c
        UNION SELECT m.name, c.name, c.seqno, 0, 0 FROM sqlite_master m, pragma_index_info(m.name) c
    """
    for root in (released, tmp_path / "new"):
        with closing(Workspace(root)):
            assert not [*root.glob("*-wal"), *root.glob("*-shm")]
        assert query(root, "PRAGMA journal_mode") == [("delete",)]
        assert query(root, "PRAGMA user_version") == [(2,)]
    assert query(released, columns) == query(tmp_path / "new", columns)


def test_the_log_of_a_killed_app_of_format_1_is_read_and_then_kept(released):
    script = (
        "import os, sqlite3; db = sqlite3.connect('workspace.db', isolation_level=None)\n"
        "db.execute(\"UPDATE entries SET name = 'late' WHERE run = ''\"); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=released, check=True)
    before = contents(released)
    assert before[released / "workspace.db-wal"]
    assert [each.source.name for each in stored_inputs(released)] == [
        "late",
        "ppo/1.npz",
        "ppo/2.npz",
    ]
    assert contents(released) == before
    with closing(Workspace(released)) as workspace:
        assert workspace.entries.page("")[0].name == "late"


def test_format_1_is_not_upgraded_under_an_app_that_has_it_open(released, monkeypatch):
    monkeypatch.setattr(database, "UPGRADE_TIMEOUT_S", 0)
    with closing(sqlite3.connect(released / "workspace.db")) as older:
        older.execute("SELECT * FROM entries").fetchall()
        with pytest.raises(WorkspaceError, match="another batchviz has it open"):
            Workspace(released)
    assert query(released, "PRAGMA user_version") == [(1,)]


def test_all_that_a_workspace_makes_is_private(open_umask, save, tmp_path):
    (root := tmp_path / "mine").mkdir(0o755)
    (root / "tmp").mkdir(0o755)
    with Workspace(root) as workspace:
        workspace.wait(workspace.add(save(tmp_path / "a.npz"))[0])
        save(root / "inbox" / "ppo" / "b.npz")
        eventually(lambda: len(workspace.entries.latest("ppo")) == 1)
        assert len(list(root.glob("cache/*.h5"))) == 2
        assert open_to_others(root) == {"tmp", "inbox/ppo"}
    assert stat.S_IMODE(root.stat().st_mode) == 0o755


def test_what_format_1_left_open_is_closed_but_not_the_users_own(open_umask, released):
    (released / "thesis.tex").touch()
    (released / "cache" / "mine.h5").touch()
    assert "workspace.db" in open_to_others(released)
    Workspace(released).close()
    assert open_to_others(released) == {"thesis.tex", "cache", "cache/mine.h5"}
    assert stat.S_IMODE(released.stat().st_mode) == 0o777


def test_damage_is_named_at_any_point_and_the_advice_works(capture, save, tmp_path):
    root, files = tmp_path / "w", [save(tmp_path / "a.npz"), capture(tmp_path / "b.bvz")]
    with Workspace(root) as workspace:
        workspace.wait(workspace.add(files[0])[0])
        (entry_id,) = workspace.add(files[1], run="ppo")
        workspace.wait(entry_id)
        damage(root)
        for use in (workspace.entries.runs, lambda: workspace.notes.add(entry_id, "A", "x")):
            with pytest.raises(WorkspaceError, match=DAMAGED):
                use()
        assert "is damaged" in eventually(lambda: workspace.problems)[0]
    with pytest.raises(WorkspaceError, match=DAMAGED):
        Workspace(root)
    checked = subprocess.run([*BATCHVIZ, "check", root], capture_output=True, text=True)
    output = checked.stdout + checked.stderr
    assert (checked.returncode, "is damaged" in output, "Traceback" in output) == (2, True, False)

    (root / "workspace.db").rename(root / "damaged")
    with Workspace(root) as workspace:
        found = [workspace.wait(entry.id) for entry in workspace.entries.page()][::-1]
        assert [(entry.name, entry.run, entry.state) for entry in found] == [
            ("a.npz", "", State.READY),
            ("b.bvz", "recovered", State.READY),
        ]
        for entry, file in zip(found, files, strict=True):
            assert workspace.original(entry.id).read_bytes() == file.read_bytes()


@pytest.mark.parametrize("value", ["'{\"cut'", "CAST(x'ffab' AS TEXT)"])
def test_damage_inside_a_value_is_named(idle, save, tmp_path, value):
    idle.add(save(tmp_path / "a.npz"))
    query(idle.root, f"UPDATE entries SET summary = {value}")
    for use in (idle.entries.page, lambda: stored_inputs(idle.root)):
        with pytest.raises(WorkspaceError, match=DAMAGED):
            use()


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "workspace.db").write_bytes(b"not a database" * 100)
    for opener in (Workspace, stored_inputs):
        with pytest.raises(WorkspaceError, match=DAMAGED):
            opener(tmp_path)


def test_recovered_captures_are_compared_within_their_own_runs(tmp_path):
    root = tmp_path / "ws"
    with Workspace(root) as workspace:
        for run, width in [("a", 4), ("b", 5), ("a", 6)]:
            batch = {"obs": np.ones((8, width)), "rewards": np.ones(8)}
            Recorder(tmp_path / f"{width}", run).record(batch)
            (file,) = tmp_path.glob(f"{width}/*/*.bvz")
            workspace.wait(workspace.add(file, run=run)[0])
            os.utime(workspace.original(workspace.entries.page()[0].id), (width, width))
    (root / "workspace.db").unlink()
    with Workspace(root) as workspace:
        found = [workspace.wait(entry.id) for entry in workspace.entries.page()][::-1]
        assert [(e.run, e.severity) for e in found] == [("a", ""), ("b", ""), ("a", "error")]
