"""From an entry to its tree and diagnosis. A source is first read in a worker, never in the app."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchviz.model import BatchvizError, Tree, UnreadableError
from batchviz.workspace.files import Folder, stamp
from batchviz.workspace.records import Entry, WorkspaceError

if TYPE_CHECKING:
    from batchviz.api import Diagnosis
    from batchviz.formats import Source


def seconds_allowed(size: int) -> float:
    """How long a worker may take over a source: a minute, and a second for each megabyte."""
    return 60 + size / 1e6


def warm_up() -> None:
    """Imports what decoding needs."""
    import h5py  # noqa: F401

    import batchviz.api  # noqa: F401


def members(path: Path) -> list[str]:
    """The files and datasets in a zip; one empty name for any other file."""
    return list(_sources(path))


def source_of(folder: Folder, entry: Entry) -> "Source":
    """Where an entry is read from, under the entry's name."""
    from batchviz.formats import Source

    path = unchanged_source(folder, entry)
    source = _sources(path)[entry.member] if entry.member else Source(entry.name, path)
    return replace(source, name=entry.name)


def unchanged_source(folder: Folder, entry: Entry) -> Path:
    """The path of an entry's bytes, if they are still the ones that its id stands for."""
    path = folder.source(entry)
    if not path.exists() or (entry.path and stamp(path) != entry.stamp):
        raise UnreadableError("Its file has changed or gone since it was opened. Open it again.")
    return path


def needs_cache(folder: Folder, entry: Entry) -> bool:
    """Whether the app needs a cache that is not there. It maps HDF5 and datasets as they are."""
    import h5py

    if folder.cache(entry.id).exists():
        return False
    path = unchanged_source(folder, entry)
    return not (path.is_dir() or (not entry.member and h5py.is_hdf5(path)))


def tree_of(folder: Folder, entry: Entry) -> Tree:
    """An entry's tree, from its cache if it has one."""
    from batchviz import formats

    cache = folder.cache(entry.id)
    cached = cache.exists()
    return formats.read(formats.Source(entry.name, cache) if cached else source_of(folder, entry))


def diagnose(tree: Tree, entry: Entry, previous: "Diagnosis | None") -> "Diagnosis":
    """An entry's diagnosis under its starting settings."""
    from batchviz import api

    return api.diagnose(tree, entry.settings, name=entry.name, previous=previous)


def write_cache(folder: Folder, entry: Entry, tree: Tree = None) -> None:
    """Writes an entry's cache, whole or not at all."""
    from batchviz import formats

    tree = tree_of(folder, entry) if tree is None else tree
    draft = folder.scratch / f"{entry.id}.{os.getpid()}.h5"
    try:
        formats.write_copy(tree, draft)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(folder.cache(entry.id))
    except OSError as error:
        raise WorkspaceError(f"Cannot write to the workspace: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)


def decode(folder: Folder, entry: Entry, previous: Entry | None) -> dict[str, Any]:
    """Reads, diagnoses and caches a new entry; returns what the index keeps about it."""
    tree, earlier = tree_of(folder, entry), None
    if previous:
        with suppress(BatchvizError):
            earlier = diagnose(tree_of(folder, previous), previous, None)
    diagnosis = diagnose(tree, entry, earlier)
    if needs_cache(folder, entry):
        write_cache(folder, entry, tree)
    capture = tree if isinstance(tree, dict) and "batchviz_capture" in tree else {}
    dropped = capture.get("dropped")
    return {
        "summary": diagnosis.summary(),
        "findings": [(finding.code, str(finding.severity)) for finding in diagnosis.findings],
        "writer": ascii(capture.get("writer")),
        "dropped": dropped if isinstance(dropped, int) and 0 < dropped < 2**32 else 0,
    }


@lru_cache(maxsize=4)
def _listing(path: Path, _stamp: str) -> "dict[str, Source]":
    from batchviz import formats

    return {source.member or "": source for source in formats.sources(path)}


def _sources(path: Path) -> "dict[str, Source]":
    return _listing(path, stamp(path))
