"""Our pickle-free copy of a tree: its arrays as ordinary datasets, and the rest as msgpack.

HDF5 alone would lose key order, tuples, keys with a slash and text arrays, and would take
minutes over a million small cells.
"""

import math
import re
from collections import deque
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from batchviz.formats import structure
from batchviz.formats.limits import Budget, check_version
from batchviz.model import Dense, Instance, LazyArray, Tree
from batchviz.model.arrays import blocks, whole
from batchviz.model.like_cells import Records, Rows

MARK = "batchviz_copy"
VERSION = 2

# A dataset costs about as much time as copying this many bytes, so smaller arrays go inline.
_LARGE_BYTES = 32 << 10
# The structure is held in memory, so past this size it takes only tiny arrays.
_INLINE_BYTES = 64 << 20
_TINY_BYTES = 4 << 10
# The first arrays get datasets however small they are, so that a usual batch can be browsed.
_SMALL_DATASETS = 128
# The search for names stops here, which bounds its time on millions of records.
_NAMED_NODES = 50_000
_LONGEST_NAME = 200


def write(tree: Tree, path: Path) -> None:
    """Writes the copy, and gives it its name only once it is complete."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with h5py.File(partial, "w") as file:
            file.attrs[MARK] = VERSION
            datasets = _Datasets(file.create_group("arrays"), tree)
            file["structure"] = np.frombuffer(structure.pack(tree, datasets.store), np.uint8)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def restore(root: Instance, budget: Budget) -> Tree:
    """The tree in a copy, from the copy's root group."""
    check_version(root.attrs[MARK], VERSION, "HDF5 copy")
    data = whole(root.items["structure"]).tobytes()
    return structure.unpack(data, root.items["arrays"].items.__getitem__, budget)


class _Datasets:
    """Stores every large array, and the first small ones, under its path in the tree."""

    def __init__(self, group: h5py.Group, tree: Tree) -> None:
        self._group = group
        self._paths = _paths(tree)
        self._stored: dict[int, str] = {}
        self._names: set[str] = set()
        self._inline_bytes = 0

    def store(self, array: Dense) -> str | None:
        """The name of the array's dataset, written now if need be; `None` if it goes inline."""
        size = math.prod(array.shape) * array.dtype.itemsize
        large = _LARGE_BYTES if self._inline_bytes < _INLINE_BYTES else _TINY_BYTES
        if size < large and len(self._stored) >= _SMALL_DATASETS:
            self._inline_bytes += size
            return None
        if not size or not array.shape or array.dtype.kind not in "biufc":
            return None
        if id(array) not in self._stored:
            path = self._paths.get(id(array), "")
            name = re.sub(r"[^\w.-]", "_", path)[-_LONGEST_NAME:].strip(".")
            while not name or name in self._names:
                name += f"#{len(self._names)}"
            self._names.add(name)
            self._stored[id(array)] = name
            self._write(name, array)
        return self._stored[id(array)]

    def _write(self, name: str, array: Dense) -> None:
        if isinstance(array, np.ndarray):
            self._group[name] = array
            return
        dataset = self._group.create_dataset(name, array.shape, array.dtype)
        for start, values in blocks(array):
            dataset[start : start + len(values)] = values


def _paths(tree: Tree) -> dict[int, str]:
    """By id, the dotted paths of the arrays nearest the root."""
    paths: dict[int, str] = {}
    queue: deque[tuple[str, Any]] = deque([("", tree)])
    room = _NAMED_NODES
    while queue:
        path, node = queue.popleft()
        children: Any = ()
        if isinstance(node, np.ndarray | LazyArray):
            paths.setdefault(id(node), path)
        elif isinstance(node, Rows):
            paths.setdefault(id(node.array), path)
        elif isinstance(node, Records):
            children = node.fields.items()
        elif isinstance(node, Instance):
            children = (node.attrs | dict(enumerate(node.args)) | node.items).items()
        elif isinstance(node, dict | tuple) or (isinstance(node, list) and not _is_flat(node)):
            children = node.items() if isinstance(node, dict) else enumerate(node)
        for key, child in islice(children, room):
            queue.append((f"{path}.{key}", child))
            room -= 1
    return paths


def _is_flat(cells: list[Tree]) -> bool:
    return bool(cells) and np.isscalar(cells[0]) and np.isscalar(cells[-1])
