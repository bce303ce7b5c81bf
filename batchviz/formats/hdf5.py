"""HDF5, through h5py's low-level calls, which cost a third as much per dataset."""

import math
import re
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5o, h5s, h5z

from batchviz.formats import hdf5_copy, json_text, pickles
from batchviz.formats.blob import Blob
from batchviz.formats.libraries import tensor_dict
from batchviz.formats.limits import Budget, check_depth
from batchviz.formats.registry import explained
from batchviz.formats.stored import StoredArray, bytes_of, usable_dtype
from batchviz.model import Instance, LazyArray, UnreadableError
from batchviz.model.cells import objects

# Any other filter would make HDF5 search the disk for a plugin, and load it.
_BUILT_IN_FILTERS = {
    h5z.FILTER_DEFLATE,
    h5z.FILTER_SHUFFLE,
    h5z.FILTER_FLETCHER32,
    h5z.FILTER_SZIP,
    h5z.FILTER_NBIT,
    h5z.FILTER_SCALEOFFSET,
    h5z.FILTER_LZF,
}
# Minari's statistics of each episode take longer to read than its steps.
_MINARI_EPISODE = re.compile(rb"/episode_\d+")


def decode(blob: Blob, budget: Budget) -> Any:
    """The root group, or the tree that `write_copy` stored."""
    file = h5py.File(blob.path, "r", locking=False) if blob.path else h5py.File(blob.open(), "r")
    root = _Reader(file, blob, budget).group(h5g.open(file.id, b"/"), b"")
    return hdf5_copy.restore(root, budget) if hdf5_copy.MARK in root.attrs else root


@dataclass(eq=False)
class _ChunkedArray(LazyArray):
    """A dataset that is opened for each read, since an open one holds megabytes of cache."""

    file: h5py.File
    path: bytes
    shape: tuple[int, ...]
    dtype: np.dtype

    def read(self, *window: slice) -> np.ndarray:
        with explained("HDF5"):
            return self.file[self.path][window].astype(self.dtype, copy=False)


class _Reader:
    def __init__(self, file: h5py.File, blob: Blob, budget: Budget) -> None:
        self._file, self._blob, self._budget = file, blob, budget
        self._by_address: dict[int, Any] = {}
        self._types: dict[bytes, tuple[np.dtype, Any]] = {}

    def group(self, group: h5g.GroupID, path: bytes) -> Instance:
        check_depth(path.count(b"/"))
        links: list[tuple[bytes, int, int]] = []
        group.links.iterate(lambda name, info: links.append((name, info.type, info.u)), info=True)
        items = {}
        for name, kind, address in links:
            if kind == h5l.TYPE_HARD:
                member = self._member(group, name, address, path + b"/" + name)
            else:
                member = self._follow(path + b"/" + name)
            items[name.decode(errors="replace")] = member
        attrs = {} if _MINARI_EPISODE.fullmatch(path) else self._attributes(group)
        if isinstance(described := attrs.get("__tensordict__"), str):
            metadata = json_text.loads(described)
            return tensor_dict(items, metadata["batch_size"], metadata.get("names"))
        return Instance("Group", items=items, attrs=attrs)

    def _member(self, parent: h5g.GroupID, name: bytes, address: int, path: bytes) -> Any:
        if address not in self._by_address:
            self._by_address[address] = None  # What a link back to an enclosing group gets.
            node = h5o.open(parent, name)
            if isinstance(node, h5d.DatasetID):
                self._by_address[address] = self._dataset(node, path)
            elif isinstance(node, h5g.GroupID):
                self._by_address[address] = self.group(node, path)
        return self._by_address[address]

    def _follow(self, path: bytes) -> Any:
        """Follows a soft link one name at a time, as HDF5 itself would go on into other files."""
        names, reached = path.split(b"/"), b""
        for _ in range(256):
            if not (names := [name for name in names if name not in (b"", b".")]):
                break
            step = reached + b"/" + names.pop(0)
            if not self._file.id.links.exists(step):
                break
            link = self._file.id.links.get_info(step)
            if link.type == h5l.TYPE_SOFT:
                target = self._file.id.links.get_val(step)
                names, reached = target.split(b"/") + names, b"" if target[:1] == b"/" else reached
            elif link.type != h5l.TYPE_HARD:
                raise _elsewhere(path)
            elif names:
                reached = step
            else:
                return self._member(self._file.id, step, link.u, step)
        return None

    def _dataset(self, dataset: h5d.DatasetID, path: bytes) -> Any:
        settings = dataset.get_create_plist()
        layout = settings.get_layout()
        if layout == h5d.VIRTUAL or settings.get_external_count():
            raise _elsewhere(path)
        for index in range(settings.get_nfilters()):
            if settings.get_filter(index)[0] not in _BUILT_IN_FILTERS:
                raise UnreadableError(
                    f"The dataset {_shown(path)} needs an HDF5 plugin, which batchviz does not "
                    "load; save it with gzip, lzf or no compression."
                )
        shape = dataset.shape
        if shape is None:
            return None
        stored_type = dataset.get_type()
        if (key := stored_type.encode()) not in self._types:
            self._types[key] = stored_type.dtype, h5py.h5t.py_create(stored_type.dtype)
        dtype, memory_type = self._types[key]
        size = math.prod(shape) * dtype.itemsize
        plain = dtype.kind in "biufc"
        if plain and size and shape and not self._budget.admits(size):
            if layout == h5d.CHUNKED:
                self._budget.decoded.foresee(math.prod(settings.get_chunk()) * dtype.itemsize)
            if dataset.get_storage_size() < size:
                self._budget.objects.foresee(shape[0])
            elif layout == h5d.CONTIGUOUS and stored_type == memory_type:
                return StoredArray(self._blob.part(dataset.get_offset(), size), dtype, shape)
            return _ChunkedArray(self._file, path, shape, usable_dtype(dtype))
        if not size:
            self._budget.charge_unstored(shape)
        self._budget.decoded.charge(size)
        if plain:
            values = np.empty(shape, dtype)
            dataset.read(h5s.ALL, h5s.ALL, values, memory_type)
        else:
            values = self._cells(dataset, shape)
        if path.startswith(b"/_meta/") and dtype == np.int8 and self._is_pickled(dataset):
            return pickles.load(bytes_of(values), self._budget)
        return values if shape else values[()]

    def _cells(self, dataset: h5d.DatasetID, shape: tuple[int, ...]) -> np.ndarray:
        """Text, records, and cells of variable length, of which bytes (JPEG) stay bytes."""
        self._budget.objects.foresee(math.prod(shape))
        readable = h5py.Dataset(dataset)
        values = np.asarray(readable[...], None if shape else readable.dtype)
        if readable.dtype.kind != "O":
            return values
        return objects([_cell(cell) for cell in values.ravel()]).reshape(values.shape)

    def _is_pickled(self, dataset: h5d.DatasetID) -> bool:
        """Tianshou stores a column of objects as the bytes of its pickle."""
        return self._attributes(dataset).get("__data_type__", "ndarray") != "ndarray"

    def _attributes(self, node: h5g.GroupID | h5d.DatasetID) -> dict[str, Any]:
        if not h5a.get_num_attrs(node):
            return {}
        stored = (h5py.Group(node) if isinstance(node, h5g.GroupID) else h5py.Dataset(node)).attrs
        return {name: _attribute(stored[name]) for name in stored}


def _cell(cell: Any) -> Any:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, np.ndarray):
        return (
            cell.tobytes() if cell.dtype == np.uint8 and cell[:2].tobytes() == b"\xff\xd8" else cell
        )
    return None


def _attribute(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.item() if isinstance(value, np.number | np.bool_) else value


def _shown(path: bytes) -> str:
    return repr(path.decode(errors="replace")[1:80])


def _elsewhere(path: bytes) -> UnreadableError:
    return UnreadableError(
        f"{_shown(path)} points to another file, which batchviz never opens; copy the data in."
    )
