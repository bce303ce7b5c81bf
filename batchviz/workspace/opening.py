"""Opening entries in the app: their batches, with the results that a worker found for them."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any

from batchviz import formats
from batchviz.bundle.checked import unpack_results
from batchviz.diagnosis import Diagnosis, Settings
from batchviz.diagnosis.diagnosing import check_contents, read_contents
from batchviz.model import BatchvizError, Tree, UnreadableError
from batchviz.settings import LAYOUT
from batchviz.workspace.cache import Cache
from batchviz.workspace.entry import Entry, State
from batchviz.workspace.index import run_history
from batchviz.workspace.index.database import stored_values
from batchviz.workspace.intake.store import Store
from batchviz.workspace.workers import outlines, worker_jobs
from batchviz.workspace.workers.checking import check_again, fingerprint
from batchviz.workspace.workers.worker import Worker

# What stays in memory: a few entries, and of each the settings that a few viewers are trying.
MAX_ENTRIES = 8
MAX_SOURCE_BYTES = 2 << 30
MAX_SETTINGS = 12
_GONE = "This batch was removed or replaced a moment ago."


class Opener:
    """Opens entries, and keeps the latest in memory for all viewers to share.

    It has one worker for the checks and copies that a viewer waits for, and one that reads windows,
    so that neither holds up the other.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._opened = Cache(MAX_ENTRIES, MAX_SOURCE_BYTES)
        self._checker, self._reader = Worker(), Worker(keeps_files=True)
        self._refreshing = Lock()

    def warm_up(self) -> None:
        """Has the worker that reads windows ready before the first HDF5 file is opened."""
        with suppress(BatchvizError):  # That file will meet the same error, and show it.
            self._reader.call(worker_jobs.seconds_allowed(0), worker_jobs.warm_up)

    def close(self) -> None:
        """Ends the workers, if they were needed."""
        self._checker.close()
        self._reader.close()

    def refresh(self, entry: Entry) -> None:
        """Has an entry checked again now, if its results are stale."""
        if not _is_stale(entry):
            return
        self._store.folder.unchanged_source(entry)
        entries = self._store.entries
        with self._refreshing:
            for each in [*self._store.queue.unrecorded_before(entry), entry]:
                latest = entries.get(each.id)  # Another viewer may have seen to it meanwhile.
                if latest and _is_stale(latest):
                    check_again(self._store, latest, self._checker)

    def diagnosis(self, entry: Entry, settings: Settings | None) -> Diagnosis:
        """A ready entry's diagnosis, by default under its own settings."""
        if entry.path:
            self._store.folder.unchanged_source(entry)
        own, variants = self._opened.get(
            self._results(entry, "number"),
            lambda: (self._open(entry), Cache(MAX_SETTINGS)),
            entry.size,
        )
        found, settings = own, settings or own.settings
        if not settings.differences(own.settings).isdisjoint(LAYOUT):
            layout = Settings(**{name: getattr(settings, name) for name in LAYOUT})
            found = variants.get(("layout", layout), lambda: self._open_under(entry, settings))
        if settings != found.settings:
            found = variants.get(settings, lambda: found.with_settings(settings))
        return found if found.name == entry.name else replace(found, name=entry.name)

    def cache_file(self, entry: Entry) -> Path:
        """An entry's HDF5 copy, which a worker writes if it is not there."""
        cache = self._store.folder.cache(entry.id)
        if not cache.exists():
            self._store.rebuild_cache(self._checker, entry)
        if not cache.exists():
            raise UnreadableError(_GONE)
        return cache

    def _open(self, entry: Entry) -> Diagnosis:
        return self._assemble(entry, entry.settings, self._results(entry, "data"))

    def _open_under(self, entry: Entry, settings: Settings) -> Diagnosis:
        arguments = self._store.folder, entry, self._past(entry), settings
        seconds = worker_jobs.seconds_allowed(entry.size)
        results = self._checker.call(seconds, worker_jobs.check_under, *arguments)
        return self._assemble(entry, settings, results)

    def _assemble(self, entry: Entry, settings: Settings, results: bytes) -> Diagnosis:
        """The diagnosis that has these packed results. No check is run."""
        with stored_values(self._store.folder.root):
            known, run = unpack_results(results), run_history.run_of(self._past(entry))
        contents = read_contents(self._tree(entry), settings)
        return check_contents(contents, settings, entry.name, run, known)

    def _tree(self, entry: Entry) -> Tree:
        folder, seconds = self._store.folder, worker_jobs.seconds_allowed(0)
        has_cache = folder.cache(entry.id).exists()
        if has_cache or self._reader.call(seconds, worker_jobs.needs_cache, folder, entry):
            return formats.read(self.cache_file(entry))
        return outlines.tree_through(self._reader, folder, entry)

    def _past(self, entry: Entry) -> list[run_history.Packed]:
        with self._store.database.read() as db:
            return run_history.read(db, run_history.past_of(db, entry))

    def _results(self, entry: Entry, column: str) -> Any:
        """A column of the entry's row in `results`."""
        rows = self._store.database.rows(f"SELECT {column} FROM results WHERE entry = ?", entry.id)
        if not rows:
            raise UnreadableError(_GONE)
        return rows[0][0]


def _is_stale(entry: Entry) -> bool:
    return entry.state in (State.READY, State.UNREADABLE) and entry.checked_by != fingerprint()
