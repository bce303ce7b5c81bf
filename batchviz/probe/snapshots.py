"""A live object as plain data, read without changing it and without importing its library."""

from __future__ import annotations

import array as typed_array
import collections
import enum
import functools
import operator
import sys
import types
from collections.abc import Callable, Iterable, Mapping, ValuesView
from typing import Any

# Far deeper than any batch, and within the recursion limit even at the end of a long stack.
MAX_DEPTH = 40

_LEFT_OUT = object()
_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
# RLlib's caches: a second copy of the columns, and a table with one entry for each step.
_CACHES = frozenset({"intercepted_values", "_slice_map"})
# Environments, optimizers, policies and algorithms are known by what they can do.
_MACHINERY = ("__call__", "step", "predict", "compute_actions")
_GENERATORS = frozenset({"Random", "RandomState", "Generator", "BitGenerator", "PRNGKeyArray"})


def snapshot(obj: Any, copy: bool = True) -> Any:
    """Return `obj` as None, numbers, text, bytes, lists, tuples, dicts and NumPy values.

    Tensors become NumPy arrays of only the view. Any other object becomes
    `{"__object__": "module.Class", "items": {...}, "attrs": {...}, "args": ()}`. Functions,
    modules, random generators, environments, models and references that close a cycle are left
    out of a dict, and are None elsewhere. Data that cannot be read, such as a meta tensor, becomes
    an object of the module `batchviz.unread`, whose name says what it was.

    Args:
        obj: A batch, or anything that holds one.
        copy: Whether arrays are copied. Without it they share memory with `obj`.
    """
    walk = _Walk(copy)
    plain = walk.value(obj)
    # What is asked for by name is data, even if it has a `step` method.
    return walk.instance(obj) if plain is _LEFT_OUT else plain


def number_types() -> frozenset[type]:
    """Return the types of single numbers, which need no copy: NumPy's too, if it is loaded."""
    numpy = sys.modules.get("numpy")
    names = ("bool_", "int32", "int64", "float32", "float64")
    return frozenset({bool, int, float, *(getattr(numpy, name, int) for name in names)})


def class_names(cls: type) -> frozenset[str]:
    """Return the names of a class and its bases, which identify it without an import."""
    return _class_names(cls)


@functools.lru_cache(maxsize=1024)
def _class_names(cls: type) -> frozenset[str]:
    return frozenset(base.__name__ for base in cls.__mro__)


def stored_attributes(obj: Any) -> dict[str, Any]:
    """Return what an object stores in its `__dict__` and slots, running none of its code."""
    cls: type = type(obj)
    stored = dict(object.__getattribute__(obj, "__dict__")) if cls.__dictoffset__ else {}
    for name, slot in _slots(cls):
        try:
            stored[name] = slot.__get__(obj)
        except AttributeError:  # A slot that was never filled.
            continue
    return stored


@functools.lru_cache(maxsize=1024)
def _slots(cls: type) -> list[tuple[str, Any]]:
    return [
        (name, member)
        for base in cls.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    ]


class _Walk:
    """One pass over an object. What is referred to twice is converted once and stays shared."""

    def __init__(self, copy: bool) -> None:
        self.copy = copy
        self.depth = 0
        self.numpy: Any = sys.modules.get("numpy")
        # Holding the original keeps its id from being reused by a later temporary.
        self.seen: dict[int, tuple[Any, Any]] = {}
        self.atoms = set(_ATOMS)

    def value(self, obj: Any) -> Any:
        """Return `obj` converted, or `_LEFT_OUT`."""
        cls: type = type(obj)
        if cls in self.atoms:
            return obj
        if id(obj) not in self.seen:
            if self.depth >= MAX_DEPTH:
                return _unread("values nested too deeply")
            self.seen[id(obj)] = (obj, _LEFT_OUT)
            self.depth += 1
            self.seen[id(obj)] = (obj, _converter(cls)(self, obj))
            self.depth -= 1
        return self.seen[id(obj)][1]

    def cell(self, obj: Any) -> Any:
        plain = self.value(obj)
        return None if plain is _LEFT_OUT else plain

    def cells(self, values: Iterable[Any]) -> list[Any]:
        cells = list(values)
        return cells if self.already_plain(cells) else [self.cell(cell) for cell in cells]

    def already_plain(self, cells: list[Any]) -> bool:
        """Return whether cells need no converting, looking only at their types and dtypes."""
        kinds = set(map(type, cells)) - _ATOMS
        if all(_converter(kind) is _Walk.scalar for kind in kinds):
            return all(kind.__module__ == "numpy" for kind in kinds)
        if self.copy or self.numpy is None or set(map(type, cells)) != {self.numpy.ndarray}:
            return False
        return all(dtype.kind in "biuc" or dtype.char in "efd" for dtype in _dtypes(cells))

    def items(self, pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
        atoms, plain = self.atoms, {}
        for key, value in list(pairs):
            cell = value if type(value) in atoms else self.value(value)
            if cell is not _LEFT_OUT:
                plain[key if type(key) is str else self.key(key)] = cell
        return plain

    def key(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return tuple(map(self.key, key))
        plain = self.value(key)
        return str(key) if plain is _LEFT_OUT or not plain.__hash__ else plain

    def scalar(self, obj: Any) -> Any:
        if type(obj).__module__ != "numpy":
            return self.numpy.float32(obj)
        self.atoms.add(type(obj))
        return obj

    def array(self, obj: Any) -> Any:
        if "MaskedArray" in class_names(type(obj)) and obj.dtype.kind in "biufc":
            obj = obj.filled(0)  # A masked entry is no value. Zero adds nothing to a sum.
        array = self.numpy.asarray(obj)
        if array.dtype.kind == "O":
            plain = self.numpy.empty(array.size, object)
            for index, cell in enumerate(self.cells(array.flat)):
                plain[index] = cell
            return plain.reshape(array.shape)
        if array.dtype.type.__module__ not in ("numpy", "builtins"):  # bfloat16 and the like
            return array.astype("float32")
        return array.copy() if self.copy else array

    def tensor(self, obj: Any) -> Any:
        try:
            return self.array(_from_torch(obj) if hasattr(obj, "detach") else obj)
        except (TypeError, RuntimeError, ValueError):  # A meta tensor, or one that is being traced.
            return _unread("a tensor whose values cannot be fetched")

    def number(self, obj: Any) -> Any:
        try:
            return float(obj)
        except (TypeError, ValueError):
            return _unread("a number that is no float")

    def buffer(self, obj: Any) -> Any:
        """Convert an `array.array` or a `memoryview`: numbers to a copy, raw bytes to bytes."""
        if isinstance(obj, memoryview) and obj.format == "B" and obj.ndim == 1:
            return bytes(obj)
        # Always a copy: an `array.array` cannot grow while something shares its memory.
        return obj.tolist() if self.numpy is None else self.numpy.array(obj)

    def frame(self, obj: Any) -> Any:
        """Convert a DataFrame to its columns. A second `reward` is named `reward (2)`."""
        if not hasattr(obj, "iloc"):  # Not pandas, the only one in which names can repeat.
            return self.items((name, obj[name]) for name in obj.columns)
        uses: dict[Any, int] = {}
        columns = []
        for name, column in obj.items():
            uses[name] = uses.get(name, 0) + 1
            columns.append((name if uses[name] == 1 else f"{name} ({uses[name]})", column))
        return self.items(columns)

    def tensordict(self, obj: Any) -> Any:
        attrs = {"batch_size": tuple(obj.batch_size), "names": list(obj.names)}
        return _spelled("tensordict._td.TensorDict", self.items(obj.items()), attrs)

    def named_tuple(self, obj: Any) -> Any:
        return _spelled(_qualified(type(obj)), self.items(zip(obj._fields, obj)), {})

    def instance(self, obj: Any) -> Any:
        # Through dict itself, since a SampleBatch notes and intercepts every access.
        items = self.items(dict.items(obj)) if isinstance(obj, dict) else {}
        stored = stored_attributes(obj).items()
        attrs = self.items(pair for pair in stored if pair[0] not in _CACHES)
        return _spelled(_qualified(type(obj)), items, attrs)


def _dtypes(arrays: list[Any]) -> set[Any]:
    return set(map(operator.attrgetter("dtype"), arrays))


def _from_torch(tensor: Any) -> Any:
    """Return a torch tensor as a NumPy array; a nested one as an object array of its rows."""
    if getattr(tensor, "is_nested", False):
        rows = [_from_torch(row) for row in tensor.unbind()]
        return sys.modules["numpy"].array([*rows, None], object)[:-1]
    tensor = tensor.detach()
    if "sparse" in str(getattr(tensor, "layout", "")):
        tensor = tensor.to_dense()
    if getattr(tensor, "is_quantized", False):
        tensor = tensor.dequantize()
    tensor = tensor.cpu()
    native = str(tensor.dtype) in ("torch.float16", "torch.float32", "torch.float64")
    return (tensor.float() if tensor.is_floating_point() and not native else tensor).numpy()


def _qualified(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def _spelled(name: str, items: dict[Any, Any], attrs: dict[Any, Any]) -> dict[str, Any]:
    return {"__object__": name, "items": items, "attrs": attrs, "args": ()}


def _unread(what: str) -> dict[str, Any]:
    """Return the stand-in for data that cannot be read. The phrase must hold no full stop."""
    return _spelled(f"batchviz.unread.{what}", {}, {})


_BY_NAME: dict[str, Callable[[_Walk, Any], Any]] = {
    "MaskedConstant": lambda walk, obj: None,
    "ndarray": _Walk.array,
    "generic": _Walk.scalar,
    "NonTensorData": lambda walk, obj: walk.value(obj.tolist()),
    "NonTensorStack": lambda walk, obj: walk.value(obj.tolist()),
    "TensorDictBase": _Walk.tensordict,
    "Synchronized": lambda walk, obj: walk.value(obj.get_obj().value),  # A shared counter.
    "DataFrame": _Walk.frame,
    "Space": _Walk.instance,
    "dtype": lambda walk, obj: str(obj),
    "device": lambda walk, obj: str(obj),
}
_BY_BASE: list[tuple[Any, Callable[[_Walk, Any], Any]]] = [
    (enum.Enum, lambda walk, obj: walk.value(obj.value)),
    (str, lambda walk, obj: str.__str__(obj)),
    (int, lambda walk, obj: int(obj)),
    (float, lambda walk, obj: float(obj)),
    ((bytes, bytearray), lambda walk, obj: bytes(obj)),
    ((typed_array.array, memoryview), _Walk.buffer),
    (tuple, lambda walk, obj: tuple(walk.cells(obj))),
    ((list, set, frozenset, range, collections.deque, ValuesView), _Walk.cells),
]


@functools.lru_cache(maxsize=1024)
def _converter(cls: Any) -> Callable[[_Walk, Any], Any]:
    """Return the function that converts objects of this class."""
    names = class_names(cls)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _Walk.named_tuple
    known = [convert for name, convert in _BY_NAME.items() if name in names]
    known += [convert for base, convert in _BY_BASE if issubclass(cls, base)]
    if known:
        return known[0]
    if issubclass(cls, Mapping) and (cls.__module__ == "collections" or "dict" not in names):
        return _mapping
    if issubclass(cls, dict):
        return _mapping if cls is dict else _Walk.instance
    return _converter_by_members(cls)


def _converter_by_members(cls: Any) -> Callable[[_Walk, Any], Any]:
    """Return the converter for a class that is no known container, from what it can do."""
    members = {name: member for base in cls.__mro__ for name, member in vars(base).items()}
    if class_names(cls) & _GENERATORS or issubclass(cls, types.ModuleType):
        return _leave_out
    if "__array__" in members:
        return _Walk.tensor
    if any(callable(members.get(name)) for name in _MACHINERY):
        return _leave_out
    if cls.__dictoffset__ or _slots(cls):
        return _Walk.instance
    if "__float__" in members:  # A Decimal.
        return _Walk.number
    # Nothing shows what such an object stores. One that can be indexed holds data; a lock does not.
    if "__len__" in members and "__getitem__" in members:
        return lambda walk, obj: _unread(f"a container of the class `{cls.__name__}`")
    return _leave_out


def _leave_out(walk: _Walk, obj: Any) -> Any:
    return _LEFT_OUT


def _mapping(walk: _Walk, obj: Any) -> dict[Any, Any]:
    return walk.items(obj.items())
