"""Having a worker check an entry, and keeping what it found."""

import hashlib
import sqlite3

from batchviz import plugins
from batchviz.model import SettingsError, UnreadableError
from batchviz.project import project_settings
from batchviz.runs import MOST_BATCHES
from batchviz.version import __version__
from batchviz.workspace.entry import Entry, State
from batchviz.workspace.index import notes, run_history
from batchviz.workspace.intake.drops import DropNotice
from batchviz.workspace.intake.store import Store
from batchviz.workspace.workers import worker_jobs
from batchviz.workspace.workers.worker import TooSlowError, Worker
from batchviz.workspace.workers.worker_jobs import Checked

# Enough examples of a finding to see what they have in common.
PINNED_PER_FINDING = 3
# Finding the hashes to drop takes a tenth as long as checking a small batch.
_TIDY_EVERY = 16
# Equals no fingerprint, so the entry is checked again if its file comes back, as on a network disk.
_FILE_ABSENT = "absent"


def fingerprint() -> str:
    """A hash of what decides results, besides an entry itself: version, plug-ins and project.

    Raises:
        SettingsError: A plug-in or the project's settings are wrong.
    """
    plugins.load_installed()
    parts = __version__, plugins.fingerprint(), project_settings().to_dict()
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


class Checking:
    """One check of one entry, against the past that the entry has when this is made."""

    def __init__(self, store: Store, entry: Entry) -> None:
        self._store, self._entry = store, entry
        self._fingerprint = fingerprint() if store.folder.is_unchanged(entry) else _FILE_ABSENT
        with store.database.read() as db:
            self._past = run_history.past_of(db, entry)
            self._version = run_history.version_of(db, entry, self._past)
            self._records = run_history.read(db, self._past)
            self._unfinished = run_history.unfinished_after(db, self._past)

    def run(self, worker: Worker, seconds: float) -> Checked:
        """Returns what a worker finds.

        Raises:
            UnreadableError: The entry cannot be read, or passed one of the worker's limits.
            SettingsError: Its settings do not fit it.
        """
        store, entry = self._store, self._entry
        store.quota.keep_free(entry.size, spare=entry.id, spare_faults=True)  # For its cache.
        arguments = store.folder, entry, self._records, self._unfinished
        return Checked(*worker.call(seconds, worker_jobs.check, *arguments))

    def keep(self, checked: Checked) -> None:
        """Stores the outcome, unless the entry was checked, removed or changed meanwhile."""
        store, entry = self._store, self._entry
        with store.database.write() as db:
            if self._update_entry(db, checked):
                db.execute("DELETE FROM results WHERE entry = ?", (entry.id,))
                if checked.results:
                    insert = "INSERT INTO results (entry, data) VALUES (?, ?)"
                    db.execute(insert, (entry.id, checked.results))
                if checked.notes_json:
                    notes.adopt(db, entry.id, checked.notes_json)
                if checked.shapes:
                    _keep_records(db, entry, checked)
                if entry.state is State.DECODING:
                    _count(db, entry, checked)
                if entry.run_key and _is_time_to_tidy(db, entry):
                    run_history.drop_unneeded_hashes(db, entry.run_key)
            store.count_cache(db, entry.id)
        store.entries.sweep()

    def _update_entry(self, db: sqlite3.Connection, checked: Checked) -> bool:
        """Updates the entry's row; returns `False` if that has changed since it was read."""
        entry = self._entry
        has_same_past = run_history.version_of(db, entry, self._past) == self._version
        changed = db.execute(
            "UPDATE entries SET state = ?, problem = ?, severity = ?, healthy = ?, summary = ?, "
            "step = ?, trends = ?, checked_by = ?, repeats_from = ? "
            "WHERE id = ? AND position = ? AND state = ? AND settings_json = ?",
            (
                State.READY if checked.results else State.UNREADABLE,
                checked.problem,
                checked.severity,
                checked.healthy,
                checked.summary_json,
                checked.step,
                checked.trends_json,
                self._fingerprint if has_same_past else "",
                checked.repeats_from if checked.results else entry.repeats_from,
                *(entry.id, entry.position, entry.state, entry.settings_json),
            ),
        )
        return changed.rowcount > 0


def check_again(store: Store, entry: Entry, *workers: Worker) -> None:
    """Replaces an entry's stale results. It stays listed as it was until then.

    Args:
        workers: Each is tried if the one before it ran out of time.
    """
    checking = Checking(store, entry)
    for worker in workers:
        try:
            checked = checking.run(worker, worker_jobs.seconds_allowed(entry.size))
        except TooSlowError as error:
            checked = Checked.unreadable(error)
            continue
        except (UnreadableError, SettingsError) as error:
            checked = Checked.unreadable(error)
        break
    checking.keep(checked)


def _is_time_to_tidy(db: sqlite3.Connection, entry: Entry) -> bool:
    """Return whether to drop the run's old hashes now: at the end of a queue, and now and then."""
    waiting = "SELECT 1 FROM entries WHERE run_key = ? AND state = 'decoding'"
    return entry.position % _TIDY_EVERY == 0 or not db.execute(waiting, [entry.run_key]).fetchone()


def _keep_records(db: sqlite3.Connection, entry: Entry, checked: Checked) -> None:
    """Stores an entry's records. If they are news, the entries that follow it become stale."""
    digest = hashlib.sha256(checked.shapes + checked.hashes).hexdigest()[:16]
    same = "SELECT 1 FROM records WHERE position = ? AND digest = ?"
    if not db.execute(same, (entry.position, digest)).fetchone():
        db.execute(
            "UPDATE entries SET checked_by = '' WHERE position IN (SELECT position FROM entries "
            "WHERE run_key = ? AND state = 'ready' AND run_order > ? ORDER BY run_order LIMIT ?)",
            (entry.run_key, entry.run_order, MOST_BATCHES),
        )
    db.execute(
        "REPLACE INTO records (position, entry, run_key, run_order, digest, batches, steps, "
        "shapes, hashes, unfinished) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(entry.position, entry.id, entry.run_key, entry.run_order, digest),
            *(checked.batches, checked.steps, checked.shapes, checked.hashes, checked.unfinished),
        ),
    )


def _count(db: sqlite3.Connection, entry: Entry, checked: Checked) -> None:
    """Adds a new entry to its run's tallies, and pins the first batches with each finding."""
    for code in checked.codes:
        ((batches,),) = db.execute(
            "INSERT INTO findings VALUES (?, ?, 1) "
            "ON CONFLICT DO UPDATE SET batches = batches + 1 RETURNING batches",
            (entry.run, code),
        )
        if batches <= PINNED_PER_FINDING:
            db.execute("UPDATE entries SET pinned = 1 WHERE id = ?", (entry.id,))
    DropNotice(checked.writer, checked.dropped).record(db, entry.run)
