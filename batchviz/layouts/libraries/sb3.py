"""Stable-Baselines3 and sb3-contrib: replay and rollout buffers, and their minibatches.

Mirrors version 2.9 of both: `ReplayBuffer.add`, `RolloutBuffer.add` and `swap_and_flatten` in
`common/buffers.py`, `RecurrentRolloutBuffer.reset`, and the fields of the `...BufferSamples`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from batchviz.layouts.context import LayoutContext
from batchviz.layouts.frames import flat, grid
from batchviz.layouts.frames.evidence import first
from batchviz.layouts.leaves import is_array
from batchviz.layouts.libraries.conventions import FLAGS_ON_LAST_STEP, IN_TIME
from batchviz.layouts.libraries.frame_stack import with_stacked_bounds
from batchviz.layouts.libraries.ring import stated_ring
from batchviz.layouts.spaces import with_spaces
from batchviz.model import Batch, Claims, Column, Instance, Role, Trait, Tree
from batchviz.model.schema import Basis, Decision, Order
from batchviz.model.tree import attributes, class_name

_ROLLOUT = "observations actions old_values old_log_prob advantages returns"
# A pickled NamedTuple keeps its class's name but not its fields'.
_MINIBATCHES = {
    "RolloutBufferSamples": _ROLLOUT,
    "MaskableRolloutBufferSamples": _ROLLOUT + " action_masks",
    "RecurrentRolloutBufferSamples": _ROLLOUT + " lstm_states episode_starts mask",
    "ReplayBufferSamples": "observations actions next_observations dones rewards discounts",
}
_STATES = ("hidden_states_pi", "cell_states_pi", "hidden_states_vf", "cell_states_vf")
_OWN: dict[str, Role | None] = dict.fromkeys((*_STATES, "lstm_states"), Role.STATE_IN)
_SCRATCH = ("seq_start_indices", "seq_end_indices", "ep_start", "ep_length")


def read(tree: Tree, context: LayoutContext) -> list[Batch] | None:
    """The buffer's used slots, env by env and oldest first."""
    fields = _with_counters(attributes(tree))
    if {"buffer_size", "pos", "full", "n_envs", "observations"} <= fields.keys():
        return [_buffer(fields, class_name(tree) or "buffer", context)]
    names = _MINIBATCHES.get(class_name(tree).replace("Dict", ""))
    if names and isinstance(tree, Instance):
        return [
            _minibatch(tree.items or dict(zip(names.split(), tree.args, strict=False)), context)
        ]
    return None


def _with_counters(fields: Mapping[Any, Tree]) -> Mapping[Any, Tree]:
    """The fields, and a full buffer's counters if its arrays were saved alone after an update.

    By then `get` has flattened all of them but `rewards` and `episode_starts`.
    """
    match [getattr(fields.get(key), "shape", ()) for key in ("episode_starts", "values")]:
        case [(steps, envs), (rows, 1)] if envs > 1 and rows == steps * envs:
            return {"buffer_size": steps, "n_envs": envs, "pos": steps, "full": True, **fields}
    return fields


def _buffer(fields: Mapping[Any, Tree], name: str, context: LayoutContext) -> Batch:
    """A `ReplayBuffer` or `RolloutBuffer`: a ring of (time, envs), filled up to `pos`."""
    size, position = int(fields["buffer_size"]), int(fields["pos"])
    table = {
        key: np.moveaxis(tree, 2, 1) if key in _STATES and np.ndim(tree) == 4 else tree
        for key, tree in fields.items()
        if (is_array(tree) or key.endswith("observations")) and not _is_scratch(key)
    }
    leading_shape = (size, int(fields["n_envs"]))
    is_rollout = "episode_starts" in table
    used = size if fields["full"] else position
    ring = stated_ring(context, size, used, position, "`pos` and `full` say so")
    finished = is_rollout and fields["full"]
    settings = (
        {"gamma": fields.get("gamma"), "lambda_": fields.get("gae_lambda")} if finished else {}
    )
    claims = Claims(settings=settings)
    if is_rollout:
        is_recurrent = not table.keys().isdisjoint(_STATES)
        claims = replace(claims, usual_rule="sb3.recurrent" if is_recurrent else "sb3.rollout")
    batch = grid(context.columns(table, _OWN), claims, 0, ring.runs, leading_shape)
    others = {key: tree for key, tree in fields.items() if key not in table}
    context.leave_out({k: v for k, v in others.items() if not _is_scratch(k)}, [batch])
    traits = batch.traits | Trait.AS_DECLARED
    if is_rollout and not finished:
        traits |= Trait.PARTIAL
    if not is_rollout:
        # `OffPolicyAlgorithm._sample_action` scales them. CleanRL, in the same buffer, does not.
        traits |= Trait.SCALED_ACTIONS
    batch = replace(batch, layout=f"SB3 {name}", traits=traits)
    batch = with_spaces(batch, fields.get("observation_space"), fields.get("action_space"))
    flags = {} if is_rollout else FLAGS_ON_LAST_STEP
    return with_stacked_bounds(batch).decided(ring.decisions | IN_TIME | flags)


def _is_scratch(key: str) -> bool:
    """Whether an attribute is the buffer's own bookkeeping."""
    return key.startswith("_") or key in _SCRATCH


def _minibatch(table: Mapping[Any, Tree], context: LayoutContext) -> Batch:
    """One of the `...BufferSamples`. A recurrent one's mask gives the lengths of its sequences."""
    columns = context.columns(table, _OWN)
    mask, state = first(columns, Role.MASK), first(columns, Role.STATE_IN)
    # A state is (layers, sequences, units).
    sequences = state.shape[1] if state and len(state.shape) == 3 else 0
    if mask and sequences and mask.row_count % sequences == 0:
        lengths = (mask.scalars != 0).reshape(sequences, -1).sum(axis=1)
        columns.append(Column(("seq_lens",), lengths, Role.SEQ_LENS))
    batch = flat(columns, Claims())
    batch = replace(batch, layout="SB3 minibatch", traits=Trait.PARTIAL | Trait.REPLAY)
    if batch.sequences:
        return batch
    shuffled = Decision(Order.SHUFFLED, Basis.LIBRARY, "SB3 draws a minibatch's rows at random")
    return replace(batch, segment_starts=np.arange(batch.steps)).decided({"order": shuffled})
