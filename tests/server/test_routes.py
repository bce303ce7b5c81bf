import io
import json
import socket
import zipfile
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import h5py
import pytest

from batchviz.server.folders import zipped
from batchviz.workspace import State, Workspace
from tests.server.running import eventually

CORPUS = Path(__file__).parents[1] / "data" / "corpus"
MINARI = CORPUS / "minari_cartpole"
MINARI_FILES = {
    path.relative_to(MINARI).as_posix(): path.read_bytes()
    for path in sorted(MINARI.rglob("*"))
    if path.is_file()
}


@pytest.fixture(scope="module")
def workspace(app):
    with closing(Workspace(app.workspace)) as workspace:
        yield workspace


def test_an_upload_downloads_as_it_came_and_as_hdf5(app, workspace):
    source = CORPUS / "rllib261_old_lstm_padded.pkl"
    (entry_id,) = app.upload(source, name="ü.pkl")
    original = app.http.get(f"/api/entries/{entry_id}/original")
    assert original.content == source.read_bytes()
    assert original.headers["content-disposition"] == "attachment; filename*=utf-8''%C3%BC.pkl"
    assert workspace.wait(entry_id).state is State.READY
    with h5py.File(io.BytesIO(app.http.get(f"/api/entries/{entry_id}/hdf5").content)) as copy:
        assert len(copy)
    workspace.entries.delete(entry_id)
    gone = app.http.get(f"/api/entries/{entry_id}/original")
    assert (gone.status_code, gone.json()) == (404, {"error": "This batch was deleted."})


def test_a_form_of_files_is_one_dataset_and_stored_once(app, workspace):
    parts = [("file", part) for part in MINARI_FILES.items()]
    first, again = (app.http.post("/api/upload?name=pole", files=parts).json() for _ in range(2))
    (entry_id,) = first["stored"]
    assert again == first
    assert (workspace.wait(entry_id).name, workspace.wait(entry_id).state) == ("pole", State.READY)
    manifest = json.loads((CORPUS / "manifest.json").read_text())
    (truth,) = (each for each in manifest if each["file"].startswith(MINARI.name))
    assert workspace.wait(entry_id).summary["steps"] == truth["total_timesteps"]


def test_a_folders_files_have_their_own_sizes_and_its_zips_are_opened(app, workspace):
    small, large = (CORPUS / name for name in ("llm_grpo.safetensors", "d4rl_layout_pendulum.hdf5"))
    with zipfile.ZipFile(inner := io.BytesIO(), "w") as archive:
        archive.write(small, small.name)
    parts = {path.name: path.read_bytes() for path in (large, small)} | {"z.zip": inner.getvalue()}
    answer = app.http.post("/api/upload?name=d", files=[("file", part) for part in parts.items()])
    entries = map(workspace.wait, answer.json()["stored"])
    assert [(entry.name, entry.state, entry.size) for entry in entries] == [
        (f"d/{large.name}", State.READY, large.stat().st_size),
        (f"d/{small.name}", State.READY, small.stat().st_size),
        ("d/z.zip", State.READY, small.stat().st_size),
    ]
    answer = app.http.post("/api/upload?name=d", files=[("file", ("README.md", b"Words."))])
    assert answer.status_code == 400
    assert answer.json()["error"].startswith("This folder holds no data files")


def test_a_change_that_is_sent_twice_is_made_once_and_a_bad_one_gets_a_sentence(app, workspace):
    (entry,) = app.upload(CORPUS / "llm_grpo.safetensors", name="first NaN lr 0.001")
    note = {"action": "add", "entry": entry, "text": "Once", "key": "k"}
    assert [app.http.post("/api/changes", json=note).status_code for _ in range(2)] == [200, 200]
    assert [each.text for each in workspace.notes.on(entry)] == ["Once"]
    pins = [{"pin": pin} for pin in ('{"start": -1}', '{"rows": [-5, 9]}', "[")]
    others = [{"action": "drop"}, {"entry": "absent"}, {"action": "rename", "text": " "}]
    for wrong in [*pins, *others, {"action": "resolve", "note": 99, "text": ""}]:
        answer = app.http.post("/api/changes", json=note | {"key": "other"} | wrong)
        assert (answer.status_code, bool(answer.json()["error"])) == (400, True)
    copy = app.http.get(f"/api/entries/{entry}/hdf5")
    assert copy.headers["content-disposition"].endswith("first%20NaN%20lr%200.001.h5")
    gone = app.http.get("/api/downloads/report?entry=absent")
    assert (gone.status_code, gone.json()) == (404, {"error": "This workspace has no such batch."})


def test_a_dataset_folder_downloads_as_a_zip():
    with zipfile.ZipFile(io.BytesIO(b"".join(zipped(MINARI)))) as archive:
        held = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    assert held == MINARI_FILES


def test_bad_requests_get_a_sentence(app):
    form = {"content-type": "multipart/form-data; boundary=x"}
    cut_short = b'--x\r\nContent-Disposition: form-data; filename="a"\r\n\r\nabc'
    answers = [
        app.http.post("/api/upload", content=b"x"),
        app.http.post("/api/upload?name=d", files=[("file", ("../a.npz", b"x"))]),
        app.http.post("/api/upload?name=d", content=b"no form", headers=form),
        app.http.post("/api/upload?name=d", content=cut_short, headers=form),
        app.http.get("/api/entries/%2Fetc%2Fhostname/original"),
        app.http.get("/api/entries/workspace.db/hdf5"),
    ]
    assert [answer.status_code for answer in answers] == [400, 400, 400, 400, 404, 404]
    assert all(answer.json()["error"] for answer in answers)
    assert "Traceback" not in app.output


def test_an_upload_cut_short_or_too_large_leaves_nothing(app, workspace):
    def begin(size):
        connection = socket.create_connection(("127.0.0.1", app.port))
        head = f"POST /api/upload?name=cut&token={app.token} HTTP/1.1\r\nHost: localhost\r\n"
        connection.sendall(f"{head}Content-Length: {size}\r\n\r\nabc".encode())
        return connection

    with begin(10**15) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    with begin(1000):
        eventually(lambda: list((app.workspace / "tmp").iterdir()))
    eventually(lambda: not list((app.workspace / "tmp").iterdir()))
    assert workspace.entries.count(search="cut") == 0


def test_a_drop_notice_is_counted_and_not_stored(app, workspace):
    def notify(content):
        return app.http.post("/api/upload?name=7-ab-3.dropped&run=silent", content=content)

    assert notify(b'{"writer": "7-ab", "dropped": 3}').json() == {"stored": []}
    for bad in (b"", b"[]", b'{"writer": "7-ab", "dropped": -1}', b"x" * 5000):
        assert notify(bad).status_code == 400
    (run,) = (each for each in workspace.entries.runs() if each.name == "silent")
    assert (run.batches, run.dropped) == (0, 3)


def test_plotly_is_served_compressed_and_cacheable(app):
    response = app.http.get("/api/plotly.min.js")
    assert response.content == (files("plotly") / "package_data/plotly.min.js").read_bytes()
    assert response.headers["content-encoding"] == "gzip"
    again = app.http.get("/api/plotly.min.js", headers={"if-none-match": response.headers["etag"]})
    assert again.status_code == 304
