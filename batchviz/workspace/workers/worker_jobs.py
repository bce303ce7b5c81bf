"""What a worker does. Only here, and in `outlines`, is a user's file parsed."""

import errno
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import orjson

from batchviz import formats
from batchviz.bundle.checked import pack_results
from batchviz.bundle.records import pack_hashes, pack_shapes, pack_unfinished, unpack_unfinished
from batchviz.diagnosis import Diagnosis, Settings, diagnose
from batchviz.diagnosis.diagnosing import check_contents, read_contents
from batchviz.formats.discovery.folders import Archive
from batchviz.formats.discovery.listing import ListedInput, listing
from batchviz.formats.discovery.source import archive_at
from batchviz.model import BatchvizError, Tree
from batchviz.runs.measuring import measure
from batchviz.workspace.entry import Entry, WorkspaceError
from batchviz.workspace.files import WorkspacePaths
from batchviz.workspace.index import run_history
from batchviz.workspace.index.reserve import RESERVE_BYTES
from batchviz.workspace.intake.drops import MAX_DROPPED

# Of a longer batch, the next one is compared with the end alone: these hashes take 128 MB.
MOST_STORED_STEPS = 16_000_000
# Few of a stream's batches are ever opened. The cache of a smaller one takes milliseconds to write,
# so that waits until it is.
_CACHED_FROM_BYTES = 64 << 10


class Checked(NamedTuple):
    """What the index keeps of one check of an entry.

    Attributes:
        problem, severity, healthy, summary_json, repeats_from: For its row in `entries`.
        step, trends_json: For the same row, as `measure` gives them.
        codes: Those of its findings.
        notes_json: Of a report, the notes that came in it.
        results: Every batch's, packed; empty if it is unreadable.
        shapes, hashes, unfinished, batches, steps: For its row in `records`, if it is in a run.
        writer, dropped: Of a capture, the Recorder that sent it, and how many that has dropped.
    """

    problem: str = ""
    severity: str = ""
    healthy: bool = False
    summary_json: str = "{}"
    step: int | None = None
    trends_json: str = "{}"
    repeats_from: str | None = None
    codes: Sequence[str] = ()
    notes_json: bytes = b""
    results: bytes = b""
    shapes: bytes = b""
    hashes: bytes = b""
    unfinished: bytes = b""
    batches: int = 0
    steps: int = 0
    writer: str = ""
    dropped: int = 0

    @classmethod
    def unreadable(cls, error: BatchvizError) -> Self:
        """The outcome for a file that could not be read."""
        return cls(problem=str(error), severity="error", codes=["unreadable"])


def seconds_allowed(size: int) -> float:
    """How long a worker may take over a source: a minute, and a second for each megabyte."""
    return 60 + size / 1e6


def warm_up() -> None:
    """Imports what decoding needs, beyond what this module does."""
    import h5py  # noqa: F401


class Member(NamedTuple):
    """One input in a file.

    Attributes:
        suffix: What it adds to the file's name.
        place, dataset: As in a `Source`.
        size: Its bytes in a zip; 0 if it is no part of one.
        is_archive: Whether it is a zip or a tar itself.
    """

    suffix: str = ""
    place: str = ""
    dataset: str = ""
    size: int = 0
    is_archive: bool = False


def members(path: Path) -> list[Member]:
    """Returns each input in a file: several if it is an archive of them, else just itself."""
    found = []
    for source in formats.sources(path):
        member = Member(source.name.removeprefix(str(path)), source.member, source.dataset)
        if (source.member or source.dataset) and isinstance(archive := archive_at(path), Archive):
            names = listing(archive).inputs[ListedInput(source.member, source.dataset)]
            member = member._replace(
                size=sum(archive.zip.getinfo(name).compress_size for name in names),
                is_archive=not source.dataset and archive.kind_of(source.member).is_archive,
            )
        found.append(member)
    return found


def holds_data(path: Path) -> bool:
    """Returns whether a zip of a folder has any input in it."""
    return bool(listing(archive_at(path)).inputs)


def read_original(folder: WorkspacePaths, entry: Entry) -> Tree:
    """The tree of the file or dataset that an entry came as."""
    path = folder.unchanged_source(entry)
    return formats.read(formats.Source(entry.name, path, entry.member, entry.dataset))


def needs_cache(folder: WorkspacePaths, entry: Entry) -> bool:
    """Whether the app opens an entry from a copy. HDF5 and datasets can be too large for that."""
    import h5py

    path = folder.unchanged_source(entry)
    return not (path.is_dir() or (not entry.member and h5py.is_hdf5(path)))


def check(
    folder: WorkspacePaths, entry: Entry, past: list[run_history.Packed], unfinished: bytes | None
) -> Checked:
    """Reads, checks, measures and caches an entry.

    Args:
        past: The records of the entries before it in its run.
        unfinished: The episodes that the last of those left open, packed.
    """
    tree = read_original(folder, entry)
    contents = read_contents(tree, entry.settings)
    # Before the checks, so that its arrays are gone by the time that theirs are made.
    measured = measure(contents.batches, unpack_unfinished(unfinished) if unfinished else {})
    diagnosis = check_contents(contents, entry.settings, entry.name, run_history.run_of(past))
    is_deferred = entry.streamed and entry.size < _CACHED_FROM_BYTES
    if is_deferred or not (needs_cache(folder, entry) and write_cache(folder, entry, tree)):
        folder.cache(entry.id).unlink(missing_ok=True)  # An earlier batchviz may have written one.
    capture = diagnosis.worst.batch.context
    dropped, worst = capture.get("dropped"), diagnosis.worst.severity
    checked = Checked(
        step=measured.step,
        trends_json=orjson.dumps(measured.lines).decode(),
        unfinished=pack_unfinished(measured.unfinished),
        severity=str(worst) if diagnosis.worst.is_faulty else "",
        healthy=diagnosis.is_healthy,
        summary_json=orjson.dumps(diagnosis.summary(), option=orjson.OPT_SERIALIZE_NUMPY).decode(),
        codes=sorted({finding.code for finding in diagnosis.findings}),
        notes_json=msgspec.json.encode(diagnosis.report.notes) if diagnosis.report else b"",
        results=_packed_results(diagnosis),
        writer=ascii(capture.get("writer")),
        dropped=dropped if isinstance(dropped, int) and 0 < dropped < MAX_DROPPED else 0,
    )
    return _with_records(checked, diagnosis, past) if entry.run_key else checked


def check_under(
    folder: WorkspacePaths, entry: Entry, past: list[run_history.Packed], settings: Settings
) -> bytes:
    """Every batch's results, packed, under other settings than the entry's own."""
    cache = folder.cache(entry.id)
    tree = formats.read(cache) if cache.exists() else read_original(folder, entry)
    return _packed_results(diagnose(tree, settings, entry.name, run_history.run_of(past)))


def write_cache(folder: WorkspacePaths, entry: Entry, tree: Tree = None) -> bool:
    """Writes an entry's cache, whole or not at all; returns `False` if the disk has no room."""
    if shutil.disk_usage(folder.root).free < entry.size + RESERVE_BYTES:
        return False
    if tree is None:
        tree = read_original(folder, entry)
    draft = folder.draft()
    try:
        formats.write_copy(tree, draft)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(folder.cache(entry.id))
    except (OSError, RuntimeError) as error:
        # h5py raises RuntimeError, with the number only in its text, if a file fails to close.
        if any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT)):
            return False
        if isinstance(error, OSError) and error.errno in (errno.EROFS, errno.EACCES):
            cause = os.strerror(error.errno)
            raise WorkspaceError(f"Cannot write to the workspace: {cause}.") from error
        raise
    finally:
        draft.unlink(missing_ok=True)
    return True


def _packed_results(diagnosis: Diagnosis) -> bytes:
    return pack_results([result.checks for result in diagnosis.results])


def _with_records(
    checked: Checked, diagnosis: Diagnosis, past: list[run_history.Packed]
) -> Checked:
    """`checked`, with what the run is to remember of this entry."""
    records = [
        replace(record, step_hashes=record.step_hashes[-MOST_STORED_STEPS:])
        for record in diagnosis.run_after().records[-len(diagnosis.results) :]
    ]
    # Ignored findings count too, since a viewer can ask for them.
    with_findings = [
        result.prepared.record
        for result in diagnosis.results
        if any(each.findings for each in result.checks.values())
    ]
    return checked._replace(
        repeats_from=run_history.first_repeated(past, with_findings) if with_findings else None,
        shapes=pack_shapes(records),
        hashes=pack_hashes(records),
        batches=len(records),
        steps=sum(len(record.step_hashes) for record in records),
    )
