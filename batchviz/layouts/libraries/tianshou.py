"""Tianshou's replay buffers, plain or vectorised, as HDF5 or pickled, and their samples.

Mirrors Tianshou 2.1: `ReplayBuffer._update_state_pre_add` for one ring, `ReplayBufferManager.add`
for several, and `DiscreteQLearningPolicy.forward` for the action mask.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from batchviz.layouts.context import LayoutContext
from batchviz.layouts.frames import flat
from batchviz.layouts.leaves import is_array
from batchviz.layouts.libraries.conventions import FLAGS_ON_LAST_STEP, IN_TIME
from batchviz.layouts.libraries.ring import Ring, stated_ring
from batchviz.model import Batch, Claims, Role, RowMap, Trait, Tree, UnreadableError
from batchviz.model.arrays import whole
from batchviz.model.rowmap import starts_of
from batchviz.model.tree import attributes, class_name, members

Fields = Mapping[Any, Tree]
_RULE = "tianshou.split"
_CLAIMS = Claims(usual_rule=_RULE)


def read(tree: Tree, context: LayoutContext) -> list[Batch] | None:
    """The used slots of each ring, oldest first; or a `Batch`."""
    fields = _fields(tree)
    if {"_meta", "maxsize"} <= fields.keys():
        return [_buffer(fields, context)]
    if class_name(tree) == "Batch" and (own := _roles(fields)):
        batch = flat(context.columns(fields, own), _CLAIMS)
        return [replace(batch, layout="Tianshou Batch").decided(FLAGS_ON_LAST_STEP)]
    if class_name(tree) == "Batch" and {"act", "rew"} <= fields.keys():
        # Anyone may have filled it, so it is read as any dict is. Only its rule is known.
        batches = context.batches(dict(fields)) or []
        return [replace(b, claims=replace(b.claims, usual_rule=_RULE)) for b in batches] or None
    return None


def _fields(tree: Tree) -> Fields:
    return {**attributes(tree), **members(tree)}


def _roles(table: Fields) -> dict[str, Role | None]:
    """The role of `obs.mask`, which is where Tianshou's policies look for the legal actions."""
    mask: Tree = _fields(table.get("obs")).get("mask")
    if "act" not in table or not is_array(mask) or len(mask.shape) > 2:
        return {}
    # The next observation must have the same parts as the observation, to be compared with it.
    return {"obs/mask": Role.ACTION_MASK, "obs_next/mask": None}


def _buffer(fields: Fields, context: LayoutContext) -> Batch:
    table = members(fields["_meta"]) or attributes(fields["_meta"])
    columns = context.columns(table, _roles(table))
    rings = _rings(fields, context)
    runs = [(first + start, length) for first, ring in rings for start, length in ring.runs]
    starts, lengths = np.array(runs, np.int64).T
    used = RowMap.of_runs(starts, lengths)
    if used.count > max((column.row_count for column in columns), default=0):
        raise UnreadableError("The buffer claims more steps than any of its columns has.")
    sizes = np.array([ring.size for _, ring in rings])
    segments = starts_of(sizes)[sizes > 0]
    batch = replace(
        flat(columns, _CLAIMS, used),
        layout="Tianshou buffer",
        segment_starts=segments,
        traits=Trait.PARALLEL if len(segments) > 1 else Trait.NONE,
    )
    _, fullest = rings[int(sizes.argmax())]
    return batch.decided(fullest.decisions | IN_TIME | FLAGS_ON_LAST_STEP)


def _rings(fields: Fields, context: LayoutContext) -> list[tuple[int, Ring]]:
    """Each env's ring, with the slot at which it begins."""
    capacity = int(fields["maxsize"])
    if "_offset" not in fields:
        cursor = int(fields.get("_insertion_idx", fields.get("_index", 0)))
        return [
            (0, stated_ring(context, capacity, int(fields["_size"]), cursor, "`_size` says so"))
        ]
    offsets, sizes, newest = (
        whole(fields[name]).astype(np.int64).tolist()
        for name in ("_offset", "_lengths", "last_index")
    )
    reason = "`_lengths` and `last_index` say so, of the fullest env"
    return [
        (first, stated_ring(context, end - first, size, last + 1 - first, reason))
        for first, end, size, last in zip(
            offsets, [*offsets[1:], capacity], sizes, newest, strict=True
        )
    ]
