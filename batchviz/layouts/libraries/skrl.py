"""skrl's memories: (time, envs, size) tensors, whose floats are NaN until they are written.

It follows `skrl.memories.torch.Memory` of skrl 2.1.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from batchviz.layouts.context import LayoutContext
from batchviz.layouts.frames import grid
from batchviz.layouts.leaves import is_array
from batchviz.layouts.libraries.conventions import FLAGS_ON_LAST_STEP, IN_TIME
from batchviz.layouts.libraries.ring import Ring, stated_ring
from batchviz.model import Batch, Claims, Dense, Trait, Tree
from batchviz.model.arrays import blocks, whole
from batchviz.model.schema import Basis
from batchviz.model.tree import attributes, members

Tensors = Mapping[Any, Tree]
# An on-policy agent writes these only once the memory is full.
_WRITTEN_LAST = ("returns", "advantages")


def read(tree: Tree, context: LayoutContext) -> list[Batch] | None:
    """The used slots of the memory itself, or of a part-filled one from `memory.save()`."""
    fields = attributes(tree)
    if {"tensors", "memory_size", "memory_index", "filled"} <= fields.keys():
        capacity, cursor = int(fields["memory_size"]), int(fields["memory_index"])
        size = capacity if fields["filled"] else cursor
        ring = stated_ring(context, capacity, size, cursor, "`memory_index` and `filled` say so")
        if fields.get("env_index"):
            context.unread.append("the newest slot, which only some of the envs have written")
        return [_memory(members(fields["tensors"]), ring, cursor != 0, context)]
    if not isinstance(tree, dict) or not _is_saved_memory(tree):
        return None
    capacity = len(tree["rewards"])
    size = _written_slots(tree)
    if not 0 < size < capacity:  # Nothing sets it apart from anyone's dict of tensors.
        return None
    reason = "every float in the later slots is NaN, as skrl allocates them"
    ring = stated_ring(context, capacity, size, size, reason, Basis.DATA)
    return [_memory(tree, ring, True, context)]


def _is_saved_memory(tensors: Tensors) -> bool:
    """Whether a dict has skrl's names, and only tensors of shape (time, envs, size)."""
    if not {"rewards", "terminated"} <= tensors.keys():
        return False
    if not all(is_array(tensor) and len(tensor.shape) > 2 for tensor in tensors.values()):
        return False
    is_aligned = len({tensor.shape[:2] for tensor in tensors.values()}) == 1
    return (
        is_aligned and isinstance(tensors["rewards"], np.ndarray) and _is_float(tensors["rewards"])
    )


def _written_slots(tensors: Tensors) -> int:
    """How many slots there are up to the last one in which any float is not NaN."""
    if not np.isnan(tensors["rewards"][-1:]).all():
        return len(tensors["rewards"])
    return max(_up_to_last_number(tensor) for tensor in tensors.values() if _is_float(tensor))


def _up_to_last_number(tensor: Dense) -> int:
    count = 0
    for start, values in blocks(tensor):
        written = np.flatnonzero(~np.isnan(values).all(axis=tuple(range(1, values.ndim))))
        if len(written):
            count = start + int(written[-1]) + 1
    return count


def _is_float(tensor: Tree) -> bool:
    return is_array(tensor) and tensor.dtype.kind == "f"


def _memory(tensors: Tensors, ring: Ring, is_mid_rollout: bool, context: LayoutContext) -> Batch:
    """The batch. In the middle of a rollout, returns and advantages are unset or the last one's."""
    unfinished = [name for name in _WRITTEN_LAST if is_mid_rollout and name in tensors]
    unset = [name for name in unfinished if np.isnan(whole(tensors[name])).all()]
    table = {name: tensor for name, tensor in tensors.items() if name not in unset}
    # A recurrent agent keeps its states in tensors such as `rnn_policy_0`, and never shuffles.
    is_recurrent = any(str(name).startswith("rnn_") for name in tensors)
    claims = Claims(usual_rule="skrl.minibatches" if is_recurrent else "skrl.shuffled")
    batch = grid(context.columns(table, dict.fromkeys(unfinished)), claims, 0, ring.runs)
    traits = batch.traits | (Trait.PARTIAL if unfinished else Trait.NONE)
    batch = replace(batch, layout="skrl memory", traits=traits)
    return batch.decided(ring.decisions | IN_TIME | FLAGS_ON_LAST_STEP)
