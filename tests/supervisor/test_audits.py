"""Audits of a script that needs no RL library, and the ways to start one."""

import json
import os
import subprocess
import sys

import pytest

import batchviz
from batchviz.checks.job.differs_from_env import _SLIPS, _WRAPPER_SLIPS
from batchviz.checks.job.relations import UNREMARKABLE, Relation
from tests.supervisor.jobs import finish

COLLECTOR = """
import sys
import gym
import numpy as np

random, EDGES = np.random.default_rng(0), {"short": 0.2, "bandit": 0}

class Walk(gym.Env):
    def reset(self):
        self.x = random.normal(size=3)
        return self.x, {}

    def step(self, action):
        self.x = self.x + 0.3 * (action - 1) + random.normal(0, 0.1, 3)
        return self.x, -abs(self.x[1]), bool(abs(self.x[0]) > EDGES.get(sys.argv[1], 2)), False, {}

def collect(variant):
    env, kept, earlier = Walk(), [], 0.0
    obs, _ = env.reset()
    for _ in range(2100):
        action = int(random.integers(3))
        following, reward, terminated, _, _ = env.step(action)
        secret_name = {"late": earlier, "scaled": reward / 7}.get(variant, reward)
        kept.append((obs, action, secret_name, following, terminated))
        obs, earlier = env.reset()[0] if terminated else following, reward

collect(sys.argv[1])
"""


def run_in(folder, *arguments, path=""):
    env = {**os.environ, "PATH": path + os.pathsep + os.environ["PATH"]}
    command = [sys.executable, "-m", "batchviz", *arguments]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def test_stored_steps_are_matched_although_no_update_is_seen(start):
    status, _, err = finish(start(COLLECTOR, arguments=["scaled"]))
    assert status == 0
    assert "`kept[1]` (action), `kept[2]` (reward, rescaled), `kept[3]` (next observation)" in err
    assert "Not checked: minibatches, losses and weights, as no PyTorch update was seen." in err
    assert "No fault found in what was checked: 2,100 steps and 1 audited batch." in err


@pytest.mark.parametrize("variant", ["short", "bandit"])
def test_episodes_of_one_step_raise_no_alarm(start, variant):
    status, _, err = finish(start(COLLECTOR, arguments=[variant]))
    assert (status, "`kept[4]` (done)" in err, "1 audited batch" in err) == (0, True, True), err


def test_each_slip_has_a_sentence():
    assert set(Relation) - UNREMARKABLE == {*_SLIPS, *_WRAPPER_SLIPS}


def test_a_finding_has_its_line_everywhere_but_in_a_default_report(start, tmp_path):
    status, _, err = finish(start(COLLECTOR, arguments=["late"]))
    line = "train.py:24: `kept.append((obs, action, secret_name, following, terminated))`"
    assert (status, "✖ `reward` is one step late [differs-from-env]" in err) == (1, True)
    assert line in err
    (capture,) = tmp_path.glob("my ws/inbox/*/*.bvz")
    checked = json.loads(run_in(tmp_path, "check", "--json", capture).stdout)
    assert "secret_name" in json.dumps(checked)
    run_in(tmp_path, "report", capture, "-o", "report.html")
    first = batchviz.check(tmp_path / "report.html").findings[0]
    assert (first.code, "train.py" in first.message) == ("differs-from-env", False)
    assert "secret_name" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("words", [["-m", "train"], ["train-agent"], ["./bin/train-agent"]])
def test_a_module_or_a_command_is_started_with_its_options(tmp_path, words):
    source = "import sys; print(sys.argv[1:])"
    (tmp_path / "train.py").write_text(source)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/train-agent").write_text(f"#!{sys.executable}\n{source}")
    (tmp_path / "bin/train-agent").chmod(0o755)
    job = run_in(tmp_path, "run", "--workspace", "ws", *words, "--lr", "3", path=f"{tmp_path}/bin")
    assert (job.returncode, job.stdout) == (0, "['--lr', '3']\n")
    assert "Watched the script." in job.stderr


def test_a_modules_variables_are_not_the_batch_of_a_slow_call(tmp_path):
    source = "import numpy as np, time; obs, reward = np.zeros((8, 2)), np.ones(3); time.sleep(1)"
    (tmp_path / "train.py").write_text(source)
    job = run_in(tmp_path, "run", "--workspace", "ws", "--hang-after", "0.2", "-m", "train")
    assert (job.returncode, "saved batch" in job.stderr) == (0, False)
