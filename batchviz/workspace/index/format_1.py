"""Upgrading the index of the first release."""

import os
import sqlite3
from pathlib import Path

import orjson

from batchviz.workspace.files import WorkspacePaths, is_capture, recorded_run
from batchviz.workspace.index.membership import (
    ORDER_OF_ARRIVAL,
    Membership,
    by_file_name,
    in_named_run,
)
from batchviz.workspace.index.names import claim_run_name, clean_name, next_entry_name
from batchviz.workspace.index.sql_script import execute_script

# Format 1 had one flag, `evictable`, for both `streamed` and `pinned`, and set it for any upload
# that named a run. Only the files of followed folders have a `patient_until`.
# It kept neither results nor records, so all of its entries are stale.
_SCRIPT = """
    ALTER TABLE entries RENAME COLUMN evictable TO streamed;
    ALTER TABLE entries ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE entries ADD COLUMN healthy INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE writers ADD COLUMN time REAL NOT NULL DEFAULT 0;
    UPDATE entries SET
        pinned = run != '' AND NOT streamed,
        streamed = run != '' AND digest != ''
            AND (patient_until > 0 OR is_capture(digest, filename)),
        healthy = severity = '' AND coalesce(json_extract(summary, '$.verdict'), '') GLOB 'healthy*'
    ;
    UPDATE entries SET severity = 'error'
    WHERE state IN ('unreadable', 'evicted') AND summary = '{}';

    ALTER TABLE entries ADD COLUMN run_key TEXT NOT NULL DEFAULT '';
    ALTER TABLE entries ADD COLUMN run_order TEXT NOT NULL DEFAULT '';
    ALTER TABLE entries ADD COLUMN repeats_from TEXT;
    ALTER TABLE entries ADD COLUMN checked_by TEXT NOT NULL DEFAULT '';
    ALTER TABLE entries DROP COLUMN follows;
    DROP TABLE compared;
    DROP INDEX entries_by_run;
    CREATE INDEX entries_by_run
        ON entries (run, run_order, position, state, severity, healthy, time);
    CREATE INDEX entries_in_order ON entries (run_key, state, run_order);
    CREATE INDEX entries_repeating ON entries (run_key, run_order) WHERE repeats_from IS NOT NULL;
    CREATE INDEX entries_stale ON entries (run_key, run_order)
        WHERE checked_by = '' AND +state IN ('ready', 'unreadable');
    CREATE TABLE results (
        number INTEGER PRIMARY KEY AUTOINCREMENT, entry TEXT NOT NULL UNIQUE, data BLOB NOT NULL
    );
    CREATE TABLE records (
        position INTEGER PRIMARY KEY, entry TEXT NOT NULL, run_key TEXT NOT NULL,
        run_order TEXT NOT NULL, batches INTEGER NOT NULL, steps INTEGER NOT NULL,
        digest TEXT NOT NULL, until INTEGER, shapes BLOB NOT NULL, hashes BLOB, unfinished BLOB
    );
    CREATE INDEX records_in_order ON records (run_key, run_order);
    CREATE INDEX records_with_hashes ON records (run_key, run_order) WHERE hashes IS NOT NULL;

    ALTER TABLE notes ADD COLUMN edited INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE notes ADD COLUMN key TEXT;
    CREATE UNIQUE INDEX notes_by_key ON notes (key);
    ALTER TABLE entries ADD COLUMN has_adopted INTEGER NOT NULL DEFAULT 0;

    ALTER TABLE entries ADD COLUMN step INTEGER;
    ALTER TABLE entries ADD COLUMN trends TEXT NOT NULL DEFAULT '{}';
    UPDATE entries SET trends = trends_of(summary);
    CREATE TABLE captures (run TEXT PRIMARY KEY, count INTEGER NOT NULL);
    CREATE TABLE folders (path BLOB, wanted TEXT, run TEXT NOT NULL, PRIMARY KEY (path, wanted));
"""


def upgrade(db: sqlite3.Connection, folder: Path) -> None:
    """Brings an index of format 1 to format 2, inside a transaction."""
    paths = WorkspacePaths(folder)
    db.create_function(
        "is_capture", 2, lambda digest, name: is_capture(paths.stored(digest) / name)
    )
    db.create_function("trends_of", 1, _trends_of)
    execute_script(db, _SCRIPT)
    followed = {
        entry_id: Path(os.fsdecode(path))
        for path, entry_ids in db.execute("SELECT path, entries FROM seen")
        for entry_id in entry_ids.split()
    }
    # `seen` has only a file's latest version. The others were in the same folder as their run.
    folders: dict[str, Path] = {}
    rows = db.execute("SELECT * FROM entries ORDER BY position").fetchall()
    for row in rows:
        if row["id"] in followed:
            folders.setdefault(row["run"], followed[row["id"]].parent)
    for row in rows:
        path = followed.get(row["id"])
        recorded = recorded_run(paths.stored(row["digest"]) / row["filename"]) if path else ""
        run = _followed_run(db, row["run"], path.parent, recorded) if path else row["run"]
        if row["patient_until"] > 0 and not path:
            path = folders.get(run, Path(run)) / row["name"]
        db.execute(
            "UPDATE entries SET name = ?, run = ?, run_key = ?, run_order = ? WHERE id = ?",
            (next_entry_name(db, row["name"], run), run, *_membership(row, run, path), row["id"]),
        )
    db.execute(
        f"UPDATE entries SET run_order = {ORDER_OF_ARRIVAL} WHERE run_key != '' AND run_order = ''"
    )


def _followed_run(db: sqlite3.Connection, old_run: str, folder: Path, recorded: str) -> str:
    """Return the run of a followed file. Format 1 merged folders of one name, which now part."""
    if db.execute("SELECT 1 FROM folders WHERE run = ?", (old_run,)).fetchone():
        run = claim_run_name(db, folder, old_run, is_recorded=False)
    else:
        run = old_run
    # The folder's next captures ask for the run that they record, and other files for the old name.
    for wanted in {old_run, clean_name(recorded) or old_run}:
        row = os.fsencode(folder), wanted, run
        db.execute("INSERT OR IGNORE INTO folders VALUES (?, ?, ?)", row)
    return run


def _membership(row: sqlite3.Row, run: str, followed: Path | None) -> Membership:
    """Return an entry's place in its run. `followed` is its path in a followed folder."""
    inner = "/" + row["member"].strip("/")
    if run and (followed is None or followed.suffix == ".bvz"):
        return in_named_run(run)
    if row["member"] and row["name"].endswith(inner):
        return by_file_name(row["digest"] or row["path"], inner)
    return by_file_name(str(followed.parent), followed.name) if followed else Membership()


def _trends_of(summary_json: str) -> str:
    """Return the trends that a summary gives, for an evicted entry cannot be measured again."""
    summary = orjson.loads(summary_json)
    if not (steps := summary.get("steps")):
        return "{}"
    measures = {"steps": steps}
    if summary.get("reward_sum") is not None:
        measures["reward"] = summary["reward_sum"] / steps
    if summary.get("sequences"):
        measures.update(seq_len=summary["seq_len_mean"], padding=summary["padding_share"])
    return orjson.dumps({"": measures}).decode()
