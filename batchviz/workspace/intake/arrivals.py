"""How a file comes in, and listing its inputs as entries."""

import hashlib
import json
import sqlite3
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from batchviz.workspace.entry import LISTED
from batchviz.workspace.files import is_capture
from batchviz.workspace.index.membership import (
    ORDER_OF_ARRIVAL,
    Membership,
    by_file_name,
    in_named_run,
)
from batchviz.workspace.index.names import clean_name, next_entry_name
from batchviz.workspace.workers.worker_jobs import Member

# The same bytes under the same name are the same entry. It is decoded afresh only if it had been
# removed or had failed, or comes with other settings.
_UPSERT = f"""
    INSERT INTO entries (
        id, name, run, time, size, streamed, digest, filename, path, stamp, member, dataset,
        run_key, run_order, patient_until, settings_json
    ) VALUES (
        :id, :name, :run, :time, :size, :streamed, :digest, :filename, :path, :stamp, :member,
        :dataset, :run_key, :run_order, :patient_until, coalesce(:settings, '{{}}')
    )
    ON CONFLICT (id) DO UPDATE SET
        state = 'decoding', problem = '', severity = '', healthy = 0, summary = '{{}}',
        filename = :filename, streamed = :streamed, run_key = :run_key, run_order = :run_order,
        settings_json = coalesce(:settings, settings_json), patient_until = :patient_until,
        time = iif({LISTED}, time, :time),
        position = iif({LISTED}, position, (SELECT max(position) + 1 FROM entries))
    WHERE state NOT IN ('decoding', 'ready') OR settings_json != :settings
"""


@dataclass(frozen=True)
class Arrival:
    """How a file comes in.

    Attributes:
        settings: `Settings.to_dict()` to start from; `None` leaves a known file's as they are.
        streamed: Whether a Recorder or a followed folder sent it, so that it may be evicted.
        followed_in: The folder that it lies in, if that is followed and the file is no capture. Its
            name then decides which batches it is checked against; otherwise `run` does.
        patient_until: Until this time, a file that cannot be read is taken to be unfinished.
        is_recovered: Whether only a lost index knew its true run, so that it is checked alone.
    """

    name: str
    run: str = ""
    settings: dict[str, Any] | None = field(default=None, hash=False)
    streamed: bool = False
    followed_in: Path | None = None
    patient_until: float = 0
    is_recovered: bool = False

    @classmethod
    def of(
        cls, path: Path, name: str, run: str, settings: dict[str, Any] | None = None
    ) -> "Arrival":
        """The file at `path` as an upload or, if a run is named, as that run's next batch."""
        if not run:
            return cls(name, settings=settings)
        return cls(name, run, settings, streamed=is_capture(path))


def insert_entries(
    db: sqlite3.Connection, arrival: Arrival, members: list[Member], size: int, **place: str
) -> list[str]:
    """Lists each member of a file as an entry, inside a transaction; returns their ids.

    `place` is `digest` and `filename` for a stored file, or `path` and `stamp` for one outside.
    """
    common = dict.fromkeys(["digest", "filename", "path", "stamp"], "") | place
    ids = []
    for suffix, member, dataset, member_size, _ in members:
        name, run = clean_name(arrival.name + suffix) or "unnamed", clean_name(arrival.run)
        identity = [run, name, member, common["digest"], common["path"], common["stamp"]]
        ids.append(hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16])
        is_new = not db.execute("SELECT 1 FROM entries WHERE id = ?", ids[-1:]).fetchone()
        row = {
            "id": ids[-1],
            "name": next_entry_name(db, name, run) if is_new else name,
            "run": run,
            "time": time.time(),
            "size": member_size or size,
            "streamed": arrival.streamed and bool(common["digest"]),
            "member": member,
            "dataset": dataset,
            "patient_until": arrival.patient_until,
            "settings": None if arrival.settings is None else json.dumps(arrival.settings),
        }
        archive = common["digest"] or common["path"]
        membership = _membership(arrival, archive, suffix)
        db.execute(_UPSERT, common | row | membership._asdict())
        if membership.run_key and not membership.run_order:
            db.execute(f"UPDATE entries SET run_order = {ORDER_OF_ARRIVAL} WHERE id = ?", ids[-1:])
    return ids


def _membership(arrival: Arrival, archive: str, suffix: str) -> Membership:
    """An input's place in a run. One of several in an `archive` has a `suffix` to its name."""
    is_followed = arrival.followed_in is not None
    if arrival.run and not is_followed and not arrival.is_recovered:
        return in_named_run(clean_name(arrival.run))
    if suffix:
        return by_file_name(archive, suffix)
    return by_file_name(str(arrival.followed_in), arrival.name) if is_followed else Membership()
