"""Objects of well-known classes, turned from their stored parts into their plain meaning."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from batchviz.formats import registry
from batchviz.formats.blob import Blob
from batchviz.formats.limits import Budget
from batchviz.formats.objects import pandas_pickle, sparse
from batchviz.formats.stored import array_at, bytes_of, checked_shape, named_dtype
from batchviz.model import Dense, Instance, Ragged, Tree, stack, stack_nested
from batchviz.model.arrays import whole
from batchviz.model.tree import is_unread, members, unread

Meaning = Callable[[Instance, Budget, Callable[[Any], Tree]], Tree]
"""Gives what an object means. It is handed the budget, and `Resolver.resolve`."""

_SIMPLE: dict[tuple[str, str], Callable[[Instance], Tree]] = {
    ("collections", "OrderedDict"): lambda found: dict(*found.args[:1]) | found.items,
    ("collections", "defaultdict"): lambda found: found.items,
    ("collections", "Counter"): lambda found: dict(*found.args[:1]),
    ("collections", "deque"): lambda found: _last_list(found.args),
    ("collections", "UserList"): lambda found: found.attrs["data"],
    ("collections", "UserDict"): lambda found: found.attrs["data"],
    ("UserList", "UserList"): lambda found: found.attrs["data"],  # Their names in protocols 0 to 2.
    ("UserDict", "IterableUserDict"): lambda found: found.attrs["data"],
    ("builtins", "set"): lambda found: _last_list(found.args),
    ("builtins", "frozenset"): lambda found: _last_list(found.args),
    ("builtins", "complex"): lambda found: complex(*found.args),
    ("numpy", "MaskedConstant"): lambda found: None,
    ("dill", "_create_function"): lambda found: "function",
    ("cloudpickle", "_make_function"): lambda found: "function",
    ("torch", "Size"): lambda found: tuple(found.args[0]),
    ("torch", "_rebuild_njt"): lambda found: _jagged(
        found.args[0]["values"], found.args[0]["offsets"]
    ),
    ("torch", "_rebuild_nested_tensor"): lambda found: _nested_tensor(*map(whole, found.args)),
    ("tensordict", "_StringOnlyDict"): lambda found: found.items,
}
_BUDGETED: dict[tuple[str, str], Callable[[Instance, Budget], Tree]] = {
    ("array", "array"): lambda found, budget: _from_array_items(*found.args),
    ("array", "_array_reconstructor"): lambda found, budget: _from_array_bytes(found, budget),
    ("builtins", "range"): lambda found, budget: _from_range(found, budget),
    ("builtins", "xrange"): lambda found, budget: _from_range(found, budget),
    ("torch", "_rebuild_sparse_tensor"): sparse.from_torch,
}
# `enum machine_format_code` of CPython's arraymodule.c. The codes after these are text.
_ARRAY_FORMATS = ["u1", "i1"] + [
    order + code for code in ("u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8") for order in "<>"
]
# A longer range is a bound, such as the steps of a whole run, and no column.
_LONGEST_RANGE = 1 << 20
_ONLY_FILE_NAMES = (
    "memory-mapped data, of which the file holds only file names (open the folder that it was "
    "mapped to, or save its `clone()`)"
)


@lru_cache(1024)
def meaning_of(module: str, name: str) -> Meaning | None:
    """What gives the meaning of an object of this class; `None` if it is nothing special."""
    package = module.partition(".")[0].replace("__builtin__", "builtins")
    if simple := _SIMPLE.get((package, name)):
        return lambda found, budget, resolve: simple(found)
    if budgeted := _BUDGETED.get((package, name)):
        return lambda found, budget, resolve: budgeted(found, budget)
    if name == "getattr":
        return lambda found, *rest: unread(_ONLY_FILE_NAMES) if _is_mapped_tensor(found) else found
    if package == "torch" and name.startswith("_rebuild"):
        return lambda *arguments: unread("a tensor of a special kind")
    if module.startswith("scipy.sparse"):
        return lambda found, budget, resolve: sparse.from_scipy(found, budget)
    if package == "tensordict":
        return lambda found, budget, resolve: _from_tensordict(found, budget)
    if package == "pandas" and name in ("DataFrame", "Series"):
        return pandas_pickle.columns
    return _data_proto if name == "DataProto" else None


def _is_mapped_tensor(call: Instance) -> bool:
    """Whether this is a call of `MemoryMappedTensor.from_filename`, which a pickle gets by name."""
    return bool(call.args) and isinstance(call.args[0], str) and call.args[0].endswith(".memmap")


def tensor_dict(columns: dict[str, Tree], batch_size: Any, names: Any) -> Instance:
    """The one spelling of a TensorDict, whichever format held it."""
    attrs = {"batch_size": checked_shape(batch_size), "names": list(names) if names else None}
    return Instance("TensorDict", items=columns, attrs=attrs)


def lazy_stack(parts: list[Tree], axis: int, name: str | None = None) -> Tree:
    """The TensorDict that a lazy stack of `parts` stands for; a list if their sizes differ.

    A `NonTensorStack` is a lazy stack of other things than TensorDicts, and is a list too.
    """
    if not all(isinstance(part, Instance) and "batch_size" in part.attrs for part in parts):
        return parts
    sizes = {part.attrs["batch_size"] for part in parts}
    if len(sizes) != 1:
        return parts
    size, names = list(sizes.pop()), parts[0].attrs["names"]
    names = list(names or [None] * len(size))
    size.insert(axis, len(parts))
    names.insert(axis, name)
    columns = {}
    for key in dict.fromkeys(key for part in parts for key in part.items):
        cells = [part.items.get(key) for part in parts]
        if all(isinstance(cell, Instance) and cell.name == "TensorDict" for cell in cells):
            columns[key] = lazy_stack(cells, axis, name)
        elif isinstance(column := stack_nested(cells), np.ndarray) and column.ndim > axis:
            columns[key] = np.moveaxis(column, 0, axis)
        else:
            columns[key] = column
    return tensor_dict(columns, size, names if any(names) else None)


def _from_array_items(typecode: str, items: Tree = ()) -> Tree:
    """An `array.array` as pickle protocols below 3 spell it. NumPy shares its codes for numbers."""
    return "".join(items) if typecode in "uw" else np.array(items, typecode)


def _from_array_bytes(found: Instance, budget: Budget) -> Tree:
    """An `array.array` as later protocols spell it: its bytes, and the code of their format."""
    _, _, code, data = found.args
    if code >= len(_ARRAY_FORMATS):
        return unread("an array of characters")
    dtype = np.dtype(_ARRAY_FORMATS[code])
    return array_at(Blob.of(data), dtype, [len(data) // dtype.itemsize], budget)


def _from_range(found: Instance, budget: Budget) -> Tree:
    """A `range` as the list that it is in a live object."""
    numbers = range(*found.args)
    if numbers[_LONGEST_RANGE:]:
        return found
    budget.objects.charge(len(numbers))
    return list(numbers)


def _last_list(args: tuple[Tree, ...]) -> Tree:
    """The elements of a deque or a set, which come after any other arguments."""
    held = [arg for arg in args if isinstance(arg, list | np.ndarray)]
    return held[-1] if held else []


def _from_tensordict(found: Instance, budget: Budget) -> Tree:
    """Any of the ways in which tensordict 0.10 to 0.17 pickles a TensorDict or a tensorclass."""
    if found.name == "_rebuild_tensordict_files_consolidated":
        return _consolidated(found.args[0], bytes_of(found.args[1]), budget)
    state = found.args[1] if found.name == "_make_td" else found.attrs
    if "tensordicts" in state:
        return lazy_stack(state["tensordicts"], state["stack_dim"], state.get("_td_dim_name"))
    if "_batch_size" in state:
        columns = members(state.get("_tensordict"))
        if columns and all(map(is_unread, columns.values())):
            return next(iter(columns.values()))
        return tensor_dict(columns, state["_batch_size"], state.get("_td_dim_names"))
    if "batch_size" in state:
        return tensor_dict(found.items, state["batch_size"], state.get("names"))
    if found.name == "NonTensorData":
        return members(state.get("_non_tensordict", state.get("non_tensordict"))).get("data")
    return state.get("_tensordict", found)


def _consolidated(metadata: dict[str, Any], storage: Blob, budget: Budget) -> Tree:
    """A TensorDict whose tensors lie end to end in one storage."""
    columns = {key: entry[0] for key, entry in metadata["non_tensors"].items()}
    values: Any = None
    for key, (dtype, shape, start, stop, *_) in metadata["leaves"].items():
        leaf = array_at(storage.part(start, stop - start), named_dtype(dtype), shape, budget)
        if key.startswith("<NJT_VALUES>"):
            values = leaf
        elif key.startswith("<NJT_OFFSETS>"):
            columns[key.removeprefix("<NJT_OFFSETS>")] = _jagged(values, leaf)
        else:
            columns[key] = leaf
    for key, nested in metadata.items():
        if isinstance(nested, dict) and "cls_metadata" in nested:
            columns[key] = _consolidated(nested, storage, budget)
    described = metadata["cls_metadata"]
    if "stack_dim" in described:
        return lazy_stack(list(columns.values()), described["stack_dim"])
    return tensor_dict(columns, described.get("batch_size", ()), described.get("names"))


def _jagged(values: Dense, offsets: Dense) -> Tree:
    """The column whose cell `i` is `values[offsets[i]:offsets[i + 1]]`, from unchecked offsets."""
    values, offsets = whole(values), whole(offsets)
    if (np.diff(offsets.astype(np.int64), prepend=0, append=len(values)) < 0).any():
        raise ValueError("the offsets of a jagged tensor are out of order")
    return Ragged.from_offsets(values, offsets)


def _nested_tensor(values: np.ndarray, shapes: np.ndarray, *placement: np.ndarray) -> Tree:
    """Tensors of different shapes, end to end in one buffer."""
    *cells, _ = np.split(values, np.cumsum(np.abs(shapes).prod(axis=1)))
    return stack([cell.reshape(shape) for cell, shape in zip(cells, shapes, strict=True)])


def _data_proto(found: Instance, budget: Budget, resolve: Callable[[Any], Tree]) -> Instance:
    """verl 0.9's `DataProto`, whose tensors are a whole `torch.save` file or bytes by name."""
    fields = ("batch", "non_tensor_batch", "meta_info")
    batch, *rest = found.attrs.get("__state__") or [found.attrs.get(name) for name in fields]
    if isinstance(batch, bytes):
        batch = resolve(registry.decode(Blob.of(batch), budget))
    elif isinstance(batch, tuple):
        batch = {name: _verl_tensor(stored, budget) for name, stored in batch[2].items()}
    return Instance("DataProto", attrs=dict(zip(fields, map(members, (batch, *rest)), strict=True)))


def _verl_tensor(stored: Any, budget: Budget) -> Tree:
    if not isinstance(stored[-1], list):
        dtype, shape, data = stored
        return array_at(bytes_of(data), named_dtype(dtype), shape, budget)
    return stack_nested([_verl_tensor(row, budget) for row in stored[-1]])  # A nested tensor.
