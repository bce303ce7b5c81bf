import http.server
import multiprocessing
import os
import pickle
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import batchviz
from batchviz.probe import Recorder, default_workspace


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("BATCHVIZ_WORKSPACE", str(tmp_path / "workspace"))
    return tmp_path / "workspace"


def captures(folder):
    return [pickle.loads(path.read_bytes()) for path in sorted(folder.rglob("*.bvz"))]


@pytest.fixture
def app():
    """A stand-in for the app, which gives the answers that the test has lined up."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.requests.append((self.path, self.headers["Authorization"], body))
            status, answer = server.answers.pop(0)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.link = [], f"http://127.0.0.1:{server.server_port}/?token=secret"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def dead_link():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}/?token=secret"


def test_a_capture_holds_the_batch_as_it_was_and_its_settings(tmp_path):
    recorder = Recorder(tmp_path, "first", rule="fixed", size=8, gamma=0.9)
    batch = {"obs": [np.zeros(2), np.zeros(3), np.zeros(2)], "rewards": np.ones(3)}
    recorder.record(batch, size=2)
    batch["rewards"][:] = 7
    assert recorder.flush()
    (capture,) = captures(tmp_path / "first")
    assert (capture["batchviz_capture"], capture["sequence"], capture["part"]) == (1, 0, "batch")
    assert capture["settings"] == {"rule": "fixed", "size": 2, "gamma": 0.9}
    diagnosis = batchviz.check(next(tmp_path.rglob("*.bvz")))
    assert (diagnosis.reward_sum, diagnosis.worst.plan.size) == (3, 2)
    assert diagnosis.findings[0].code == "shape-outlier"


def test_the_default_target_is_a_private_workspace(workspace):
    assert Recorder().target == str(workspace / "inbox")
    assert default_workspace().stat().st_mode & 0o777 == 0o700


def test_a_workspace_takes_captures_in_its_inbox_whatever_the_run_is_called(tmp_path):
    (tmp_path / "workspace.db").touch()
    recorder = Recorder(tmp_path, "../../up")
    recorder.record({})
    assert recorder.flush()
    assert len(list(tmp_path.glob("inbox/[!.]*/*.bvz"))) == 1


def test_a_folder_that_fails_costs_only_the_captures(tmp_path, capsys):
    (tmp_path / "blocked").touch()
    recorder = Recorder(tmp_path / "blocked")
    for _ in range(3):
        recorder.record({})
    assert recorder.flush()
    assert capsys.readouterr().err.count("dropped a capture") == 1
    (tmp_path / "blocked").unlink()
    recorder.record({})
    assert recorder.flush()
    assert (recorder.delivered, [each["dropped"] for each in captures(tmp_path)]) == (1, [3])


def test_the_queue_is_bounded_in_bytes(app):
    app.answers = [(503, b"")] * 1000
    recorder = Recorder(app.link, max_queued_bytes=25_000)
    for _ in range(5):
        recorder.record({"obs": np.zeros(10_000, np.uint8)})
    assert recorder.dropped == 3
    app.answers = [(200, b'{"stored": [1]}')] * 2
    assert recorder.flush()
    assert (recorder.delivered, recorder.dropped) == (2, 3)


def test_an_upload_is_signed_retried_and_sent_through_no_proxy(app, dead_link, monkeypatch):
    monkeypatch.setenv("http_proxy", dead_link)
    app.answers = [(503, b""), (200, b'{"stored": [1]}')]
    recorder = Recorder(app.link, "my run")
    recorder.record({"rewards": [1]})
    assert recorder.flush()
    first, second = app.requests
    assert first == second
    assert first[0].endswith(".bvz&run=my+run")
    assert first[1] == "Bearer secret"
    assert b"secret" not in first[2]


@pytest.mark.parametrize("answer", [(401, b"{}"), (507, b"{}"), (200, b"<html>"), (302, b"")])
def test_anything_but_an_acknowledgement_is_a_drop(app, answer, capsys):
    app.answers = [answer]
    recorder = Recorder(app.link)
    recorder.record({})
    assert recorder.flush()
    assert (recorder.delivered, recorder.dropped) == (0, 1)
    assert "secret" not in capsys.readouterr().err


def test_an_urgent_capture_outlives_an_absent_app(dead_link, workspace):
    Recorder(dead_link).save({}, "steps", "bad-step", {})
    assert [each["event"] for each in captures(workspace / "inbox")] == ["bad-step"]


def test_an_absent_app_does_not_keep_the_program_from_ending(dead_link):
    script = f"""
from batchviz.probe import Recorder, delivery
delivery.EXIT_PATIENCE_SECONDS = 0.3
recorder = Recorder({dead_link!r})
for _ in range(4): recorder.record({{}})
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (result.returncode, result.stderr.strip()[-10:]) == (0, b"dropped: 4")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forks_and_copies_are_writers_of_their_own(tmp_path):
    recorder = Recorder(tmp_path)
    recorder.record({})
    fork = multiprocessing.get_context("fork").Process
    children = [fork(target=lambda: [recorder.record({}) for _ in range(20)]) for _ in range(3)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    twin = pickle.loads(pickle.dumps(recorder))
    twin.record({})
    assert twin.flush() and recorder.flush()
    found = captures(tmp_path / recorder.run)
    assert (len({each["id"] for each in found}), len({each["writer"] for each in found})) == (62, 5)


def interpreters():
    old = sorted(Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser().glob("versions/3.7*"))
    return [sys.executable, *(str(path / "bin" / "python") for path in old)]


@pytest.mark.parametrize("python", interpreters())
def test_the_standard_library_is_enough_and_the_queue_is_flushed_at_exit(tmp_path, python):
    package = Path(batchviz.__file__).parent
    shutil.copytree(package / "probe", tmp_path / "batchviz" / "probe")
    shutil.copy(package / "__init__.py", tmp_path / "batchviz")
    script = "import batchviz; batchviz.Recorder('out').record({'obs': [0, 1], 'reward': [2, 3]})"
    subprocess.run([python, "-S", "-E", "-c", script], cwd=tmp_path, check=True)
    assert batchviz.check(next(tmp_path.rglob("*.bvz"))).reward_sum == 5


def test_a_capture_of_format_1_still_opens():
    """Recorded by the RLlib callback: 200 CartPole steps under old-stack PPO with an LSTM."""
    diagnosis = batchviz.check(Path(__file__).with_name("format_1.bvz"))
    plan = diagnosis.worst.plan
    assert (diagnosis.ok, diagnosis.timesteps, diagnosis.reward_sum) == (True, 200, 200)
    assert (plan.rule.name, plan.size) == ("rllib.loaded_batch", 50)


def record_in_a_task(recorder):
    recorder.record({"obs": np.zeros(1 << 19)})


def test_a_pool_that_kills_its_workers_loses_nothing(tmp_path):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(record_in_a_task, [Recorder(tmp_path / "out")] * 12)
    assert len(captures(tmp_path / "out")) == 12
