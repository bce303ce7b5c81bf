"""Putting a file into a folder of the user's, or into a workspace's inbox."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

from .outgoing import OutgoingFile
from .paths import SHARED_FILE, workspace_budget, write_whole
from .size_limit import SizeLimit

# Short enough for any file system, which counts bytes and not letters.
MAX_RUN_BYTES = 200


class FolderTarget:
    """A folder, as a target. An inbox is kept within the workspace's budget, others are not.

    Attributes:
        spool_name: The name of the spool for what the folder cannot take.
        limit: The inbox's size limit, or None.
    """

    def __init__(self, path: Path, is_inbox: bool) -> None:
        self.path = path
        self.spool_name = folder_spool_name(path)
        self.limit = inbox_limit(path) if is_inbox else None

    def write(self, outgoing: OutgoingFile) -> Path:
        """Put a file in its run's folder, and return its path."""
        run = self.path / run_folder(outgoing.run)
        run.mkdir(parents=True, exist_ok=True)
        write_whole(run / outgoing.name, outgoing.data)
        return run / outgoing.name


def run_folder(run: str) -> str:
    """Return the name of the folder for a run's captures."""
    name = re.sub(r"[^\w.-]+", "-", run).strip(".")[:100]
    return name.encode()[:MAX_RUN_BYTES].decode(errors="ignore") or "run"


def inbox_limit(inbox: Path) -> SizeLimit:
    """Return the limit that keeps an inbox within its workspace's budget."""
    return SizeLimit(inbox, workspace_budget(), "inbox", SHARED_FILE)


def folder_spool_name(path: Path) -> str:
    """Return the name of the spool for a folder, whichever symbolic links lead to it."""
    return "folder-" + hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:12]
