"""Starting a job. The checks are loaded only after that, so that the job does not wait for them."""

import os
import secrets
import tempfile
from pathlib import Path

from batchviz.model import BatchvizError
from batchviz.probe import default_workspace
from batchviz.probe.job_folder import JobFolder
from batchviz.probe.paths import is_workspace, run_name
from batchviz.supervisor.job import Job

# A run's folder name is cut at 100 characters, and its unique end must survive that.
LONGEST_TITLE = 60


def supervise(command: list[str], title: str, workspace: Path | None, hang_after: float) -> int:
    """Run a job to its end, or until it is proved never to end.

    Args:
        command: The program and its arguments.
        title: What the run's name begins with.
        workspace: Where captures are kept; by default, the user's workspace.
        hang_after: Seconds that a call may hold one batch before the batch is saved.

    Returns:
        The job's exit status, or 1 if that was 0 and an error was found.
    """
    home = (workspace or default_workspace()).absolute()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not os.access(home, os.W_OK):
        raise BatchvizError(f"Cannot write to the workspace {home}; name another with --workspace.")
    if is_workspace(home):
        from batchviz.workspace.index import database

        database.read_only(home).close()  # Refuses one of a newer format.
    # Within the workspace, which workers on other nodes can share and an app does not look into.
    with tempfile.TemporaryDirectory(prefix=".run-", dir=home, ignore_cleanup_errors=True) as root:
        folder = JobFolder(root)
        folder.create(_unique_run_name(title), hang_after)
        job = Job(command, folder)
        with job.relaying_signals():
            try:
                from batchviz.supervisor.monitor import Monitor

                return Monitor(job, folder, home, workspace).run()
            finally:
                job.wait(None)  # Whatever went wrong here, the job runs on.


def _unique_run_name(title: str) -> str:
    """Return a name that no other job has, even one of the same script in the same second."""
    return f"{run_name(title[:LONGEST_TITLE])}-{secrets.token_hex(3)}"
