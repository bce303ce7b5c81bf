"""The minibatches of skrl.

Mirrors `Memory.sample_all` in `memories/torch/base.py` of skrl 2.1.1, which is that of 1.4.3 and
2.0.0 too, and `RandomMemory.sample`, which feed-forward PPO calls from 2.1.0 on.
"""

from dataclasses import replace

from batchviz.slicing.gathering.building import even_edges, in_order, in_shuffle, rollout_of
from batchviz.slicing.gathering.gathered import Gathered, SequenceView
from batchviz.slicing.geometry import Geometry, Ints
from batchviz.slicing.parameters import DRAW, ENVS, Integer, SingleRowOk
from batchviz.slicing.rule import Mismatch, Plan, Rule
from batchviz.slicing.windows import numbered

MINI_BATCHES = Integer("mini_batches", source="num_shards")
# The agents normalise the advantages of the whole rollout.
SINGLE_ROW_OK = SingleRowOk(True)


def cut_all(
    geometry: Geometry,
    mini_batches: int,
    sequence_length: int,
    envs: int | None,
) -> Gathered:
    """Return equal windows in time order; for sequences, near-equal parts, env by env.

    The parts take no notice of `sequence_length`: it is the model that later views each of them
    as sequences.
    """
    geometry, rollout = rollout_of(geometry, envs)
    total, parts = geometry.extent, max(mini_batches, 1)
    if sequence_length <= 1:
        return in_order(
            geometry, numbered(parts + 1) * (total // parts), rollout.interleave_in_time
        )
    cuts = in_order(geometry, even_edges(total, parts), rollout.interleave_by_env)
    return replace(cuts, view=SequenceView(sequence_length, rollout.steps))


def cut_shuffled(
    geometry: Geometry, mini_batches: int, envs: int | None, draw: Ints | None
) -> Gathered:
    """Return one epoch's near-equal parts of a permutation of the rows in time order."""
    geometry, rollout = rollout_of(geometry, envs)
    edges = even_edges(geometry.extent, max(mini_batches, 1))
    return in_shuffle(geometry, edges, draw, rollout.interleave_in_time)


def explain(plan: Plan) -> Mismatch | None:
    """Return why there are empty minibatches, or rows that are left over, if there are."""
    total, parts = plan.cuts.geometry.extent, plan.size or 1
    if parts > total:
        return Mismatch(f"There are more minibatches ({parts:,}) than rows ({total:,}).", "")
    if plan.count.sum() < total:
        why = f"skrl gives each minibatch {total:,} // {parts:,} = {total // parts:,} rows"
        return Mismatch(f"{why}, and leaves out the last {total % parts:,} in time order.", "")
    return None


MINIBATCHES = Rule(
    "skrl.minibatches",
    "skrl, in order",
    cut_all,
    parameters=(MINI_BATCHES, Integer("sequence_length", 1), ENVS, SINGLE_ROW_OK),
    noun="minibatch",
    setting="mini_batches",
    reads_seq_lens=False,
    library="skrl",
    explain=explain,
)
SHUFFLED = Rule(
    "skrl.shuffled",
    "skrl PPO, from 2.1",
    cut_shuffled,
    parameters=(MINI_BATCHES, ENVS, SINGLE_ROW_OK, DRAW),
    noun="minibatch",
    setting="mini_batches",
    reads_seq_lens=False,
    library="skrl",
    explain=explain,
)
