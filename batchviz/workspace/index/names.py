"""The one name of each run and each batch, which pages, searches and reports all use."""

import os
import sqlite3
from collections import Counter
from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path

from batchviz.probe.outgoing import CAPTURE_NAME
from batchviz.workspace.index.membership import in_named_run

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
    """Return the run of a followed folder's files, inside a transaction.

    Two folders are never one run: those of one name each get as much of their path as tells them
    apart. A run that a Recorder or an upload has named keeps its name.

    Args:
        wanted: The name that it gets if that is free.
        is_recorded: Whether `wanted` is a Recorder's name for its run. The folder then joins the
            captures that came under that name in other ways.
    """
    wanted = clean_name(wanted)
    rows = db.execute("SELECT path, run FROM folders WHERE wanted = ?", (wanted,))
    runs = {Path(os.fsdecode(path)): run for path, run in rows}
    if folder in runs:
        return runs[folder]
    names = {each: list(_longer_names(each, wanted, is_recorded)) for each in [*runs, folder]}
    uses = Counter(chain.from_iterable(names.values()))

    def is_free(name: str) -> bool:
        if uses[name] > 1 or db.execute("SELECT 1 FROM folders WHERE run = ?", (name,)).fetchone():
            return False
        if is_recorded and name == wanted:
            return True
        return not db.execute("SELECT 1 FROM entries WHERE run = ?", (name,)).fetchone()

    def free_name(of: Path) -> str:
        numbered = (clean_name(f"{wanted} ({number})") for number in count(2))
        return next(filter(is_free, chain(names[of], numbered)))

    for other, run in runs.items():
        is_named = db.execute("SELECT 1 FROM entries WHERE run_key = ?", in_named_run(run)[:1])
        if uses[run] > 1 and not is_recorded and not is_named.fetchone():
            new = free_name(other)
            for table in ("folders", "entries", "findings", "writers"):
                db.execute(f"UPDATE OR REPLACE {table} SET run = ? WHERE run = ?", (new, run))
    run = free_name(folder)
    db.execute("INSERT INTO folders VALUES (?, ?, ?)", (os.fsencode(folder), wanted, run))
    return run


def _longer_names(folder: Path, wanted: str, is_recorded: bool) -> Iterator[str]:
    """Yield `wanted`, and then that after more and more of the folders above."""
    name = wanted
    yield name
    own_parts = 1 if is_recorded else len(Path(wanted).parts)
    for parent in reversed(folder.parts[1:-own_parts]):
        name = f"{parent}/{name}"
        yield clean_name(name)
