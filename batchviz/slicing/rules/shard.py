"""RLlib's `ShardBatchIterator`, which shares a ready-made batch among several Learners."""

from batchviz.slicing.cuts import NO_PIECES, Cuts
from batchviz.slicing.geometry import Geometry, SlicingError
from batchviz.slicing.rule import Recording, Rule
from batchviz.slicing.windows import evenly, getitem

MAX_SHARDS = 100_000


def cut(geometry: Geometry, num_shards: int, by_sequence: bool) -> Cuts:
    """Divide the steps evenly, even where the windows are then read as sequence numbers."""
    if num_shards > MAX_SHARDS:
        raise SlicingError(f"`num_shards` is {num_shards:,}; the limit is {MAX_SHARDS:,}.")
    if not num_shards:
        return Cuts(geometry, NO_PIECES)
    start, stop = evenly(geometry.count, num_shards, longer_first=True)
    return Cuts(geometry, getitem(geometry, start, stop, by_sequence))


RULE = Rule(
    "rllib.shard",
    "RLlib Learner shards",
    cut,
    noun="shard",
    size_param="num_shards",
    setting="num_learners",
    # A batch is sharded before any Learner turns slicing by sequence on.
    defaults={"by_sequence": False},
    recordings=(Recording(),),
)
