import os
import platform
import signal
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import psutil

from batchviz.app_files import APP_ROOT
from batchviz.server.browser import Ticket, opened_in_browser
from batchviz.workspace import Workspace
from tests.server.running import BATCHVIZ, App, eventually

CLASSIC = Path(__file__).parents[1] / "data" / "classics" / "empty_minibatch.pkl"


def listening(app):
    found = psutil.Process(app.process.pid).net_connections()
    return {each.laddr.ip for each in found if each.status == "LISTEN"}


def test_streamlit_run_has_the_same_defaults_and_hides_the_token_from_the_browser(tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/part; mv {tmp_path}/part {tmp_path}/url')
    browser.chmod(0o700)
    command = [sys.executable, "-m", "streamlit", "run", APP_ROOT / "app.py", "--server.port"]
    env = {"BROWSER": str(browser)}
    with App(tmp_path / "workspace", command=command, env=env) as app:
        token = app.link.partition("?token=")[2]
        assert len(token) >= 32
        assert httpx.get(app.url, trust_env=False).status_code == 401
        assert httpx.get(app.link, trust_env=False).status_code == 303
        assert listening(app) == {"127.0.0.1"}
        eventually((tmp_path / "url").exists)
        opened = (tmp_path / "url").read_text().strip()
        assert token not in opened
        assert [httpx.get(opened, trust_env=False).status_code for _ in range(2)] == [303, 401]
        assert "Streamlit" not in app.output


def test_a_ticket_is_of_no_use_to_another_user(monkeypatch):
    ticket, user = Ticket(), os.getuid()
    code = ticket.issue()
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
    ):
        ports = client.getsockname()[1], server.getsockname()[1]
        monkeypatch.setattr(os, "getuid", lambda: user + 1)
        assert not ticket.redeem(code, *ports)
        monkeypatch.undo()
        assert ticket.redeem(code, *ports)


def test_under_wsl_windows_browser_gets_an_address_with_a_ticket(tmp_path, monkeypatch):
    opener = tmp_path / "rundll32.exe"
    opener.write_text(f'#!/bin/sh\necho "$2" > {tmp_path}/part; mv {tmp_path}/part {tmp_path}/url')
    opener.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("BROWSER", raising=False)
    monkeypatch.setattr(platform, "release", lambda: "5.15.167.4-microsoft-standard-WSL2")
    ticket = Ticket()
    with opened_in_browser("http://127.0.0.1:8501/?token=secret", ticket):
        eventually((tmp_path / "url").exists)
    address, code = (tmp_path / "url").read_text().strip().split("?ticket=")
    assert address == "http://127.0.0.1:8501/"
    assert [ticket.redeem(code, 0, 0) for _ in range(2)] == [True, False]


def test_no_token_checks_the_host_and_ctrl_c_ends_all_quietly(tmp_path):
    with App(tmp_path, CLASSIC, "--no-token", "--rule", "fixed", "--size", "128") as app:
        assert app.link == f"{app.url}/"
        assert listening(app) == {"127.0.0.1"}
        for host, status in [("localhost:1234", 200), ("[::1]:80", 200), ("other.test", 403)]:
            assert httpx.get(app.url, headers={"host": host}, trust_env=False).status_code == status
        with closing(Workspace(tmp_path)) as workspace:
            (entry,) = workspace.entries.page()
        assert (entry.name, entry.settings.size) == (CLASSIC.name, 128)
        workers = eventually(psutil.Process(app.process.pid).children)
        printed = app.output
        assert app.kill(signal.SIGINT) == 0
        assert app.output == printed
        assert not any(worker.is_running() for worker in workers)


def test_a_port_in_use_is_named(app, tmp_path):
    command = [*BATCHVIZ, "--port", str(app.port), "--workspace", tmp_path / "unused"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert ended.returncode == 2
    assert f"127.0.0.1:{app.port}" in ended.stderr
    assert not (tmp_path / "unused").exists()
