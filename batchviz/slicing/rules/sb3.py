"""The minibatches of Stable-Baselines3 and of sb3-contrib's RecurrentPPO.

Mirrors `RolloutBuffer.get` in `common/buffers.py` of Stable-Baselines3 2.9.2, and
`RecurrentRolloutBuffer.get` and `create_sequencers` in `common/recurrent/buffers.py` of
sb3-contrib 2.9.2. Both count the rows env by env.
"""

import numpy as np

from batchviz.slicing.cuts import Failure
from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.gathering.passes import in_shuffle, rollout_of, window_edges
from batchviz.slicing.gathering.row_lists import Passes
from batchviz.slicing.geometry import Geometry, Ints, SlicingError
from batchviz.slicing.parameters import DRAW, ENVS, Integer, Switch
from batchviz.slicing.rule import Plan, Rule

BATCH_SIZE = Integer("batch_size", source="size")
# The padding of every draw is worked out for up to this many rows, in about 0.1 s.
MOST_ROWS_FOR_ALL_DRAWS = 2**18
# Of a larger rollout, only so many draws are tried. Its many minibatches even the padding out.
DRAWS_TRIED = 8


def cut_rollout(
    geometry: Geometry,
    batch_size: int | None,
    envs: int | None,
    single_row_ok: bool,
    draw: Ints | None,
) -> Gathered:
    """Return one epoch's windows over a permutation of the rows, the short last one included.

    Args:
        single_row_ok: The algorithm does not normalise a lone advantage, as PPO does not.
    """
    geometry, rollout = rollout_of(geometry, envs)
    total = geometry.extent
    if batch_size == 0 and total:
        raise Failure(None, f"a minibatch of 0 uses up none of the {total:,} rows")
    edges = window_edges(total, batch_size or total or 1)
    return in_shuffle(geometry, edges, draw, rollout.lanes_by_env)


def cut_recurrent(
    geometry: Geometry,
    batch_size: int | None,
    envs: int | None,
    single_row_ok: bool,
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
        Passes(total, total, first=first, lanes=rollout.lanes_by_env),
        window_edges(total, batch_size or total),
        breaks=np.concatenate((starts[wrap:], starts[:wrap] + total)) - first,
        pad_to="longest",
        is_example=draw is None,
    )


def padding_by_draw(starts: Ints, total: int, size: int) -> Ints:
    """Return the rows of padding in one epoch of `cut_recurrent`, for each of the `total` draws.

    The full windows of draw d start at d, d + size and so on. So the padding of the window at
    every row is worked out once, and then added up in strides of `size`.

    Args:
        starts: The index at which each sequence of the rollout starts.
    """
    size = min(size, total)
    full, rest = divmod(total, size)
    padding = np.resize(_window_padding(starts, total, size), (2 * full + 3, size))
    before = np.cumsum(padding, axis=0).ravel() - padding.ravel()
    by_draw = before[full * size :][:total] - before[:total]
    if rest:
        by_draw += np.roll(_window_padding(starts, total, rest), rest)
    return by_draw


def _window_padding(starts: Ints, total: int, size: int) -> Ints:
    """Return the padding of the window of `size` rows that starts at each row, wrapping round."""
    edges = np.concatenate((starts, starts + total, [2 * total]))
    start = np.arange(total)
    stop = start + size
    first, last = (np.searchsorted(edges, row, "right") - 1 for row in (start, stop - 1))
    head = np.minimum(edges[first + 1], stop) - start
    tail = stop - np.maximum(edges[last], start)
    longest = np.maximum(np.maximum(head, tail), _largest(np.diff(edges), first + 1, last))
    return (last - first + 1) * longest - size


def _largest(values: Ints, start: Ints, stop: Ints) -> Ints:
    """Return the largest of `values[start:stop]` for each range, or 0 for an empty one.

    In each turn, `values[i]` is the largest of `span` values from i on. Two such spans, one from
    each end, cover any range that is up to twice as long.
    """
    largest, span = np.zeros_like(start), 1
    while (fits := stop - start >= span).any():
        largest[fits] = np.maximum(values[start[fits]], values[stop[fits] - span])
        values, span = np.maximum(values[:-span], values[span:]), 2 * span
    return largest


def padding_range(plan: Plan) -> list[str]:
    """Return the sentence on the least and the most padding that any draw gives."""
    geometry, rollout = rollout_of(plan.geometry, plan.arguments["envs"])
    total = geometry.extent
    if total <= MOST_ROWS_FOR_ALL_DRAWS:
        padding = padding_by_draw(rollout.sequence_starts, total, plan.size or total)
        scope = ""
    else:
        draws = np.random.RandomState(0).randint(total, size=DRAWS_TRIED, dtype=np.int64)
        tried = (cut_recurrent(geometry, **plan.arguments | {"draw": draw}) for draw in draws)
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
    parameters=(BATCH_SIZE, ENVS, Switch("single_row_ok", True), DRAW),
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
    parameters=(BATCH_SIZE, ENVS, Switch("single_row_ok", False), Integer("draw")),
    noun="minibatch",
    setting="batch_size",
    reads_seq_lens=False,
    size_optional=True,
    library="sb3-contrib",
    every_draw=padding_range,
)
