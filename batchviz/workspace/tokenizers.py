"""The tokenizers that were dropped on the app or given to it, which all its viewers share."""

import hashlib
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from batchviz.formats.tokenizer import MOST_BYTES, Tokenizer
from batchviz.model import UnreadableError
from batchviz.probe.paths import remove, write_whole
from batchviz.workspace.entry import WorkspaceError
from batchviz.workspace.files import PRIVATE_FILE, PRIVATE_FOLDER

# More models than a team trains at once. Each takes some ten megabytes.
_MOST_KEPT = 8
_ID = re.compile("[0-9a-f]{12}")


class Tokenizers:
    """A folder of `tokenizer.json` files, each named by its hash."""

    def __init__(self, workspace: Path) -> None:
        self._folder = workspace / "tokenizers"

    def add(self, content: bytes) -> str:
        """Keeps a tokenizer as the newest, and gives its id. All together stay under `MOST_BYTES`.

        Raises:
            UnreadableError: It is none.
            WorkspaceError: It cannot be written.
        """
        if len(content) > MOST_BYTES:
            raise UnreadableError(
                f"It is too large for a tokenizer, at over {MOST_BYTES >> 20} MB."
            )
        Tokenizer(content)
        name = hashlib.sha256(content).hexdigest()[:12]
        try:
            self._folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
            write_whole(self._path(name), content, PRIVATE_FILE)
        except OSError as error:
            raise WorkspaceError(f"Cannot keep the tokenizer: {error.strerror}.") from None
        total = 0
        for rank, (kept, size) in enumerate(self._sizes().items()):
            total += size
            if kept != name and (rank >= _MOST_KEPT or total > MOST_BYTES):
                remove(self._path(kept))
        return name

    def ids(self) -> list[str]:
        """The id of each, the newest first."""
        return list(self._sizes())

    def _sizes(self) -> dict[str, int]:
        """The bytes that each takes, by id, the newest first."""
        found = []
        for file in self._folder.glob("*.json"):
            if _ID.fullmatch(file.stem):
                with suppress(OSError):  # Another visitor's upload has just pushed it out.
                    found.append((file.stem, file.stat()))
        found.sort(key=lambda each: -each[1].st_mtime_ns)
        return {name: stat.st_size for name, stat in found}

    def get(self, name: str) -> Tokenizer | None:
        """The tokenizer with this id; `None` if there is none, or it is damaged."""
        try:
            return _read(self._path(name)) if _ID.fullmatch(name) else None
        except (OSError, UnreadableError):
            return None

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.json"


@lru_cache(maxsize=_MOST_KEPT)
def _read(file: Path) -> Tokenizer:
    return Tokenizer(file.read_bytes())
