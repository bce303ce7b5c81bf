"""The two kinds of file that a Recorder delivers, captures and drop notices, and their names."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

SUFFIX = ".bvz"
NOTICE_SUFFIX = ".dropped"
# The events after which a batch can be recorded no more, so its capture is worth the most.
INCIDENTS = ("bad-step", "crash", "hang", "interrupt")

# What `capture_id` gives, with the suffix. A writer is a process id and a random part.
CAPTURE_NAME = re.compile(r"\d+-(?P<writer>\d+-[0-9a-f]+)(?P<incident>-[a-z-]+)?-\d+\.bvz")


class OutgoingFile(NamedTuple):
    """A file that is to be delivered, and the run that it belongs to."""

    run: str
    name: str
    data: bytes


def capture_id(time: float, writer: str, sequence: int, event: str) -> str:
    """Return a unique name that sorts by time, and that names the event if it is an incident."""
    incident = f"-{event}" if event in INCIDENTS else ""
    return f"{int(time * 1e6)}-{writer}{incident}-{sequence}"


def drop_notice(run: str, writer: str, dropped: int) -> OutgoingFile:
    """Return the file that tells the app how many captures a writer has lost in all."""
    text = json.dumps({"writer": writer, "dropped": dropped, "run": run})
    return OutgoingFile(run, notice_name(writer, dropped), text.encode())


def notice_name(writer: str, dropped: int) -> str:
    """Return the file name of a drop notice."""
    return f"{writer}-{dropped}{NOTICE_SUFFIX}"


def is_notice(name: str) -> bool:
    """Return whether a file name is that of a drop notice."""
    return name.endswith(NOTICE_SUFFIX)


def writer_of_notice(name: str) -> str:
    """Return the writer in the file name of a drop notice."""
    return name.rpartition("-")[0]
