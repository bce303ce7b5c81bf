"""Bytes that stay where they are: in a file, in a member of an archive, or in memory."""

import io
import mmap
import tempfile
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from batchviz.formats.limits import SMALL_BYTES, Budget
from batchviz.model import UnreadableError

CUT_SHORT = "The file is cut short; it may still be being written, or a copy was interrupted."


def trailing_bytes(count: int) -> UnreadableError:
    """The error for a file that goes on after its data has ended."""
    return UnreadableError(
        f"{count:,} bytes follow the end of its data; a later save to the same file may have "
        "been cut short. Save each batch to a file of its own."
    )


class _File:
    """An open file that threads share, closed once no blob needs it."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.lock = threading.Lock()
        weakref.finalize(self, stream.close)


@dataclass(frozen=True, eq=False, slots=True)
class Blob:
    """A range of bytes."""

    _home: _File | memoryview
    _start: int
    size: int

    @classmethod
    def of(cls, data: Any) -> "Blob":
        """Wraps bytes in memory."""
        return cls(memoryview(data), 0, len(data))

    @classmethod
    def at(cls, path: Path) -> "Blob":
        """Opens a file. A pipe or a device would block, or never end, so it is refused."""
        size = path.stat().st_size
        if not path.is_file():
            raise UnreadableError("It is not a regular file; save the batch to one first.")
        return cls(_File(path.open("rb")), 0, size)

    @classmethod
    def spooled(cls, stream: Any, budget: Budget) -> "Blob":
        """Drains a decompressing stream: into memory if it is small, else a temporary file."""
        block = stream.read(SMALL_BYTES)
        if len(block) < SMALL_BYTES and budget.admits(len(block)):
            budget.decoded.charge(len(block))
            return cls.of(block)
        if budget.spool is None:
            budget.spool = _File(tempfile.TemporaryFile())  # noqa: SIM115
        spool = budget.spool
        start = size = spool.stream.seek(0, io.SEEK_END)
        while block:
            budget.decoded.charge(len(block))
            spool.stream.seek(size)  # The stream may itself be reading from the spool.
            size += spool.stream.write(block)
            block = stream.read(SMALL_BYTES)
        spool.stream.flush()
        return cls(spool, start, size - start)

    def part(self, start: int, size: int | None = None) -> "Blob":
        """`size` bytes from `start`, by default all the rest. They must be there."""
        size = self.size - start if size is None else size
        if not 0 <= start <= start + size <= self.size:
            raise UnreadableError(CUT_SHORT)
        return Blob(self._home, self._start + start, size)

    def head(self, size: int) -> bytes:
        """The first `size` bytes, or all if there are fewer."""
        return self.read(0, min(size, self.size))

    def read(self, start: int = 0, size: int | None = None) -> bytes:
        """The bytes of `part(start, size)`."""
        size = self.size - start if size is None else size
        if not 0 <= start <= start + size <= self.size:
            raise UnreadableError(CUT_SHORT)
        start += self._start
        if isinstance(self._home, memoryview):
            return bytes(self._home[start : start + size])
        with self._home.lock:
            self._home.stream.seek(start)
            data = self._home.stream.read(size)
        if len(data) < size:
            raise UnreadableError(CUT_SHORT)
        return data

    def read_into(self, buffer: memoryview, start: int) -> None:
        """Fills `buffer` from `start`, which spares a large read one copy."""
        if isinstance(self._home, memoryview):
            buffer[:] = self.part(start, len(buffer)).view()
            return
        with self._home.lock:
            self._home.stream.seek(self._start + start)
            if self._home.stream.readinto(buffer) < len(buffer):
                raise UnreadableError(CUT_SHORT)

    def view(self) -> memoryview:
        """The bytes with no copy of a large file. What is touched counts as resident memory."""
        home = self._home
        if isinstance(home, _File):
            if self.size < SMALL_BYTES:
                return memoryview(self.read())
            home = memoryview(mmap.mmap(home.stream.fileno(), 0, access=mmap.ACCESS_READ))
        return home[self._start : self._start + self.size]

    def open(self, buffer_bytes: int = 1 << 16) -> io.BufferedReader:
        """The bytes as a file object with a position of its own."""
        return io.BufferedReader(BlobReader(self), buffer_bytes)


class BlobReader(io.RawIOBase):
    """A blob as an unbuffered file object."""

    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max((0, self._position, self.blob.size)[whence] + offset, 0)
        return self._position

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), self.blob.size - self._position)
        if size <= 0:
            return 0
        self.blob.read_into(memoryview(buffer)[:size], self._position)
        self._position += size
        return size
