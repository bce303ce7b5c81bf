"""The past of each entry of a run, from the `records` table. No earlier file is read again.

A record outlives its entry's eviction. Its hashes, which are nearly all of its bytes, are kept only
while a batch that is still to be checked may be compared with them, or a stored batch repeats them.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from batchviz.bundle.records import unpack_records
from batchviz.runs import MOST_BATCHES, MOST_STEPS, BatchRecord, Run
from batchviz.workspace.entry import LISTED, STALE, Entry

# Sorts after every `run_order`, since those are ASCII.
_END = "\x80"
_SELECT = "SELECT position, entry, run_order, batches, steps, digest, until FROM records"


class Earlier(NamedTuple):
    """A row of `records`, less its shapes and hashes."""

    position: int
    entry: str
    run_order: str
    batches: int
    steps: int
    digest: str
    until: int | None


Packed = tuple[str, bytes, bytes | None]
"""An entry's `run_order`, and its records' shapes and hashes as `bundle.records` packs them.

It is a plain tuple, since hundreds go to a worker with each entry.
"""

# An entry's past is nearly that of the entry before it, so `run_of` unpacks only what is new.
_last_past: dict[Packed, list[BatchRecord]] = {}


def rows_before(db: sqlite3.Connection, run_key: str, run_order: str = _END) -> Iterable[Earlier]:
    """A run's rows before a place in it, by default all of them, the latest first."""
    query = f"{_SELECT} WHERE run_key = ? AND run_order < ? ORDER BY run_order DESC"
    return map(Earlier._make, db.execute(query, (run_key, run_order)))


def past_of(db: sqlite3.Connection, entry: Entry) -> list[Earlier]:
    """The rows that an entry is compared with, oldest first."""
    return past_among(rows_before(db, entry.run_key, entry.run_order), entry.id, entry.position)


def version_of(db: sqlite3.Connection, entry: Entry, past: Sequence[Earlier]) -> tuple[object, ...]:
    """Return a value that stays the same for as long as `past` is the entry's past.

    It sums up the rows that `past_of` went through, and is far quicker to get.
    """
    query = """
        SELECT group_concat(printf('%d %s %s', position, digest, until)),
            (SELECT min(run_order) FROM records WHERE run_key = ?1 AND run_order < ?3)
        FROM records WHERE run_key = ?1 AND run_order >= ?2 AND run_order < ?3
    """
    start = past[0].run_order if past else ""
    return tuple(db.execute(query, (entry.run_key, start, entry.run_order)).fetchone())


def past_among(before: Iterable[Earlier], entry_id: str, position: int) -> list[Earlier]:
    """The rows that an entry is compared with, oldest first: as many as fill a `Run`.

    An entry that was deleted counts only for those that had arrived by then. Of several versions of
    one file, the one counts that was there when the entry arrived, or else the first to come.

    Args:
        before: The rows before the entry in its run, the latest first.
        entry_id, position: The entry's.
    """

    def counts(row: Earlier) -> bool:
        return row.entry != entry_id and (row.until is None or position <= row.until)

    def distance(row: Earlier) -> tuple[bool, int]:
        return row.position > position, abs(row.position - position)

    past, batches, steps = [], 0, 0
    for _, versions in groupby(filter(counts, before), key=lambda row: row.run_order):
        row, *others = versions
        if others:
            row = min(row, *others, key=distance)
        past.append(row)
        batches, steps = batches + row.batches, steps + row.steps
        if batches >= MOST_BATCHES or steps >= MOST_STEPS:
            break
    return past[::-1]


def read(db: sqlite3.Connection, rows: Iterable[Earlier]) -> list[Packed]:
    """The records that these rows hold."""
    positions = [row.position for row in rows]
    query = f"""SELECT position, run_order, shapes, hashes FROM records
        WHERE position IN ({",".join("?" * len(positions))})"""
    found = {row[0]: row[1:] for row in db.execute(query, positions)}
    return [found[position] for position in positions]


def unfinished_after(db: sqlite3.Connection, past: Sequence[Earlier]) -> bytes | None:
    """Return the episodes that the last of these rows left open, packed, if they are still kept."""
    if not past:
        return None
    query = "SELECT unfinished FROM records WHERE position = ?"
    return db.execute(query, (past[-1].position,)).fetchone()[0]


def run_of(past: Iterable[Packed]) -> Run:
    """The run that these entries' records make."""
    global _last_past
    _last_past = {each: _last_past.get(each) or unpack_records(*each[1:]) for each in past}
    return Run.restored([record for records in _last_past.values() for record in records])


def first_repeated(past: Sequence[Packed], records: Sequence[BatchRecord]) -> str | None:
    """The `run_order` of the earliest entry of `past` that shares a step with `records`."""
    episode_ids = frozenset[int]().union(*(record.episode_ids for record in records))
    step_hashes = np.concatenate([record.step_hashes for record in records])
    for run_order, shapes, hashes in past:
        for earlier in unpack_records(shapes, hashes):
            shares_episodes = not earlier.episode_ids.isdisjoint(episode_ids)
            if shares_episodes and np.isin(earlier.step_hashes, step_hashes).any():
                return run_order
    return None


def drop_unneeded_hashes(db: sqlite3.Connection, run_key: str) -> None:
    """Removes the hashes of a run that no check will ask for, inside a transaction."""
    db.execute(
        f"""
        UPDATE records INDEXED BY records_with_hashes SET hashes = NULL, unfinished = NULL
        WHERE run_key = ? AND hashes IS NOT NULL AND run_order < ? AND NOT EXISTS (
            SELECT 1 FROM entries INDEXED BY entries_repeating
            WHERE run_key = records.run_key AND {LISTED}
                AND run_order > records.run_order AND repeats_from <= records.run_order
        )
        """,
        (run_key, _oldest_needed(db, run_key)),
    )


def _oldest_needed(db: sqlite3.Connection, run_key: str) -> str:
    """The `run_order` at which the past of the run's next entry to be checked begins."""

    def first(condition: str) -> str:
        query = f"SELECT min(run_order) FROM entries WHERE run_key = ? AND {condition}"
        return db.execute(query, (run_key,)).fetchone()[0] or _END

    if not db.execute(
        f"SELECT 1 FROM entries WHERE run_key = ? AND {LISTED}", [run_key]
    ).fetchone():
        return _END
    upcoming = min(first("state = 'decoding'"), first(STALE))
    (newest,) = db.execute("SELECT max(position) FROM entries").fetchone()
    past = past_among(rows_before(db, run_key, upcoming), "", newest)
    return past[0].run_order if past else ""
