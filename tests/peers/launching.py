"""Running the training scripts in `scripts/`, with Ray cut off from every network but loopback."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import batchviz

ROOT = Path(__file__).parents[2]
SCRIPTS = Path(__file__).with_name("scripts")
BATCHVIZ = [sys.executable, "-m", "batchviz"]


@functools.cache
def loopback_only():
    """The prefix that puts a command in a network namespace of its own, where that is allowed."""
    for user in ([], ["--map-root-user"]):
        prefix = ["unshare", "--net", *user, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        if subprocess.run(["env", *prefix, "true"], capture_output=True).returncode == 0:
            return prefix
    return []


def launch(command, folder, timeout=240):
    """Run a command in `folder`, whose `workspace` is the default one, and keep its output."""
    env = {
        **os.environ,
        "BATCHVIZ_WORKSPACE": str(folder / "workspace"),
        "HOME": str(folder),  # Ray keeps its token and results there.
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": str(ROOT),
        "RAY_USAGE_STATS_ENABLED": "0",
        **({} if loopback_only() else {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}),
    }
    # `timeout` ends the whole process group, so a failing test leaves no trainer behind.
    limit = ["timeout", "--kill-after=5", str(timeout)]
    command = [*limit, *loopback_only(), *map(str, command)]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def train(folder, script, *arguments):
    """Run a script by itself."""
    return launch([sys.executable, SCRIPTS / script, *arguments], folder)


def supervise(folder, script, *arguments, options=(), timeout=240):
    """Run a script under `batchviz run`."""
    return launch([*BATCHVIZ, "run", *options, SCRIPTS / script, *arguments], folder, timeout)


def weights(result):
    """The digest that a training script printed."""
    assert result.returncode == 0, result.stderr
    (line,) = (line for line in result.stdout.splitlines() if line.startswith("weights "))
    return line


def diagnoses(folder):
    """The diagnosis of each capture under `folder`, oldest first."""
    return [batchviz.check(path) for path in sorted(folder.rglob("*.bvz"))]


def faults(*found):
    """The errors and warnings of some diagnoses."""
    return [each for one in found for each in one.findings if each.severity != "note"]
