"""How everything is timed and printed."""

import os
import subprocess
import sys
import time

BATCHVIZ = [sys.executable, "-m", "batchviz"]


def best(*works, rounds=3):
    """The least seconds that each took, run in turns so that all meet the same noise."""
    seconds = [[] for _ in works]
    for _ in range(rounds):
        for work, taken in zip(works, seconds, strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    return [min(taken) for taken in seconds]


def process(*command):
    """Runs a command to its end. Its bytecode is cached, as that of an installed package is."""
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    finished = subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, env=env)
    if finished.returncode not in (0, 1):
        raise RuntimeError(f"{command} failed")


def row(*cells):
    """One row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    """The head of a Markdown table."""
    print()
    row(*cells)
    row(*["---"] * len(cells))


def spelled(seconds):
    """Seconds, to three digits."""
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
