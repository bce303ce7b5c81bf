"""The tokenizers that were dropped on the app or given to it, which all its viewers share."""

import hashlib
import re
from functools import lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile

from batchviz.formats.tokenizer import MOST_BYTES, Tokenizer
from batchviz.model import UnreadableError

# More models than a team trains at once. Each takes some ten megabytes.
_MOST_KEPT = 8
_ID = re.compile("[0-9a-f]{12}")


class Tokenizers:
    """A folder of `tokenizer.json` files, each named by its hash."""

    def __init__(self, workspace: Path) -> None:
        self._folder = workspace / "tokenizers"

    def add(self, content: bytes) -> str:
        """Keeps a tokenizer as the newest, and gives its id; or raises `UnreadableError`."""
        if len(content) > MOST_BYTES:
            raise UnreadableError(
                f"It is too large for a tokenizer, at over {MOST_BYTES >> 20} MB."
            )
        Tokenizer(content)
        self._folder.mkdir(exist_ok=True)
        name = hashlib.sha256(content).hexdigest()[:12]
        with NamedTemporaryFile(dir=self._folder, delete=False) as file:
            file.write(content)
        Path(file.name).replace(self._path(name))
        for oldest in self.ids()[_MOST_KEPT:]:
            self._path(oldest).unlink(missing_ok=True)
        return name

    def ids(self) -> list[str]:
        """The id of each, the newest first."""
        files = [file for file in self._folder.glob("*.json") if _ID.fullmatch(file.stem)]
        return [file.stem for file in sorted(files, key=lambda file: -file.stat().st_mtime_ns)]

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
