"""The private folder through which the processes of a job and their supervisor talk."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

from .paths import write_whole
from .recorder import SUFFIX

# The environment variable that names the folder. `boot/sitecustomize.py` spells it too.
JOB_FOLDER_VARIABLE = "BATCHVIZ_JOB_FOLDER"


class ProcessStatus(NamedTuple):
    """What the probe has seen so far in one process.

    Attributes:
        kind: "script", "multiprocessing worker" or "Ray worker".
        steps: By the name of an environment's class, how many steps were checked.
        errors: By its first line, how often an exception was raised.
        failures: What the probe itself could not do, each as a sentence.
        ray_nodes: The hosts on which this process could start Ray actors.
        updates: How many updates it has begun.
        unwatched: Why its updates cannot be watched, as a clause; empty if they can.
    """

    pid: int
    host: str
    kind: str
    steps: dict[str, int]
    errors: dict[str, int]
    failures: list[str]
    ray_nodes: list[str]
    updates: int = 0
    unwatched: str = ""


class JobFolder:
    """Processes leave their captures and status here. The supervisor leaves options and flags.

    Attributes:
        captures: The folder to record to.
        evidence: The folder for what audits collect, of which the supervisor makes captures.
        interrupted: A file that exists once the user has pressed Ctrl-C: save the batch.
        stopped: A file that exists once the job is known never to end: exit.
    """

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        self.captures = self.root / "captures"
        self.evidence = self.root / "evidence"
        self.interrupted = self.root / "interrupted"
        self.stopped = self.root / "stopped"
        self._options = self.root / "options.json"
        self._statuses = self.root / "statuses"

    def create(self, run: str, hang_after: float) -> None:
        """Prepare the empty folder, and store the options that every process needs."""
        self._statuses.mkdir()
        self._options.write_text(json.dumps({"run": run, "hang_after": hang_after}))

    def options(self) -> dict[str, Any]:
        """Return the arguments of `create`, by name."""
        return dict(json.loads(self._options.read_text()))

    def write_status(self, status: ProcessStatus) -> None:
        """Store a process's status in place of its last one."""
        path = self._statuses / f"{status.host}-{status.pid}.json"
        write_whole(path, json.dumps(status._asdict()).encode())

    def statuses(self) -> list[ProcessStatus]:
        """Return the latest status of every process that the probe reached."""
        paths = self._statuses.glob("*.json")
        return [ProcessStatus(**json.loads(path.read_text())) for path in paths]

    def waiting_captures(self) -> list[Path]:
        """Return the finished captures that the supervisor has not moved yet, oldest first."""
        return sorted(self.captures.glob(f"*/*{SUFFIX}"))

    def waiting_evidence(self) -> list[Path]:
        """Return the audits that the supervisor has not dealt with yet, oldest first."""
        return sorted(self.evidence.glob(f"*/*{SUFFIX}"))
