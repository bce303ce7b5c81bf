"""Which other sizes work, found by running the rule."""

from collections.abc import Iterable
from math import inf, isqrt
from weakref import WeakKeyDictionary

import numpy as np

from batchviz.slicing.auditing import Outcome, audit
from batchviz.slicing.geometry import SlicingError
from batchviz.slicing.planning import Plan

# Sizes on each side of the current one in a survey.
STRIP_SIDE = 7
# Sizes next to the current one that are all tried, before only the promising ones are.
NEIGHBOURS = 32
# Promising sizes of each kind, on each side.
PROMISING = 12
# Slices that the search for a working size may plan, on each side.
EFFORT = 500_000

# Several findings and the survey ask about the same plan.
_NEAREST: WeakKeyDictionary[Plan, list[int]] = WeakKeyDictionary()


def survey(plan: Plan, sizes: Iterable[int] | None = None) -> list[tuple[int, Outcome]]:
    """Return the outcome of each size, by default for a strip around the current one.

    A size that is past the limits is left out; a rule without a size gives nothing.
    """
    if not _has_size(plan):
        return []
    outcomes = ((size, _try(plan, size)[0]) for size in (_strip(plan) if sizes is None else sizes))
    return [(size, outcome) for size, outcome in outcomes if outcome]


def nearest_working(plan: Plan) -> list[int]:
    """Return the nearest clean size below the current one and the nearest above, where found."""
    if not _has_size(plan):
        return []
    if plan not in _NEAREST:
        size = _size(plan)
        # The effort after which each size is no longer worth trying.
        patience = (
            dict.fromkeys(range(size - NEIGHBOURS, size + NEIGHBOURS + 1), EFFORT)
            | dict.fromkeys(_promising(plan), 2 * EFFORT)
            | dict.fromkeys(_landmarks(plan), inf)
        )
        candidates = sorted(patience.items())
        below = [pair for pair in reversed(candidates) if 0 < pair[0] < size]
        above = [pair for pair in candidates if pair[0] > size]
        _NEAREST[plan] = [found for side in (below, above) if (found := _first_clean(plan, side))]
    return list(_NEAREST[plan])


def _first_clean(plan: Plan, candidates: list[tuple[int, float]]) -> int | None:
    effort = 0
    for size, patience in candidates:
        if effort <= patience:
            outcome, slices = _try(plan, size)
            if outcome == "clean":
                return size
            effort += max(slices, plan.geometry.sequences // 2) if slices else 0
    return None


def _try(plan: Plan, size: int) -> tuple[Outcome | None, int]:
    """Return the outcome of a size (None past the limits) and the number of slices planned."""
    try:
        other = plan if size == plan.size else plan.resized(size)
    except SlicingError:
        return None, 0
    return audit(other).outcome, len(other)


def _has_size(plan: Plan) -> bool:
    return plan.rule.size_param is not None and plan.arguments.get("windows") is None


def _size(plan: Plan) -> int:
    """The current size; for a plan that was made without one, that of its first slice."""
    return plan.size or int(plan.count[:1].sum()) or 1


def _promising(plan: Plan) -> set[int]:
    """Sizes that divide the batch, or nearly do, or hold a whole number of full sequences."""
    size, count, longest = _size(plan), plan.geometry.count, plan.geometry.longest
    small = np.arange(1, isqrt(count) + 1)
    small = small[count % small == 0]
    divisors = np.union1d(small, count // small)
    place = int(np.searchsorted(divisors, size))
    around = np.arange(-PROMISING, PROMISING + 1)
    sizes = np.concatenate(
        (
            divisors[max(place - PROMISING, 0) : place + PROMISING],
            count // np.maximum(count // size + around, 1),
            (size // max(longest, 1) + around) * longest,
        )
    )
    return set(sizes[sizes > 0].tolist())


def _landmarks(plan: Plan) -> set[int]:
    """The few sizes that are tried whatever they cost: those that fit the longest sequence."""
    longest, overlap = plan.geometry.longest, plan.arguments.get("overlap", 0)
    if plan.rule.size_param == "num_shards":
        return {1}
    return {longest + overlap, longest + 1, 2 * longest, 8 * longest, plan.geometry.count}


def _strip(plan: Plan) -> list[int]:
    """The current size, the nearest that work, and the round sizes that people try."""
    size, geometry = _size(plan), plan.geometry
    if plan.rule.size_param == "num_shards" or geometry.count <= 2 * STRIP_SIDE + 1:
        round_sizes = set(range(size - 2 * STRIP_SIDE, size + 2 * STRIP_SIDE + 1))
    else:
        # Powers of two, and as many full sequences; the sizes half-way between fill the gaps.
        units = {1, 3, geometry.longest}
        round_sizes = {unit << power for unit in units for power in range(40)} | {geometry.count}
    # Far smaller sizes make far more slices, which on a large batch would be slow to plan.
    lowest = max(1, min(size, geometry.count // (EFFORT // 2)))
    if plan.rule.size_param == "num_shards":
        lowest = 1
    usable = sorted(s for s in round_sizes if lowest <= s <= max(geometry.count, size))
    place = int(np.searchsorted(usable, size))
    first = max(0, min(place - STRIP_SIDE + 1, len(usable) - 2 * STRIP_SIDE + 1))
    return sorted({size, *nearest_working(plan), *usable[first : first + 2 * STRIP_SIDE - 1]})
