import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

import batchviz
from batchviz.probe.spool import spool_root
from batchviz.server.stored_token import stored_token
from batchviz.workspace import Workspace, WorkspaceError
from tests.server.running import App, eventually

KILLED_JOB = """
import os, signal, sys, batchviz
recorder = batchviz.Recorder(sys.argv[1], run="killed job")
for index in range(10):
    recorder.record({"obs": [[index, 0.0]] * 4, "rewards": [0.5] * 4})
os.kill(os.getpid(), signal.SIGTERM)
"""


def sequences(folder, run):
    """The Recorder's numbers for a run's captures, in the order in which they were stored."""
    with closing(Workspace(folder)) as workspace:
        newest_first = workspace.entries.page(run, limit=100)
        return [int(workspace.original(e.id).stem.rpartition("-")[2]) for e in newest_first[::-1]]


def test_links_cookies_and_captures_survive_a_restart(tmp_path):
    with App(tmp_path) as app, httpx.Client(trust_env=False) as browser:
        link, recorder = app.link, batchviz.Recorder(app.link, "run")
        browser.get(link)
        for index in range(60):
            if index == 18:
                app.kill(signal.SIGINT)
            if index == 40:
                app.start()
            recorder.record({"obs": [[index, 0.0]] * 4, "rewards": [0.5] * 4})
        assert (app.link, browser.get(app.url).status_code) == (link, 200)
        assert (recorder.flush(), recorder.delivered, recorder.dropped) == (True, 60, 0)
        assert sequences(tmp_path, "run") == list(range(60))
    assert (tmp_path / "token").stat().st_mode & 0o777 == 0o600


def test_an_app_takes_in_what_a_killed_job_left_for_it_even_on_another_port(tmp_path):
    with App(tmp_path) as earlier:
        pass
    for link in (earlier.link, f"{earlier.url}/?token=of-another-app"):
        job = subprocess.run([sys.executable, "-c", KILLED_JOB, link], timeout=60, check=False)
        assert job.returncode == -signal.SIGTERM
    with App(tmp_path):
        eventually(lambda: len(sequences(tmp_path, "killed job")) >= 10)
    assert sequences(tmp_path, "killed job") == list(range(10))


def test_new_token_replaces_the_stored_one_and_the_variable_beats_both(tmp_path):
    old = stored_token(tmp_path)
    with App(tmp_path, "--new-token") as app:
        assert old != app.token == stored_token(tmp_path)
        assert httpx.get(f"{app.url}/?token={old}", trust_env=False).status_code == 401
    with App(tmp_path, env={"BATCHVIZ_TOKEN": "chosen"}) as other:
        assert (other.token, stored_token(tmp_path)) == ("chosen", app.token)


def test_apps_that_start_at_once_agree_on_the_token(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        (token,) = set(pool.map(stored_token, [tmp_path] * 8))
    assert len(token) == 48


def test_some_other_file_called_token_is_neither_used_nor_replaced(tmp_path):
    (tmp_path / "token").write_text("of another program")
    for renew in (False, True):
        with pytest.raises(WorkspaceError, match="holds no token of batchviz"):
            stored_token(tmp_path, renew=renew)
    assert (tmp_path / "token").read_text() == "of another program"


def test_the_app_opens_a_spool_that_was_meant_for_another(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        link = f"http://127.0.0.1:{unused.getsockname()[1]}/?token=replaced"
        subprocess.run([sys.executable, "-c", KILLED_JOB, link], timeout=60, check=False)
    (spool,) = spool_root().glob("[!.]*")
    with App(tmp_path, spool), closing(Workspace(tmp_path)) as workspace:
        eventually(lambda: workspace.entries.count() == 10)
