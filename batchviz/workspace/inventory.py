"""Looking into a workspace folder without changing it."""

from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from batchviz.probe.places import is_workspace
from batchviz.workspace import database, reading
from batchviz.workspace.entries import LISTED
from batchviz.workspace.files import Folder
from batchviz.workspace.records import SELECT_ENTRIES, Entry

if TYPE_CHECKING:
    from batchviz.formats import Source

UNFINISHED = (".tmp", ".part", ".partial", ".crdownload")


def inbox_files(folder: Folder) -> list[tuple[str, Path]]:
    """The finished files in the inbox, oldest first, each with its run."""
    found = []
    for path in folder.inbox.glob("*/*"):
        if not path.name.startswith(".") and path.suffix not in UNFINISHED and path.is_file():
            with suppress(FileNotFoundError):
                found.append((path.stat().st_mtime_ns, path))
    return [(path.parent.name, path) for _, path in sorted(found)]


def latest_run(path: Path) -> "tuple[str, list[Source]] | None":
    """A workspace's most recently active run, even if no app has opened it yet, and its inputs."""
    from batchviz.formats import Source

    waiting = [Source(f"{run}/{file.name}", file) for run, file in inbox_files(Folder(path))]
    in_runs = [source for source in stored_sources(path) or waiting if "/" in source.name]
    if not in_runs:
        return None
    run = max(in_runs, key=lambda source: source.path.stat().st_mtime).name.rpartition("/")[0]
    return run, [source for source in in_runs if source.name.rpartition("/")[0] == run]


def stored_sources(path: Path) -> "list[Source] | None":
    """What a workspace holds, inbox included, run by run; `None` if `path` is no workspace.

    Each source has its entry's name, after `RUN/` if it is in a run.

    Raises:
        WorkspaceError: Its index is damaged, or a newer batchviz wrote it.
    """
    from batchviz.formats import Source

    if not is_workspace(path):
        return None
    folder = Folder(path)
    # The inbox first: a file that a running app takes in meanwhile is then in the index.
    waiting = inbox_files(folder)
    with closing(database.read_only(path)) as db:
        rows = db.execute(f"{SELECT_ENTRIES} WHERE {LISTED} ORDER BY position").fetchall()
    entries = list(map(Entry.from_row, rows))
    stored = {(entry.run, entry.name) for entry in entries}
    found = [(entry.run, reading.source_of(folder, entry)) for entry in entries]
    found += [(run, Source(f.name, f)) for run, f in waiting if (run, f.name) not in stored]
    found.sort(key=lambda each: each[0])
    return [replace(each, name=f"{run}/{each.name}") if run else each for run, each in found]
