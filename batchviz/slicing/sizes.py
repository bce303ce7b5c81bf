"""Which other sizes work, found by running the rule."""

from collections.abc import Iterable
from math import isqrt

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
    size = _size(plan)
    promising = _promising(plan)
    neighbours = set(range(size - NEIGHBOURS, size + NEIGHBOURS + 1))
    candidates = sorted(promising | neighbours)
    below = [other for other in reversed(candidates) if 0 < other < size]
    above = [other for other in candidates if other > size]
    found = (_first_clean(plan, side, promising) for side in (below, above))
    return [other for other in found if other]


def _first_clean(plan: Plan, sizes: list[int], promising: set[int]) -> int | None:
    """Try sizes in order. As the effort runs out, try only promising ones, then only the last."""
    effort = 0
    for size in sizes:
        if effort > (2 * EFFORT if size in promising else EFFORT) and size < plan.geometry.count:
            continue
        outcome, slices = _try(plan, size)
        if outcome == "clean":
            return size
        effort += slices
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
            [1, count, longest, longest + 1, longest + plan.arguments.get("overlap", 0)],
        )
    )
    return set(sizes[sizes > 0].tolist())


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
