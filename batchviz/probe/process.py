"""What a capture says of the process that it comes from."""

from __future__ import annotations

import os
import socket
import sys
from typing import Any

_LIBRARIES = (
    "trl",
    "verl",
    "ray",
    "stable_baselines3",
    "gymnasium",
    "gym",
    "torch",
    "torchrl",
    "jax",
    "numpy",
)


def versions() -> dict[str, str]:
    """Return the versions of Python and of the RL libraries that this process has loaded."""
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
    return {"python": sys.version.split()[0], **{k: str(v) for k, v in found.items() if v}}


def _multiprocessing_self() -> Any:
    """Return `multiprocessing.current_process()`, or None if the program does not use it."""
    module = sys.modules.get("multiprocessing.process")
    # Another thread may be in the middle of importing it.
    return getattr(module, "_current_process", None)


def is_daemon_process() -> bool:
    """Return whether multiprocessing kills this process without warning, as it does a pool's."""
    process = _multiprocessing_self()
    return bool(process and process.daemon)


def this_process() -> dict[str, Any]:
    """Return this process's id, its host and what kind of process it is."""
    script = "".join(getattr(sys, "argv", [])[:1])
    process = _multiprocessing_self()
    if script.endswith("default_worker.py"):  # The script that Ray starts each worker with.
        kind = "Ray worker"
    elif process and process.name != "MainProcess":
        kind = "multiprocessing worker"
    else:
        kind = "script"
    return {"pid": os.getpid(), "host": socket.gethostname(), "kind": kind}
