"""The minibatches of RLlib's new API stack, which wrap round to the batch's start.

Mirrors `MiniBatchCyclicIterator` in `utils/minibatch_utils.py` of Ray 2.9.3, 2.60.0 and 2.61.0.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from batchviz.slicing.cuts import Cuts, Failure
from batchviz.slicing.geometry import Geometry, SlicingError, running_total
from batchviz.slicing.parameters import SIZE, Integer, Switch
from batchviz.slicing.recordings import NEWEST_RAY, Recording, release_of
from batchviz.slicing.rule import Mismatch, Plan, Rule, Script
from batchviz.slicing.rules.rllib.common import (
    RLLIB,
    SGD_MINIBATCH_SIZE,
    enable_by_sequence,
    unit_mismatch,
)
from batchviz.slicing.slices import Runs
from batchviz.slicing.windows import getitem, numbered

# Each pass is one turn of a Python loop. Trainers make a few dozen at most.
MAX_PASSES = 10_000

# Back-to-back windows: the first one's minibatch, start and stop, and how many there are.
Stretch = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class WrappedCuts(Cuts):
    """Minibatches joined from pieces. One without steps has no columns at all."""

    def runs(self, index: int, length: int) -> Runs | None:
        return super().runs(index, length) if self.count[index] else None

    def state_runs(self, index: int) -> Runs | None:
        return super().state_runs(index) if self.count[index] else None

    def seq_lens(self, index: int) -> list[int] | None:
        return super().seq_lens(index) or None


def cut(
    geometry: Geometry,
    size: int,
    num_epochs: int,
    by_sequence: bool | None,
    env_runners: bool,
    counts_wraps: bool = False,
    scales_size: bool | None = True,
) -> Cuts:
    """Return the minibatches of a cursor that goes round the batch `num_epochs` times.

    The cursor counts units: steps, or sequences. A minibatch takes a quota of them, and one that
    reaches the batch's end takes the rest of its quota from the start.

    Args:
        env_runners: Whether the algorithm samples with the new env runners.
        counts_wraps: As before Ray 2.61, the loop ends once the cursor has wrapped round
            `num_epochs` times, not after a number of minibatches that was worked out beforehand.
        scales_size: Whether `size` counts steps even where the cursor counts sequences. None
            leaves that to `env_runners`, as from Ray 2.10 to 2.40.
    """
    by_sequence = _is_by_sequence(geometry, by_sequence)
    is_scaled = env_runners if scales_size is None else scales_size
    units, quota = _units_and_quota(geometry, size, by_sequence, is_scaled)
    if not quota:
        raise _no_quota(geometry, size, by_sequence, is_endless=counts_wraps)
    minibatches = math.ceil(num_epochs * units / quota)
    passes = minibatches * quota // units
    if passes > MAX_PASSES:
        raise SlicingError(f"That goes {passes:,} times round; the limit is {MAX_PASSES:,}.")

    @cache
    def rest(cursor: int) -> int:
        if by_sequence:
            return min(units, geometry.count) - cursor
        return int(getitem(geometry, np.array([cursor]), np.array([0])).steps[0])

    if counts_wraps:
        walk = _walk(units, quota, math.inf, num_epochs, rest)
    else:
        walk = _walk(units, quota, minibatches, math.inf, rest)
    stretches: list[Stretch] = []
    try:
        for stretch in walk:
            stretches.append(stretch)
    except Failure as failure:
        failure.done = _join(geometry, stretches, quota, by_sequence)
        raise
    return _join(geometry, stretches, quota, by_sequence)


def _units_and_quota(
    geometry: Geometry, size: int, by_sequence: bool, is_scaled: bool
) -> tuple[int, int]:
    """Return the steps, or the sequences, in the batch and in one minibatch."""
    count, sequences = geometry.count, geometry.sequences
    if not count:
        raise Failure("ValueError", "the batch has no steps")
    if not by_sequence:
        return count, size
    if not sequences:
        raise Failure("AssertionError", "slicing by sequence needs `seq_lens`, and there are none")
    if not is_scaled:
        return sequences, size
    return sequences, int(sequences * (size / count))  # In RLlib's order, to round as it does.


def _no_quota(geometry: Geometry, size: int, by_sequence: bool, *, is_endless: bool) -> Failure:
    """Return the failure of minibatches that take nothing: an error, or empty ones for ever."""
    count = geometry.count
    if by_sequence:
        error = "ValueError"
        reason = (
            f"a minibatch of {size:,} steps rounds down to 0 sequences, "
            f"as the average one has {count / geometry.sequences:,.1f} steps"
        )
    else:
        error, reason = "ZeroDivisionError", f"{count:,} steps cannot go in minibatches of 0"
    if is_endless:
        return Failure(None, f"{reason}. Every minibatch is then empty")
    return Failure(error, reason)


def _walk(
    units: int, quota: int, minibatches: float, passes: float, rest: Callable[[int], int]
) -> Iterator[Stretch]:
    """Yield the windows, one turn of the loop for each pass over the batch.

    It stops after so many `minibatches`, or after the minibatch that ends so many `passes`.
    `rest` gives the units that RLlib counts from a cursor to the end of the batch.
    """
    index = cursor = 0
    yield 0, 0, 0, 0  # No windows, so that there is a stretch even if there is no pass.
    while passes > 0:
        unwrapped = int(min(max((units - 1 - cursor) // quota, 0), minibatches - index))
        yield index, cursor, cursor + quota, unwrapped
        index, cursor = index + unwrapped, cursor + unwrapped * quota
        if index == minibatches:
            return
        needed, wraps = quota, []
        while cursor + needed >= units:
            if rest(cursor) <= 0:
                reason = f"minibatch {index:,} wraps round, but finds nothing at the batch's end"
                raise Failure("AssertionError", reason)
            wraps.append((index, cursor, 0, 1))
            needed, cursor = needed - rest(cursor), 0
        yield from wraps
        yield index, 0, needed, int(needed > 0)
        index, cursor, passes = index + 1, needed, passes - len(wraps)


def _join(geometry: Geometry, stretches: list[Stretch], quota: int, by_sequence: bool) -> Cuts:
    """Return the minibatches that the stretches make, with one piece for each window."""
    index, start, stop, windows = np.array(stretches, dtype=np.int64).T
    edges = running_total(windows)
    nth = numbered(int(edges[-1])) - edges[:-1].repeat(windows)
    start, stop = (end.repeat(windows) + nth * quota for end in (start, stop))
    pieces = getitem(geometry, start, stop, by_sequence)
    kept = pieces.steps > 0  # `concat_samples` leaves out a piece whose `len()` is 0.
    pieces = replace(
        pieces, slice=index.repeat(windows) + nth, stop=np.where(kept, pieces.stop, pieces.start)
    )
    if pieces.sequences:
        first_seq, stop_seq = pieces.sequences
        pieces = replace(pieces, stop_seq=np.where(kept, stop_seq, first_seq))
    return WrappedCuts(geometry, pieces)


def _is_by_sequence(geometry: Geometry, given: bool | None) -> bool:
    """Return whether to count sequences. Unless told, a Learner does if there are `seq_lens`."""
    return geometry.sequences > 0 if given is None else given


def explain(plan: Plan) -> Mismatch | None:
    return unit_mismatch(plan, _is_by_sequence(plan.geometry, plan.arguments["by_sequence"]))


_CALL = """\
from ray.rllib.utils.minibatch_utils import MiniBatchCyclicIterator

iterator = MiniBatchCyclicIterator(
    batch.as_multi_agent(),
    minibatch_size={size},
    {keywords},
)
slices = (minibatch["default_policy"] for minibatch in iterator)
"""


def call(plan: Plan) -> str:
    by_sequence = _is_by_sequence(plan.geometry, plan.arguments["by_sequence"])
    return enable_by_sequence(by_sequence) + _CALL.format(size=plan.size, keywords=_keywords(plan))


def _keywords(plan: Plan) -> str:
    """Return the iterator's other arguments, as the plan's release of Ray names them."""
    release = release_of(plan.given_version or NEWEST_RAY)[:2]
    epochs, env_runners = plan.arguments["num_epochs"], plan.arguments["env_runners"]
    if release <= (2, 9):
        keywords = [f"num_iters={epochs}"]
    elif release <= (2, 37):
        keywords = [f"num_iters={epochs}", f"uses_new_env_runners={env_runners}"]
    else:
        keywords = [f"num_epochs={epochs}", "shuffle_batch_per_epoch=False"]
    if (2, 37) < release <= (2, 40):
        keywords.append(f"_uses_new_env_runners={env_runners}")
    return ",\n    ".join(keywords)


RULE = Rule(
    "rllib.cyclic",
    "RLlib Learner minibatches",
    cut,
    parameters=(SIZE, Integer("num_epochs", 1), Switch("by_sequence"), Switch("env_runners", True)),
    noun="minibatch",
    setting="minibatch_size",
    former_setting=SGD_MINIBATCH_SIZE,
    library=RLLIB,
    repeats="the last minibatch wraps round to the start to fill up",
    has_time_axis=True,
    explain=explain,
    recordings=(
        Recording("2.9.3", (2, 9), (2, 9), {"counts_wraps": True, "scales_size": False}),
        Recording("2.35.0", (2, 10), (2, 40), {"counts_wraps": True, "scales_size": None}),
        Recording("2.60.0", (2, 41), (2, 60), {"counts_wraps": True}),
        Recording(),
    ),
    script=Script(call),
)
