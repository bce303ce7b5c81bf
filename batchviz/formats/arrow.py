"""Arrow's columns as ours, for Parquet, CSV, Minari and the text in pickled frames."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from batchviz.formats import registry
from batchviz.formats.blob import Blob
from batchviz.formats.limits import Budget
from batchviz.formats.resolver import Resolver
from batchviz.model import Ragged, Tree, stack, stack_nested
from batchviz.model.cells import objects

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def columns(table: pa.Table, budget: Budget) -> dict[str, Tree]:
    """Every column of `table`, by name."""
    return {
        field.name: _field(field, chunks.combine_chunks(), budget)
        for field, chunks in zip(table.schema, table.columns, strict=True)
    }


def column(array: pa.Array, budget: Budget) -> Tree:
    """One column: an array, a `Ragged`, or for a struct a dict of columns."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):  # Its own methods may unpickle.
        cells = column(array.storage, budget)
        return _reshaped(cells, getattr(kind, "shape", None))
    if pa.types.is_dictionary(kind) and not array.null_count:
        return _decoded(array, budget)
    if pa.types.is_struct(kind):
        fields = zip(kind, array.flatten(), strict=True)
        return {field.name: _field(field, values, budget) for field, values in fields}
    if isinstance(kind, _LISTS) and not array.null_count:
        values = column(array.flatten(), budget)
        if isinstance(values, np.ndarray) and values.dtype != object:
            return _lists(array, values)
    if (numbers := _numbers(array)) is not None:
        return numbers
    budget.objects.foresee(len(array))
    return _cells(_plain(array).to_pylist(), budget)


def _field(field: pa.Field, array: pa.Array, budget: Budget) -> Tree:
    """Ray's tensor columns are flat lists, with the shape in the field's metadata or beside it."""
    metadata = field.metadata or {}
    extension, cells = metadata.get(b"ARROW:extension:name", b""), column(array, budget)
    if extension.startswith(b"ray.data.arrow_tensor"):
        shape = registry.decode(Blob.of(metadata[b"ARROW:extension:metadata"]), budget)
        return _reshaped(cells, shape)
    if extension == b"ray.data.arrow_variable_shaped_tensor":
        return stack(
            [np.reshape(cell["data"], cell["shape"]) for cell in _plain(array).to_pylist()]
        )
    if extension == b"ray.data.arrow_pickled_object":
        return _cells([registry.decode(Blob.of(cell), budget) for cell in cells], budget)
    return cells


def _numbers(array: pa.Array) -> np.ndarray | None:
    """A column of numbers. A null among floats is NaN, which is how pandas writes one.

    The buffers are read directly because `to_numpy` imports pandas.
    """
    kind, rows = array.type, slice(array.offset, array.offset + len(array))

    def bits(buffer: pa.Buffer) -> np.ndarray:
        return np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")[rows].view(bool)

    floating = pa.types.is_floating(kind)
    if not len(array) or (array.null_count and not floating):
        return None
    if pa.types.is_boolean(kind):
        return bits(array.buffers()[1])
    if not (floating or pa.types.is_integer(kind) or pa.types.is_temporal(kind)):
        return None
    code = "f" if floating else "u" if pa.types.is_unsigned_integer(kind) else "i"
    valid, data = array.buffers()
    values = np.frombuffer(data, f"{code}{kind.byte_width}", rows.stop)[rows]
    return np.where(bits(valid), values, np.nan) if array.null_count else values


def _lists(array: pa.Array, values: np.ndarray) -> Tree:
    if isinstance(array.type, pa.FixedSizeListType):
        return values.reshape(len(array), array.type.list_size, *values.shape[1:])
    offsets: Any = _numbers(array.offsets)
    return Ragged.from_offsets(values, offsets - offsets[0])


def _decoded(array: pa.DictionaryArray, budget: Budget) -> Tree:
    """Repeated text is decoded once, and its cells share the one string."""
    cells = objects(_plain(array.dictionary).to_pylist())[_numbers(array.indices)]
    return _cells(cells.ravel().tolist(), budget)


def _cells(cells: list[Any], budget: Budget) -> Tree:
    if set(map(type, cells)) in ({str}, {bytes}):
        return objects(cells)
    resolved = Resolver(budget).resolve(cells)
    return stack_nested(resolved) if isinstance(resolved, list) else resolved


def _plain(array: pa.Array) -> pa.Array:
    """The same values with no extension type at any depth, so that Python can be given them."""
    return array.view(_storage_type(array.type))


def _storage_type(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        return _storage_type(kind.storage_type)
    if isinstance(kind, pa.StructType):
        return pa.struct([(field.name, _storage_type(field.type)) for field in kind])
    if isinstance(kind, pa.MapType):
        return pa.map_(_storage_type(kind.key_type), _storage_type(kind.item_type))
    if isinstance(kind, pa.LargeListType):
        return pa.large_list(_storage_type(kind.value_type))
    if isinstance(kind, _LISTS):
        return pa.list_(_storage_type(kind.value_type), getattr(kind, "list_size", -1))
    return kind


def _reshaped(cells: Tree, shape: Any) -> Tree:
    if isinstance(cells, np.ndarray) and shape and cells.shape[1:] == (math.prod(shape),):
        return cells.reshape(len(cells), *shape)
    return cells
