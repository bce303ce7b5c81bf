"""workspace.db: opening it, transactions, and SQLite's errors as plain sentences.

The index uses a rollback journal, which needs only file locks. SQLite's write-ahead log needs
memory shared by all users of the file, so it cannot work on the network disks of a cluster:
see https://sqlite.org/useovernet.html.
"""

import os
import shutil
import sqlite3
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from gzip import BadGzipFile
from pathlib import Path
from threading import RLock
from typing import Any

from batchviz.model import BatchvizError
from batchviz.probe.paths import INDEX
from batchviz.workspace.entry import SELECT_ENTRIES, DamagedError, Entry, WorkspaceError
from batchviz.workspace.files import PRIVATE_FILE, PRIVATE_FOLDER, WorkspacePaths
from batchviz.workspace.index import search
from batchviz.workspace.index.migrations import migrate
from batchviz.workspace.index.reserve import Reserve

# Far longer than any transaction takes, even on a busy network disk.
LOCK_TIMEOUT_S = 30
# An app of format 1 holds its lock until it exits, so a long wait would not help.
UPGRADE_TIMEOUT_S = 2


class Database:
    """The index of a workspace, safe to share between threads, processes and hosts.

    Attributes:
        folder: The workspace's folder.
        reserve: Disk space for changing the index when the disk is full.

    Raises:
        WorkspaceError: It is read-only, damaged, or of a newer format.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = RLock()
        self.reserve = Reserve(folder / f"{INDEX}-reserve")
        _prepare(folder)
        with _plain_errors(folder), ExitStack() as on_failure:
            if _has_format_1(folder):
                WorkspacePaths(folder).make_private()
                _leave_write_ahead_log(folder)
            self._db = on_failure.enter_context(closing(_connect(folder / INDEX)))
            # Unlike the default, this makes a commit durable without syncing the folder.
            self._db.execute("PRAGMA journal_mode = TRUNCATE")
            self._db.execute("PRAGMA synchronous = FULL")
            # Some builds zero freed pages, which needs a journal as large as all that is deleted.
            self._db.execute("PRAGMA secure_delete = FAST")
            with self._db as db:
                db.execute("BEGIN IMMEDIATE")
                _check_pages(db, folder)
                migrate(db, folder)
            on_failure.pop_all()
        self.reserve.fill()

    def rows(self, query: str, *values: Any) -> list[sqlite3.Row]:
        """The rows that a query selects."""
        with self._lock, _plain_errors(self.folder):
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        """A transaction whose queries all see the index in one state."""
        with self._lock, _plain_errors(self.folder), self._db as db:
            db.execute("BEGIN")
            yield db

    def revision(self, topic: str) -> int:
        """A number that grows with each change to `entries` or to `notes`, by any process."""
        found = self.rows("SELECT revision FROM revisions WHERE topic = ?", topic)
        if not found:
            raise DamagedError.of(self.folder)
        return found[0][0]

    @contextmanager
    def write(self, topic: str = "entries") -> Iterator[sqlite3.Connection]:
        """A transaction that excludes every other writer, and is on disk when it ends."""
        with self._lock, _plain_errors(self.folder):
            space = self.reserve.released() if self.reserve.is_needed() else nullcontext()
            with space, self._db as db:
                db.execute("BEGIN IMMEDIATE")
                before = db.total_changes
                yield db
                if db.total_changes != before:
                    db.execute(
                        "UPDATE revisions SET revision = revision + 1 WHERE topic = ?", (topic,)
                    )

    def close(self) -> None:
        """Closes the connection."""
        with self._lock:
            self._db.close()


def read_only(folder: Path) -> sqlite3.Connection:
    """Returns a sound copy of the index in memory, in the current format. The folder stays as is.

    Raises:
        WorkspaceError: The index is damaged, or a newer batchviz wrote it.
    """
    copy = sqlite3.connect(":memory:", isolation_level=None)
    copy.row_factory = sqlite3.Row
    with _plain_errors(folder), ExitStack() as stack:
        home = folder
        if _has_format_1(folder):  # Its write-ahead log is safe to open only on a local disk.
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            for name in (INDEX, f"{INDEX}-wal"):
                if (folder / name).exists():
                    shutil.copyfile(folder / name, home / name)
        db = stack.enter_context(closing(_connect(home / INDEX)))
        db.execute("BEGIN")
        _check_pages(db, folder)  # Takes the lock, for which `backup` would wait without limit.
        db.backup(copy)
        migrate(copy, folder)
        with stored_values(folder):
            for row in copy.execute(SELECT_ENTRIES):
                Entry.from_row(row)
    return copy


@contextmanager
def stored_values(folder: Path) -> Iterator[None]:
    """Guards the parsing of rows: SQLite has no checksums, so it misses damage inside a value."""
    try:
        yield
    except BatchvizError:  # A `SettingsError` is a `ValueError` too.
        raise
    except (ValueError, TypeError, LookupError, EOFError, BadGzipFile, zlib.error) as error:
        raise DamagedError.of(folder) from error


@contextmanager
def _plain_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:  # SQLite's message quotes a damaged schema.
        raise DamagedError.of(folder) from error
    except sqlite3.Error as error:
        # Only text that is not UTF-8 gives an OperationalError with no code.
        code = getattr(error, "sqlite_errorname", "")
        is_garbled = isinstance(error, sqlite3.OperationalError) and code in ("", "SQLITE_ERROR")
        if is_garbled or code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise DamagedError.of(folder) from error
        raise WorkspaceError(f"Cannot use the workspace {folder}: {error}.") from error


def _prepare(folder: Path) -> None:
    """Makes the folder and an empty index if they are missing, and checks that both can change."""
    path = folder / INDEX
    try:
        folder.mkdir(mode=PRIVATE_FOLDER, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(PRIVATE_FILE)  # SQLite gives its journal the same mode.
        if not (os.access(folder, os.W_OK) and os.access(path, os.W_OK)):
            raise PermissionError(0, "it is read-only")
    except OSError as error:
        raise WorkspaceError(
            f"Cannot write to the workspace {folder}: {error.strerror}. "
            "Name another with --workspace DIR."
        ) from error


def _connect(
    path: Path, mode: str = "mode=rw", timeout: float = LOCK_TIMEOUT_S
) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{mode}"
    db = sqlite3.connect(uri, timeout, isolation_level=None, check_same_thread=False, uri=True)
    db.row_factory = sqlite3.Row
    db.create_function("matches", 2, search.matches, deterministic=True)
    return db


def _check_pages(db: sqlite3.Connection, folder: Path) -> None:
    if db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
        raise DamagedError.of(folder)


def _has_format_1(folder: Path) -> bool:
    """Whether the index has the format with a write-ahead log. That log is not opened."""
    try:
        with closing(_connect(folder / INDEX, "immutable=1")) as db:
            return db.execute("PRAGMA user_version").fetchone()[0] == 1
    except sqlite3.DatabaseError:  # Damaged, or in mid-commit: a read with locks will tell which.
        return False


def _leave_write_ahead_log(folder: Path) -> None:
    """Folds the write-ahead log into the index, and switches to a rollback journal."""
    with closing(_connect(folder / INDEX, timeout=UPGRADE_TIMEOUT_S)) as db:
        # With this, SQLite reads the log without shared memory: https://sqlite.org/wal.html#noshm
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        try:
            db.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise WorkspaceError(
                f"The workspace {folder} must be upgraded, but another batchviz has it open. "
                "Stop that one, and start again."
            ) from error
        (folder / f"{INDEX}-shm").unlink(missing_ok=True)
