"""Putting files into a workspace: durably, once, and within its budget."""

import errno
import hashlib
import json
import os
import shutil
import sqlite3
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from batchviz.formats import registry
from batchviz.model import UnreadableError
from batchviz.workspace.entry import LISTED, BusyError, Entry, FullError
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
from batchviz.workspace.index.membership import (
    ORDER_OF_ARRIVAL,
    Membership,
    by_file_name,
    in_named_run,
)
from batchviz.workspace.index.names import label, name_new_entry
from batchviz.workspace.intake.drops import DropNotice
from batchviz.workspace.intake.quota import MARGIN_SHARE, Quota
from batchviz.workspace.workers import worker_jobs
from batchviz.workspace.workers.worker import Worker

# A copy of this size is quick to make, and keeps its entry valid when the original changes.
COPIED_UP_TO = 64 << 20
RECOVERED_RUN = "recovered"
# One input in a file: what it adds to the name, where it is inside, and its kind of dataset.
Member = tuple[str, str, str]

# The same bytes under the same name are the same entry. It is decoded afresh only if it had been
# removed or had failed, or comes with other settings.
_UPSERT = f"""
    INSERT INTO entries (
        id, name, run, time, size, streamed, digest, filename, path, stamp, member, dataset,
        run_key, run_order, patient_until, settings_json
    ) VALUES (
        :id, :name, :run, :time, :size, :streamed, :digest, :filename, :path, :stamp, :member,
        :dataset, :run_key, :run_order, :patient_until, coalesce(:settings, '{{}}')
    )
    ON CONFLICT (id) DO UPDATE SET
        state = 'decoding', problem = '', severity = '', healthy = 0, summary = '{{}}',
        filename = :filename, streamed = :streamed, run_key = :run_key, run_order = :run_order,
        settings_json = coalesce(:settings, settings_json), patient_until = :patient_until,
        time = iif({LISTED}, time, :time),
        position = iif({LISTED}, position, (SELECT max(position) + 1 FROM entries))
    WHERE state NOT IN ('decoding', 'ready') OR settings_json != :settings
"""


@dataclass(frozen=True)
class Arrival:
    """How a file comes in.

    Attributes:
        settings: `Settings.to_dict()` to start from; `None` leaves a known file's as they are.
        streamed: Whether a Recorder or a followed folder sent it, so that it may be evicted.
        followed_in: The folder that it lies in, if that is followed and the file is no capture. Its
            name then decides which batches it is checked against; otherwise `run` does.
        patient_until: Until this time, a file that cannot be read is taken to be unfinished.
        is_recovered: Whether only a lost index knew its true run, so that it is checked alone.
    """

    name: str
    run: str = ""
    settings: dict[str, Any] | None = field(default=None, hash=False)
    streamed: bool = False
    followed_in: Path | None = None
    patient_until: float = 0
    is_recovered: bool = False

    @classmethod
    def of(
        cls, path: Path, name: str, run: str, settings: dict[str, Any] | None = None
    ) -> "Arrival":
        """The file at `path` as an upload or, if a run is named, as that run's next batch."""
        if not run:
            return cls(name, settings=settings)
        return cls(name, run, settings, streamed=is_capture(path))


class Store:
    """A workspace's folder and index. Every file comes in through it."""

    def __init__(self, root: Path, budget: int | None) -> None:
        self.folder = WorkspacePaths(root)
        self.database = Database(root)
        self.entries = Entries(self.database, self.folder)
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
        members, digest, size = self._members(incoming.path), incoming.digest, incoming.size
        with self.database.write() as db:
            known = "SELECT 1 FROM sources WHERE digest = ? AND size >= 0"
            if not db.execute(known, (digest,)).fetchone():
                self.quota.fit_budget(db, size)
                db.execute("INSERT OR REPLACE INTO sources VALUES (?, ?)", (digest, size))
            filename = self.folder.keep(incoming, safe_filename(arrival.name))
            ids = _insert(db, arrival, members, size, digest=digest, filename=filename)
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
            notice.record(db, label(run))

    def open(self, path: Path, arrival: Arrival) -> list[str]:
        """Copies a small file, or lists a large one or a dataset by its path; returns the ids."""
        stamp = Stamp.of(path)
        if path.is_file() and stamp.size <= COPIED_UP_TO:
            return self.copy(path, arrival)
        members = self._members(path)
        with self.database.write() as db:
            return _insert(db, arrival, members, stamp.size, path=str(path), stamp=str(stamp))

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
                _insert(db, arrival, members[path], size, digest=digest, filename=path.name)

    def _members(self, path: Path) -> list[Member]:
        """The inputs in a file: several if it is an archive of them, else just itself."""
        if _may_be_archive(path):
            with suppress(UnreadableError):  # Decoding will meet it again, and record it.
                return self._lister.call(worker_jobs.seconds_allowed(0), worker_jobs.members, path)
        return [("", "", "")]


def _may_be_archive(path: Path) -> bool:
    """Whether a file begins as a zip, a tar or something compressed does."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        found = registry.match(file.read(registry.HEAD_BYTES))
    return found is not None and found.module in ("archives", "compressed")


def _membership(arrival: Arrival, archive: str, suffix: str) -> Membership:
    """An input's place in a run. One of several in an `archive` has a `suffix` to its name."""
    is_followed = arrival.followed_in is not None
    if arrival.run and not is_followed and not arrival.is_recovered:
        return in_named_run(label(arrival.run))
    if suffix:
        return by_file_name(archive, suffix)
    return by_file_name(str(arrival.followed_in), arrival.name) if is_followed else Membership()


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


def _insert(
    db: sqlite3.Connection, arrival: Arrival, members: list[Member], size: int, **place: str
) -> list[str]:
    """Lists each member of a file as an entry, inside a transaction; returns their ids.

    `place` is `digest` and `filename` for a stored file, or `path` and `stamp` for one outside.
    """
    common = dict.fromkeys(["digest", "filename", "path", "stamp"], "") | place
    ids = []
    for suffix, member, dataset in members:
        name, run = label(arrival.name + suffix) or "unnamed", label(arrival.run)
        identity = [run, name, member, common["digest"], common["path"], common["stamp"]]
        ids.append(hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16])
        is_new = not db.execute("SELECT 1 FROM entries WHERE id = ?", ids[-1:]).fetchone()
        row = {
            "id": ids[-1],
            "name": name_new_entry(db, name, run) if is_new else name,
            "run": run,
            "time": time.time(),
            "size": size,
            "streamed": arrival.streamed and bool(common["digest"]),
            "member": member,
            "dataset": dataset,
            "patient_until": arrival.patient_until,
            "settings": None if arrival.settings is None else json.dumps(arrival.settings),
        }
        archive = common["digest"] or common["path"]
        membership = _membership(arrival, archive, suffix)
        db.execute(_UPSERT, common | row | membership._asdict())
        if membership.run_key and not membership.run_order:
            db.execute(f"UPDATE entries SET run_order = {ORDER_OF_ARRIVAL} WHERE id = ?", ids[-1:])
    return ids
