"""Counting the captures that Recorders had to drop.

A Recorder delivers its running total like a capture, as a notice named `<writer>-<count>.dropped`
that holds `{"writer": str, "dropped": int, "run": str}`; the first release left out the run.
Each capture carries the total too.
"""

import re
import sqlite3
import time
from pathlib import Path
from typing import NamedTuple, Self

import orjson

NOTICE_GLOB = "*.dropped"
# A real notice has about 50 bytes.
MAX_NOTICE_BYTES = 4096
# No Recorder gets this far, and a sum of such counts still fits SQLite's integers.
MAX_DROPPED = 2**32


class DropNotice(NamedTuple):
    """How many captures one Recorder process has dropped so far."""

    writer: str
    dropped: int
    run: str = ""

    @classmethod
    def parse(cls, data: bytes) -> Self | None:
        """The notice that these bytes hold; `None` if they hold none."""
        try:
            content = orjson.loads(data)
        except orjson.JSONDecodeError:
            return None
        match content:
            case {"writer": str(writer), "dropped": int(dropped)} if 0 <= dropped < MAX_DROPPED:
                # The writer is spelled as `worker_jobs.check` spells it.
                return cls(ascii(writer), dropped, str(content.get("run", "")))
        return None

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """The notice in a file; `None` if its name or its content is not that of one."""
        if not is_notice_name(path.name) or not path.is_file():
            return None
        with path.open("rb") as file:
            return cls.parse(file.read(MAX_NOTICE_BYTES))

    def record(self, db: sqlite3.Connection, run: str) -> None:
        """Raises the writer's total in a run, inside a transaction. A stale notice does nothing."""
        if self.dropped:
            db.execute(
                "INSERT INTO writers (run, writer, dropped, time) VALUES (?, ?, ?, ?) "
                "ON CONFLICT DO UPDATE SET dropped = excluded.dropped, time = excluded.time "
                "WHERE excluded.dropped > dropped",
                (run, self.writer, self.dropped, time.time()),
            )


def is_notice_name(name: str) -> bool:
    """Whether a file is named like a drop notice."""
    return re.fullmatch(r".+-\d+\.dropped", name) is not None
