"""The minibatches of Stable-Baselines3 and of sb3-contrib's RecurrentPPO.

Mirrors `RolloutBuffer.get` in `common/buffers.py` of Stable-Baselines3 2.9.2, and
`RecurrentRolloutBuffer.get` and `create_sequencers` in `common/recurrent/buffers.py` of
sb3-contrib 2.9.2. Both count the rows env by env.
"""

import numpy as np

from batchviz.slicing.cuts import Failure
from batchviz.slicing.gathering.building import in_shuffle, rollout_of, window_edges
from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.gathering.row_lists import Passes
from batchviz.slicing.geometry import Geometry, Ints, SlicingError
from batchviz.slicing.parameters import DRAW, ENVS, Integer, SingleRowOk
from batchviz.slicing.rule import Plan, Rule
from batchviz.slicing.rules.sb3_padding import padding_by_draw

BATCH_SIZE = Integer("batch_size", source="size")
# The padding of every draw is worked out for up to this many rows, in about 0.1 s.
MOST_ROWS_FOR_ALL_DRAWS = 2**18
# Of a larger rollout, only so many draws are tried. Its many minibatches even the padding out.
DRAWS_TRIED = 8


def cut_rollout(
    geometry: Geometry,
    batch_size: int | None,
    envs: int | None,
    draw: Ints | None,
) -> Gathered:
    """Return one epoch's windows over a permutation of the rows, the short last one included."""
    geometry, rollout = rollout_of(geometry, envs)
    total = geometry.extent
    if batch_size == 0 and total:
        raise Failure(None, f"a minibatch of 0 uses up none of the {total:,} rows")
    edges = window_edges(total, batch_size or total or 1)
    return in_shuffle(geometry, edges, draw, rollout.interleave_by_env)


def cut_recurrent(
    geometry: Geometry,
    batch_size: int | None,
    envs: int | None,
    draw: int | None,
) -> Gathered:
    """Return one epoch's windows over the rows in order, from row `draw` and wrapping round.

    A window splits into sequences after each episode and each env, and pads them to its longest.
    """
    geometry, rollout = rollout_of(geometry, envs)
    total = geometry.extent
    if not total:
        raise Failure("ValueError", "the rollout has no rows to start from")
    if batch_size == 0:
        raise Failure("IndexError", "a minibatch of 0 has no first row to start a sequence")
    if draw is not None and draw >= total:
        raise SlicingError(f"`draw` must be one of the {total:,} rows from 0.")
    first = total // 3 if draw is None else draw
    starts = rollout.sequence_starts
    wrap = np.searchsorted(starts, first)
    return Gathered(
        geometry,
        Passes(total, total, first=first, interleave=rollout.interleave_by_env),
        window_edges(total, batch_size or total),
        breaks=np.concatenate((starts[wrap:], starts[:wrap] + total)) - first,
        pad_to="longest",
        is_example=draw is None,
    )


def padding_range(plan: Plan) -> list[str]:
    """Return the sentence on the least and the most padding that any draw gives."""
    geometry, rollout = rollout_of(plan.geometry, plan.arguments["envs"])
    total = geometry.extent
    if total <= MOST_ROWS_FOR_ALL_DRAWS:
        padding = padding_by_draw(rollout.sequence_starts, total, plan.size or total)
        scope = ""
    else:
        draws = np.random.RandomState(0).randint(total, size=DRAWS_TRIED, dtype=np.int64)
        tried = (cut_recurrent(geometry, plan.size, rollout.envs, draw) for draw in draws)
        padding = np.array([cuts.padding.sum() for cuts in tried])
        scope = f", in {DRAWS_TRIED} draws that were tried"
    least, most = int(padding.min()), int(padding.max())
    if not most:
        return [f"No sequence needs padding{scope}."]
    amount = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    return [f"Padding adds {amount} rows to an epoch's {total:,} real ones{scope}."]


ROLLOUT = Rule(
    "sb3.rollout",
    "Stable-Baselines3",
    cut_rollout,
    parameters=(BATCH_SIZE, ENVS, SingleRowOk(True), DRAW),
    noun="minibatch",
    setting="batch_size",
    reads_seq_lens=False,
    size_optional=True,
    library="Stable-Baselines3",
)
RECURRENT = Rule(
    "sb3.recurrent",
    "RecurrentPPO",
    cut_recurrent,
    parameters=(BATCH_SIZE, ENVS, SingleRowOk(False), Integer("draw")),
    noun="minibatch",
    setting="batch_size",
    reads_seq_lens=False,
    size_optional=True,
    library="sb3-contrib",
    every_draw=padding_range,
)
