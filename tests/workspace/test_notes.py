import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from batchviz.workspace import Pin, Workspace, WorkspaceError


@pytest.fixture
def entry(idle, save, tmp_path):
    return idle.add(save(tmp_path / "a.npz"))[0]


def test_a_thread_keeps_its_pin_replies_and_resolution(idle, entry):
    pin = Pin("steps", policy="red", start=np.int64(3), stop=9)
    first = idle.notes.add(entry, " A ", "<b>odd</b>", pin)
    idle.notes.reply(idle.notes.reply(first, "B", "yes"), "", "fixed")
    before = idle.notes.revision
    idle.notes.resolve(first)
    (note,) = idle.notes.on(entry)
    assert (note.author, note.text, note.pin, note.resolved) == ("A", "<b>odd</b>", pin, True)
    assert [(r.author, r.text) for r in note.replies] == [("B", "yes"), ("Anonymous", "fixed")]
    assert idle.notes.revision > before


def test_empty_and_misplaced_notes_are_refused(idle, entry):
    with pytest.raises(WorkspaceError, match="needs some text"):
        idle.notes.add(entry, "A", " ")
    with pytest.raises(WorkspaceError, match="not in the workspace"):
        idle.notes.reply(99, "A", "hello")


def test_writers_in_two_apps_lose_nothing(idle, entry):
    with closing(Workspace(idle.root)) as other, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: (idle, other)[i % 2].notes.add(entry, "A", str(i)), range(100)))
    assert sorted(int(note.text) for note in idle.notes.on(entry)) == list(range(100))


def test_a_note_survives_sigkill(idle, entry):
    script = (
        "import os, pathlib, sys; from batchviz.workspace import Workspace\n"
        "workspace = Workspace(pathlib.Path(sys.argv[1]))\n"
        "workspace.notes.add(sys.argv[2], 'A', 'still here')\n"
        "os.kill(os.getpid(), 9)"
    )
    idle.close()
    ended = subprocess.run([sys.executable, "-c", script, idle.root, entry], check=False)
    assert ended.returncode == -signal.SIGKILL
    with closing(Workspace(idle.root)) as reopened:
        assert [note.text for note in reopened.notes.on(entry)] == ["still here"]
