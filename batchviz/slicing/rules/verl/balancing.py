"""Dividing responses so that the parts take equally long.

Mirrors `verl/utils/seqlen_balancing.py` in verl 0.7.1 and 0.10.0, ties included.
"""

import heapq
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from batchviz.slicing.cuts import Failure

# verl's estimate of a token's work outside attention: 6 times the hidden size of a 7B model.
_WORK_A_TOKEN = 24576


class _Part(NamedTuple):
    """Some responses. Parts compare as verl's do: by work, then size, then their first member."""

    work: int
    size: int
    members: tuple[int, ...]


def workloads(lengths: Sequence[int]) -> tuple[int, ...]:
    """Return the work that each response takes, as `calculate_workload` estimates it."""
    return tuple(_WORK_A_TOKEN * length + length**2 for length in lengths)


@lru_cache(maxsize=8)  # Trying other sizes of micro-batch leaves the ranks' shares as they are.
def balanced(work: tuple[int, ...], count: int, equal_size: bool) -> tuple[tuple[int, ...], ...]:
    """Return `count` parts of about equal work, as `get_seqlen_balanced_partitions` does.

    This is Karmarkar and Karp's method. Each response starts as a division of its own, or each
    `count` of like work do if the parts must be equally large. Then the two most uneven divisions
    are merged, heavy parts with light ones, until one is left. Empty parts are not stored.
    """
    if not 0 < count <= len(work):
        raise Failure("AssertionError", f"{len(work):,} responses cannot fill {count:,} parts")
    if equal_size and len(work) % count:
        raise Failure("AssertionError", f"{count:,} ranks cannot share {len(work):,} responses")
    singles = sorted(_Part(each, 1, (index,)) for index, each in enumerate(work))
    stride = count if equal_size else 1
    heap = [_ranked(singles[i : i + stride], count) for i in range(0, len(singles), stride)]
    heapq.heapify(heap)
    while len(heap) > 1:
        one, other = heapq.heappop(heap)[1], heapq.heappop(heap)[1]
        # The heaviest `alone` parts of each meet an empty part of the other.
        pairs = max(len(one) + len(other) - count, 0)
        alone, other_alone = len(one) - pairs, len(other) - pairs
        joined = [
            _Part(a.work + b.work, a.size + b.size, a.members + b.members)
            for a, b in zip(one[alone:], reversed(other[other_alone:]), strict=True)
        ]
        heapq.heappush(heap, _ranked([*one[:alone], *other[:other_alone], *joined], count))
    return tuple(tuple(sorted(part.members)) for part in heap[0][1])


def _ranked(parts: list[_Part], count: int) -> tuple[tuple[int, ...], list[_Part]]:
    """Return a key that puts the most uneven division first, and the parts, heaviest first."""
    parts.sort(reverse=True)
    top, lightest = parts[0], parts[-1].work if len(parts) == count else 0
    return (lightest - top.work, -top.work, -top.size, -top.members[0]), parts


def micro_batches(lengths: Sequence[int], count: int) -> list[tuple[int, ...]]:
    """Return micro-batches as `rearrange_micro_batches` orders them: heavy in the middle."""
    work = workloads(lengths)
    parts = sorted(
        balanced(work, count, equal_size=False),
        key=lambda part: (sum(work[index] for index in part), part[0]),
        reverse=True,
    )
    return parts[::2][::-1] + parts[1::2]
