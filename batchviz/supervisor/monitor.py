"""Following a job: diagnosing its captures as they arrive, and saying what they show."""

import contextlib
import itertools
import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

from batchviz import plugins
from batchviz.present.terminal import BOLD, Line, rendered
from batchviz.probe.folder_target import inbox_limit
from batchviz.probe.job_folder import JobFolder
from batchviz.probe.paths import INBOX
from batchviz.supervisor import coverage
from batchviz.supervisor.audits import Audits
from batchviz.supervisor.incidents import Incidents
from batchviz.supervisor.job import Job
from batchviz.supervisor.summary import summary

# A fault is told, and endless slicing stopped, within this time of its capture.
POLL_SECONDS = 0.25
# Listing processes costs more than listing captures. It is done about once a second while a job
# starts its workers, and every five seconds after the first fifteen.
EARLY_POLLS, POLLS_PER_EARLY_SEARCH, POLLS_PER_SEARCH = 60, 4, 20


class Monitor:
    """Diagnoses a job's captures, and moves them to the workspace's inbox."""

    def __init__(self, job: Job, folder: JobFolder, home: Path, named: Path | None) -> None:
        """`home` is the workspace, and `named` is how the user spelled it, if they did."""
        plugins.load_installed()
        self._job = job
        self._folder = folder
        self._inbox = home / INBOX
        self._inbox_limit = inbox_limit(self._inbox)
        self._incidents = Incidents(named or home, is_default=named is None)
        self._audits = Audits(folder.captures)

    def run(self) -> int:
        """Follow the job to its end, print the summary, and return our exit status."""
        try:
            status = self._follow()
        finally:
            # Whatever went wrong here, the script runs on and its captures are kept.
            self._job.wait(None)
            for capture in self._folder.waiting_captures():
                self._keep(capture)
        statuses = self._folder.statuses()
        missed = list(coverage.missed(statuses, self._job.pythons, socket.gethostname()))
        lines = summary(statuses, missed, self._incidents, status)
        _tell([Line("batchviz: summary", style=BOLD), *(Line(text, 2) for text in lines)])
        return status or int(self._incidents.has_error)

    def _follow(self) -> int:
        """Return the script's exit status, or 1 if it had to be stopped."""
        for poll in itertools.count():
            status = self._job.wait(POLL_SECONDS)
            self._take_captures()
            if status is not None:
                return status
            if self._incidents.is_endless:
                break
            if poll % (POLLS_PER_EARLY_SEARCH if poll < EARLY_POLLS else POLLS_PER_SEARCH) == 0:
                self._job.find_descendants()
        _tell([Line("batchviz: stopping the job, because that call can never end.", style=BOLD)])
        self._job.stop()
        return 1

    def _take_captures(self) -> None:
        for evidence in self._folder.waiting_evidence():
            try:
                self._audits.add(evidence)
            except Exception as error:  # The job runs on, and so must its supervisor.
                self._incidents.add_doubt(f"an audit could not be matched ({error!r})")
        for capture in self._folder.waiting_captures():
            _tell(self._incidents.add(capture))
            if capture.exists():
                self._keep(capture)

    def _keep(self, capture: Path) -> None:
        run = self._inbox / capture.parent.name
        run.mkdir(parents=True, exist_ok=True)
        size = capture.stat().st_size
        capture.rename(run / capture.name)
        self._inbox_limit.add(size)


def _tell(lines: Sequence[Line]) -> None:
    """Write to standard error, because standard output is the script's."""
    if lines:
        with contextlib.suppress(OSError):
            colour = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
            print(rendered(lines, colour=colour), file=sys.stderr, flush=True)
