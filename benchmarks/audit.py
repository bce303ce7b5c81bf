"""What `batchviz run` adds to a PPO job, beside the bare script. Needs torch and Gymnasium.

The two run side by side, update by update, so that both meet the same noise.
"""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.timing import BATCHVIZ, heading, row, spelled

JOB = Path(__file__).with_name("ppo_job.py")
LONG_JOB_SECONDS = (15, 30, 60)
SHORT_JOB_UPDATES = 3


def start(command):
    env = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([*map(str, command), JOB], env=env, text=True, **pipes)


def update(*jobs):
    """Has each job do one update, and returns the CPU time of its training thread so far."""
    for job in jobs:
        print(file=job.stdin, flush=True)
    return [float(job.stdout.readline()) for job in jobs]


def finish(job):
    """Ends a job. Returns its digest, its peak megabytes, and the CPU time of all its processes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    digest, megabytes = job.communicate()[0].split()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return digest, float(megabytes), sum(after[:2]) - sum(before[:2])


def long_job(commands):
    jobs, own = [start(command) for command in commands], [0, 0]
    for seconds in LONG_JOB_SECONDS:
        while own[0] < seconds:
            own = update(*jobs)
        added = f"{own[1] / own[0] - 1:+.1%}"
        row(f"{seconds} s: CPU time of the training thread", *map(spelled, own), added)
    digests, megabytes, totals = zip(*map(finish, jobs), strict=True)
    row("of all threads and processes", *map(spelled, totals), f"{totals[1] / totals[0] - 1:+.1%}")
    more = f"{megabytes[1] / megabytes[0] - 1:+.1%}"
    row("the script's peak memory", *(f"{each:.0f} MB" for each in megabytes), more)
    row("final weights", "", "", "identical" if digests[0] == digests[1] else "DIFFERENT")


def short_job(command):
    """Returns the seconds from the command's start to its end."""
    started = time.perf_counter()
    job = start(command)
    for _ in range(SHORT_JOB_UPDATES):
        update(job)
    finish(job)
    return time.perf_counter() - started


def main(folder):
    commands = [sys.executable], [*BATCHVIZ, "run", "--workspace", folder / "audited"]
    heading("PPO on CartPole", "Bare", "`batchviz run`", "Added")
    long_job(commands)
    rounds = [[short_job(command) for command in commands] for _ in range(5)]
    bare, audited = map(min, zip(*rounds, strict=True))
    row(
        "Three updates: time on the clock",
        spelled(bare),
        spelled(audited),
        f"{audited - bare:+.2f} s",
    )
