"""The files in a workspace folder, and writing them so that a crash leaves no part of one."""

import hashlib
import os
import pickle
import pickletools
import re
import shutil
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from batchviz.formats import loose_files
from batchviz.model import UnreadableError
from batchviz.probe.paths import INDEX
from batchviz.workspace.entry import Entry

PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700
# Large enough to copy at the disk's speed, and small enough to cost no memory.
PIECE_BYTES = 1 << 20
# A draft that no app has written to for this long is not going to be finished.
ABANDONED_AFTER_S = 3600
# Only files so named are cleared away: the workspace may have been made in a folder of the user's.
DRAFT = "batchviz-draft-"
# The subfolders, each with a pattern for the paths that batchviz makes in it.
_SUBFOLDERS = {
    "inbox": r"[^/]+/|[^/]+/[^/]+\.bvz(\.part)?",
    "sources": r"[0-9a-f]{64}/[^/]*",
    "cache": r"[0-9a-f]{16}\.h5",
    "tmp": rf"{DRAFT}[^/]+",
}
# A capture is a pickled dict with this first key, which follows 16 bytes of opcodes.
_CAPTURE_KEY, _CAPTURE_HEAD_BYTES = b"batchviz_capture", 40
_ENVELOPE_BYTES = 4096  # Room for a capture's id and the name of its run.


@dataclass(frozen=True)
class WorkspacePaths:
    """Where things are. No path here is made from a user's text without `safe_filename`."""

    root: Path

    @property
    def inbox(self) -> Path:
        """Where Recorders drop files, in one folder per run."""
        return self.root / "inbox"

    @property
    def scratch(self) -> Path:
        """Where files are while they are being written."""
        return self.root / "tmp"

    def draft(self) -> Path:
        """A new path to write a file at, unique across hosts."""
        return self.scratch / f"{DRAFT}{uuid.uuid4().hex}"

    def stored(self, digest: str) -> Path:
        """The folder that holds the one file with this hash."""
        return self.root / "sources" / digest

    def source(self, entry: Entry) -> Path:
        """The file or dataset that an entry came as."""
        return self.stored(entry.digest) / entry.filename if entry.digest else Path(entry.path)

    def is_unchanged(self, entry: Entry) -> bool:
        """Whether an entry's source still holds the bytes that its id stands for."""
        path = self.source(entry)
        try:
            return path.exists() and (not entry.path or str(Stamp.of(path)) == entry.stamp)
        except OSError:
            return False

    def unchanged_source(self, entry: Entry) -> Path:
        """Like `source`, but raises `UnreadableError` unless it `is_unchanged`."""
        if self.is_unchanged(entry):
            return self.source(entry)
        raise UnreadableError("Its file has changed or gone since it was opened. Open it again.")

    def cache(self, entry_id: str) -> Path:
        """An entry's tree as HDF5, whether or not it exists now."""
        return self.root / "cache" / f"{entry_id}.h5"

    def prepare(self) -> None:
        """Makes the subfolders, and clears away what a killed app left half written."""
        for name in _SUBFOLDERS:
            (self.root / name).mkdir(PRIVATE_FOLDER, exist_ok=True)
        for path in self.scratch.glob(f"{DRAFT}*"):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - ABANDONED_AFTER_S:
                    path.unlink()

    def own_files(self, subfolder: str) -> list[Path]:
        """The files that batchviz made in one of its subfolders."""
        found = (self.root / subfolder).rglob("*")
        return [path for path in found if path.is_file() and self._is_own(subfolder, path)]

    def make_private(self) -> None:
        """Closes to other users what batchviz made here. A user's own files keep their modes.

        So does a subfolder that holds any of them, since the user will have made it.
        """
        own = [self.root / f"{INDEX}{suffix}" for suffix in ("", "-wal", "-shm")]
        for name in _SUBFOLDERS:
            inside = list((self.root / name).rglob("*"))
            ours = [path for path in inside if self._is_own(name, path)]
            own += ours
            if ours == inside:
                own.append(self.root / name)
        for path in own:
            with suppress(FileNotFoundError, PermissionError):  # Gone, or another user's.
                if not path.is_symlink():
                    path.chmod(PRIVATE_FOLDER if path.is_dir() else PRIVATE_FILE)

    def keep(self, incoming: "Incoming", filename: str) -> str:
        """Stores a finished file unless its bytes are here already; returns its file name."""
        home = self.stored(incoming.digest)
        home.mkdir(PRIVATE_FOLDER, exist_ok=True)
        if twin := next(home.iterdir(), None):
            return twin.name
        incoming.path.replace(home / filename)
        _sync(home)
        _sync(home.parent)
        return filename

    def discard(self, digest: str) -> None:
        """Removes a stored file."""
        shutil.rmtree(self.stored(digest), ignore_errors=True)

    def _is_own(self, subfolder: str, path: Path) -> bool:
        relative = path.relative_to(self.root / subfolder).as_posix()
        if path.is_dir():
            relative += "/"
        return re.fullmatch(_SUBFOLDERS[subfolder], relative) is not None


class Incoming:
    """A file on its way in, hashed as it is written. Unless it is kept, `with` removes it.

    Args:
        path: Where it is written. A file that is there already is continued.
        make_room: Called with the size of each piece before that is written.
    """

    def __init__(self, path: Path, make_room: Callable[[int], None]) -> None:
        self.path = path
        self._make_room = make_room
        self._file = open_private(path)
        self.size = self._file.tell()
        with path.open("rb") as existing:
            self._hash = hashlib.file_digest(existing, "sha256")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._file.close()
        finally:
            self.path.unlink(missing_ok=True)

    @property
    def digest(self) -> str:
        """SHA-256 of what has been written."""
        return self._hash.hexdigest()

    def write(self, data: bytes) -> int:
        """Appends bytes."""
        self._make_room(len(data))
        self._hash.update(data)
        self.size += len(data)
        return self._file.write(data)

    def flush(self) -> None:
        """Puts what has been written on the disk."""
        self._file.flush()
        os.fsync(self._file.fileno())


class Stamp(NamedTuple):
    """The size and last change of a file, or of all the files of a dataset."""

    size: int
    time: float

    @classmethod
    def of(cls, path: Path) -> Self:
        """The stamp that a path has now."""
        found = [file.stat() for file in files_of(path)]
        return cls(sum(s.st_size for s in found), max((s.st_mtime for s in found), default=0))

    def __str__(self) -> str:
        return f"{self.size} {self.time}"


def files_of(path: Path) -> list[Path]:
    """The file itself, or those of a dataset folder less its links, which may lead anywhere."""
    if not path.is_dir():
        return [path]
    files = loose_files(path) or path.rglob("*")
    return sorted(file for file in files if file.is_file() and not file.is_symlink())


def open_private(path: Path) -> BinaryIO:
    """Opens a file to append to. A new one is readable by this user alone."""
    return open(path, "ab", opener=lambda name, flags: os.open(name, flags, PRIVATE_FILE))


def is_capture(path: Path) -> bool:
    """Whether a file begins as a Recorder's captures do. `False` if it cannot be read."""
    try:
        with path.open("rb") as file:
            head = file.read(_CAPTURE_HEAD_BYTES)
    except OSError:
        return False
    return head.startswith(pickle.PROTO) and _CAPTURE_KEY in head


def recorded_run(path: Path) -> str:
    """The name of the run that a capture says it is of; empty if it does not say.

    The name follows the key `run` among the first strings of the pickle, which is not run.
    """
    if not is_capture(path):
        return ""
    with suppress(OSError, ValueError), path.open("rb") as file:
        opcodes = pickletools.genops(file.read(_ENVELOPE_BYTES))
        texts = (argument for _, argument, _ in opcodes if isinstance(argument, str))
        for key, value in pairwise(texts):
            if key == "batch":  # The envelope ends here.
                break
            if key == "run":
                return value
    return ""


def safe_filename(name: str) -> str:
    """A name that any file system takes as one plain file's, with its suffixes."""
    return re.sub(r"[^A-Za-z0-9_.-]", "_", name.rpartition("/")[2])[-100:].lstrip(".") or "file"


def _sync(folder: Path) -> None:
    """Puts the names in a folder on the disk."""
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
