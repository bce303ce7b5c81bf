"""A workspace, as the server and the pages use it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from batchviz import formats
from batchviz.diagnosis import Diagnosis, Settings
from batchviz.model import UnreadableError
from batchviz.workspace.entry import Entry, State, WorkspaceError
from batchviz.workspace.files import Incoming
from batchviz.workspace.index.notes import Notes
from batchviz.workspace.intake.arrivals import Arrival
from batchviz.workspace.intake.drops import DropNotice
from batchviz.workspace.intake.store import Store
from batchviz.workspace.intake.watcher import FolderWatcher
from batchviz.workspace.inventory import inbox_files
from batchviz.workspace.opening import Opener
from batchviz.workspace.tokenizers import Tokenizers
from batchviz.workspace.workers.decoder import Decoder

# How often a caller that waits for the decoder looks at the index.
POLL_S = 0.02


class Workspace:
    """A folder of batches and notes. Every method may be called from any thread.

    Nothing is decoded or watched until `start`, or inside `with`.

    Attributes:
        entries: Lists, finds, renames and deletes entries, and sums up runs.
        notes: Reads and writes notes.
        opened: Ids of the entries for the files given to `open`, as on the command line.
        awaited: The run whose captures were the last to arrive while no app was running.
        named_run: The run that the command line asked for, if any.
        followed: The folders given to `open`.
        started: When it was opened, in seconds since the epoch.

    Raises:
        WorkspaceError: The folder is read-only, its index is damaged, or its format is newer.
    """

    def __init__(self, root: Path, budget: int | None = None) -> None:
        self.root = root.resolve()
        self._store = Store(self.root, budget)
        self._decoder, self._watcher = Decoder(self._store), FolderWatcher(self._store)
        self._opener = Opener(self._store)
        self.entries = self._store.entries
        self.notes = Notes(self._store.database)
        self.tokenizers = Tokenizers(self.root)
        self.opened: list[str] = []
        self.named_run = ""
        self.followed: list[Path] = []
        self.started = time.time()
        waiting_runs = [run for run, _ in inbox_files(self._store.folder)]
        self.awaited = waiting_runs[-1] if waiting_runs else ""

    def start(self) -> Self:
        """Starts decoding entries and emptying the inbox."""
        self._decoder.start()
        self._watcher.start()
        return self

    def warm_up(self) -> None:
        """Starts the workers that the first file would otherwise wait for."""
        self._decoder.warm_up()
        self._opener.warm_up()

    def close(self) -> None:
        """Stops the background work. What is unfinished resumes at the next start."""
        self._decoder.close()
        self._watcher.close()
        self._opener.close()
        self._store.close()

    __enter__ = start

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def revision(self) -> int:
        """Grows whenever an entry is added, decoded, renamed or removed. Cheap to poll."""
        return self._store.database.revision("entries")

    @property
    def budget(self) -> int:
        """The bytes that it may take."""
        return self._store.quota.budget

    @property
    def room(self) -> int:
        """The bytes that it can take: the budget, or less on a disk that has not that much."""
        return self._store.quota.room()

    @property
    def used(self) -> int:
        """The bytes that it takes."""
        return self._store.quota.used()

    @property
    def problems(self) -> list[str]:
        """Why files are not being taken in, such as a full workspace; usually empty."""
        return sorted({*self._watcher.problems.values(), *self._decoder.problems.values()})

    def open(self, path: Path, settings: Settings | None = None) -> None:
        """Opens a local file or dataset, or follows a folder. Never pass it a visitor's text."""
        path, starting = path.resolve(), settings.to_dict() if settings else None
        if path.is_dir() and not formats.is_dataset(path):
            self._watcher.follow(path, starting)
            self.followed.append(path)
        else:
            with _plain_errors(f"Cannot open {path}"):
                self.opened += self._store.open(path, Arrival(path.name, settings=starting))

    def add(
        self, path: Path, settings: Settings | None = None, *, name: str = "", run: str = ""
    ) -> list[str]:
        """Stores a copy of a file, such as a sample; returns the ids of its entries."""
        starting = settings.to_dict() if settings else None
        arrival = Arrival.of(path, name or path.name, run, starting)
        with _plain_errors(f"Cannot store {path.name}"):
            return self._store.copy(path, arrival)

    @contextmanager
    def receive(self, size: int = 0) -> Iterator[Incoming]:
        """A file to write an upload of about `size` bytes into. Unless kept, it is removed."""
        with _plain_errors("Cannot store the file"), self._store.receive(size) as incoming:
            yield incoming

    def keep(
        self, incoming: Incoming, name: str, run: str = "", *, is_folder: bool = False
    ) -> list[str]:
        """Stores an upload; returns the ids of its entries once they would survive a crash."""
        incoming.flush()
        add = self._store.add_folder if is_folder else self._store.add
        return add(incoming, Arrival.of(incoming.path, name, run))

    def record_drops(self, run: str, notice: DropNotice) -> None:
        """Updates a run's count of the captures that its Recorders dropped."""
        self._store.record_drops(run, notice)

    def wait(self, entry_id: str, seconds: float = 30) -> Entry | None:
        """An entry once it is no longer decoding, or as it is after `seconds`."""
        deadline = time.monotonic() + seconds
        while (entry := self.entries.get(entry_id)) and entry.state is State.DECODING:
            if time.monotonic() >= deadline:
                break
            time.sleep(POLL_S)
        return entry

    def first_bad(self, run: str, seconds: float) -> str | None:
        """The id of a run's first stored fault, waiting up to `seconds` for unread batches."""
        deadline = time.monotonic() + seconds
        while True:
            is_busy = inbox_files(self._store.folder) or self._store.queue.any_decoding()
            found = {each.name: each.first_stored_bad for each in self.entries.runs()}.get(run)
            if found or not is_busy or time.monotonic() >= deadline:
                return found
            time.sleep(POLL_S)

    def diagnosis(self, entry_id: str, settings: Settings | None = None) -> Diagnosis:
        """The diagnosis that all viewers share, by default under the entry's own settings.

        Raises:
            UnreadableError: The entry is not ready.
            SettingsError: The settings do not fit it.
        """
        return self._opener.diagnosis(self._ready(entry_id), settings)

    def original(self, entry_id: str) -> Path:
        """The file or dataset folder that an entry came as, or the archive that holds it."""
        return self._store.folder.unchanged_source(self.stored(entry_id))

    def hdf5_copy(self, entry_id: str) -> Path:
        """A file that holds a ready entry's contents with no pickle in it."""
        return self._opener.cache_file(self._ready(entry_id))

    def stored(self, entry_id: str) -> Entry:
        """An entry whose bytes are here; else `UnreadableError` says what became of it."""
        entry = self.entries.get(entry_id)
        if entry is None or entry.removed:
            raise UnreadableError(entry.status if entry else "This workspace has no such batch.")
        return entry

    def _ready(self, entry_id: str) -> Entry:
        """An entry that can be shown, checked again first if its results are stale."""
        self._opener.refresh(self.stored(entry_id))
        entry = self.stored(entry_id)
        if entry.state is not State.READY:
            raise UnreadableError(entry.problem or "This batch is still being read.")
        return entry


@contextmanager
def _plain_errors(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WorkspaceError(f"{what}: {error.strerror}.") from error
