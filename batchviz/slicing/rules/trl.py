"""The micro-batches that TRL's `GRPOTrainer` makes of one process's generation batch.

Mirrors `shuffle_sequence_dict` and `split_tensor_dict` in `trainer/utils.py` of TRL 1.21.0. Between
the two, the trainer sorts each optimizer step's responses by length. That moves none into another
step and changes no size, and is left out here; a capture holds the cut as it really was.
"""

from dataclasses import replace

from batchviz.slicing.cuts import Failure
from batchviz.slicing.gathering.building import in_order, in_shuffle
from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.geometry import Geometry, Ints, SlicingError
from batchviz.slicing.parameters import DRAW, Integer, Switch
from batchviz.slicing.recordings import Recording
from batchviz.slicing.rule import Mismatch, Plan, Rule
from batchviz.slicing.windows import numbered

TRL = "TRL"


def cut(
    geometry: Geometry,
    steps_per_generation: int,
    gradient_accumulation_steps: int,
    shuffle: bool,
    draw: Ints | None,
) -> Gathered:
    """Return equal pieces of the shuffled responses. What is left over is in none."""
    geometry = geometry.with_sequences_as_rows()
    count = geometry.extent
    if not steps_per_generation:
        raise Failure("ZeroDivisionError", "0 micro-batches cannot share the responses")
    edges = numbered(steps_per_generation + 1) * (count // steps_per_generation)
    if draw is not None:
        if sorted(draw.tolist()) != list(range(count)):
            raise SlicingError(f"`draw` must be a permutation of the {count:,} responses.")
        cuts = Gathered.of_rows(geometry, [draw[: edges[-1]]])
        cuts = replace(cuts, edges=edges)
    else:
        cuts = in_shuffle(geometry, edges, None) if shuffle else in_order(geometry, edges)
    steps = numbered(steps_per_generation) // max(gradient_accumulation_steps, 1)
    return replace(cuts, levels={"minibatch": steps})


def explain(plan: Plan) -> Mismatch | None:
    """Return how rounding down leaves responses over, if it does."""
    count, pieces = plan.cuts.geometry.extent, plan.size
    if not pieces or not count % pieces:
        return None
    return Mismatch(
        f"TRL gives each micro-batch {count:,} // {pieces:,} = {count // pieces:,} responses, and "
        "raises nothing.",
        "Mask responses out, and do not remove them from the generation batch.",
    )


RULE = Rule(
    "trl.generation",
    "TRL",
    cut,
    parameters=(
        Integer("steps_per_generation", source="num_shards"),
        Integer("gradient_accumulation_steps", 1),
        Switch("shuffle", True),
        DRAW,
    ),
    noun="micro-batch",
    setting="steps_per_generation",
    library=TRL,
    has_time_axis=True,
    explain=explain,
    recordings=(Recording("1.21.0", (1, 0), (1, 21), package=TRL),),
)
