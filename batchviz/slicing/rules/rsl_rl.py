"""The minibatches of rsl_rl, for a feed-forward policy and for a recurrent one.

Mirrors `RolloutStorage.mini_batch_generator` and `recurrent_mini_batch_generator` in
`storage/rollout_storage.py` of rsl_rl 5.5.1 and 6.1.0.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from batchviz.slicing.cuts import Failure
from batchviz.slicing.gathering.building import in_order, in_shuffle, rollout_of
from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.geometry import Geometry, Ints
from batchviz.slicing.parameters import DRAW, ENVS, Integer, SingleRowOk
from batchviz.slicing.recordings import Recording
from batchviz.slicing.rule import Mismatch, Plan, Rule
from batchviz.slicing.windows import numbered

RSL_RL = "rsl_rl"
_ROUNDS_DOWN = Recording("5.5.1", (1, 0), (5, 5, 1), {"rounds_down": True}, RSL_RL)
_RECORDINGS = (_ROUNDS_DOWN, Recording("6.1.0", (5, 5, 2), (6, 1), package=RSL_RL))
_PARAMETERS = (
    Integer("num_mini_batches", source="num_shards"),
    Integer("num_epochs", 1),
    ENVS,
    # PPO normalises the whole rollout's advantages, unless `normalize_advantage_per_mini_batch`.
    SingleRowOk(True),
)


def cut_rows(
    geometry: Geometry,
    num_mini_batches: int,
    num_epochs: int,
    envs: int | None,
    draw: Ints | None,
    rounds_down: bool = False,
) -> Gathered:
    """Return shares of one permutation of the rows in time order, the same in every epoch."""
    geometry, rollout = rollout_of(geometry, envs)
    edges = _shares(geometry.extent, "rows", num_mini_batches, rounds_down)
    return in_shuffle(geometry, edges, draw, rollout.interleave_in_time, num_epochs)


def cut_envs(
    geometry: Geometry,
    num_mini_batches: int,
    num_epochs: int,
    envs: int | None,
    rounds_down: bool = False,
) -> Gathered:
    """Return shares of whole envs, split after each episode and padded to the rollout's steps."""
    geometry, rollout = rollout_of(geometry, envs)
    edges = _shares(rollout.envs, "envs", num_mini_batches, rounds_down) * rollout.steps
    cuts = in_order(geometry, edges, rollout.interleave_by_env, num_epochs)
    starts = rollout.sequence_starts[rollout.sequence_starts < edges[-1]]
    epoch, index = np.divmod(numbered(num_epochs * len(starts)), max(len(starts), 1))
    return replace(cuts, breaks=epoch * edges[-1] + starts[index], pad_to=rollout.steps)


def _shares(total: int, unit: str, parts: int, rounds_down: bool) -> Ints:
    """Return the edges between the minibatches' shares of some rows or envs.

    Up to 5.5.1 each share is rounded down. Later the edges are, so that nothing is left over.
    """
    if rounds_down:
        if not parts:
            raise Failure("ZeroDivisionError", f"0 minibatches cannot share the {unit}")
        return numbered(parts + 1) * (total // parts)
    if not 1 <= parts <= total:
        reason = f"there must be from 1 to as many minibatches as {unit} ({total:,}), not {parts:,}"
        raise Failure("ValueError", reason)
    return numbered(parts + 1) * total // parts


def explain(unit: str, plan: Plan) -> Mismatch | None:
    """Return how an old release's rounding leaves rows or envs over, if it does."""
    geometry, rollout = rollout_of(plan.geometry, plan.arguments["envs"])
    total = rollout.envs if unit == "envs" else geometry.extent
    parts = plan.size
    if plan.version != _ROUNDS_DOWN.version or not parts or not total % parts:
        return None
    why = (
        f"Up to 5.5.1, rsl_rl gives each minibatch {total:,} // {parts:,} = {total // parts:,} of "
        f"the {total:,} {unit}"
    )
    if parts > total:
        return Mismatch(f"{why}, and raises nothing. The losses are then NaN.", "")
    return Mismatch(f"{why}, and leaves out the last {total % parts:,} in every update.", "")


MINIBATCHES = Rule(
    "rsl_rl.minibatches",
    "rsl_rl",
    cut_rows,
    parameters=(*_PARAMETERS, DRAW),
    noun="minibatch",
    setting="num_mini_batches",
    reads_seq_lens=False,
    library=RSL_RL,
    explain=partial(explain, "rows"),
    every_draw=lambda plan: ["Every epoch has the same minibatches."],
    recordings=_RECORDINGS,
)
RECURRENT = replace(
    MINIBATCHES,
    name="rsl_rl.recurrent",
    title="rsl_rl, recurrent",
    cut=cut_envs,
    parameters=_PARAMETERS,
    explain=partial(explain, "envs"),
)
