"""What a workspace holds, as plain values."""

import sqlite3
from dataclasses import dataclass, field, fields
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

import orjson

from batchviz.model import BatchvizError
from batchviz.probe.paths import INDEX
from batchviz.settings import Settings

# Conditions on the `entries` table. The second is spelled as the index `entries_stale` has it.
LISTED = "state IN ('decoding', 'ready', 'unreadable')"
STALE = "checked_by = '' AND +state IN ('ready', 'unreadable')"


class WorkspaceError(BatchvizError):
    """The workspace cannot be used, or cannot do what was asked."""


class RefusedError(WorkspaceError):
    """What was asked for makes no sense, such as an empty note or a folder with no data."""


class FullError(WorkspaceError):
    """What may not be evicted leaves no room for more."""


class BusyError(FullError):
    """There is no room now, but there will be shortly."""


class DamagedError(WorkspaceError):
    """The index of a workspace is damaged."""

    @classmethod
    def of(cls, folder: Path) -> Self:
        """The error for the workspace in `folder`, with the way to recover."""
        return cls(
            f"The index {folder / INDEX} is damaged: to get the stored files back, without their "
            "notes, stop the app, rename that file and start the app on this workspace."
        )


class State(StrEnum):
    """Where an entry is in its life. The last two are tombstones: the bytes are gone."""

    DECODING = "decoding"
    READY = "ready"
    UNREADABLE = "unreadable"
    DELETED = "deleted"
    EVICTED = "evicted"


@dataclass(frozen=True)
class Entry:
    """One file or dataset in a workspace.

    Attributes:
        id: Derived from the bytes, so it never stands for any others.
        name: What it is listed as. This is a user's text, never a path to open.
        run: The run that it belongs to; empty for none.
        time: When it arrived, in seconds since the epoch.
        size: Bytes of the source.
        problem: The sentence that says why it cannot be shown; empty if it is ready or queued.
        severity: `error` or `warning`, whichever is its worst finding; empty if it has neither.
            An unreadable file counts as an error.
        healthy: Whether its verdict is "healthy". One that was not understood or not fully read
            is neither faulty nor healthy.
        summary: `Diagnosis.summary()` under the starting settings; empty until it is ready.
        digest: SHA-256 of the stored file; empty for a source that was left where it is.
    """

    id: str
    name: str
    run: str
    time: float
    size: int
    state: State
    problem: str
    severity: str
    healthy: bool
    summary: dict[str, Any] = field(repr=False, hash=False)
    digest: str = field(repr=False)
    # The rest is for the workspace itself: see the `entries` table in schema.sql.
    position: int = field(repr=False)
    settings_json: str = field(repr=False)
    filename: str = field(repr=False)
    path: str = field(repr=False)
    stamp: str = field(repr=False)
    member: str = field(repr=False)
    dataset: str = field(repr=False)
    streamed: bool = field(repr=False)
    patient_until: float = field(repr=False)
    run_key: str = field(repr=False)
    run_order: str = field(repr=False)
    repeats_from: str | None = field(repr=False)
    checked_by: str = field(repr=False)

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> "Entry":
        """Reads the `COLUMNS` of a row of the `entries` table."""
        values = dict(zip(COLUMNS, row, strict=True))
        values.update(state=State(row["state"]), summary=orjson.loads(row["summary"]))
        values.update(healthy=bool(row["healthy"]), streamed=bool(row["streamed"]))
        return cls(**values)

    @property
    def settings(self) -> Settings:
        """The settings that it opens with."""
        return Settings.from_dict(orjson.loads(self.settings_json))

    @property
    def title(self) -> str:
        """What it is called outside its run's own page, as in "batch 12 of ppo"."""
        return f"{self.name} of {self.run}" if self.run else self.name

    @property
    def removed(self) -> bool:
        """Whether only a tombstone is left."""
        return self.state in (State.DELETED, State.EVICTED)

    @property
    def status(self) -> str:
        """Why it cannot be shown, else its worst finding or verdict. If evicted, what it had."""
        if self.severity:
            found = self.summary.get("headline", "the file could not be read")
        else:
            found = self.summary.get("verdict", "")
        if self.state is State.EVICTED:
            return f"{self.problem} Its {self.severity or 'verdict'}: {found}"
        return self.problem or found


COLUMNS = tuple(each.name for each in fields(Entry))
SELECT_ENTRIES = f"SELECT {', '.join(COLUMNS)} FROM entries"


@dataclass(frozen=True)
class RunSummary:
    """The entries that share a run name.

    Attributes:
        batches: How many are stored.
        evicted: How many more were removed to make room.
        faulty: How many, stored or evicted, have an error or a warning, or are unreadable.
        evicted_faulty: How many of the faulty ones were evicted.
        unverified: How many, stored or evicted, are neither faulty nor healthy.
        unread: How many of the stored ones are still to be read.
        dropped: How many more their Recorders could not deliver.
        strays: How many other files of its folder are no batches, such as a log.
        time: When the newest arrived or was dropped, in seconds since the epoch.
        first_bad: Id of the earliest faulty entry, which may have been evicted.
        first_stored_bad: Id of the earliest faulty entry that is still stored.
    """

    name: str
    batches: int
    evicted: int
    faulty: int
    evicted_faulty: int
    unverified: int
    unread: int
    dropped: int
    strays: int
    time: float
    first_bad: str | None
    first_stored_bad: str | None
