"""The list of what is stored: finding, renaming and removing entries, and summing up runs."""

import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path

import orjson

from batchviz.runs.curves import Point
from batchviz.workspace.entry import (
    LISTED,
    SELECT_ENTRIES,
    Entry,
    RefusedError,
    RunSummary,
    State,
)
from batchviz.workspace.files import WorkspacePaths
from batchviz.workspace.index import run_history
from batchviz.workspace.index.database import Database, stored_values
from batchviz.workspace.index.names import clean_name
from batchviz.workspace.index.search import SHOWN_TEXT, pattern_for

# A followed folder's log or checkpoint: beside numbered files or captures, one that is neither, and
# that cannot be read as a batch. It is listed, but does not count for the run.
_STRAY = """(
    run_order = '' AND NOT ifnull(json_extract(summary, '$.understood'), state = 'ready')
    AND EXISTS (SELECT 1 FROM entries series WHERE series.run = entries.run AND run_order > '')
)"""
_CHECKED = f"+state NOT IN ('decoding', 'deleted') AND NOT {_STRAY}"
_FAULTY = "severity != '' AND state != 'deleted'"
_FIRST_BAD = f"""
    SELECT id FROM entries WHERE run = runs.run AND {_FAULTY} AND NOT {_STRAY} AND {{}}
    ORDER BY run_order, position
"""
_RUNS = f"""
    WITH tallies AS (
        SELECT run, sum({LISTED}) AS batches, sum(state = 'evicted') AS evicted,
            sum({_FAULTY}) AS faulty, sum({_FAULTY} AND state = 'evicted') AS evicted_faulty,
            sum(state IN ('ready', 'evicted') AND severity = '' AND NOT healthy) AS unverified,
            sum(state = 'decoding') AS unread, 0 AS dropped, max(time) AS time
        FROM entries WHERE run > '' AND NOT {_STRAY} GROUP BY run
        UNION ALL
        SELECT run, 0, 0, 0, 0, 0, 0, dropped, time FROM writers WHERE run > ''
    ), runs AS (
        SELECT run, sum(batches) AS batches, sum(evicted) AS evicted, sum(faulty) AS faulty,
            sum(evicted_faulty) AS evicted_faulty, sum(unverified) AS unverified,
            sum(unread) AS unread, sum(dropped) AS dropped, max(time) AS time
        FROM tallies GROUP BY run
    )
    SELECT run, batches, evicted, faulty, evicted_faulty, unverified, unread, dropped,
        (SELECT count(*) FROM entries WHERE run = runs.run AND +{LISTED} AND {_STRAY}), time,
        iif(faulty, ({_FIRST_BAD.format("TRUE")}), NULL),
        iif(faulty, ({_FIRST_BAD.format(f"+{LISTED}")}), NULL)
    FROM runs WHERE batches OR evicted OR dropped ORDER BY time DESC
"""
_LATEST_OF_RUN = f"run = ? AND {_CHECKED} ORDER BY run_order DESC, position DESC LIMIT ?"


class Entries:
    """The entries of one workspace.

    In the queries, `+state` keeps SQLite from using the index by state, and then having to sort.
    """

    def __init__(self, database: Database, folder: WorkspacePaths) -> None:
        self._database = database
        self._folder = folder
        self._released: set[str] = set()
        self._shortened_runs: set[str] = set()

    def get(self, entry_id: str) -> Entry | None:
        """An entry or its tombstone; `None` if this workspace never had it."""
        return self.first("id = ?", entry_id)

    def page(
        self,
        run: str | None = None,
        search: str = "",
        *,
        offset: int = 0,
        limit: int = 50,
        until: int | None = None,
    ) -> list[Entry]:
        """Stored entries, newest first.

        Args:
            run: Only this run's; with `""`, only those in no run.
            search: Only those with every one of these words in their name, run, verdict or codes.
            offset: How many to skip.
            limit: How many at most.
            until: Leave out the streamed entries that came after this `last_position`.
        """
        condition, values = _matching(run, search, until)
        order = "run_order DESC, position DESC" if run else "position DESC"
        return self.select(f"{condition} ORDER BY {order} LIMIT ? OFFSET ?", *values, limit, offset)

    def count(self, run: str | None = None, search: str = "", *, until: int | None = None) -> int:
        """Return how many entries there are to page through."""
        condition, values = _matching(run, search, until)
        return self._database.rows(f"SELECT count(*) FROM entries WHERE {condition}", *values)[0][0]

    def count_newer(self, run: str | None, search: str, position: int) -> int:
        """Return how many matching entries have streamed in since that `last_position`."""
        condition, values = _matching(run, search, None)
        query = f"SELECT count(*) FROM entries WHERE position > ? AND streamed AND {condition}"
        return self._database.rows(query, position, *values)[0][0]

    def last_position(self) -> int:
        """Return a number that grows with each entry that arrives."""
        return self._database.rows("SELECT coalesce(max(position), 0) FROM entries")[0][0]

    def runs(self) -> list[RunSummary]:
        """The runs with a stored, evicted or dropped batch, the most recently active first."""
        return [RunSummary(*row) for row in self._database.rows(_RUNS)]

    def latest(self, run: str, limit: int = 1000) -> list[Entry]:
        """Return a run's last decoded entries in the run's order, evicted ones included."""
        return self.select(_LATEST_OF_RUN, run, limit)[::-1]

    def around(self, entry: Entry, reach: int) -> list[Entry]:
        """Return an entry of a run among up to `reach` decoded ones on either side, in order."""
        near = f"run = ? AND {_CHECKED} AND (run_order, position)"
        values = entry.run, entry.run_order, entry.position, reach
        earlier = f"{near} < (?, ?) ORDER BY run_order DESC, position DESC LIMIT ?"
        later = f"{near} >= (?, ?) ORDER BY run_order, position LIMIT ?"
        return self.select(earlier, *values)[::-1] + self.select(later, *values)

    def points(self, run: str, limit: int) -> list[Point]:
        """Return what `latest` does, as the points of the run's trends."""
        query = f"SELECT {', '.join(Point._fields)} FROM entries WHERE {_LATEST_OF_RUN}"
        rows = self._database.rows(query, run, limit)
        with stored_values(self._folder.root):
            return [Point._make((*row[:-1], orjson.loads(row[-1]))) for row in reversed(rows)]

    def version_of(self, run: str) -> tuple[object, ...]:
        """Return a value that changes when a run's entry is checked, renamed or deleted."""
        query = """
            SELECT count(*), max(number), group_concat(name) FROM entries
            LEFT JOIN results ON entry = id WHERE run = ? AND +state NOT IN ('decoding', 'deleted')
        """
        return tuple(self._database.rows(query, run)[0])

    def trends_of(self, entry_id: str) -> dict[str, dict[str, float | None]]:
        """Return the `Point.trends` of an entry; none if there is no such entry."""
        rows = self._database.rows("SELECT trends FROM entries WHERE id = ?", entry_id)
        with stored_values(self._folder.root):
            return orjson.loads(rows[0][0]) if rows else {}

    def newest(self, run: str) -> Entry | None:
        """Return the stored entry that a run has got to. A file that comes late is not it."""
        is_shown = f"run = ? AND +state IN ('ready', 'unreadable') AND NOT {_STRAY}"
        arrived = self.first(f"{is_shown} ORDER BY time DESC, position DESC", run)
        if arrived is None or not arrived.run_key:
            return arrived
        last = "ORDER BY run_order DESC, position DESC"
        return self.first(f"{is_shown} AND +run_key = ? {last}", run, arrived.run_key)

    def previous(self, entry: Entry) -> Entry | None:
        """Return the nearest entry before this one in its run that can be shown."""
        return self.first(
            "run = ? AND +run_key = ? AND +state = 'ready' AND (run_order, position) < (?, ?) "
            "ORDER BY run_order DESC, position DESC",
            *(entry.run, entry.run_key, entry.run_order, entry.position),
        )

    def baseline(self, entry: Entry | None) -> Entry | None:
        """Return what to compare an entry with: at best alike, healthy and just before it."""
        best = "severity != '', NOT healthy"
        if entry is None:
            return self.first(f"+state = 'ready' ORDER BY run != '', {best}, position DESC")
        is_earlier = "(run_order, position) < (?3, ?4)"
        order = f"iif({is_earlier}, run_order, NULL) DESC, run_order, abs(position - ?4)"
        is_unlike = "run = '' AND json_extract(summary, '$.layout') IS NOT ?5"
        return self.first(
            f"+state = 'ready' AND id != ?1 ORDER BY run != ?2, {is_unlike}, {best}, {order}",
            *(entry.id, entry.run, entry.run_order, entry.position, entry.summary.get("layout")),
        )

    def runs_in(self, folders: Iterable[Path]) -> set[str]:
        """Return the runs that are fed from these followed folders, or from folders inside them."""
        known = self._database.rows("SELECT path, run FROM folders")
        return {
            run
            for folder in folders
            for path, run in known
            if Path(os.fsdecode(path)).is_relative_to(folder)
        }

    def rename(self, entry_id: str, name: str) -> None:
        """Changes what an entry is listed as; links to it keep working."""
        if not name.strip():
            raise RefusedError("A batch needs a name.")
        with self._database.write() as db:
            change = f"UPDATE entries SET name = ? WHERE id = ? AND {LISTED}"
            if not db.execute(change, (clean_name(name), entry_id)).rowcount:
                raise RefusedError("This batch is not in the workspace.")

    def delete(self, *entry_ids: str) -> None:
        """Removes entries with their notes, leaving tombstones. No file outside is touched."""
        # The reserve is always released, as a disk under a user's quota does not look full.
        with self._database.reserve.released():
            for entry_id in entry_ids:
                with self._database.write() as db:
                    db.execute("DELETE FROM notes WHERE entry = ?", (entry_id,))
                    db.execute("UPDATE entries SET has_adopted = 0 WHERE id = ?", (entry_id,))
                    db.execute(
                        "UPDATE records SET until = (SELECT max(position) FROM entries) "
                        "WHERE position = (SELECT position FROM entries WHERE id = ?)",
                        (entry_id,),
                    )
                    self.tombstone(db, [entry_id], State.DELETED, "This batch was deleted.")
            self.sweep()

    def tombstone(
        self, db: sqlite3.Connection, entry_ids: Iterable[str], to: State, why: str
    ) -> int:
        """Turns entries into tombstones, inside a transaction; returns the bytes to be freed."""
        freed = 0
        for entry_id in entry_ids:
            freed += self.drop_cache(db, entry_id)
            db.execute("DELETE FROM results WHERE entry = ?", (entry_id,))
            for digest, run_key in db.execute(
                "UPDATE entries SET state = ?, problem = ?, repeats_from = NULL WHERE id = ? "
                "RETURNING digest, run_key",
                (to, why, entry_id),
            ).fetchall():
                freed += _release(db, digest)
                if run_key:
                    self._shortened_runs.add(run_key)
        return freed

    def drop_cache(self, db: sqlite3.Connection, entry_id: str) -> int:
        """Releases an entry's cache, inside a transaction; returns the bytes to be freed."""
        size = db.execute("SELECT total(cache_size) FROM entries WHERE id = ?", (entry_id,))
        if freed := int(size.fetchone()[0]):
            db.execute("UPDATE entries SET cache_size = 0 WHERE id = ?", (entry_id,))
            self._released.add(entry_id)
        return freed

    def sweep(self) -> None:
        """Removes the files that committed transactions released. A rollback thus loses none."""
        with self._database.write() as db:
            while self._shortened_runs:
                run_history.drop_unneeded_hashes(db, self._shortened_runs.pop())
            while self._released:
                entry_id = self._released.pop()
                uncounted = "SELECT 1 FROM entries WHERE id = ? AND cache_size = 0"
                if db.execute(uncounted, (entry_id,)).fetchone():
                    self._folder.cache(entry_id).unlink(missing_ok=True)
            for (digest,) in db.execute(
                "DELETE FROM sources WHERE size < 0 RETURNING digest"
            ).fetchall():
                self._folder.discard(digest)

    def select(self, condition: str, *values: object) -> list[Entry]:
        """Return the entries for an SQL condition, which may end with an order."""
        rows = self._database.rows(f"{SELECT_ENTRIES} WHERE {condition}", *values)
        with stored_values(self._folder.root):
            return [Entry.from_row(row) for row in rows]

    def first(self, condition: str, *values: object) -> Entry | None:
        """Return the first that `select` gives, if there is one."""
        return next(iter(self.select(f"{condition} LIMIT 1", *values)), None)


def _release(db: sqlite3.Connection, digest: str) -> int:
    """Marks a stored file for `sweep` if no entry needs it any more, and returns its size."""
    if db.execute(f"SELECT 1 FROM entries WHERE digest = ? AND {LISTED}", (digest,)).fetchone():
        return 0
    size = db.execute("SELECT total(size) FROM sources WHERE digest = ? AND size > 0", (digest,))
    freed = int(size.fetchone()[0])
    db.execute("UPDATE sources SET size = -1 WHERE digest = ?", (digest,))
    return freed


def _matching(run: str | None, words: str, until: int | None) -> tuple[str, list[object]]:
    """Return the SQL condition, and its values, for a run's listed entries that match a search."""
    conditions = [f"+{LISTED}"]
    values: list[object] = []
    if until is not None:
        conditions.append("(position <= ? OR NOT streamed)")
        values.append(until)
    if run is not None:
        conditions.append("run = ?")
        values.append(run)
    if pattern := pattern_for(words):
        conditions.append(f"matches(?, {SHOWN_TEXT})")
        values.append(pattern)
    return " AND ".join(conditions), values
