"""Taking in what appears in the inbox and in followed folders."""

import hashlib
import json
import logging
import math
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, Thread
from typing import Any

from batchviz import formats
from batchviz.model import BatchvizError
from batchviz.runs import run_key
from batchviz.workspace.entry import BusyError, Entry, FullError, State, WorkspaceError
from batchviz.workspace.files import Stamp, files_of, recorded_run
from batchviz.workspace.index.names import claim_run_name
from batchviz.workspace.intake.arrivals import Arrival
from batchviz.workspace.intake.drops import NOTICE_GLOB, DropNotice, is_notice_name
from batchviz.workspace.intake.open_files import is_open_for_writing
from batchviz.workspace.intake.store import Store
from batchviz.workspace.inventory import UNFINISHED, inbox_files

# Often enough that a new batch seems to appear at once.
POLL_S = 0.15
# A folder of many files is polled less often: the pause is this many times the CPU time of a look.
PAUSE_PER_WORK = 5
# After a failure. It is also about how long some file systems take to count freed space.
RETRY_S = 5
# A followed file is read once it has been unchanged for this long: more than a writer's pauses.
SETTLE_S = 0.5
# If it then cannot be read, a slow writer has this long to go on before it is called damaged.
PATIENCE_S = 15


@dataclass
class _Followed:
    """A followed folder.

    Attributes:
        taken: Each file's stamp when it was taken in.
        changing: Each file's latest stamp, and when that was first seen.
        noticed: When each file was first seen.
    """

    root: Path
    settings: dict[str, Any] | None
    taken: dict[Path, Stamp] = field(default_factory=dict)
    changing: dict[Path, tuple[Stamp, float]] = field(default_factory=dict)
    noticed: dict[Path, float] = field(default_factory=dict)


class FolderWatcher:
    """Polls, which also works on the network file systems that clusters have.

    Attributes:
        problems: Per folder, why its files are not being taken in at the moment.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stopping = Event()
        self._threads: list[Thread] = []
        self.problems: dict[Path, str] = {}

    def start(self) -> None:
        """Starts emptying the inbox, and keeping space on the disk for Recorders to write there."""
        self._poll(self._store.folder.inbox, self._empty_inbox)
        self._start_thread(self._keep_margin)

    def follow(self, root: Path, settings: dict[str, Any] | None) -> None:
        """Takes in a folder's files, now and as they appear, changing nothing in it."""
        followed = _Followed(root, settings)
        self._poll(root, lambda: self._scan(followed))

    def close(self) -> None:
        """Stops after the file in hand."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def _poll(self, folder: Path, look: Callable[[], None]) -> None:
        """Calls `look` again and again in a new thread, and notes why it fails."""

        def loop() -> None:
            pause = 0.0
            while not self._stopping.wait(pause):
                began = time.thread_time()
                try:
                    look()
                    self.problems.pop(folder, None)
                    work = time.thread_time() - began
                    pause = min(max(POLL_S, PAUSE_PER_WORK * work), RETRY_S)
                except BusyError:
                    pause = POLL_S
                except (BatchvizError, OSError) as error:
                    pause, problem = RETRY_S, getattr(error, "strerror", None) or str(error)
                    if self.problems.get(folder) != problem:
                        logging.getLogger(__name__).warning("%s: %s", folder, problem)
                    self.problems[folder] = problem

        self._start_thread(loop)

    def _start_thread(self, target: Callable[[], None]) -> None:
        self._threads.append(Thread(target=target, name="batchviz-watcher", daemon=True))
        self._threads[-1].start()

    def _keep_margin(self) -> None:
        while not self._stopping.wait(RETRY_S):
            with suppress(OSError):  # The inbox's thread reports a folder that is out of reach.
                self._store.quota.keep_free(0, spare_faults=True)

    def _empty_inbox(self) -> None:
        """Stores what fits, oldest first; then raises the reason why anything was left."""
        for path in self._store.folder.inbox.glob(f"*/{NOTICE_GLOB}"):
            with suppress(FileNotFoundError, PermissionError):
                if notice := DropNotice.read(path):
                    self._store.record_drops(notice.run or path.parent.name, notice)
                    path.unlink()
        refusal: WorkspaceError | None = None
        refused_size = math.inf
        for run, path in inbox_files(self._store.folder):
            if self._stopping.is_set():
                return
            with suppress(FileNotFoundError):  # Another app took it.
                size = path.stat().st_size
                if size >= refused_size or is_open_for_writing(path):
                    continue
                try:
                    if not DropNotice.read(path):  # One that came just now is for the next look.
                        self._store.move(path, Arrival.of(path, path.name, run))
                except BusyError:  # Going on would put a run out of order.
                    raise
                except FullError as error:  # A smaller file may still fit.
                    refusal, refused_size = error, size
                except PermissionError as error:
                    refusal = WorkspaceError(f"Cannot take in {path.name}: {error.strerror}.")
        if refusal:
            raise refusal

    def _found(self, root: Path) -> list[Path]:
        """The finished inputs in a followed folder, in natural order, less the workspace's own."""
        return [
            path
            for path in formats.inputs_in(root)
            if path.suffix not in UNFINISHED
            and not is_notice_name(path.name)
            and not path.is_relative_to(self._store.folder.root)
        ]

    def _read_notices(self, followed: _Followed) -> None:
        for path in followed.root.rglob(NOTICE_GLOB):
            if path in followed.taken or path.is_relative_to(self._store.folder.root):
                continue
            with suppress(FileNotFoundError, PermissionError):
                if notice := DropNotice.read(path):
                    with self._store.database.write() as db:
                        run = _run_of(db, followed, path, notice.run)
                    self._store.record_drops(run, notice)
                    followed.taken[path] = Stamp.of(path)

    def _scan(self, followed: _Followed) -> None:
        """Takes in the new and changed files whose writers have finished, each run in order."""
        self._read_notices(followed)
        due, refusal = {}, None
        waiting_runs = set()
        for path in self._found(followed.root):
            with suppress(FileNotFoundError, PermissionError):
                stamped = Stamp.of(path)
                if followed.taken.get(path) == stamped:
                    continue
                key = run_key(path.as_posix())
                if not _settled(followed, path, stamped):
                    if _is_worth_waiting_for(followed, path):
                        waiting_runs.add(key)
                elif key not in waiting_runs:
                    due[path] = stamped
        for path, stamped in _in_order(due):
            if self._stopping.is_set():
                return
            try:
                with suppress(FileNotFoundError):
                    self._take(followed, path, stamped)
                followed.taken[path] = stamped
            except PermissionError as error:
                refusal = WorkspaceError(f"Cannot read {path.name}: {error.strerror}.")
        if refusal:
            raise refusal

    def _take(self, followed: _Followed, path: Path, stamped: Stamp) -> None:
        """Stores a followed file, unless an app has already stored this state of it."""
        store, key = self._store, os.fsencode(path)
        version = f"{stamped} {json.dumps(followed.settings)}"
        seen = store.database.rows("SELECT stamp, entries FROM seen WHERE path = ?", key)
        if seen and seen[0]["stamp"] == version:
            return
        if seen:
            self._forget_drafts(seen[0]["entries"].split(), path)
        recorded = recorded_run(path)
        with store.database.write() as db:
            run = _run_of(db, followed, path, recorded)
        arrival = Arrival(
            path.name,
            run,
            followed.settings,
            streamed=True,
            followed_in=None if recorded else path.parent,
            patient_until=min(stamped.time, time.time()) + PATIENCE_S,
        )
        ids = store.open(path, arrival)
        with store.database.write() as db:
            db.execute("REPLACE INTO seen VALUES (?, ?, ?)", (key, version, " ".join(ids)))
            # Another folder of its name may have lengthened the run's name meanwhile.
            if (run := _run_of(db, followed, path, recorded)) != arrival.run:
                db.executemany("UPDATE entries SET run = ? WHERE id = ?", [(run, id) for id in ids])

    def _forget_drafts(self, entry_ids: list[str], path: Path) -> None:
        """Deletes those of a changed file's entries that held only an unfinished state of it."""
        entries = self._store.entries
        drafts = [e.id for e in map(entries.get, entry_ids) if e and self._was_draft(e, path)]
        with self._store.database.write() as db:
            why = "This file changed after it was read. Its newer state is in the same run."
            entries.tombstone(db, drafts, State.DELETED, why)

    def _was_draft(self, entry: Entry, path: Path) -> bool:
        """Whether an entry holds only an unfinished state of a file that has changed since."""
        noted = self._store.database.rows("SELECT 1 FROM notes WHERE entry = ?", entry.id)
        if entry.removed or noted:
            return False
        if entry.problem or entry.path:
            return True
        with path.open("rb") as file:
            return hashlib.sha256(file.read(entry.size)).hexdigest() == entry.digest


def _run_of(db: sqlite3.Connection, followed: _Followed, path: Path, recorded: str) -> str:
    """Return a followed file's run: the one that it `recorded`, or else its folder's."""
    folder = path if path == followed.root else path.parent  # Loose arrays are their folder.
    wanted = recorded or folder.relative_to(followed.root.parent).as_posix()
    return claim_run_name(db, folder, wanted, is_recorded=bool(recorded))


def _settled(followed: _Followed, path: Path, stamped: Stamp) -> bool:
    """Whether a file's writer seems to have finished, going by our clock and not the file's."""
    last, since = followed.changing.get(path, (None, 0.0))
    if last != stamped:
        followed.changing[path] = stamped, time.monotonic()
        return False
    if time.monotonic() - since < SETTLE_S or not stamped.size:
        return False
    return not any(map(is_open_for_writing, files_of(path)))


def _is_worth_waiting_for(followed: _Followed, path: Path) -> bool:
    """Return whether the later files of a run should wait for this unfinished one."""
    return time.monotonic() - followed.noticed.setdefault(path, time.monotonic()) < PATIENCE_S


def _in_order(files: dict[Path, Stamp]) -> list[tuple[Path, Stamp]]:
    """The files oldest first, except that those of one run stay in the order given."""
    starts: dict[str, float] = {}
    for path, stamped in files.items():
        starts.setdefault(run_key(path.as_posix()), stamped.time)
    return sorted(files.items(), key=lambda item: starts[run_key(item[0].as_posix())])
