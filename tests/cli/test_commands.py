import os
import pickle
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest

from batchviz import formats
from tests.conftest import DATA

SAMPLES = DATA.parent.parent / "sample_data"
HEALTHY, WARNED, FAULTY = (
    DATA / "faults" / name for name in ("ok_flat.npz", "obs_aliased.npz", "reward_nan.npz")
)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ([HEALTHY], 0),
        ([WARNED], 0),
        ([WARNED, "--fail-on", "warning"], 1),
        ([FAULTY], 1),
        ([FAULTY, "--ignore", "non-finite"], 0),
        ([FAULTY, "missing.pkl"], 2),
        ([HEALTHY, "--bounds", "1-2"], 2),
        ([HEALTHY, "--rule", "nope"], 2),
        ([HEALTHY, "--rule", "fixed"], 2),
        ([], 2),
    ],
)
def test_exit_status(command, arguments, status):
    assert command("check", *arguments)[0] == status


def test_an_unreadable_file_does_not_stop_the_others(command, tmp_path):
    (tmp_path / "a.pkl").write_bytes(b"\x80\x04junk")
    shutil.copy(FAULTY, tmp_path / "b.npz")
    _, output = command("check", tmp_path, "--json")
    damaged, faulty = output["files"]

    assert output["version"] == 1
    assert (damaged["path"], damaged["batches"]) == (str(tmp_path / "a.pkl"), [])
    assert damaged["error"]
    assert (faulty["error"], faulty["reward_sum"]) == (None, None)
    assert faulty["batches"][0]["findings"][0]["where"] == [24]


def test_an_ignored_check_is_named(command):
    assert "Ignored: non-finite" in command("check", FAULTY, "--ignore", "non-finite")[1]


@pytest.mark.parametrize(
    ("sample", "phrases"),
    [
        (
            "empty_minibatch",
            [": 1 error", "are 700 rows short", "never padded", "35–38 are empty", "other steps'"],
        ),
        ("endless_loop", ["Sequence 0 has 2 steps and cannot fit a slice of 1", "Size 2 works"]),
        ("wrong_width", ["`obs` at step 96 has shape (198,), 21 more values", "agent `scout_0`"]),
        ("silent_reset_rows", [": 1 warning", "[autoreset-step]"]),
        ("silent_gae_leak", [": 1 error", "no cut at episode ends"]),
        ("healthy_ppo", [": healthy\n"]),
        ("healthy_lstm", [": healthy\n"]),
    ],
)
def test_samples(command, sample, phrases):
    _, text = command("check", SAMPLES / f"{sample}.pkl")
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_the_samples_can_be_rebuilt(command, tmp_path):
    for folder in ("classics", "tokens"):
        shutil.copytree(DATA / folder, tmp_path / "tests/data" / folder)
    (rebuilt := tmp_path / "sample_data").mkdir()
    runpy.run_path(shutil.copy(SAMPLES / "rebuild.py", rebuilt), run_name="__main__")
    for sample in SAMPLES.glob("*.pkl"):
        kept, new = (
            command("check", path, "--json")[1] for path in (sample, rebuilt / sample.name)
        )
        assert kept["files"][0]["batches"] == new["files"][0]["batches"]


def test_slices_of_typed_lengths(command):
    rule = ("--rule", "rllib.legacy_timeslices", "--size", 3)
    _, output = command("slices", "--seq-lens", "2,2,2,2", *rule, "--json")
    rows = [piece["rows"]["obs"] for piece in output["batches"][0]["slices"]]
    assert rows == [[[0, 3]], [[2, 5]], [[4, 7]]]


def test_the_slice_table_shows_the_empty_ones(command):
    status, text = command("slices", SAMPLES / "empty_minibatch.pkl")
    assert (status, text.count("empty: past the column's end")) == (1, 4)


def test_explain(command):
    assert "Why it hurts" in command("explain", "empty-slice")[1]
    assert "padding-leak" in command("explain")[1]
    assert command("explain", "nope")[0] == 2


def test_names_cannot_drive_the_terminal(command, tmp_path):
    name = "\x1b]0;x\x07\n[bold]"
    table = {"obs": {name: np.full(3, np.nan)}, "rewards": np.ones(3)}
    (path := tmp_path / "\x1b[2J.pkl").write_bytes(pickle.dumps(table))
    _, text = command("check", path, "--verbose")
    assert "\x1b" not in text
    assert "obs/\\x1b]0;x\\x07\\n[bold]" in text


@pytest.mark.skipif(sys.platform != "linux", reason="the patch reaches workers by fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_jobs_give_the_same_output_though_a_worker_dies(command, tmp_path, monkeypatch):
    (shards := tmp_path / "shards").mkdir()
    for index in range(200):
        shutil.copy(FAULTY if index % 50 == 7 else HEALTHY, shards / f"shard_{index}.npz")
    (shards / "shard_120.npz").write_bytes(HEALTHY.read_bytes()[:900])
    plain = command("check", shards, "--json")
    read, marker = formats.read, tmp_path / "died"

    def dying_once(source):
        if source.name.endswith("shard_90.npz") and not marker.exists():
            marker.touch()
            os._exit(9)
        return read(source)

    monkeypatch.setattr(formats, "read", dying_once)
    assert command("check", shards, "--json", "--jobs", 2) == plain
    assert marker.exists()


def test_check_loads_nothing_heavy():
    script = (
        "import sys, atexit; from batchviz.cli import main;"
        "heavy = {'streamlit', 'pandas', 'plotly', 'pyarrow', 'h5py'};"
        "atexit.register(lambda: print('loaded', heavy & set(sys.modules))); main()"
    )
    arguments = [sys.executable, "-c", script, "check", SAMPLES / "empty_minibatch.pkl"]
    assert "loaded set()" in subprocess.run(arguments, capture_output=True, text=True).stdout


def test_the_ray_version_is_no_parameter(command):
    status, said = command("slices", "--seq-lens", "2,2", "--size", 2, "--param", "version=3")
    assert (status, "--rllib-version" in said) == (2, True)
