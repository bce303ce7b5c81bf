import dataclasses
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import batchviz
from batchviz import settings
from batchviz.layouts.names import USUAL_NAMES
from batchviz.model import Role
from batchviz.probe import Recorder, arguments, default_workspace
from tests.probe.targets import captures, notices


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("BATCHVIZ_WORKSPACE", str(tmp_path / "workspace"))
    return tmp_path / "workspace"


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
def test_the_standard_library_is_enough(tmp_path, python):
    package = Path(batchviz.__file__).parent
    shutil.copytree(package / "probe", tmp_path / "batchviz" / "probe")
    for name in ("__init__.py", "version.py"):
        shutil.copy(package / name, tmp_path / "batchviz")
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


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("127.0.0.1:8501/?token=secret", "This link has no scheme: start it with http://"),
        ("trainer/?token=secret", "This link has no scheme"),
        ("localhost:8501", "localhost:8501 has no scheme"),
        ("[::1]:8501/", r"\[::1\]:8501 has no scheme"),
        ("s3://bucket/x", "cannot write to s3://"),
        ("me@box:/data", "another machine"),
        ("me@box:data", "another machine"),
        (Path("10.0.0.1:/data"), "another machine"),
        ("gpu_box:~/data", "another machine"),
        (Path("gs://bucket/x"), "cannot write to gs://"),
        (Path("http://127.0.0.1:8501/?token=secret"), "no valid host and port"),
        ("http://127.0.0.1:port/?token=secret", "no valid host and port"),
        ("http://", "no valid host and port"),
    ],
)
def test_an_address_is_never_taken_for_a_folder(target, message):
    with pytest.raises(ValueError, match=message) as refusal:
        Recorder(target)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("target", ["./localhost:8501", Path("run:1"), "lr:0.1", "out/12:30"])
def test_a_folder_may_have_a_colon_in_its_name(target):
    assert Recorder(target).target == str(Path(target).absolute())


def test_a_misspelled_setting_is_refused_when_the_recorder_is_built():
    with pytest.raises(TypeError, match="There is no setting `gama`; did you mean `gamma`"):
        Recorder(gama=0.99)
    with pytest.raises(TypeError, match="There is no setting `xyz`; there are rule, size"):
        Recorder(xyz=1)


def test_a_misspelled_setting_of_one_batch_is_reported_and_costs_nothing(tmp_path, capsys):
    recorder = Recorder(tmp_path)
    for _ in range(2):
        recorder.record({}, gama=0.99, size=4)
    assert [each["settings"] for each in captures(tmp_path)] == [{"size": 4}] * 2
    assert capsys.readouterr().err.count("did you mean `gamma`?") == 1


def test_a_recorder_takes_the_settings_that_check_takes():
    names = {field.name for field in dataclasses.fields(settings.Settings)}
    assert set(arguments.CHECK_SETTINGS) == names | set(settings._SPELLINGS)


def test_a_recorder_takes_the_roles_that_check_takes():
    names = [*Role, *" ".join(USUAL_NAMES.values()).split()]
    assert set(arguments.ROLE_NAMES) == set(map(arguments.plain_role, names))


@pytest.mark.parametrize(
    "wrong",
    [
        {"gamma": "x"},
        {"lam": 95},
        {"size": 1.5},
        {"time_axis": 2},
        {"roles": {"rewrd": "r"}},
        {"roles": "reward=r"},
        {"assume": "flags"},
    ],
    ids=str,
)
def test_a_wrong_value_is_refused_at_first_and_costs_no_batch_later(tmp_path, wrong):
    with pytest.raises(ValueError, match=r"must be|is not a role"):
        Recorder(tmp_path, **wrong)
    Recorder(tmp_path).record({"obs": np.ones((4, 3, 2)), "rewards": np.ones((4, 3))}, **wrong)
    diagnosis = batchviz.check(tmp_path)
    assert (diagnosis.timesteps, "is left out" in repr(diagnosis)) == (12, True)


def test_a_drop_is_reported_at_once_and_flush_stays_false(tmp_path, capsys):
    recorder = Recorder(tmp_path, "run")
    for _ in range(3):
        recorder.record("a/file/is/no/batch.pkl")
    assert capsys.readouterr().err.count("dropped a capture") == 1
    (notice,) = (tmp_path / "run").iterdir()
    recorder.record({})
    (capture,) = captures(tmp_path)
    assert notice.name == f"{capture['writer']}-3.dropped"
    assert notices(tmp_path) == [{"writer": capture["writer"], "dropped": 3, "run": "run"}]
    assert (recorder.flush(), recorder.delivered, recorder.dropped) == (False, 1, 3)


def test_every_keeps_the_first_batch_and_then_one_in_so_many_with_its_step(tmp_path):
    recorder = Recorder(tmp_path, "run", every=3)
    for update in range(7):
        recorder.record({"rewards": np.ones(2)}, step=np.int64(100 * update))
    assert recorder.flush() and recorder.dropped == 0
    kept = captures(tmp_path / "run")
    assert [capture["context"]["step"] for capture in kept] == [0, 300, 600]
    assert [capture["sequence"] for capture in kept] == [0, 1, 2]
    (batch,) = batchviz.load(max(tmp_path.rglob("*.bvz")))
    assert batch.context["step"] == 600


@pytest.mark.parametrize("every", [0, -1, 2.5, "10", None])
def test_every_must_be_a_count(tmp_path, every):
    with pytest.raises(ValueError, match="`every` must be a whole number"):
        Recorder(tmp_path, every=every)


def test_a_step_that_is_no_number_costs_no_batch(tmp_path, capfd):
    recorder = Recorder(tmp_path, "run")
    for step in ("late", np.arange(3)):
        recorder.record({"rewards": np.ones(2)}, step=step)
    assert recorder.flush()
    assert ["step" in each["context"] for each in captures(tmp_path / "run")] == [False, False]
    assert capfd.readouterr().err.count("`step` must be one number") == 1
