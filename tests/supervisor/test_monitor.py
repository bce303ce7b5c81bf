"""`batchviz run` on small scripts. Real trainers are in tests/peers."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.supervisor.jobs import BATCH, MARKET, finish, python, saved

ROOT = Path(__file__).parents[2]


def test_a_script_runs_as_it_would_alone(start, tmp_path):
    script = """
        import sys, threading, sitecustomize
        print(__name__, sys.argv, input(), sitecustomize.OWN, threading.active_count(), sys.path)
        sys.exit(3)
    """
    arguments = ["--python", "-h", "--", "a b"]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path / "own"), str(ROOT)])}
    files = {"own/sitecustomize.py": "OWN = 'mine'"}
    status, out, err = finish(start(script, arguments=arguments, files=files, env=env), "typed")
    command = [sys.executable, "train.py", *arguments]
    alone = subprocess.run(command, cwd=tmp_path, env=env, input=b"typed", capture_output=True)
    assert (status, out) == (3, alone.stdout.decode())
    assert err.splitlines() == [
        "batchviz: summary",
        "  Watched the script.",
        "  No Gymnasium, gym, Stable-Baselines3 or RLlib environment was stepped.",
        "  Not checked: minibatches, losses and weights, as no PyTorch update was seen.",
        "  Not checked: train batches, as there is no env to find them by.",
        "  The script failed with status 3, and the cause was not found.",
    ]
    assert not list((tmp_path / "my ws").iterdir())


def test_one_fault_in_many_workers_is_one_incident(start):
    script = f"""{MARKET}
if __name__ == "__main__":
    import multiprocessing, os
    os.environ["PYTHONPATH"] = "elsewhere"
    for method in ("fork", "spawn", "forkserver"):
        worker = multiprocessing.get_context(method).Process(target=play, args=(100,))
        worker.start()
        worker.join()
"""
    status, _, err = finish(start(script))
    assert (status, err.count("returned a bad observation")) == (1, 1)
    assert "Incident, 3 times: `obs` at step 96 has shape (198,)" in err
    assert "Watched 300 steps of Market, in 3 processes." in err
    assert "Open it: batchviz --workspace 'my ws'" in err
    assert "Share it: batchviz report 'my ws' --run train-" in err


def test_only_what_an_environment_finally_returns_is_judged(start):
    script = f"""{MARKET}
import copy, inspect, pickle

class Trimmed(Market):
    def step(self, action):
        obs, *rest = super().step(action)
        return (obs[:177], *rest)

play(5)
env = Trimmed()
play(100, env)
for twin in (copy.copy(env), copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
    twin.step(action=0)
    assert (env.t, twin.t, list(vars(twin))) == (100, 101, ["t"])
assert str(inspect.signature(env.step)) == "(action)"
assert b"batchviz" not in pickle.dumps(vars(Trimmed)["step"])
"""
    status, _, err = finish(start(script))
    assert status == 0, err
    assert "Watched 103 steps of Trimmed" in err


def test_a_crash_saves_the_whole_batch_rather_than_the_minibatch(start, tmp_path):
    script = f"""{BATCH}
batch["rewards"][5] = np.nan
def loss(minibatch): raise ValueError("no good")
loss({{key: column[:2] for key, column in batch.items()}})
"""
    status, _, err = finish(start(script))
    assert status == 1
    assert "raised ValueError: no good. Saved its train batch." in err
    assert "[non-finite]" in err
    (found,) = saved(tmp_path)
    assert (found.timesteps, "in loss" in found.batches[0].context["traceback"]) == (8, True)


def test_a_slow_call_is_saved_once_and_left_running(start, tmp_path):
    script = f"""{BATCH}
import glob, time
def inner(piece):
    while not glob.glob("my ws/inbox/*/*"): time.sleep(0.05)
    time.sleep(0.6)
def learn(data): inner({{key: column[:2] for key, column in data.items()}})
learn(batch)
"""
    status, _, err = finish(start(script, "--hang-after", "0.1"))
    assert (status, err.splitlines()[0]) == (0, "batchviz: summary")
    assert [(each.timesteps, each.batches[0].context["event"]) for each in saved(tmp_path)] == [
        (8, "hang")
    ]


def test_a_call_that_is_stuck_by_itself_gives_up_its_variables(start, tmp_path):
    script = f"""
import time
def learn():
    {BATCH}
    time.sleep(2)
learn()
"""
    assert finish(start(script, "--hang-after", "0.1"))[0] == 0
    assert [each.timesteps for each in saved(tmp_path)] == [8]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_ctrl_c_arrives_once_and_saves_the_batch(start, tmp_path, send):
    script = f"""{BATCH}
import time
try:
    print("ready", flush=True)
    time.sleep(60)
finally:
    time.sleep(0.4)
    print("tidied up")
"""
    process = start(script, start_new_session=True, preexec_fn=hear_interrupts)
    assert process.stdout.readline() == "ready\n"
    send(process.pid, signal.SIGINT)
    status, out, err = finish(process)
    assert (status, out) == (130, "tidied up\n")
    assert "was interrupted. Saved its train batch." in err
    assert [each.timesteps for each in saved(tmp_path)] == [8]


def hear_interrupts():
    """A shell starts background jobs, and so perhaps these tests, with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_a_process_out_of_reach_is_named(start):
    """It lives while nine captures are taken in turn, and so through two searches for processes."""
    script = f"""{MARKET}
import glob, subprocess, sys, time
with subprocess.Popen([sys.executable, "-I", "-c", "open(0).read()"], stdin=subprocess.PIPE):
    for taken in range(9):
        play(100)
        while len(glob.glob("my ws/inbox/*/*.bvz")) == taken:
            time.sleep(0.05)
"""
    assert "Could not reach 1 process" in finish(start(script))[2]


def test_python_3_7_needs_nothing_installed(start):
    script = f"""{MARKET}
import importlib.util
assert not any(map(importlib.util.find_spec, ["batchviz", "numpy", "probe", "recorder"]))
play(100)
"""
    # The script must not inherit a PYTHONPATH with batchviz on it.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    status, _, err = finish(start(script, "--python", python("3.7"), env=env))
    assert (status, "Traceback" in err) == (1, False)
    assert "`obs` at step 96 has shape (198,)" in err


def test_a_missing_interpreter_is_a_wrong_call(start):
    status, _, err = finish(start("", "--python", "no-such-python"))
    assert (status, "there is no program 'no-such-python'" in err) == (2, True)


@pytest.mark.parametrize(("filler", "status"), [("0.0", 0), ("x", 1)])
def test_a_nan_counts_only_if_no_wrapper_fills_it_in(start, filler, status):
    script = f"""
        import gym

        class Gappy(gym.Env):
            def reset(self):
                return [1.0]

            def step(self, action):
                return [float("nan")], 1.0, False, {{}}

        class Filling(gym.Env):
            inner = Gappy()

            def reset(self):
                return self.inner.reset()

            def step(self, action):
                (x,), *rest = self.inner.step(action)
                return ([{filler}], *rest)

        env = Filling()
        env.reset()
        env.step(0)
    """
    found, _, err = finish(start(script))
    assert (found, "is NaN at step 1" in err) == (status, bool(status))


@pytest.mark.parametrize(
    "ending",
    [
        "import multiprocessing; multiprocessing.Pool(1).map(learn, [batch])",
        "import concurrent.futures as f; f.ProcessPoolExecutor(1).submit(learn, batch).result()",
        "import sys; sys.excepthook = lambda *_: None; learn(batch)",
    ],
)
def test_a_crash_that_something_else_reports_is_saved(start, tmp_path, ending):
    script = f"""{BATCH}
def learn(batch):
    raise ValueError("no loss")

{ending}
"""
    status, _, err = finish(start(script))
    assert (status, "ValueError: no loss. Saved" in err) == (1, True)


def test_a_newer_workspace_is_left_untouched(start, tmp_path):
    (tmp_path / "my ws").mkdir()
    with closing(sqlite3.connect(tmp_path / "my ws/workspace.db")) as db:
        db.execute("PRAGMA user_version = 999")
    status, _, err = finish(start("print('ran')"))
    assert (status, "newer" in err) == (2, True)
    assert [path.name for path in tmp_path.glob("my ws/*")] == ["workspace.db"]


def test_bad_resets_are_summed_up_and_count_against_the_bound_of_the_inbox(start, tmp_path):
    script = """
        import gym

        class Broken(gym.Env):
            def reset(self):
                return [float("nan")] * 1000

        for _ in range(3):
            Broken().reset()
    """
    _, _, err = finish(start(script, env={**os.environ, "BATCHVIZ_WORKSPACE_GB": "0.00001"}))
    assert "Watched an environment's `reset`; none got as far as a step." in err
    assert "was stepped" not in err
    assert len(saved(tmp_path)) == 1
