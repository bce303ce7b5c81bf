"""TorchRL's replay buffers and their storages: live, pickled, as `state_dict()` or from `dumps`.

All of these keep the steps under `_storage`. The other fields are those of TorchRL 0.15.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from batchviz.layouts.context import LayoutContext
from batchviz.layouts.leaves import children, columns_of, is_array
from batchviz.layouts.libraries import torchrl
from batchviz.layouts.libraries.ring import stated_ring
from batchviz.model import Batch, Claims, LazyArray, Tree, UnreadableError, stack_nested
from batchviz.model.tree import attributes, class_name, is_unread

Fields = Mapping[Any, Tree]
_SAID_BY_BUFFER = "the storage's length and the writer's cursor say so"


def read(tree: Tree, context: LayoutContext) -> list[Batch] | None:
    """The used slots, oldest first."""
    fields = attributes(tree)
    is_buffer = "_writer" in fields
    storage = attributes(fields.get("_storage")) if is_buffer else fields
    writer = attributes(fields.get("_writer"))
    stored, length = storage.get("_storage"), _counter(storage, "len")
    if isinstance(stored, list) and (is_buffer or "max_size" in storage):
        batches = _from_list(stored, _cursor(storage, writer), context)
    elif "_storage" in storage and length is not None:
        batches = _from_tensors(storage, length, writer, context)
    else:
        return None
    if not batches:
        return None
    slicing = _slice_sampler(fields, storage)
    return [
        replace(batch, layout="TorchRL replay buffer", claims=_with_settings(batch.claims, slicing))
        for batch in batches
    ]


def _slice_sampler(fields: Fields, storage: Fields) -> dict[str, Any]:
    """The slicing settings of a buffer that has a `SliceSampler` and a batch size; else none."""
    sampler, size = attributes(fields.get("_sampler")), _counter(fields, "batch_size")
    if class_name(fields.get("_sampler")) != "SliceSampler" or size is None:
        return {}
    names = ("num_slices", "slice_len", "strict_length", "pad_output")
    params = {name: sampler[name] for name in names if isinstance(sampler.get(name), int)}
    if isinstance(storage.get("ndim"), int):
        params["ndim"] = storage["ndim"]
    if sampler.get("traj_key") is not None:
        params["traj_key"] = str(sampler.get("traj_key"))
    return {"rule": "torchrl.slices", "size": size, "params": params}


def _with_settings(claims: Claims, settings: dict[str, Any]) -> Claims:
    return replace(claims, settings={**claims.settings, **settings})


def _counter(fields: Fields, name: str) -> int | None:
    """A counter, under the name that it has in a `state_dict()`, a pickle or a live object."""
    for key in (f"_{name}", f"{name}__context", f"_{name}_value"):
        value = fields.get(key)
        if isinstance(value, int | np.integer | np.ndarray) and np.ndim(value) == 0:
            return int(value)
    return None


def _cursor(storage: Fields, writer: Fields) -> int | None:
    """The slot that is written next. A storage on its own knows the one that was written last."""
    if (cursor := _counter(writer, "cursor")) is not None:
        return cursor
    last = _counter(storage, "last_cursor_index")
    return None if last is None else last + 1


def _from_list(items: list[Tree], cursor: int | None, context: LayoutContext) -> list[Batch] | None:
    """A `ListStorage`, whose items may be TensorDicts of one step, or anything else."""
    ring = stated_ring(context, len(items), len(items), cursor, _SAID_BY_BUFFER)
    first = _nested(items[0]) if items else {}
    if isinstance(first, dict) and torchrl.holds_steps(first):
        items = list(map(_nested, items))
        if math.prod(torchrl.batch_shape(first)) == 1:
            return torchrl.read_steps(stack_nested(items), (len(items),), 0, context, ring)
    return context.batches(items[ring.oldest : ring.size] + items[: ring.oldest])


def _from_tensors(
    storage: Fields, length: int, writer: Fields, context: LayoutContext
) -> list[Batch]:
    """A `TensorStorage`, which is allocated whole and filled along its first axis."""
    stored = storage["_storage"]
    if is_unread(stored):
        raise UnreadableError(f"The buffer's storage is {stored.name}.")
    table = {"data": stored} if is_array(stored) else _nested(stored) or {}
    shape = torchrl.batch_shape(stored if class_name(stored) else table)
    ndim = storage.get("ndim")
    if not shape:  # A plain dict of tensors, or nothing yet.
        columns = columns_of(table)
        shape = columns[0].shape[: ndim or 1] if columns else (0,)
    ndim = ndim or _storage_axes(shape, length, _counter(writer, "write_count"))
    size = math.ceil(length / max(math.prod(shape[1:ndim]), 1))
    ring = stated_ring(context, shape[0], size, _cursor(storage, writer), _SAID_BY_BUFFER)
    if ndim == len(shape):
        return torchrl.read_steps(table, shape, 0, context, ring)
    # Each slot holds a whole trajectory, so the ring does not run along time.
    used = _first_rows(table, ring.size)
    time_axis = torchrl.time_axis_of(stored, shape)
    batches = torchrl.read_steps(used, (ring.size, *shape[1:]), time_axis, context)
    return [batch.decided({"size": ring.decisions["size"]}) for batch in batches]


def _storage_axes(shape: tuple[int, ...], length: int, writes: int | None) -> int:
    """How many of the batch axes the storage's length counts, where its `ndim` was not saved.

    The writer counts along the first axis alone, so the two counts together tell. Without a writer,
    it is the fewest axes that have room for the length.
    """
    choices = range(1, len(shape) + 1)
    if writes is not None:
        for ndim in choices:
            if min(writes, shape[0]) * math.prod(shape[1:ndim]) == length:
                return ndim
    return next((ndim for ndim in choices if length <= math.prod(shape[:ndim])), len(shape))


def _nested(tree: Tree) -> Tree:
    """A TensorDict as nested dicts. Its `state_dict()` spells `next/reward` as `next.reward`."""
    if not children(tree):
        return tree
    nest: dict[str, Tree] = {}
    for key, child in children(tree).items():
        *outer, name = str(key).split(".")
        level = nest
        for part in outer:
            level = level.setdefault(part, {})
        if name not in ("__batch_size", "__device"):  # Older releases put these among the columns.
            level[name] = _nested(child)
    return nest


def _first_rows(tree: Tree, count: int) -> Tree:
    """Nested dicts with each column cut to its first rows. A column on disk stays there."""
    if isinstance(tree, dict):
        return {key: _first_rows(child, count) for key, child in tree.items()}
    if isinstance(tree, LazyArray):
        return _FirstRows(tree, count)
    is_column = isinstance(tree, list) or (isinstance(tree, np.ndarray) and tree.ndim > 0)
    return tree[:count] if is_column else tree


class _FirstRows(LazyArray):
    """The first rows of an array on disk."""

    def __init__(self, array: LazyArray, count: int) -> None:
        self._array = array
        self.shape = (min(count, len(array)), *array.shape[1:])
        self.dtype = array.dtype

    def read(self, *window: slice) -> np.ndarray:
        rows = window[0] if window else slice(None)
        return self._array.read(slice(*rows.indices(len(self))), *window[1:])
