"""How RLlib shares a ready-made batch among several Learners.

Mirrors `ShardBatchIterator` in `utils/minibatch_utils.py` of Ray 2.60.0 and 2.61.0.
"""

import numpy as np

from batchviz.slicing.cuts import NO_PIECES, Cuts
from batchviz.slicing.geometry import Geometry, SlicingError
from batchviz.slicing.parameters import Integer, Switch
from batchviz.slicing.recordings import Recording
from batchviz.slicing.rule import Mismatch, Plan, Rule, Script
from batchviz.slicing.rules.rllib.common import (
    RLLIB,
    counts_steps,
    enable_by_sequence,
    unit_mismatch,
)
from batchviz.slicing.windows import evenly, getitem, numbered

# Far more Learners than any cluster has, so a larger number is a slip of the hand.
MAX_SHARDS = 100_000
_ROUNDS_UP = Recording("2.60.0", since=(2, 9), until=(2, 60), quirks={"rounds_up": True})


def cut(geometry: Geometry, num_shards: int, by_sequence: bool, rounds_up: bool = False) -> Cuts:
    """Return even shares of the steps. By sequence, RLlib reads their ends as sequence numbers.

    Args:
        rounds_up: Each share is rounded up, as before Ray 2.61, so the last may get nothing.
    """
    if num_shards > MAX_SHARDS:
        raise SlicingError(f"`num_shards` is {num_shards:,}; the limit is {MAX_SHARDS:,}.")
    if not num_shards:
        return Cuts(geometry, NO_PIECES)
    if rounds_up:
        share = -(-geometry.count // num_shards)
        start = numbered(num_shards) * share
        stop = np.minimum(start + share, geometry.count)
    else:
        start, stop = evenly(geometry.count, num_shards, longer_first=True)
    return Cuts(geometry, getitem(geometry, start, stop, by_sequence))


def explain(plan: Plan) -> Mismatch | None:
    if plan.geometry.layout == "BT" and plan.geometry.sequences:
        return counts_steps(plan, "Give the Learners episodes instead of a ready-made batch.")
    count, shards = plan.geometry.count, plan.size or 1
    share = -(-count // shards)
    if plan.version == _ROUNDS_UP.version and count >= shards and share * (shards - 1) >= count:
        return Mismatch(
            f"Up to Ray 2.60, each Learner's share of the {count:,} steps is rounded up to "
            f"{share:,}, which leaves none for the last.",
            "Ray 2.61 shares them evenly.",
        )
    return unit_mismatch(plan, plan.arguments["by_sequence"])


_CALL = """\
from ray.rllib.utils.minibatch_utils import ShardBatchIterator

iterator = ShardBatchIterator(batch.as_multi_agent(), {num_shards})
slices = (shard["default_policy"] for shard in iterator)
"""


def call(plan: Plan) -> str:
    return enable_by_sequence(plan.arguments["by_sequence"]) + _CALL.format(**plan.arguments)


RULE = Rule(
    "rllib.shard",
    "RLlib Learner shards",
    cut,
    # A batch is sharded before any Learner turns slicing by sequence on.
    parameters=(Integer("num_shards", source="num_shards"), Switch("by_sequence", False)),
    noun="shard",
    setting="num_learners",
    library=RLLIB,
    has_time_axis=True,
    explain=explain,
    recordings=(_ROUNDS_UP, Recording()),
    script=Script(call),
)
