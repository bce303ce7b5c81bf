"""A line on standard error that says how far the work has got, if that is a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from batchviz.model.progress import LISTENER

_SECONDS_BETWEEN_UPDATES = 0.2


class _Line:
    """Such as `Checking file 3 of 200, batch 12 of 700 …`."""

    def __init__(self) -> None:
        self._places: dict[str, str] = {}  # By noun, the outermost first.
        self._due = 0.0

    def __call__(self, noun: str, number: int, count: int) -> None:
        nouns = [*self._places, noun]
        self._places = {outer: self._places[outer] for outer in nouns[: nouns.index(noun)]}
        if not number:
            return
        self._places[noun] = f"{noun} {number:,} of {count:,}" if count > 1 else ""
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _SECONDS_BETWEEN_UPDATES
            places = ", ".join(list(filter(None, self._places.values()))[:2])
            _write(f"Working: {places} …" if places else "Reading …")

    def clear(self) -> None:
        """Erases the line, until the next item begins."""
        _write("")
        self._due = 0.0


@contextmanager
def progress_line() -> Iterator[None]:
    """Shows the progress of the work inside."""
    token = LISTENER.set(_Line() if sys.stderr.isatty() else None)
    try:
        yield
    finally:
        clear_progress()
        LISTENER.reset(token)


def clear_progress() -> None:
    """Makes room for other output."""
    if isinstance(line := LISTENER.get(), _Line):
        line.clear()


def _write(text: str) -> None:
    print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
