"""A tree as msgpack, with every distinction kept. What msgpack lacks is a list led by a tag."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgpack
import numpy as np

from batchviz.formats.blob import Blob
from batchviz.formats.limits import Budget
from batchviz.formats.stored import array_at, checked_shape
from batchviz.model import CellType, Dense, Instance, LazyArray, Ragged, Tree, Withheld
from batchviz.model.arrays import whole
from batchviz.model.cells import objects
from batchviz.model.like_cells import Records, Rows

# Stored files hold these numbers: add to the end only.
_TAGS = [msgpack.ExtType(code, b"") for code in range(12)]
_TUPLE, _INT, _COMPLEX, _SCALAR, _ARRAY, _OBJECTS, _ASIDE, _WITHHELD = _TAGS[:8]
_RAGGED, _INSTANCE, _ROWS, _RECORDS = _TAGS[8:]
_NUMBERS = {dtype.type: dtype.str for dtype in map(np.dtype, "?bhilqBHILQefd")}
_dtype = lru_cache(64)(np.dtype)


def pack(tree: Tree, set_aside: Callable[[Dense], str | None]) -> bytes:
    """The bytes of `tree`. `set_aside` may store an array elsewhere, and return its name."""

    def spell(node: Any) -> list[Any]:
        if dtype := _NUMBERS.get(type(node)):  # Step records hold millions.
            return [_SCALAR, dtype, bytes(node.data)]
        if isinstance(node, np.ndarray | LazyArray) and not isinstance(node, Withheld):
            if node.dtype.hasobject:
                return [_OBJECTS, [*node.shape], whole(node).ravel().tolist()]
            if name := set_aside(node):
                return [_ASIDE, name]
            return [_ARRAY, node.dtype.str, whole(node).tobytes(), *node.shape]
        return _spell(node)

    return msgpack.packb(tree, default=spell, strict_types=True, unicode_errors="surrogatepass")


def unpack(data: bytes, fetch: Callable[[str], Dense], budget: Budget) -> Tree:
    """The tree that `pack` wrote. `fetch` returns the array that was set aside under a name."""

    def array(dtype: str, data: bytes, *shape: int) -> Dense:
        if data:
            return np.frombuffer(data, _dtype(dtype)).reshape(shape)
        return array_at(Blob.of(data), np.dtype(dtype), shape, budget)

    def withheld(dtype: str, shape: list[int]) -> Withheld:
        budget.objects.check_room(shape[0])
        return Withheld(checked_shape(shape), np.dtype(dtype))

    def rows(stored: Dense) -> Rows:
        budget.objects.check_room(len(stored))
        budget.decoded.charge(math.prod(stored.shape) * stored.dtype.itemsize)
        return Rows(whole(stored))

    builders: dict[Any, Callable[..., Tree]] = {
        _TUPLE: lambda *items: items,
        _INT: lambda digits: int(digits, 16),
        _COMPLEX: complex,
        _SCALAR: lambda dtype, data: np.frombuffer(data, _dtype(dtype))[0],
        _ARRAY: array,
        _OBJECTS: lambda shape, cells: objects(cells).reshape(shape),
        _ASIDE: fetch,
        _WITHHELD: withheld,
        _RAGGED: _ragged,
        _INSTANCE: lambda name, module, *parts: Instance(str(name), str(module), *parts),
        _ROWS: rows,
        _RECORDS: Records.like,
    }

    def build(items: list[Any]) -> Tree:
        if items and type(items[0]) is msgpack.ExtType:
            return builders[items[0]](*items[1:])
        return items

    return msgpack.unpackb(
        data,
        list_hook=build,
        ext_hook=lambda code, _: _TAGS[code],
        strict_map_key=False,
        unicode_errors="surrogatepass",
    )


def _spell(node: Any) -> Any:
    match node:
        case np.str_() | np.bytes_():
            return node.item()
        case np.generic():
            return [_SCALAR, node.dtype.str, node.tobytes()]
        case tuple():
            return [_TUPLE, *node]
        case Rows():
            return [_ROWS, node.array]
        case Records():
            return [_RECORDS, node[0], node.fields]
        case int():
            return [_INT, hex(node)]
        case complex():
            return [_COMPLEX, node.real, node.imag]
        case Instance():
            return [_INSTANCE, node.name, node.module, node.items, node.attrs, node.args]
        case Withheld():
            return [_WITHHELD, node.dtype.str, [*node.shape]]
        case Ragged():
            return [_RAGGED, node.cell_types, node.type_of, node.stacks]
    raise TypeError(f"A tree cannot hold a {type(node).__name__}.")


def _ragged(cell_types: Any, type_of: Dense, stacks: Any) -> Ragged:
    cell_types = tuple(
        CellType(shape and checked_shape(shape), str(kind)) for shape, kind in cell_types
    )
    type_of = whole(type_of)
    if type_of.max(initial=-1) >= len(cell_types) or len(cell_types) != len(stacks):
        raise ValueError("a ragged column lacks some of its cell types")
    if np.bincount(type_of, minlength=len(cell_types)).tolist() != list(map(len, stacks)):
        raise ValueError("a ragged column lacks some of its cells")
    return Ragged(cell_types, type_of, tuple(stacks))
