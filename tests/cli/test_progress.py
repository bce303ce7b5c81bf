import pickle
import re
import sys

import numpy as np
import pytest

from batchviz.cli import main, progress

ERASE = "\r\x1b[K"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_UPDATES", 0)
    (folder := tmp_path / "run").mkdir()
    batch = {"type": "SampleBatch", "obs": np.arange(8.0), "rewards": np.arange(8.0)}
    for name in "ab":
        (folder / f"{name}.pkl").write_bytes(pickle.dumps([batch] * 3))
    return folder


def standard_error(capsys, *arguments):
    with pytest.raises(SystemExit):
        main(list(map(str, arguments)))
    return capsys.readouterr().err


@pytest.mark.parametrize("verb", ["check", "slices", "report"])
def test_a_terminal_sees_the_file_and_the_batch(folder, capsys, monkeypatch, verb):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    lines = standard_error(capsys, verb, folder).split(ERASE)
    assert lines[1] == "Working: file 1 of 2 …"
    assert "Working: file 2 of 2, batch 3 of 3 …" in lines
    assert lines[-1] == ""


def test_of_one_file_it_sees_the_reading_and_the_checks(folder, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    lines = standard_error(capsys, "check", folder / "a.pkl").split(ERASE)
    assert lines[1] == "Reading …"
    assert re.fullmatch(r"Working: batch 1 of 3, check 1 of \d+ …", lines[3])


def test_a_pipe_sees_nothing(folder, capsys):
    assert standard_error(capsys, "check", folder) == ""
