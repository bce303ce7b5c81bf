"""slime's data for training, with the micro-batches that it was cut into.

Mirrors `save_debug_train_data` (format 2) and `build_dp_schedule` in slime 624b824.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from batchviz.layouts.libraries.tokens.storage import as_list
from batchviz.model import Tree
from batchviz.model.tree import members
from batchviz.probe.minibatches import BY_SEQUENCE

SCHEDULE = ("global_batch_sizes", "num_microbatches", "micro_batch_indices")
"""What one rank's data holds beside its columns."""
_OWN_NAMES = ("loss_masks", "total_lengths", "raw_reward", "partition", "rollout_position")
_NO_ROW = -1


def is_training_data(table: Mapping[Any, Tree]) -> bool:
    """Whether a table is what slime trains on. Anybody may store `response_lengths` alone."""
    return "response_lengths" in table and not table.keys().isdisjoint(_OWN_NAMES)


def raw_rewards(table: Mapping[Any, Tree], beside: Mapping[Any, Tree]) -> list[Tree] | None:
    """Each sample's reward, from `raw_reward`, which has the whole rollout's in their order."""
    raw = as_list(beside.get("raw_reward"))
    positions = _positions(table) or list(range(len(raw)))
    if raw and all(isinstance(each, int) and 0 <= each < len(raw) for each in positions):
        return [raw[position] for position in positions]
    return None


def recorded_cut(table: Mapping[Any, Tree], beside: Mapping[Any, Tree]) -> dict[str, Any] | None:
    """The micro-batches of every rank, or of the only one, as the setting `minibatches`."""
    shards = [members(shard) for shard in as_list(beside.get("dp_shards"))] or [dict(beside)]
    row_at = {position: row for row, position in enumerate(_positions(table))}
    found = []
    for number, shard in enumerate(shards):
        rows = [row_at.get(position, _NO_ROW) for position in as_list(shard.get("partition"))]
        counts = as_list(shard.get("num_microbatches"))
        for index, own in enumerate(as_list(shard.get("micro_batch_indices"))):
            picked = [rows[each] if each in range(len(rows)) else _NO_ROW for each in as_list(own)]
            found.append((_step_of(index, counts), shard.get("data_parallel_rank", number), picked))
    if not found:
        return None
    found.sort(key=lambda each: each[0])
    return {
        "rows": [row for _, _, picked in found for row in picked],
        "sizes": [len(picked) for _, _, picked in found],
        "minibatch": [step for step, _, _ in found],
        "rank": [rank for _, rank, _ in found],
        "numbering": BY_SEQUENCE,
    }


def _positions(table: Mapping[Any, Tree]) -> list[Tree]:
    """Where in the rollout each of the table's samples is."""
    return as_list(table.get("rollout_position", table.get("partition")))


def _step_of(index: int, counts: Sequence[int]) -> int:
    """The optimizer step of a rank's micro-batch, given how many each step has."""
    for step, count in enumerate(counts):
        if index < count:
            return step
        index -= count
    return max(len(counts) - 1, 0)
