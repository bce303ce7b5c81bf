"""The app under a path prefix: passed on by a proxy, or taken off by jupyter-server-proxy."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from batchviz import Recorder
from tests.browser.screen import SAMPLES, TIMELINE, download, settle, turn_to, write_note
from tests.server.running import eventually


def use_every_route(page, root, folder):
    """Uploads, draws, writes a note, downloads, copies a link and reloads, all under `root`."""
    settle(page)
    with page.expect_file_chooser() as chooser:
        page.locator("[data-choose]").first.click()
    chooser.value.set_files(SAMPLES / "empty_minibatch.pkl")
    expect(page.locator(TIMELINE).first).to_be_visible()
    turn_to(page, "Share")
    write_note(page, "Ana", "Through the proxy")
    expect(page.locator(".bv-note")).to_have_text("Through the proxy")
    assert download(page.get_by_role("button", name="Download report").last, folder).stat().st_size
    assert download(page.get_by_role("link", name="as it came"), folder).stat().st_size
    page.get_by_role("button", name="Copy link").click()
    link = page.evaluate("navigator.clipboard.readText()")
    assert link.startswith(f"{root}/share?entry=")
    page.goto(link)
    expect(page.locator(".bv-note")).to_have_text("Through the proxy")
    turn_to(page, "Overview")
    expect(page).to_have_url(re.compile(re.escape(f"{root}/?entry=")))


def test_the_app_works_under_a_prefix(start_app, visit, tmp_path):
    app = start_app("--base-path", "team/viz/")
    assert f"{app.url}/team/viz/?token=" in app.link
    page = visit(app, f"/team/viz?token={app.token}", signed_in=False)
    use_every_route(page, f"{app.url}/team/viz", tmp_path)
    recorder = Recorder(app.link)
    recorder.record({"rewards": np.ones(3)})
    assert (recorder.flush(), recorder.delivered) == (True, 1)


@contextmanager
def jupyter_server(folder):
    """A Jupyter server on loopback, under the base URL that JupyterHub would give it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {"ip": "127.0.0.1", "port": port, "base_url": "/user/ana/", "root_dir": folder}
    command = [shutil.which("jupyter-server"), "--allow-root", "--IdentityProvider.token=jupyter"]
    command += [f"--ServerApp.{name}={value}" for name, value in options.items()]
    homes = dict.fromkeys(["JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"], str(folder))
    with subprocess.Popen(command, env=os.environ | homes, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: is_listening(port))
            yield SimpleNamespace(port=port, url=f"http://127.0.0.1:{port}")
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.skipif(not shutil.which("jupyter-server"), reason="needs jupyter-server-proxy")
def test_the_app_works_behind_jupyter_server_proxy(start_app, visit, tmp_path):
    app = start_app()
    with jupyter_server(tmp_path) as jupyter:
        root = f"{jupyter.url}/user/ana/proxy/{app.port}"
        page = visit(jupyter, "/user/ana/api/me?token=jupyter", signed_in=False)
        page.goto(f"{root}/?token={app.token}")
        use_every_route(page, root, tmp_path)

        cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
        with httpx.Client(base_url=root, cookies=cookies, trust_env=False) as client:
            own, foreign = (
                client.post("/api/changes", headers={"origin": origin})
                for origin in (jupyter.url, "http://other.test")
            )
        assert (own.status_code, foreign.status_code) == (400, 403)
