"""Looking into a workspace folder without changing it."""

import hashlib
import sqlite3
import sys
from bisect import bisect_left
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from batchviz.bundle.checked import unpack_results
from batchviz.bundle.records import unpack_records
from batchviz.checks import CHECKS
from batchviz.diagnosis.inputs import Input
from batchviz.diagnosis.losses import Losses
from batchviz.diagnosis.stored_results import StoredResults
from batchviz.formats import Source
from batchviz.model import BatchvizError
from batchviz.model.words import code, printable
from batchviz.probe.folder_target import run_folder
from batchviz.probe.paths import INBOX, is_workspace
from batchviz.runs import Run
from batchviz.workspace.entry import LISTED, SELECT_ENTRIES, Entry, State, WorkspaceError
from batchviz.workspace.files import WorkspacePaths, recorded_run, safe_filename
from batchviz.workspace.index import database, run_history
from batchviz.workspace.index.membership import in_named_run
from batchviz.workspace.index.names import clean_name
from batchviz.workspace.intake.drops import DropNotice
from batchviz.workspace.workers.checking import fingerprint

UNFINISHED = (".tmp", ".part", ".partial", ".crdownload")

_EVICTED_BY_RUN = """
    SELECT run, count(*), sum(severity != ''), sum(severity = '' AND NOT healthy)
    FROM entries WHERE state = 'evicted' GROUP BY run
"""


def inbox_files(folder: WorkspacePaths) -> list[tuple[str, Path]]:
    """The finished files in the inbox, oldest first, each with its run."""
    found = []
    for path in folder.inbox.glob("*/*"):
        if not path.name.startswith(".") and path.suffix not in UNFINISHED and path.is_file():
            with suppress(FileNotFoundError):
                found.append((path.stat().st_mtime_ns, path))
    return [(_run_in_inbox(path), path) for _, path in sorted(found)]


def _run_in_inbox(path: Path) -> str:
    """Return the run of a file in the inbox: its folder's name, as the Recorder spelled that."""
    recorded = recorded_run(path)
    return recorded if run_folder(recorded) == path.parent.name and recorded else path.parent.name


def stored_inputs(path: Path) -> list[Input]:
    """What a workspace holds, inbox included, run by run, each with its settings and past.

    Each has its entry's name, after `RUN/` if it is in a run.

    Raises:
        WorkspaceError: It holds nothing, its index is damaged, or a newer batchviz wrote it.
    """
    if not (held := _held(path)):
        raise WorkspaceError(f"The workspace {printable(path)} holds no batches.")
    return [each.input for each in sorted(held, key=lambda each: each.run)]


def stored_run(path: Path, name: str | None) -> tuple[str, list[Input]] | None:
    """A workspace's run of this name, or else its most recently active one, with its inputs.

    It gives `None` if no run is named and `path` has none. A folder with nothing but an inbox is a
    workspace that no app has opened yet.

    Raises:
        WorkspaceError: There is no run of that name.
    """
    is_new = path.is_dir() and [each.name for each in path.glob("[!.]*")] == [INBOX]
    held = [each for each in _held(path) if each.run] if is_new or is_workspace(path) else []
    if name is None and not held:
        return None
    wanted = max(held, key=lambda each: each.position).run if name is None else name
    if not (inputs := [each.input for each in held if each.run == wanted]):
        raise WorkspaceError(f"{printable(path)} is no workspace with a run {code(wanted)}.")
    return wanted, inputs


def stored_losses(path: Path, run: str | None = None) -> Losses:
    """The dropped and the evicted batches of a workspace, or of one run of it."""
    drops: dict[tuple[str, str], int] = defaultdict(int)  # By run and writer.
    losses = []
    for name, file in inbox_files(WorkspacePaths(path)):
        with suppress(FileNotFoundError):  # A running app has moved it to the index.
            if notice := DropNotice.read(file):
                key = notice.run or name, notice.writer
                drops[key] = max(drops[key], notice.dropped)
    if is_workspace(path):
        with closing(database.read_only(path)) as db:
            for name, writer, dropped in db.execute("SELECT run, writer, dropped FROM writers"):
                drops[name, writer] = max(drops[name, writer], dropped)
            losses = [(name, Losses(0, *counts)) for name, *counts in db.execute(_EVICTED_BY_RUN)]
    losses += [(name, Losses(dropped)) for (name, _), dropped in drops.items()]
    return Losses.total(each for name, each in losses if run in (None, name))


class _Held(NamedTuple):
    """An input, with the name of its run and its place in the order of arrival."""

    run: str
    position: int
    input: Input


def _held(path: Path) -> list[_Held]:
    """Each input, oldest first, except that those with one `run_key` come together and in order."""
    folder = WorkspacePaths(path)
    # The inbox first: a file that a running app takes in meanwhile is then in the index.
    waiting = [(run, file) for run, file in inbox_files(folder) if not DropNotice.read(file)]
    if not is_workspace(path):
        return [_in_inbox(run, file, position) for position, (run, file) in enumerate(waiting)]
    with closing(database.read_only(path)) as db, database.stored_values(path):
        rows = db.execute(f"{SELECT_ENTRIES} WHERE {LISTED} ORDER BY position")
        entries = list(map(Entry.from_row, rows))
        by_key: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            by_key[entry.run_key or entry.id].append(entry)
        held, runs = [], {}
        for key, members in by_key.items():
            runs[key] = _StoredRun(db, key)
            for entry in sorted(members, key=lambda each: each.run_order):
                stored = _input_of(folder, entry, key, runs[key].past_of(entry))
                stored = replace(stored, stored=_results_of_absent_checks(db, entry))
                held.append(_Held(entry.run, entry.position, stored))
        digests = defaultdict(set)
        for entry in entries:
            digests[entry.run, entry.filename].add(entry.digest)
        position = entries[-1].position if entries else 0
        for run, file in waiting:
            if not _is_stored(file, digests[run, safe_filename(file.name)]):
                key, position = in_named_run(clean_name(run)).run_key, position + 1
                if key not in runs:
                    runs[key] = _StoredRun(db, key)
                held.append(_in_inbox(run, file, position, runs[key].past_of_next()))
    return held


class _StoredRun:
    """Gives the entries of one run their stored pasts, when asked in order.

    After an entry that the app has yet to record, it gives `None`: the stored past has a gap, so
    whoever checks the inputs must carry on from the batches that it reads.
    """

    def __init__(self, db: sqlite3.Connection, run_key: str) -> None:
        self._rows = list(run_history.rows_before(db, run_key))[::-1]
        packed = zip(self._rows, run_history.read(db, self._rows), strict=True)
        self._records = {row.position: unpack_records(*each[1:]) for row, each in packed}
        self._has_gap = False

    def past_of(self, entry: Entry) -> Run | None:
        """The past of an entry."""
        count = bisect_left(self._rows, entry.run_order, key=lambda row: row.run_order)
        past = self._past(count, entry.id, entry.position)
        has_no_batch = entry.state is State.UNREADABLE and entry.checked_by == fingerprint()
        is_recorded = entry.state is State.READY and entry.position in self._records
        self._has_gap |= not (is_recorded or has_no_batch)
        return past

    def past_of_next(self) -> Run | None:
        """The past of a file in the inbox."""
        past = self._past(len(self._rows), "", sys.maxsize)
        self._has_gap = True
        return past

    def _past(self, count: int, entry_id: str, position: int) -> Run | None:
        if self._has_gap:
            return None
        before = (self._rows[index] for index in reversed(range(count)))
        rows = run_history.past_among(before, entry_id, position)
        return Run.restored([record for row in rows for record in self._records[row.position]])


def _input_of(folder: WorkspacePaths, entry: Entry, key: str, past: Run | None) -> Input:
    name = f"{entry.run}/{entry.name}" if entry.run else entry.name
    source = Source(name, folder.source(entry), entry.member, entry.dataset)
    try:
        folder.unchanged_source(entry)
        return Input(source, key, entry.settings, past=past)
    except BatchvizError as error:
        return Input(source, key, problem=str(error))


def _results_of_absent_checks(db: sqlite3.Connection, entry: Entry) -> StoredResults | None:
    """What kept an entry from passing in the app, of checks that this process lacks."""
    row = db.execute("SELECT data FROM results WHERE entry = ?", (entry.id,)).fetchone()
    if entry.healthy or entry.state is not State.READY or row is None:
        return None
    absent = [
        {code: result for code, result in own.items() if code not in CHECKS}
        for own in unpack_results(row["data"])
    ]
    return StoredResults(absent, entry.summary["steps"]) if any(absent) else None


def _in_inbox(run: str, file: Path, position: int, past: Run | None = None) -> _Held:
    source, key = Source(f"{run}/{file.name}", file), in_named_run(clean_name(run)).run_key
    return _Held(run, position, Input(source, key, past=past))


def _is_stored(file: Path, digests: set[str]) -> bool:
    """Whether a file of the inbox has been taken in, given the hashes of entries of its name."""
    if not digests:
        return False
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() in digests
    except OSError as error:
        return isinstance(error, FileNotFoundError)
