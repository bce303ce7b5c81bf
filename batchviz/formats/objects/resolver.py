"""The last step for every format: from what a parser made to a finite, fully unpacked tree."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from batchviz.formats.blob import Blob
from batchviz.formats.limits import Budget, check_depth
from batchviz.formats.objects import packed
from batchviz.formats.objects.known_classes import meaning_of
from batchviz.formats.objects.long_lists import NUMERIC, OBJECT_KEY, SCALARS, LongLists
from batchviz.formats.pickles.arrays import PickledArray
from batchviz.formats.pickles.stand_ins import Deferred, StandIn
from batchviz.formats.stored import usable_dtype
from batchviz.model import Instance, LazyArray, Ragged, Tree, stack_nested
from batchviz.model.cells import objects
from batchviz.model.like_cells import Records, Rows


class Resolver:
    """Builds arrays and objects, unpacks packed cells, cuts cycles and counts what it meets.

    A value that is referred to twice is built once but charged twice, since everything that
    walks the tree later will meet it twice.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._depth = self._deepest = 0
        # By id: the node (kept so that its id is not reused), its tree, and what it cost.
        self._seen: dict[int, tuple[Any, Tree, int, int, int]] = {}
        self._long_lists = LongLists(budget, self.resolve, self._nested)
        self._builders: dict[type, Callable[[Any], Tree]] = {
            dict: self._dict,
            list: self._list,
            Rows: self._rows,
            Records: self._records,
            set: self._list,
            frozenset: self._list,
            tuple: lambda node: tuple(self._list(node)),
            str: self._text,
            bytes: self._text,
            bytearray: bytes,
            memoryview: bytes,
            Blob: lambda node: self.resolve(node.read()),
            np.ndarray: self._array,
            np.generic: self._scalar,
            LazyArray: self._lazy,
            Ragged: self._ragged,
            Instance: self._instance,
            StandIn: lambda node: self._object(node.as_instance()),
            Deferred: lambda node: self.resolve(node.build(budget)),
            object: lambda node: getattr(node, "__name__", type(node).__name__),
        }

    def resolve(self, node: Any) -> Tree:
        """The tree for `node`. A reference back to something that encloses it becomes `None`."""
        kind = type(node)
        if kind in SCALARS or (kind in (str, bytes) and not packed.is_packed(node)):
            return node
        if kind is PickledArray and (ready := node.ready()) is not None:
            node, kind = ready, np.ndarray
        if kind is np.ndarray and node.dtype in NUMERIC:
            self._budget.arrays.charge(node.nbytes)
            return node
        counted, arrays = self._budget.objects, self._budget.arrays
        if seen := self._seen.get(id(node)):
            _, tree, count, size, height = seen
            counted.charge(count)
            arrays.charge(size)
            self._reach(self._depth + height)
            return tree
        self._seen[id(node)] = (node, None, 0, 0, 0)
        count, size, deepest = counted.used, arrays.used, self._deepest
        self._depth = self._deepest = self._depth + 1
        check_depth(self._depth)
        if kind not in self._builders:
            known = next(base for base in kind.__mro__ if base in self._builders)
            self._builders[kind] = self._builders[known]
        tree = self._builders[kind](node)
        self._depth -= 1
        cost = counted.used - count, arrays.used - size, self._deepest - self._depth
        self._seen[id(node)] = (node, tree, *cost)
        self._reach(deepest)
        return tree

    @contextmanager
    def _nested(self) -> Iterator[None]:
        """One level down."""
        self._depth += 1
        self._reach(self._depth)
        yield
        self._depth -= 1

    def _reach(self, depth: int) -> None:
        """Notes that the tree is at least `depth` deep."""
        if depth > self._deepest:
            check_depth(depth)
            self._deepest = depth

    def _dict(self, node: dict[Any, Any]) -> Tree:
        """A dict, or the object that `probe.snapshot` spelled as one."""
        if isinstance(spelled := node.get(OBJECT_KEY), str):
            module, _, name = spelled.rpartition(".")
            parts = node.get("items", {}), node.get("attrs", {}), node.get("args", ())
            return self._object(Instance(name, module, *parts))
        return self._mapping(node)

    def _mapping(self, node: dict[Any, Any]) -> dict[Any, Tree]:
        self._budget.objects.charge(len(node))
        resolve = self.resolve
        return {k if type(k) is str else self._key(k): resolve(v) for k, v in node.items()}

    def _key(self, node: Any) -> Any:
        """A dict key as a value that can be hashed. An enum becomes its value."""
        key = self.resolve(node)
        if isinstance(key, Instance):
            key = key.args[0] if len(key.args) == 1 else f"{key.name}@{len(self._seen)}"
        try:
            hash(key)
        except TypeError:
            return str(key)
        return key

    def _list(self, node: Collection[Any]) -> Tree:
        self._budget.objects.charge(len(node))
        if type(node) is list and packed.is_column(node):
            return self._packed_column(node)
        return self._long_lists.resolve(list(node))

    def _rows(self, node: Rows) -> Tree:
        self._budget.objects.charge(len(node))
        self._budget.arrays.charge(node.array.nbytes)
        return node if node.array.dtype in NUMERIC else self._list(node)

    def _records(self, node: Records) -> Tree:
        """Records from an HDF5 copy, which were resolved before they were stored."""
        self._budget.objects.charge(len(node))
        for cells in node.fields.values():
            self.resolve(cells)
        return node

    def _text(self, cell: str | bytes) -> Tree:
        """A packed cell's value, or the plain text of a subclass such as `np.str_`."""
        if packed.is_packed(cell):
            return self.resolve(packed.unpack(cell, self._budget))
        return cell[:]

    def _packed_column(self, cells: Sequence[Any]) -> Tree:
        alike = packed.unpack_alike(cells, self._budget)
        return alike if alike is not None else stack_nested(list(map(self.resolve, cells)))

    def _array(self, node: np.ndarray) -> Tree:
        if node.dtype.names:
            return {name: self.resolve(node[name]) for name in node.dtype.names}
        self._budget.arrays.charge(node.nbytes)
        if node.ndim == 1 and node.dtype.kind in "OUS" and packed.is_column(node):
            return self._packed_column(node.tolist())
        if node.dtype.kind in "OT":
            return self._objects(node)
        return np.asarray(node, usable_dtype(node.dtype))

    def _objects(self, node: Any) -> np.ndarray:
        return objects(self._list(tuple(node.ravel().tolist()))).reshape(node.shape)

    def _scalar(self, node: np.generic) -> Tree:
        array = self._array(np.asarray(node))
        return array[()] if isinstance(array, np.ndarray) else array

    def _lazy(self, node: LazyArray) -> Tree:
        if node.dtype.kind in "US" and len(node) and packed.is_column(node.read(slice(0, 1))):
            return self.resolve(node.read())
        self._budget.arrays.charge(math.prod(node.shape) * node.dtype.itemsize)
        return node

    def _ragged(self, node: Ragged) -> Tree:
        for stack in node.stacks:
            self._budget.arrays.charge(math.prod(stack.shape) * stack.dtype.itemsize)
        stacks = (
            self._objects(stack)
            if isinstance(stack, np.ndarray) and stack.dtype == object
            else stack
            for stack in node.stacks
        )
        return Ragged(node.cell_types, node.type_of, tuple(stacks))

    def _instance(self, node: Instance) -> Instance:
        attrs = {str(name): value for name, value in self._mapping(node.attrs).items()}
        args = tuple(self._list(tuple(node.args)))
        return Instance(node.name, node.module, self._mapping(node.items), attrs, args)

    def _object(self, node: Instance) -> Tree:
        found, meaning = self._instance(node), meaning_of(node.module, node.name)
        return meaning(found, self._budget, self.resolve) if meaning else found
