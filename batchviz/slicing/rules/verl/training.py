"""verl's way from a batch to micro-batches: filler, balancing, ranks, minibatches, and the cut.

Mirrors `_balance_batch` in the trainer, `DataProto.chunk`, `make_iterator`, and
`prepare_micro_batches` in `workers/engine/utils.py`, of verl 0.7.1 and 0.10.0.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from batchviz.slicing.cuts import Failure
from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.geometry import Geometry, SlicingError
from batchviz.slicing.parameters import Integer, Switch
from batchviz.slicing.recordings import Recording
from batchviz.slicing.rule import Mismatch, Plan, Rule
from batchviz.slicing.rules.verl.balancing import balanced, micro_batches, workloads

VERL = "verl"
# 0.10.0 fills up with rows of 127 prompt tokens and an EOS, none of which is in the loss.
_FILLER_TOKENS = 128
# Many times the largest batches in use. Balancing more would take minutes.
_MOST_RESPONSES = 200_000
_RECORDINGS = (
    Recording("0.7.1", (0, 7), (0, 7), {"is_old": True}, VERL),
    Recording("0.10.0", (0, 10), (0, 10), package=VERL),
)
_PARAMETERS = (
    Integer("ranks", 1, source="num_shards"),
    # `ppo_mini_batch_size` times `rollout.n`. By default the batch is one minibatch.
    Integer("mini_batch_size"),
    Switch("balance_batch", True),
)

Share = Sequence[int]
"""The responses that one rank has of one minibatch."""
Cutter = Callable[[list[list[int]]], list[list[Share]]]
"""From the lengths in each rank's share to each rank's micro-batches, as indices into its share."""


def cut_static(
    geometry: Geometry,
    micro_batch_size: int,
    ranks: int,
    mini_batch_size: int | None,
    balance_batch: bool,
    is_old: bool = False,
) -> Gathered:
    """Return micro-batches of so many responses each."""

    def cutter(shares: list[list[int]]) -> list[list[Share]]:
        size = len(shares[0])
        return [_equal_runs(range(size), micro_batch_size, "micro-batches")] * len(shares)

    return _cut(geometry, cutter, ranks, mini_batch_size, balance_batch, is_old)


def cut_dynamic(
    geometry: Geometry,
    max_token_len: int,
    ranks: int,
    mini_batch_size: int | None,
    balance_batch: bool,
    sync: bool,
    divided_by: int | None,
    is_old: bool = False,
) -> Gathered:
    """Return as few micro-batches as hold each rank's tokens under a cap.

    Args:
        sync: Whether the ranks agree on one number, as they do if given a `dp_group`.
        divided_by: What that number must be a multiple of.
    """
    # 0.7.1 trains on padded tensors, and holds the cap against their width.
    longest = max(geometry.longest, (geometry.max_seq_len or 0) if is_old else 0)
    if longest > max_token_len or not max_token_len:
        reason = f"a response takes {longest:,} tokens, and the cap is {max_token_len:,}"
        missing = geometry.sequences % math.lcm(max(ranks, 1), mini_batch_size or 1)
        if missing and balance_batch and not is_old and longest < _FILLER_TOKENS:
            reason += f". The filler that verl adds takes {_FILLER_TOKENS} a row"
        raise Failure("AssertionError", reason)

    def cutter(shares: list[list[int]]) -> list[list[Share]]:
        teams = [shares] if sync else [[share] for share in shares]
        cuts = (_under_cap(team, max_token_len, divided_by or 1, is_old) for team in teams)
        return [own for team in cuts for own in team]

    return _cut(geometry, cutter, ranks, mini_batch_size, balance_batch, is_old)


def _under_cap(shares: list[list[int]], cap: int, step: int, is_old: bool) -> list[list[Share]]:
    """Return equally many micro-batches for each share. 0.7.1 keeps its first try, fit or not."""
    count = max(min(len(share), math.ceil(sum(share) / cap)) for share in shares)
    count = math.ceil(max(count, 1) / step) * step
    while count <= len(shares[0]):
        cuts: list[list[Share]] = []
        for share in shares:
            parts = micro_batches(share, count)
            if not is_old and any(sum(share[index] for index in part) > cap for part in parts):
                break
            cuts.append(list(parts))
        else:
            return cuts
        count += step
    reason = f"a rank's {len(shares[0]):,} responses cannot fill {count:,} micro-batches"
    raise Failure("AssertionError" if is_old else "ValueError", reason)


def _cut(
    geometry: Geometry,
    cutter: Cutter,
    ranks: int,
    mini_batch_size: int | None,
    balance_batch: bool,
    is_old: bool,
) -> Gathered:
    """Return the micro-batches that `cutter` makes of each minibatch, rank by rank."""
    geometry = _as_responses(geometry, ranks)
    if not geometry.extent:
        raise Failure("AssertionError", "the batch has no responses")
    if balance_batch and not is_old:
        geometry = _with_filler(geometry, math.lcm(ranks, mini_batch_size or 1))
    lengths = _lengths(geometry)
    by_rank = _by_rank(lengths, ranks, balance_batch, is_old)
    share_size = (mini_batch_size or len(lengths)) // ranks
    if (mini_batch_size or 0) % ranks:
        reason = f"{ranks:,} ranks cannot share a minibatch of {mini_batch_size:,} responses"
        raise Failure("AssertionError", reason)
    by_minibatch = zip(
        *(_equal_runs(own, share_size, "minibatches") for own in by_rank), strict=True
    )
    slices, minibatch_of, rank_of = [], [], []
    for minibatch, shares in enumerate(by_minibatch):
        cuts = cutter([[lengths[row] for row in share] for share in shares])
        for rank, (share, parts) in enumerate(zip(shares, cuts, strict=True)):
            slices += [[share[index] for index in part] for part in parts]
            minibatch_of += [minibatch] * len(parts)
            rank_of += [rank] * len(parts)
    return Gathered.of_rows(geometry, slices, minibatch=minibatch_of, rank=rank_of)


def _as_responses(geometry: Geometry, ranks: int) -> Geometry:
    """Return the batch with a row for each sequence. With no sequences, each row is a response."""
    geometry = geometry.with_sequences_as_rows()
    if not 0 < ranks <= _MOST_RESPONSES or geometry.extent > _MOST_RESPONSES:
        raise SlicingError(f"verl's rules plan for 1 to {_MOST_RESPONSES:,} ranks and responses.")
    return geometry


def _lengths(geometry: Geometry) -> list[int]:
    """Return the tokens in each row."""
    return np.diff(geometry.steps_before(np.arange(geometry.extent + 1))).tolist()


def _with_filler(geometry: Geometry, multiple: int) -> Geometry:
    """Return the batch with the rows that `upsample_batch_to_divisible_size` appends."""
    missing = -geometry.extent % multiple
    if missing > _MOST_RESPONSES:
        raise SlicingError(f"These sizes would need {missing:,} rows of filler.")
    if not missing or not geometry.sequences:
        return geometry
    rows = {column: length + missing for column, length in geometry.rows.items()}
    return geometry.replace(seq_lens=_lengths(geometry) + [_FILLER_TOKENS] * missing, rows=rows)


def _by_rank(lengths: list[int], ranks: int, balance_batch: bool, is_old: bool) -> list[Share]:
    """Return each rank's responses, in the order in which it gets them."""
    if len(lengths) % ranks:
        raise Failure("AssertionError", f"{ranks:,} ranks cannot share {len(lengths):,} responses")
    if not balance_batch:
        return _equal_runs(range(len(lengths)), len(lengths) // ranks, "shares")
    work = workloads(lengths)
    shares = balanced(work, ranks, equal_size=True)
    if not is_old:
        return list(shares)
    ordered = (sorted(share, key=lambda row: (work[row], row)) for share in shares)
    return [share[::2] + share[1::2][::-1] for share in ordered]  # The lightest at both ends.


def _equal_runs(rows: Share, size: int, noun: str) -> list[Share]:
    if not size or len(rows) % size:
        reason = f"a rank's {len(rows):,} responses do not divide into {noun} of {size:,}"
        raise Failure("AssertionError", reason)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def cut_chunks(geometry: Geometry, ranks: int, pad: bool, is_old: bool = False) -> Gathered:
    """Return an equal run of responses for each rank.

    Args:
        pad: Whether `pad_dataproto_to_divisor` first appends copies of the first responses.
    """
    geometry = _as_responses(geometry, ranks)
    if not (count := geometry.extent):
        raise Failure("AssertionError", "the batch has no responses")
    rows = [row % count for row in range(count + (-count % ranks if pad else 0))]
    if len(rows) % ranks:
        raise Failure("AssertionError", f"{ranks:,} ranks cannot share {count:,} responses")
    shares = _equal_runs(rows, len(rows) // ranks, "shares")
    return Gathered.of_rows(geometry, shares, rank=range(ranks))


def _explain(plan: Plan) -> Mismatch | None:
    if plan.arguments.get("sync", True):
        return None
    why = "With no `dp_group`, each rank takes as many micro-batches as its own tokens need."
    return Mismatch(why, "Pass the `dp_group` to `rearrange_micro_batches`.")


STATIC = Rule(
    "verl.static",
    "verl, so many responses",
    cut_static,
    parameters=(Integer("micro_batch_size", source="size"), *_PARAMETERS),
    noun="micro-batch",
    setting="ppo_micro_batch_size_per_gpu",
    library=VERL,
    has_time_axis=True,
    cuts_first_axis=True,
    smallest_size=lambda plan: 1,
    recordings=_RECORDINGS,
)
DYNAMIC = replace(
    STATIC,
    name="verl.dynamic",
    title="verl, under a cap on tokens",
    cut=cut_dynamic,
    cuts_first_axis=False,
    parameters=(
        Integer("max_token_len", source="size"),
        *_PARAMETERS,
        Switch("sync", True),
        Integer("divided_by"),
    ),
    setting="ppo_max_token_len_per_gpu",
    explain=_explain,
    smallest_size=lambda plan: max(plan.geometry.longest, _FILLER_TOKENS),
)
CHUNK = replace(
    STATIC,
    name="verl.chunk",
    title="verl, a share for each worker",
    cut=cut_chunks,
    parameters=(Integer("ranks", source="num_shards"), Switch("pad", False)),
    noun="chunk",
    setting="ranks",
    repeats="copies of the first responses fill the last chunk",
)
