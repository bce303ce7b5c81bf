"""Putting files into a workspace: durably, once, and within its budget."""

import errno
import os
import shutil
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

from batchviz.formats import registry
from batchviz.model import UnreadableError
from batchviz.workspace.entry import LISTED, BusyError, Entry, FullError, RefusedError
from batchviz.workspace.files import (
    PIECE_BYTES,
    PRIVATE_FILE,
    Incoming,
    Stamp,
    WorkspacePaths,
    is_capture,
    recorded_run,
    safe_filename,
)
from batchviz.workspace.index.database import Database
from batchviz.workspace.index.entries import Entries
from batchviz.workspace.index.names import clean_name
from batchviz.workspace.index.queue import Queue
from batchviz.workspace.intake.arrivals import Arrival, insert_entries
from batchviz.workspace.intake.drops import DropNotice
from batchviz.workspace.intake.quota import MARGIN_SHARE, Quota
from batchviz.workspace.workers import worker_jobs
from batchviz.workspace.workers.worker import Worker
from batchviz.workspace.workers.worker_jobs import Member

# A copy of this size is quick to make, and keeps its entry valid when the original changes.
COPIED_UP_TO = 64 << 20
RECOVERED_RUN = "recovered"


class Store:
    """A workspace's folder and index. Every file comes in through it."""

    def __init__(self, root: Path, budget: int | None) -> None:
        self.folder = WorkspacePaths(root)
        self.database = Database(root)
        self.entries = Entries(self.database, self.folder)
        self.queue = Queue(self.database, self.entries)
        self.quota = Quota(root, self.database, self.entries, budget)
        self._lister = Worker()
        self.folder.prepare()
        self.entries.sweep()
        if not self.database.rows("SELECT 1 FROM entries LIMIT 1"):
            self._recover()

    def close(self) -> None:
        """Closes the index, and ends the worker that lists archives."""
        self._lister.close()
        self.database.close()

    @contextmanager
    def receive(self, size: int = 0) -> Iterator[Incoming]:
        """A new file to write and then to `add`, with room made for `size` bytes and for any more.

        Raises:
            FullError: The disk has no room for it.
        """
        self.quota.fit_disk(size)
        try:
            with Incoming(self.folder.draft(), self.quota.fit_write) as incoming:
                yield incoming
        except OSError as error:
            # The free space was misleading: the user has a quota, or another program took it.
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                margin = int(MARGIN_SHARE * self.quota.used())
                if self.quota.evict(size + margin, spare_faults=True):
                    raise BusyError("The disk was full, and has room now. Try again.") from error
            raise

    def add(self, incoming: Incoming, arrival: Arrival) -> list[str]:
        """Keeps a file that has been flushed; returns its entries' ids once they are durable."""
        return self._add(incoming, arrival, self._members(incoming.path))

    def add_folder(self, incoming: Incoming, arrival: Arrival) -> list[str]:
        """Like `add`, for the zip that the app made of an uploaded folder.

        An archive cannot be read inside another, so each one in the folder is kept on its own.

        Raises:
            RefusedError: None of its files is data.
        """
        path, seconds = incoming.path, worker_jobs.seconds_allowed(0)
        if not self._lister.call(seconds, worker_jobs.holds_data, path):
            raise RefusedError("This folder holds no data files, such as .pkl, .npz, .pt or .hdf5.")
        members, ids = self._members(path), []
        with ZipFile(path) as folder:
            for member in members:
                if member.is_archive:
                    with folder.open(member.place) as file, self.receive(member.size) as archive:
                        shutil.copyfileobj(file, archive, PIECE_BYTES)
                        archive.flush()
                        ids += self.add(
                            archive, replace(arrival, name=f"{arrival.name}/{member.place}")
                        )
        others = [member for member in members if not member.is_archive]
        return [*self._add(incoming, arrival, others), *ids] if others else ids

    def _add(self, incoming: Incoming, arrival: Arrival, members: list[Member]) -> list[str]:
        digest, size = incoming.digest, incoming.size
        with self.database.write() as db:
            known = "SELECT 1 FROM sources WHERE digest = ? AND size >= 0"
            if not db.execute(known, (digest,)).fetchone():
                self.quota.fit_budget(db, size)
                db.execute("INSERT OR REPLACE INTO sources VALUES (?, ?)", (digest, size))
            filename = self.folder.keep(incoming, safe_filename(arrival.name))
            ids = insert_entries(db, arrival, members, size, digest=digest, filename=filename)
        self.entries.sweep()
        return ids

    def copy(self, path: Path, arrival: Arrival) -> list[str]:
        """Keeps a copy of a file."""
        with path.open("rb") as file, self.receive(path.stat().st_size) as incoming:
            shutil.copyfileobj(file, incoming, PIECE_BYTES)
            incoming.flush()
            return self.add(incoming, arrival)

    def move(self, path: Path, arrival: Arrival) -> None:
        """Takes a file out of the inbox. A crash on the way gives the same entry at the next start.

        It is linked where that is possible, so that an inbox that fills the disk can be emptied.
        """
        draft = self.folder.draft()
        if _link_privately(path, draft):
            with Incoming(draft, self.quota.fit_write) as incoming:
                incoming.flush()
                self.add(incoming, arrival)
        else:
            self.copy(path, arrival)
        path.unlink()

    def record_drops(self, run: str, notice: DropNotice) -> None:
        """Updates a run's count of dropped captures, however full the workspace is."""
        with self.database.write() as db:
            notice.record(db, clean_name(run))

    def open(self, path: Path, arrival: Arrival) -> list[str]:
        """Copies a small file, or lists a large one or a dataset by its path; returns the ids."""
        stamp = Stamp.of(path)
        if path.is_file() and stamp.size <= COPIED_UP_TO:
            return self.copy(path, arrival)
        members = self._members(path)
        with self.database.write() as db:
            return insert_entries(
                db, arrival, members, stamp.size, path=str(path), stamp=str(stamp)
            )

    def rebuild_cache(self, worker: Worker, entry: Entry) -> None:
        """Has a worker write an entry's cache, and charges it to the budget.

        Raises:
            FullError: The disk has no room for it.
        """
        self.quota.keep_free(entry.size, spare=entry.id, spare_faults=True)
        seconds = worker_jobs.seconds_allowed(entry.size)
        if not worker.call(seconds, worker_jobs.write_cache, self.folder, entry):
            raise FullError("The workspace's disk has no room to open this batch. Free some space.")
        with self.database.write() as db:
            self.count_cache(db, entry.id)
        self.entries.sweep()

    def count_cache(self, db: sqlite3.Connection, entry_id: str) -> None:
        """Charges a cache that a worker may have written to the budget, inside a transaction."""
        cache = self.folder.cache(entry_id)
        db.execute("UPDATE entries SET cache_size = 0 WHERE id = ?", (entry_id,))
        with suppress(FileNotFoundError):
            charge = f"UPDATE entries SET cache_size = ? WHERE id = ? AND {LISTED}"
            if not db.execute(charge, (cache.stat().st_size, entry_id)).rowcount:
                cache.unlink()
            self.quota.trim_caches(db, spare=entry_id)

    def _recover(self) -> None:
        """Lists the stored files in an empty index, as after a damaged one was put aside."""
        for cache in self.folder.own_files("cache"):
            cache.unlink(missing_ok=True)
        files = sorted(self.folder.own_files("sources"), key=lambda path: path.stat().st_mtime)
        members = {path: self._members(path) for path in files}
        with self.database.write() as db:
            for path in files:
                arrival = Arrival(path.name)
                if is_capture(path):
                    run = recorded_run(path)
                    arrival = Arrival(
                        path.name, run or RECOVERED_RUN, streamed=True, is_recovered=not run
                    )
                digest, size = path.parent.name, path.stat().st_size
                db.execute("INSERT OR REPLACE INTO sources VALUES (?, ?)", (digest, size))
                insert_entries(db, arrival, members[path], size, digest=digest, filename=path.name)

    def _members(self, path: Path) -> list[Member]:
        """The inputs in a file: several if it is an archive of them, else just itself."""
        if _may_be_archive(path):
            with suppress(UnreadableError):  # Decoding will meet it again, and record it.
                found = self._lister.call(worker_jobs.seconds_allowed(0), worker_jobs.members, path)
                return [Member(*member) for member in found]
        return [Member()]


def _may_be_archive(path: Path) -> bool:
    """Whether a file begins as a zip, a tar or something compressed does."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        found = registry.match(file.read(registry.HEAD_BYTES))
    return found is not None and found.module in ("archives", "compressed")


def _link_privately(path: Path, link: Path) -> bool:
    """Gives a file a second name and a private mode; returns `False` if it must be copied."""
    status = path.lstat()
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:  # It is a user's file elsewhere.
        return False
    try:
        path.chmod(PRIVATE_FILE)
        os.link(path, link)
    except OSError:  # Another user's file, or a file system without hard links.
        return False
    return True
