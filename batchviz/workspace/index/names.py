"""The one name of each run and each batch, which pages, searches and reports all use."""

import os
import sqlite3
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from batchviz.probe.outgoing import CAPTURE_NAME

# Only bounds what a visitor can send; real names are far shorter.
MAX_NAME = 300


def clean_name(text: str) -> str:
    """Return a user's name for something, trimmed and as valid Unicode."""
    return text.strip()[-MAX_NAME:].encode(errors="replace").decode()


def next_entry_name(db: sqlite3.Connection, file_name: str, run: str) -> str:
    """Return the name for a new entry, inside a transaction.

    A file keeps its name. A capture, whose file is named by time and process, becomes the next
    "batch N" of its run; outside a run it is "capture N", as its Recorder counted.
    """
    if not (capture := CAPTURE_NAME.fullmatch(file_name)):
        return file_name
    if run:
        ((captures,),) = db.execute(
            "INSERT INTO captures VALUES (?, 1) "
            "ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count",
            (run,),
        )
        name = f"batch {captures - 1}"
    else:
        name = f"capture {file_name.removesuffix('.bvz').rpartition('-')[2]}"
    incident = (capture["incident"] or "").replace("-", " ").strip()
    return f"{name} ({incident})" if incident else name


def claim_run_name(db: sqlite3.Connection, folder: Path, wanted: str, *, is_recorded: bool) -> str:
    """Return the run of a followed folder's files, inside a transaction. It never changes.

    Two folders are never one run: the second of a name gets as much of its path as tells it apart.

    Args:
        wanted: The name that it gets if that is free.
        is_recorded: Whether `wanted` is a Recorder's name for its run. The folder then joins the
            captures that came under that name in other ways.
    """
    key, wanted = os.fsencode(folder), clean_name(wanted)
    known = db.execute("SELECT run FROM folders WHERE path = ? AND wanted = ?", (key, wanted))
    if row := known.fetchone():
        return row[0]

    def is_free(name: str) -> bool:
        if db.execute("SELECT 1 FROM folders WHERE run = ?", (name,)).fetchone():
            return False
        if is_recorded and name == wanted:
            return True
        return not db.execute("SELECT 1 FROM entries WHERE run = ?", (name,)).fetchone()

    run = next(filter(is_free, map(clean_name, _ever_longer_names(folder, wanted, is_recorded))))
    db.execute("INSERT INTO folders VALUES (?, ?, ?)", (key, wanted, run))
    return run


def _ever_longer_names(folder: Path, wanted: str, is_recorded: bool) -> Iterator[str]:
    """Yield `wanted`, then that after more and more of the folders above, then with numbers."""
    name = wanted
    yield name
    own_parts = 1 if is_recorded else len(Path(wanted).parts)
    for parent in reversed(folder.parts[1:-own_parts]):
        name = f"{parent}/{name}"
        yield name
    yield from (f"{wanted} ({number})" for number in count(2))
