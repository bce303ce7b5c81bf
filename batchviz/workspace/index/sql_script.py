"""Running SQL scripts inside a transaction."""

import sqlite3


def execute_script(db: sqlite3.Connection, script: str) -> None:
    """Runs statements within the open transaction, which `executescript` would commit first."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""
