"""Which other sizes work, found by running the rule."""

from collections.abc import Iterable
from math import inf, isqrt
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from batchviz.slicing.auditing import Audit, Outcome, audit
from batchviz.slicing.geometry import MAX_NUMBER, SlicingError
from batchviz.slicing.rule import Plan

# Sizes on each side of the current one in a survey: 15 buttons fit one row of the app.
SURVEY_SIDE = 7
# Sizes on each side that are tried one by one. Most faults of a remainder end within this many.
NEIGHBOURS = 32
# If only a size further off works, so many more are tried on the way to it.
FURTHER = 128
# Promising sizes of each kind on each side. Those further off are too unlike the current one.
PROMISING = 12
# Slices that the search may plan on each side, which keeps it to a fraction of a second.
SLICE_BUDGET = 500_000

# Several findings and the survey ask about the same plan.
_NEAREST: WeakKeyDictionary[Plan, list[int]] = WeakKeyDictionary()


class Trial(NamedTuple):
    """What a size gives. Even a clean one may drop a few steps."""

    size: int
    outcome: Outcome
    dropped: int
    has_single_row: bool


def survey(plan: Plan, sizes: Iterable[int] | None = None) -> list[tuple[int, Outcome]]:
    """Return the outcome of each size, by default of about 15 around the current one.

    A size that is past the limits is left out; a rule without a size gives nothing.
    """
    return [(each.size, each.outcome) for each in trials(plan, sizes)]


def trials(plan: Plan, sizes: Iterable[int] | None = None) -> list[Trial]:
    """Like `survey`, with more on what each size does."""
    if not _has_size(plan):
        return []
    audits = (
        (size, _try(plan, size)) for size in (_survey_sizes(plan) if sizes is None else sizes)
    )
    return [
        Trial(size, faults.outcome, faults.dropped, bool(faults.single_row.any()))
        for size, faults in audits
        if faults
    ]


def nearest_working(plan: Plan) -> list[int]:
    """Return the nearest clean size below the current one and the nearest above, where found.

    Not every size is tried. Each candidate has a budget, and is passed over once the search has
    planned more slices than that: the neighbours drop out first, then the promising sizes. The
    sizes of a survey are always tried, so that it never shows a nearer one that works.
    """
    if not _has_size(plan):
        return []
    if plan not in _NEAREST:
        size = _size(plan)
        budgets = (
            dict.fromkeys(range(size - NEIGHBOURS, size + NEIGHBOURS + 1), SLICE_BUDGET)
            | dict.fromkeys(_promising(plan), 2 * SLICE_BUDGET)
            | dict.fromkeys(_round_sizes(plan), inf)
            | dict.fromkeys(_always_tried(plan), inf)
        )
        candidates = sorted(budgets.items())
        below = [pair for pair in reversed(candidates) if 0 < pair[0] < size]
        above = [pair for pair in candidates if pair[0] > size]
        clean = _first_clean(plan, below), _first_clean(plan, above)
        _NEAREST[plan] = [_nearer(plan, found) for found in clean if found]
    return list(_NEAREST[plan])


def nearest_lossless(plan: Plan) -> int | None:
    """Return the nearest of the promising sizes that is clean and drops no step, if any is."""
    size = _size(plan)
    candidates = sorted(_promising(plan) | _always_tried(plan), key=lambda each: abs(each - size))
    for candidate in candidates:
        faults = _try(plan, candidate)
        if faults and faults.outcome == "clean" and not faults.dropped:
            return candidate
        if faults and len(faults.plan) > SLICE_BUDGET // len(candidates):
            break
    return None


def _nearer(plan: Plan, clean: int) -> int:
    """Return the first clean size on the way from the plan's neighbours to a clean one."""
    size = _size(plan)
    direction = 1 if clean > size else -1
    between = range(size + direction * (NEIGHBOURS + 1), clean, direction)[:FURTHER]
    return _first_clean(plan, [(each, SLICE_BUDGET) for each in between]) or clean


def _first_clean(plan: Plan, candidates: list[tuple[int, float]]) -> int | None:
    """Return the first clean size among `(size, budget)` pairs, or None."""
    spent = 0
    for size, budget in candidates:
        if spent > budget:
            continue
        faults = _try(plan, size)
        if faults and faults.outcome == "clean":
            return size
        if faults and len(faults.plan):
            # Rules also walk the sequences, two of which cost about as much as a slice.
            spent += max(len(faults.plan), plan.geometry.sequences // 2)
    return None


def _try(plan: Plan, size: int) -> Audit | None:
    """Return the audit of the plan at a size, or None if that is past the limits."""
    try:
        faults = audit(plan if size == plan.size else plan.resized(size))
        _ = faults.outcome  # Working it out may pass a limit too.
    except SlicingError:
        return None
    return faults


def _has_size(plan: Plan) -> bool:
    """Return whether the rule takes a size, and no bounds were given in its place."""
    bounds = plan.rule.parameter_for("bounds")
    if bounds and plan.arguments[bounds] is not None:
        return False
    return plan.rule.size_param is not None


def _size(plan: Plan) -> int:
    """Return the current size; for a plan that was made without one, that of its first slice."""
    return max(plan.size or 0, 0) or int(plan.count[:1].sum()) or 1


def _promising(plan: Plan) -> set[int]:
    """Return nearby sizes that divide the batch, or nearly do, or hold whole full sequences."""
    size, count, longest = _size(plan), plan.geometry.count, plan.geometry.longest
    small = np.arange(1, isqrt(count) + 1)
    small = small[count % small == 0]
    divisors = np.union1d(small, count // small)
    place = int(np.searchsorted(divisors, size))
    around = np.arange(-PROMISING, PROMISING + 1)
    near_divisors = divisors[max(place - PROMISING, 0) : place + PROMISING]
    even_shares = count // np.maximum(count // size + around, 1)
    full_sequences = (size // max(longest, 1) + around) * longest
    sizes = np.concatenate((near_divisors, even_shares, full_sequences))
    return set(sizes[sizes > 0].tolist())


def _always_tried(plan: Plan) -> set[int]:
    """Return the sizes likeliest to work: one sequence, a few, several, and the whole batch."""
    if plan.rule.size_counts_slices:
        return {1}
    longest, count = plan.geometry.longest, plan.geometry.count
    return {plan.rule.smallest_size(plan), longest + 1, 2 * longest, 8 * longest, count}


def _survey_sizes(plan: Plan) -> list[int]:
    """Return the current size, the nearest that work, and the round sizes."""
    return sorted({_size(plan), *nearest_working(plan), *_round_sizes(plan)})


def _round_sizes(plan: Plan) -> list[int]:
    """Return the sizes around the current one that people try, such as powers of two."""
    size, count = _size(plan), plan.geometry.count
    if plan.rule.size_counts_slices or count <= 2 * SURVEY_SIDE + 1:
        round_sizes = set(range(size - 2 * SURVEY_SIDE, size + 2 * SURVEY_SIDE + 1))
    else:
        # Powers of two, and as many full sequences; the sizes half-way between fill the gaps.
        units, powers = {1, 3, plan.geometry.longest}, range(MAX_NUMBER.bit_length())
        round_sizes = {unit * 2**power for unit in units for power in powers} | {count}
    lowest = 1
    if not plan.rule.size_counts_slices:
        # Far smaller sizes make far more slices, which on a large batch would be slow to plan.
        lowest = max(1, min(size, count // (SLICE_BUDGET // 2)))
    usable = sorted(each for each in round_sizes if lowest <= each <= max(count, size))
    shown = 2 * SURVEY_SIDE - 1  # Leaves two places for the nearest that work.
    place = int(np.searchsorted(usable, size))
    first = max(0, min(place - shown // 2, len(usable) - shown))
    return usable[first : first + shown]
