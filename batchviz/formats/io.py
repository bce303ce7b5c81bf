"""The ways in and out: a source or a live object to a tree, and a tree to a copy."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from batchviz.formats import registry
from batchviz.formats.blob import Blob
from batchviz.formats.discovery.folders import Directory
from batchviz.formats.discovery.source import Source, archive_at, sources
from batchviz.formats.limits import Budget, check_version
from batchviz.formats.objects.resolver import Resolver
from batchviz.model import Tree, UnreadableError


def read(source: Source | str | os.PathLike[str]) -> Tree:
    """The inert tree of one input. Nothing that the input names is imported, called or opened.

    Raises:
        UnreadableError: If it is missing, damaged, unknown or past a limit, or is many inputs.
    """
    if not (isinstance(source, Source) and (source.member or source.dataset)):
        source = _only_input(source)
    with collector_paused(), registry.explained("stored"):
        budget = Budget(source.path.stat().st_size)
        raw = _decode(source, budget)
        if isinstance(raw, dict) and "batchviz_capture" in raw:
            from batchviz.probe import FORMAT_VERSION

            check_version(raw["batchviz_capture"], FORMAT_VERSION, "capture")
        return Resolver(budget).resolve(raw)


def from_live(value: object) -> Tree:
    """The inert tree of an object in memory. It shares the object's arrays and changes nothing."""
    from batchviz.probe import snapshot

    with collector_paused(), registry.explained("object's"):
        return Resolver(Budget()).resolve(snapshot(value, copy=False))


def is_report(tree: Tree) -> bool:
    """Whether a tree is the payload of one of our reports."""
    return isinstance(tree, dict) and "batchviz_report" in tree


def write_copy(tree: Tree, path: str | os.PathLike[str]) -> None:
    """Writes `tree` as HDF5 with no pickle in it, which `read` gives back as an equal tree."""
    from batchviz.formats.hdf5 import tree_copy

    with collector_paused():
        tree_copy.write(tree, Path(path))


def _only_input(source: Source | str | os.PathLike[str]) -> Source:
    """The one input at a path. A `Source` of a folder means its dataset, whatever lies beside."""
    if isinstance(source, Source):
        found = sources(source.path)
        found = [each for each in found if each.name == str(source.path)] or found
    else:
        found = sources(source)
    if len(found) > 1:
        raise UnreadableError(f"It holds {len(found)} inputs; name one of them.")
    return found[0]


def _decode(source: Source, budget: Budget) -> Any:
    path = source.path
    if source.dataset:
        # Loose arrays are plain files, which may be links. A dataset's metadata chooses its files.
        follows_links = source.dataset == "loose_arrays"
        folder = Directory(path, follows_links) if path.is_dir() else archive_at(path)
        module = import_module(f"{__package__}.datasets.{source.dataset}")
        return module.decode_folder(folder, source.member, budget)
    if source.member:
        return registry.decode(archive_at(path).open(source.member, budget), budget)
    if path.is_dir():
        raise UnreadableError("The folder holds no data files.")
    return registry.decode(Blob.at(path), budget)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses the garbage collector, which would double the time of decoding and free nothing.

    Whoever lets go of a tree before the pause ends is spared a search through all of it, too.
    """
    if not gc.isenabled():  # Whoever paused it, perhaps another thread, will resume it.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
