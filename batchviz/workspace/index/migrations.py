"""The format of workspace.db, and the steps that bring an older index up to it.

To change the format, edit schema.sql and append to `MIGRATIONS` a function that makes the same
change to an existing index. Keep a workspace of the last format among the tests.
"""

import sqlite3
from pathlib import Path

from batchviz.workspace.entry import WorkspaceError
from batchviz.workspace.index import format_1
from batchviz.workspace.index.sql_script import execute_script

MIGRATIONS = [format_1.upgrade]
VERSION = len(MIGRATIONS) + 1


def migrate(db: sqlite3.Connection, folder: Path) -> None:
    """Brings an index to the current format, inside a transaction. An empty one gets the schema.

    Raises:
        WorkspaceError: It has a newer format, or is another program's database.
    """
    version = db.execute("PRAGMA user_version").fetchone()[0]
    if version == VERSION:
        return
    if version > VERSION:
        raise WorkspaceError(
            f"The workspace {folder} has format {version}, and this batchviz reads up to "
            f"{VERSION}. Upgrade batchviz, or name another workspace with --workspace DIR."
        )
    if version > 0:
        for upgrade in MIGRATIONS[version - 1 :]:
            upgrade(db, folder)
    elif db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise WorkspaceError(f"The workspace.db in {folder} is not that of a batchviz workspace.")
    else:
        execute_script(db, Path(__file__).with_name("schema.sql").read_text())
    db.execute(f"PRAGMA user_version = {VERSION}")
