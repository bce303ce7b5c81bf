"""Which entry the workers take next. The queue is the index itself, so a kill loses nothing."""

import time

from batchviz.workspace.entry import LISTED, STALE, Entry
from batchviz.workspace.index.database import Database
from batchviz.workspace.index.entries import Entries

# Someone is waiting while these are checked. Format 1 compared an entry with as many.
_LATEST_UNRECORDED = 8
_HAS_WAITING_PREDECESSOR = """EXISTS (
    SELECT 1 FROM entries AS earlier WHERE earlier.run_key = entries.run_key
        AND earlier.state = 'decoding' AND earlier.run_order < entries.run_order
)"""


class Queue:
    """The entries that wait to be checked, for the first time or again."""

    def __init__(self, database: Database, entries: Entries) -> None:
        self._database, self._entries = database, entries

    def unrecorded_before(self, entry: Entry) -> list[Entry]:
        """Those of the run's first entry and the few before `entry` that have no records, in order.

        Only entries of format 1 lack them, until they are checked again.
        """
        earlier = (
            "SELECT position FROM entries WHERE run_key = ?1 AND state = 'ready' AND run_order < ?2"
        )
        return self._entries.select(
            f"(position IN ({earlier} ORDER BY run_order LIMIT 1) "
            f"OR position IN ({earlier} ORDER BY run_order DESC LIMIT {_LATEST_UNRECORDED})) "
            "AND position NOT IN (SELECT position FROM records) ORDER BY run_order",
            *(entry.run_key, entry.run_order),
        )

    def next_to_decode(self, *, slow: bool, large_bytes: int) -> Entry | None:
        """The oldest waiting entry of the slow queue, or of the quick one.

        An entry is in the slow queue if it has `large_bytes` or has timed out in the quick one.
        One that seemed unfinished is passed over until its `patient_until`. No entry goes
        before an earlier one of its run, whichever queue that is in.
        """
        in_queue = "state = 'decoding' AND (slow OR size >= ?) = ?"
        is_due = "(problem = '' OR patient_until < ?)"
        values = large_bytes, slow, time.time()
        is_next = f"NOT {_HAS_WAITING_PREDECESSOR}"
        return self._entries.first(
            f"{in_queue} AND {is_due} AND {is_next} ORDER BY position", *values
        )

    def next_stale(self) -> Entry | None:
        """A stale entry with no stale one before it in its run."""
        return self._entries.first(f"{STALE} ORDER BY run_key, run_order")

    def mark_stale_unless(self, fingerprint: str) -> None:
        """Marks as stale the entries that were checked under another fingerprint."""
        with self._database.write() as db:
            others = f"{LISTED} AND checked_by NOT IN ('', ?)"
            db.execute(f"UPDATE entries SET checked_by = '' WHERE {others}", (fingerprint,))

    def any_decoding(self) -> bool:
        """Whether an entry is waiting to be decoded."""
        return self._entries.first("state = 'decoding'") is not None
