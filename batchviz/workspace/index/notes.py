"""Notes that people pin to a batch. Each is a row of its own, so writers never collide."""

import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict

import msgspec

from batchviz.formats.limits import MAX_OBJECTS
from batchviz.model.notes import Note, Pin
from batchviz.workspace.entry import LISTED, RefusedError
from batchviz.workspace.index.database import Database, stored_values

# Several pages of text, and a name that fits on a line.
MAX_TEXT = 10_000
MAX_AUTHOR = 80
_DELETED = "Someone has deleted this note."
_GONE = "What this note is about is not in the workspace."


class Notes:
    """The notes of one workspace.

    A writer may give a note a `key` of its own. Sending it again with that key adds nothing.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def revision(self) -> int:
        """Grows whenever a note is written or changed."""
        return self._database.revision("notes")

    def on(self, entry_id: str) -> list[Note]:
        """Return an entry's notes, oldest first."""
        children: dict[int | None, list[sqlite3.Row]] = defaultdict(list)
        for row in self._database.rows("SELECT * FROM notes WHERE entry = ? ORDER BY id", entry_id):
            children[row["parent"]].append(row)

        def note(row: sqlite3.Row) -> Note:
            return Note(
                *(row["id"], row["author"], row["text"], row["time"]),
                pin=msgspec.convert(json.loads(row["pin"]), Pin),
                resolved=bool(row["resolved"]),
                replies=tuple(map(note, children[row["id"]])),
                edited=bool(row["edited"]),
            )

        with stored_values(self._database.folder):
            return list(map(note, children[None]))

    def add(
        self, entry_id: str, author: str, text: str, pin: Pin | None = None, key: str | None = None
    ) -> int:
        """Pin a note, by default to the whole batch, and return its id."""
        place = f"id, NULL, ? FROM entries WHERE id = ? AND {LISTED}"
        return self._insert(author, text, key, place, pin_as_json(_placed(pin or Pin())), entry_id)

    def reply(self, note_id: int, author: str, text: str, key: str | None = None) -> int:
        """Add to a note's thread, and return the reply's id."""
        thread = "entry, coalesce(parent, id), pin FROM notes WHERE id = ?"
        return self._insert(author, text, key, thread, note_id)

    def edit(self, note_id: int, text: str, was: str | None = None) -> None:
        """Replace the text of a note or a reply, unless it is no longer what it `was`."""
        text = _checked(text)
        with self._database.write("notes") as db:
            row = db.execute("SELECT text FROM notes WHERE id = ?", (note_id,)).fetchone()
            if row is None:
                raise RefusedError(_DELETED)
            if row["text"] == text:
                return
            # Browsers change line ends.
            if was is not None and row["text"].split() != was.split():
                raise RefusedError(
                    "Someone has just changed this note. Save again to replace that."
                )
            db.execute("UPDATE notes SET edited = 1, text = ? WHERE id = ?", (text, note_id))

    def delete(self, note_id: int) -> None:
        """Remove a reply, or a note with its replies."""
        with self._database.write("notes") as db:
            db.execute("DELETE FROM notes WHERE ? IN (id, parent)", (note_id,))

    def resolve(self, note_id: int, resolved: bool = True) -> None:
        """Mark a note as dealt with, or open it again."""
        with self._database.write("notes") as db:
            change = "UPDATE notes SET resolved = ? WHERE id = ?"
            if not db.execute(change, (resolved, note_id)).rowcount:
                raise RefusedError(_DELETED)

    def _insert(self, author: str, text: str, key: str | None, place: str, *values: object) -> int:
        """Add a note, and return its id. `place` is SQL for its entry, parent and pin."""
        written = author.strip()[:MAX_AUTHOR] or "Anonymous", _checked(text), time.time(), key
        with self._database.write("notes") as db:
            rows = db.execute("SELECT id FROM notes WHERE key = ?", (key,)).fetchall()
            if not rows:
                columns = "author, text, time, key, entry, parent, pin"
                insert = f"INSERT INTO notes ({columns}) SELECT ?, ?, ?, ?, {place} RETURNING id"
                rows = db.execute(insert, (*written, *values)).fetchall()
        if not rows:
            raise RefusedError(_GONE)
        return rows[0][0]


def adopt(db: sqlite3.Connection, entry_id: str, notes_json: bytes) -> None:
    """Make the notes that came in a report the entry's own, once, inside a transaction.

    Their pins were checked when the report was read, and their texts are kept whole.
    """
    mark = "UPDATE entries SET has_adopted = 1 WHERE id = ? AND NOT has_adopted"
    if db.execute(mark, (entry_id,)).rowcount:
        for note in msgspec.json.decode(notes_json, type=list[Note]):
            parent = _copy(db, entry_id, note, parent=None)
            for reply in _replies(note):
                _copy(db, entry_id, reply, parent)


def _placed(pin: Pin) -> Pin:
    """Return the pin, if a report could hold its numbers."""
    places = pin.batch, pin.start or 0, pin.stop or 0, *(pin.rows or ())
    if not all(0 <= place <= MAX_OBJECTS for place in places):
        raise RefusedError("The note is pinned to a place that no batch has.")
    return pin


def _checked(text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_TEXT:
        raise RefusedError(f"A note needs some text, of at most {MAX_TEXT:,} characters.")
    return text.strip()


def pin_as_json(pin: Pin) -> str:
    """Return a pin as it is stored, and as a form sends it."""
    return json.dumps(asdict(pin), default=int)


def _replies(note: Note) -> Iterator[Note]:
    """Yield a note's replies, and theirs, since a thread here has only one level."""
    for reply in note.replies:
        yield reply
        yield from _replies(reply)


def _copy(db: sqlite3.Connection, entry_id: str, note: Note, parent: int | None) -> int | None:
    """Insert a note as it is, without its replies, and return its new id."""
    written = note.author, note.text, note.time, pin_as_json(note.pin), note.resolved, note.edited
    columns = "entry, parent, author, text, time, pin, resolved, edited"
    insert = f"INSERT INTO notes ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
    return db.execute(insert, (entry_id, parent, *written)).lastrowid
