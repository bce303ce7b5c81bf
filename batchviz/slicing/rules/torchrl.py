"""One sample of TorchRL's `SliceSampler`, from a buffer that has not yet wrapped round.

Mirrors `SliceSampler.__init__`, `_adjusted_batch_size` and `_sample_slices` in
`data/replay_buffers/samplers` of TorchRL 0.15.0. What it calls a slice is a sequence here.
"""

import math

import numpy as np

from batchviz.slicing.cuts import Failure
from batchviz.slicing.gathering.building import rollout_of
from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.gathering.row_lists import Listed, check_listed, listed_range
from batchviz.slicing.geometry import Geometry, Ints, SlicingError, running_total
from batchviz.slicing.parameters import DRAW, ENVS, Integer, Switch, Text
from batchviz.slicing.rollout import Rollout
from batchviz.slicing.rule import Mismatch, Plan, Rule

# How much likelier one step may be than another before that is worth a sentence.
NOTABLE_BIAS = 2
# A length to start from, which most trajectories have room for.
USUAL_SLICE_LEN = 8


def cut(
    geometry: Geometry,
    batch_size: int,
    num_slices: int | None,
    slice_len: int | None,
    strict_length: bool,
    pad_output: bool,
    traj_key: str | None,
    ndim: int,
    envs: int | None,
    draw: Ints | None,
) -> Gathered:
    """Return one minibatch of sequences, each from a trajectory that is picked with replacement.

    Args:
        draw: The first row of each sequence.
    """
    if pad_output and strict_length:
        raise Failure(
            "ValueError",
            "`pad_output` needs `strict_length` to be off",
            fix="Turn one of them off.",
        )
    sequences, length = _shape(batch_size, num_slices, slice_len)
    geometry, rollout = rollout_of(geometry, envs)
    start, stop = _trajectories(rollout, ndim, traj_key)
    is_short = stop - start < (length if strict_length else 1)
    if is_short.all():
        longest = (stop - start).max(initial=0)
        reason = f"no trajectory has {length:,} steps for a slice; the longest has {longest:,}"
        fix = f"Draw sequences of at most {longest:,}, or turn `strict_length` off."
        raise Failure("RuntimeError", reason, fix=fix)
    first = _example(start, stop, ~is_short, sequences, length) if draw is None else draw
    if len(first) != sequences or first.max(initial=0) >= geometry.extent:
        raise SlicingError(f"`draw` must be the first rows of {sequences:,} sequences.")
    lengths = np.minimum(stop[np.searchsorted(stop, first, "right")] - first, length)
    edges = running_total(lengths)
    rows = listed_range(0, int(edges[-1])) + (first - edges[:-1]).repeat(lengths)
    short = np.flatnonzero(is_short)
    return Gathered(
        geometry,
        Listed(rows, geometry.extent),
        np.array([0, len(rows)]),
        breaks=edges[:-1],
        pad_to=length if pad_output else None,
        is_example=draw is None,
        is_complete=False,
        unreachable=np.column_stack((start[short], stop[short])),
    )


def _shape(batch_size: int, num_slices: int | None, slice_len: int | None) -> tuple[int, int]:
    """Return how many sequences a sample has, and how long each is meant to be."""
    if (num_slices is None) == (slice_len is None):
        raise Failure(
            "TypeError",
            "exactly one of `num_slices` and `slice_len` must be given",
            fix="Give one of them, as in `--param slice_len=8`.",
        )
    name, given = ("slice_len", slice_len) if num_slices is None else ("num_slices", num_slices)
    if not given:
        raise Failure("ZeroDivisionError", f"`{name}` is 0")
    other, rest = divmod(batch_size, given)
    if rest:
        reason = f"`{name}` ({given:,}) does not divide the batch size ({batch_size:,})"
        raise Failure("RuntimeError", reason)
    return (other, given) if num_slices is None else (given, other)


def _trajectories(rollout: Rollout, ndim: int, traj_key: str | None) -> tuple[Ints, Ints]:
    """Return the first row of each trajectory, and the row after its last.

    In flat storage without ids, nothing but a done flag parts one env's rows from the next one's.
    """
    total = rollout.steps * rollout.envs
    if (ndim > 1 or traj_key) and not rollout.is_interleaved:
        start = rollout.sequence_starts
    else:
        start = np.append(0, rollout.ends[rollout.ends < total - 1] + 1)
    return start, np.append(start, total)[1:]


def _example(start: Ints, stop: Ints, is_usable: np.ndarray, sequences: int, length: int) -> Ints:
    """Return the first rows of one sample: any usable trajectory, and any start that fits."""
    random = np.random.default_rng(0)
    check_listed(sequences)
    usable = np.flatnonzero(is_usable)
    picked = usable[random.integers(len(usable), size=sequences)]
    room = np.maximum(stop[picked] - start[picked] - length, 0)
    return start[picked] + random.integers(room + 1)


def _lengths(plan: Plan) -> tuple[Ints, int]:
    """Return the lengths of a plan's trajectories, and the length that a sequence is to have."""
    given = plan.arguments
    rollout = rollout_of(plan.geometry, given["envs"])[1]
    start, stop = _trajectories(rollout, given["ndim"], given["traj_key"])
    return stop - start, _shape(given["batch_size"], given["num_slices"], given["slice_len"])[1]


def explain(plan: Plan) -> Mismatch | None:
    """Return why some trajectories can never be drawn, if some cannot."""
    lengths, length = _lengths(plan)
    short = np.count_nonzero(lengths < length)
    if not short or not plan.arguments["strict_length"]:
        return None
    return Mismatch(
        f"`strict_length` leaves out the trajectories of under {length:,} steps: {short:,} of "
        f"{len(lengths):,}.",
        f"Draw sequences of at most {lengths.min():,}, or turn `strict_length` off.",
    )


def every_draw(plan: Plan) -> list[str]:
    """Return sentences on samples that shrink, steps that are favoured, and envs that are mixed."""
    given, said = plan.arguments, []
    lengths, length = _lengths(plan)
    if given["strict_length"]:
        lengths = lengths[lengths >= length]
    shortest, longest = int(lengths.min()), int(lengths.max())
    if shortest < length:
        sequences = given["batch_size"] // length
        least, most = sequences * shortest, sequences * min(longest, length)
        rest = "the rest is padding" if given["pad_output"] else "short trajectories come whole"
        said.append(f"A sample has {least:,} to {most:,} real steps: {rest}.")
    # A trajectory's share of the samples is spread over its steps.
    bias = min(shortest, length) / shortest * longest / max(min(longest, length), 1)
    if bias >= NOTABLE_BIAS:
        said.append(
            f"Trajectories are picked alike, so a step of the shortest ({shortest:,}) is drawn "
            f"{bias:,.1f} times as often as one of the longest ({longest:,})."
        )
    rollout = rollout_of(plan.geometry, given["envs"])[1]
    if len(_trajectories(rollout, given["ndim"], given["traj_key"])[0]) < len(
        rollout.sequence_starts
    ):
        said.append("A sequence can run from one env into another, as nothing marks the change.")
    return said


RULE = Rule(
    "torchrl.slices",
    "TorchRL SliceSampler",
    cut,
    parameters=(
        Integer("batch_size", source="size"),
        Integer("num_slices"),
        Integer("slice_len"),
        Switch("strict_length", True),
        Switch("pad_output", False),
        Text("traj_key"),
        Integer("ndim", 1),
        ENVS,
        DRAW,
    ),
    noun="sample",
    setting="batch_size",
    reads_seq_lens=False,
    library="TorchRL",
    feeds_loss=False,
    usual_params=lambda size: {"slice_len": math.gcd(size, USUAL_SLICE_LEN)},
    explain=explain,
    every_draw=every_draw,
)
