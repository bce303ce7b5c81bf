"""Which slots of a ring buffer are in use, and which of them is the oldest."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any

import numpy as np

from batchviz.layouts.frames import evidence
from batchviz.layouts.inference.rows.ring_evidence import (
    are_only_used,
    blank_tail,
    holds_only_observation,
    is_never_blank,
    seam_of,
    steps_end_at,
    steps_go_on,
)
from batchviz.model import Column, Ragged, RowMap, SettingsError, Tree
from batchviz.model.arrays import read_rows
from batchviz.model.schema import Basis, Decision
from batchviz.model.words import code

_POINTER = re.compile(
    r"_*((mem|memory|data|write|next|cur|curr|current|buffer|insert)_?)?"
    r"(ptr|pointer|pos|position|idx|index|cursor|top|head|write|p|i)"
)
_SIZE = re.compile(
    r"_*((n|num|mem|memory|cur|curr|current|real|total|add|insert)_?)?"
    r"(size|len|length|count|counter|cntr|cnt|entries|stored|filled|items|added|in_buffer)(_i)?"
)
_CAPACITY = re.compile("mem|total")
_FULL = re.compile(r"_*(is_)?(full|filled|wrapped)")
# A last row that happens to be zero is a step; unused slots come many at a time.
_FEWEST_BLANK_SLOTS = 3
# Every pair of them is tried.
_MOST_COUNTERS = 6


@dataclass(frozen=True)
class Ring:
    """`size` slots are in use, from the first. If all are, the oldest may lie anywhere.

    Attributes:
        is_queue: Whether slots are freed too, so that the used ones run on from the oldest.
    """

    capacity: int
    size: int
    oldest: int = 0
    decisions: Mapping[str, Decision] = field(default_factory=dict)
    doubt: str = ""
    is_queue: bool = False

    @property
    def pieces(self) -> list[tuple[int, int]]:
        """The used slots as `(start, length)`, oldest first."""
        first = min(self.size, (self.capacity if self.is_queue else self.size) - self.oldest)
        return [(self.oldest, first), (0, self.size - first)]

    def used_part(self, columns: Sequence[Column]) -> list[Column]:
        """The columns without their unused slots, in stored order."""
        return [
            replace(column, data=read_rows(column.data, 0, self.size))
            if column.shape[0] == self.capacity and not isinstance(column.data, Ragged)
            else column
            for column in columns
        ]

    @property
    def rows(self) -> RowMap:
        """The slot of each step."""
        return RowMap.of_runs(*np.array(self.pieces).T)


def find_ring(
    columns: Sequence[Column], fields: Mapping[Any, Tree], assumed: Mapping[str, Any]
) -> Ring | None:
    """The used slots along the first axis; `None` if all are in use and the first is the oldest.

    Args:
        fields: What the source holds, whose single numbers may be a pointer or a size.
    """
    (capacity,) = evidence.vote(columns)
    is_padded = evidence.given_sequences(columns) is not None
    ring = Ring(capacity, capacity) if is_padded else _decide(columns, fields, capacity)
    chosen = {key: Decision.by_user(assumed[key]) for key in ("size", "oldest") if key in assumed}
    if not chosen:
        return ring if ring.decisions else None
    size, oldest = assumed.get("size", ring.size), assumed.get("oldest", ring.oldest)
    if size > capacity or oldest > size:
        raise SettingsError(
            f"The buffer has {capacity:,} slots, so size and oldest are at most that."
        )
    return Ring(capacity, size, oldest, {**ring.decisions, **chosen})


def is_ring_counter(name: str, tree: Tree) -> bool:
    """Whether a single value is named like a ring's pointer, size or `full` flag."""
    patterns = (_POINTER, _SIZE, _FULL)
    return _count(tree) is not None and any(each.fullmatch(name.lower()) for each in patterns)


@dataclass(frozen=True)
class _Counters:
    """What the single numbers beside the columns may say of a ring.

    Attributes:
        inside: By name, those that could be a slot other than the first.
        pointer: The name of the one among them that is named like the next slot to write.
        sizes: By name, those that are named like the number of used slots.
        is_full: What a flag such as `full` says; `None` if there is none.
    """

    capacity: int
    inside: Mapping[str, int]
    pointer: str | None
    sizes: Mapping[str, int]
    is_full: bool | None

    @classmethod
    def of(cls, fields: Mapping[Any, Tree], capacity: int) -> "_Counters":
        numbers = {str(key): n for key, tree in fields.items() if (n := _count(tree)) is not None}
        inside = {key: number for key, number in numbers.items() if 0 < number < capacity}
        pointer = next((key for key in inside if _POINTER.fullmatch(key.lower())), None)
        sizes = {key: n for key, n in numbers.items() if _SIZE.fullmatch(key.lower())}
        flags = (bool(n) for key, n in numbers.items() if _FULL.fullmatch(key.lower()) and n < 2)
        return cls(capacity, inside, pointer, sizes, next(flags, None))

    def part_filled(self, size: int, basis: Basis, reason: str, doubt: str = "") -> Ring:
        return Ring(self.capacity, size, 0, {"size": Decision(size, basis, reason)}, doubt)

    def wrapped(self, oldest: int, basis: Basis, reason: str) -> Ring:
        return Ring(
            self.capacity, self.capacity, oldest, {"oldest": Decision(oldest, basis, reason)}
        )


def _decide(columns: Sequence[Column], fields: Mapping[Any, Tree], capacity: int) -> Ring:
    """The ring that the counters and the slots agree on. No written slot is left out in silence."""
    counters = _Counters.of(fields, capacity)
    witnesses = (_by_blank_gap, _by_blank_tail, _by_broken_chain, _by_pointer, _by_seam)
    found = (witness(columns, counters) for witness in witnesses)
    return next(filter(None, found), Ring(capacity, capacity))


def _by_blank_gap(columns: Sequence[Column], counters: _Counters) -> Ring | None:
    """A queue: two counters bound the used slots, and just the others are blank."""
    capacity, inside = counters.capacity, counters.inside
    for first, other in permutations(list(inside)[:_MOST_COUNTERS], 2):
        oldest = inside[first]
        for size in {inside[other], (inside[other] - oldest) % capacity} - {0}:
            if are_only_used(columns, capacity, oldest, size):
                reason = f"{code(first)} and {code(other)} say so, and the other slots are blank"
                values = {"size": size, "oldest": oldest}
                decisions = {key: Decision(n, Basis.DATA, reason) for key, n in values.items()}
                return Ring(capacity, size, oldest, decisions, is_queue=True)
    return None


def _by_blank_tail(columns: Sequence[Column], counters: _Counters) -> Ring | None:
    """The last slots are blank, and a counter agrees or they are too many to be steps."""
    if counters.is_full:
        return None
    capacity, inside = counters.capacity, counters.inside
    start, has_nan = blank_tail(columns, capacity)
    # The last steps may be all zero themselves, as in a grid world, so a count may lie beyond.
    counts = [k for k in inside if k in (counters.pointer, *counters.sizes) and inside[k] >= start]
    counts += [key for key in inside if inside[key] == start and not has_nan]
    before = [k for k in inside if _may_count(k) and inside[k] == start - 1 < capacity - 1]
    if before and holds_only_observation(columns, capacity, start - 1):
        counts += before
    blank = f"the others of its {capacity:,} slots are blank"
    if counts:
        reason = f"{code(counts[0])} says so, and {blank}"
        return counters.part_filled(inside[counts[0]], Basis.DATA, reason)
    is_long = 0 < start <= capacity - _FEWEST_BLANK_SLOTS
    if not is_long or has_nan or not is_never_blank(columns, capacity, start):
        return None
    claims = [
        key for key, n in counters.sizes.items() if n >= capacity and not _CAPACITY.search(key)
    ]
    if any(not key.lower().endswith(("size", "len", "length")) for key in claims):
        return Ring(capacity, capacity)  # It counts them as written, and so will sample them.
    # Some call the capacity `size`.
    doubt = f"{code(claims[0])} counts blank slots, which are left out" if claims else ""
    return counters.part_filled(start, Basis.DATA, blank, doubt)


def _by_broken_chain(columns: Sequence[Column], counters: _Counters) -> Ring | None:
    """Slots from `np.empty` need not be blank, but the steps do not go on in them."""
    for key, size in counters.inside.items():
        if (
            _may_count(key)
            and not counters.is_full
            and steps_end_at(columns, counters.capacity, size)
        ):
            reason = f"{code(key)} says so, and the steps do not go on after it"
            return counters.part_filled(size, Basis.DATA, reason)
    return None


def _by_pointer(columns: Sequence[Column], counters: _Counters) -> Ring | None:
    """Where the data shows nothing, a flag or a size tells what the pointer means."""
    if counters.pointer is None:
        return None
    name, sizes = code(counters.pointer), counters.sizes.values()
    position, reason = counters.inside[counters.pointer], f"{name} says so"
    if counters.is_full is False:
        return counters.part_filled(position, Basis.NAME, f"{reason}, and it is not full")
    is_size = not counters.is_full and position in sizes
    if is_size and not steps_go_on(columns, counters.capacity, position):
        doubt = f"the slots after {name} are left out, though they are not blank"
        return counters.part_filled(position, Basis.NAME, reason, doubt)
    if counters.is_full or any(size >= counters.capacity for size in sizes):
        return counters.wrapped(position, Basis.NAME, reason)
    return None


def _by_seam(columns: Sequence[Column], counters: _Counters) -> Ring | None:
    """With no counter to go by, the steps themselves show where a full ring wrapped."""
    if not (oldest := seam_of(columns, counters.capacity)):
        return None
    reason = "the last slot leads to the first, and the steps break off only there"
    return counters.wrapped(oldest, Basis.DATA, reason)


def _may_count(name: str) -> bool:
    return name == "n" or any(each.fullmatch(name.lower()) for each in (_POINTER, _SIZE))


def _count(tree: Tree) -> int | None:
    """A single whole number, or a boolean as 0 or 1."""
    if isinstance(tree, int | np.integer | np.bool_):
        return int(tree)
    is_one = isinstance(tree, np.ndarray) and tree.size == 1 and tree.dtype.kind in "biu"
    return int(tree.item()) if is_one else None
