"""What the hooks for TRL and verl share: how often to record, and the tokenizer to record with."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from ..vocabulary import Vocabulary

# The first batches are always recorded, since most faults show at once.
_ALWAYS_RECORDED = 3
# After those, saving takes at most this share of the job's time. TRL's hook also copies every
# batch, to have it at a crash, and that is not counted.
_SHARE_OF_TIME = 0.02


class Pace:
    """Decides which batches are recorded: all, for as long as that costs next to nothing."""

    def __init__(self) -> None:
        self._recorded = 0
        self._next = 0.0

    def is_due(self) -> bool:
        """Return whether a batch that is ready now is to be recorded."""
        return self._recorded < _ALWAYS_RECORDED or time.monotonic() >= self._next

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Time the recording of a batch, and wait in proportion before the next."""
        began = time.monotonic()
        try:
            yield
        finally:
            self._recorded += 1
            self._next = began + (time.monotonic() - began) / _SHARE_OF_TIME


class JobTokenizer:
    """A job's tokenizer, of which each capture gets the part that its ids need."""

    def __init__(self, tokenizer: Any) -> None:
        """`tokenizer` is one of transformers, or a processor that holds one."""
        tokenizer = getattr(tokenizer, "tokenizer", tokenizer)
        backend = getattr(tokenizer, "backend_tokenizer", None)
        self.eos_id = getattr(tokenizer, "eos_token_id", None)
        self._vocabulary = Vocabulary(backend.to_str()) if backend else None

    def beside(self, *columns: Any) -> dict[str, str]:
        """Return what to store beside a batch, given a snapshot of each of its columns of ids.

        That is nothing for a tokenizer that has no `tokenizer.json`.
        """
        if self._vocabulary is None:
            return {}
        numpy, ids = sys.modules["numpy"], set()
        for column in columns:
            if column is not None and len(column):
                ids.update(numpy.flatnonzero(numpy.bincount(numpy.hstack(column).clip(0))).tolist())
        return {"tokenizer": self._vocabulary.trimmed(ids)}
