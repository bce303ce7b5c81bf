"""The summary claims no more than was checked."""

import shlex

import pytest

from tests.supervisor.jobs import BATCH, GYM, MARKET, finish


def test_a_healthy_job_is_told_what_was_checked(start):
    status, _, err = finish(start(f"{MARKET}\nplay(5)"))
    assert (status, err.splitlines()[2:]) == (
        0,
        [
            "  Watched 5 steps of Market, in 1 process.",
            "  Checked each step for wrong keys or shapes, and for a NaN observation or reward.",
            "  Not checked: minibatches, losses and weights, as no PyTorch update was seen.",
            "  Not checked: train batches, as "
            "no two stored columns were found to match the env's steps.",
            "  No fault found in what was checked: 5 steps.",
        ],
    )


@pytest.mark.parametrize(
    ("ending", "status", "start_of_line"),
    [
        ("1 / 0", 1, "The script failed with status 1"),
        (f"{BATCH}1 / 0", 1, "The script failed with status 1"),
        ("import os; os.kill(os.getpid(), 9)", 137, "The script failed with status 137"),
        ("import threading; threading.Thread(target=play).start()", 0, "An exception was raised"),
    ],
)
def test_a_crash_without_a_known_cause_is_no_pass(start, ending, status, start_of_line):
    found, _, err = finish(start(f"{MARKET}\nplay(5)\n{ending}"))
    assert (found, "No fault" in err) == (status, False)
    assert f"{start_of_line}, and the cause was not found." in err


def test_failures_of_the_probe_are_named(start):
    script = f"""{MARKET}
import gymnasium.core

class Mute(Market):
    def step(self, action): pass

class Secretive(Market):
    @property
    def unwrapped(self): raise RuntimeError("private")

play(5, Mute())
play(5, Secretive())
"""
    status, _, err = finish(
        start(script, files={**GYM, "gymnasium/core.py": "", "gymnasium/__init__.py": ""})
    )
    assert (status, "No fault" in err) == (0, False)
    for failure in (
        "cannot watch gymnasium.core: AttributeError",
        "cannot check the steps of Mute: TypeError",
        "cannot watch Secretive: RuntimeError: private",
    ):
        assert f"The probe failed in 1 process: {failure}" in err


def test_a_nan_is_seen_while_another_thread_is_inside_an_environment(start):
    script = f"""{MARKET}
import threading

inside, done = threading.Event(), threading.Event()

class Slow(Market):
    def step(self, action):
        inside.set()
        done.wait()
        return super().step(action)

class Broken(Market):
    def step(self, action):
        return [0.0] * 177, float("nan"), False, {{}}

threading.Thread(target=play, args=(1, Slow())).start()
inside.wait()
play(1, Broken())
done.set()
"""
    status, _, err = finish(start(script))
    assert (status, "`rewards` is NaN at step 0" in err) == (1, True)


def test_jobs_that_start_together_each_share_their_own_run(start, tmp_path):
    jobs = [start(f"{MARKET}\nplay(100)") for _ in range(2)]
    commands = [shlex.split(finish(job)[2].split("Share it: ")[1]) for job in jobs]
    assert [command[:-1] for command in commands] == [["batchviz", "report", "my ws", "--run"]] * 2
    runs = sorted(folder.name for folder in (tmp_path / "my ws/inbox").iterdir())
    assert sorted(command[-1] for command in commands) == runs
