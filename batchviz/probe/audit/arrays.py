"""Turning what a trainer keeps (arrays, tensors, lists of records) into NumPy columns."""

from __future__ import annotations

import collections
import contextlib
import sys
from collections.abc import Collection, Sequence
from numbers import Number
from typing import Any

from ..snapshots import class_names, snapshot, stored_attributes

Array = Any  # A NumPy array. The probe cannot import NumPy, but uses the script's.

# A record with more fields is no transition, and a longer tuple is a list of steps.
MAX_FIELDS = 16
# Enough for `episodes[i][t].state["camera"]`.
_MAX_DEPTH = 4
# Bytes of a tensor that is not a NumPy array's own memory, converted at one time.
_CHUNK_BYTES = 4 * 2**20


def is_array(value: Any) -> bool:
    """Return whether a value is an array or a tensor of NumPy, PyTorch or JAX."""
    return not class_names(type(value)).isdisjoint(("ndarray", "Tensor", "ArrayImpl"))


def is_list(value: Any) -> bool:
    """Return whether a value is a list, a deque or a tuple without field names."""
    return issubclass(type(value), (list, collections.deque)) or type(value) is tuple


def as_array(value: Any, image_sizes: Collection[int] = ()) -> Array:
    """Return numbers as a NumPy array, which may share memory with them.

    Args:
        image_sizes: Last axes that hold one of these many numbers are replaced by their sum. A
            sum tells one image from another, whatever its channel order and scale, in 8 bytes.

    Raises:
        TypeError: The value holds something other than real numbers.
    """
    numpy = sys.modules["numpy"]
    if not is_array(value):
        value = numpy.asarray(value)
    axes = _image_axes(value.shape, image_sizes) if image_sizes else ()
    rows = len(value) if 0 < len(axes) < value.ndim else 0
    if rows > 1 and value.nbytes > _CHUNK_BYTES:
        step = max(1, rows * _CHUNK_BYTES // value.nbytes)
        chunks = (value[start : start + step] for start in range(0, rows, step))
        return numpy.concatenate([_numbers(chunk).sum(axes, float) for chunk in chunks])
    return numpy.asarray(_numbers(value).sum(axes, float)) if axes else _numbers(value)


def _numbers(value: Any) -> Array:
    torch = sys.modules.get("torch")
    if torch and type(value) is torch.Tensor and value.dtype is torch.float32 and value.is_cpu:
        with contextlib.suppress(RuntimeError, TypeError):  # The usual case, and far quicker.
            return value.detach().numpy()
    array = value if type(value) is sys.modules["numpy"].ndarray else snapshot(value, copy=False)
    if not is_array(array) or array.dtype.kind not in "biuf":
        raise TypeError("not an array of real numbers")
    return array


def _image_axes(shape: Sequence[int], image_sizes: Collection[int]) -> tuple[int, ...]:
    """Return the last axes of a shape that together hold one image; none if there are no such."""
    size = 1
    for axis in reversed(range(len(shape))):
        size *= shape[axis]
        if size in image_sizes:
            return tuple(range(axis, len(shape)))
    return ()


def fields_of(record: Any) -> dict[Any, Any]:
    """Return the parts of a dict, named tuple or object by name, running none of its code."""
    if isinstance(record, dict):
        return dict(dict.items(record))
    if isinstance(record, tuple):
        return dict(zip(getattr(record, "_fields", range(len(record))), record))
    return stored_attributes(record)


def columns_of(
    items: Sequence[Any], image_sizes: Collection[int] = (), depth: int = 0
) -> dict[str, Array]:
    """Return a list of steps as new arrays, by the path of each inside a step.

    A list of numbers or arrays gives one array, whose path is "". A list of tuples, dicts or
    objects gives one for each field, such as ".state" or "[2]". Episodes of different lengths are
    joined end to end. None stands for zeros, and a part that makes no array is left out.
    """
    first = next((item for item in items if item is not None), None)
    if first is None or depth > _MAX_DEPTH or isinstance(first, (str, bytes)):
        return {}
    if is_array(first) or isinstance(first, Number) or _is_numpy_scalar(first):
        return _stacked(items, first, image_sizes)
    if is_list(first):
        lists = [item for item in items if is_list(item)]
        if len(set(map(len, lists))) > 1 or len(first) > MAX_FIELDS or _is_vector(first):
            return _joined(lists, image_sizes, depth)
        records = [dict(enumerate(item)) if is_list(item) else {} for item in items]
    elif 0 < len(fields_of(first)) <= MAX_FIELDS:
        records = [fields_of(item) for item in items]
    else:
        return {}
    columns = {}
    for key in next(filter(None, records), ()):
        cells = [record.get(key) for record in records]
        for path, column in columns_of(cells, image_sizes, depth + 1).items():
            columns[step_to(key) + path] = column
    return columns


def step_to(key: Any) -> str:
    """Return how a path goes on to a part: ".state" or "[2]"."""
    return f".{key}" if isinstance(key, str) else f"[{key}]"


def _is_numpy_scalar(value: Any) -> bool:
    return "generic" in class_names(type(value))


def _is_vector(items: Sequence[Any]) -> bool:
    """Return whether a short list holds things of one kind, unlike the fields of a transition."""
    kinds = {(type(item), getattr(item, "shape", None)) for item in items}
    return type(items) is not tuple and len(kinds) == 1


def _joined(lists: list[Any], image_sizes: Collection[int], depth: int) -> dict[str, Array]:
    """Return the columns of a list of lists: (lists, length) if all are as long, or end to end."""
    columns = columns_of([item for each in lists for item in each], image_sizes, depth + 1)
    if len(set(map(len, lists))) > 1:
        return columns
    shape = (len(lists), len(lists[0]))
    return {
        path: column.reshape(shape + column.shape[1:])
        for path, column in columns.items()
        if len(column) == shape[0] * shape[1]
    }


def _stacked(items: Sequence[Any], first: Any, image_sizes: Collection[int]) -> dict[str, Array]:
    """Return numbers or arrays as one array under the path "", or nothing if they make none."""
    numpy = sys.modules["numpy"]
    try:
        if all(isinstance(item, Number) or _is_numpy_scalar(item) for item in items):
            return {"": _numbers(numpy.array(items))}
        blank = numpy.zeros_like(as_array(first, image_sizes))
        cells = [blank if item is None else as_array(item, image_sizes) for item in items]
        if {cell.size for cell in cells} == {blank.size}:
            return {"": numpy.array([cell.reshape(blank.shape) for cell in cells])}
        return {"": numpy.concatenate(cells)}
    except (TypeError, ValueError):
        return {}
