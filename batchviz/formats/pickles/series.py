"""Small arrays and NumPy scalars that a pickle spells alike thousands of times, lifted out at once.

From protocol 4 on, arrays of one shape and dtype differ only in their own bytes. The first of them
is unpickled, and the bytes of the others are joined into one array, whose rows take their places.
"""

import pickle
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from batchviz.formats.pickles.arrays import PickledArray
from batchviz.formats.pickles.opcodes import lifted_id

_PARTS = {
    b"GET": rb"(?:h.|j....)",
    b"SHAPE": rb"(?:K.|M..){1,3}[\x85-\x87]\x94",
    b"NEW": rb"K\0\x85\x94(?:h.|j....)\x87\x94R\x94",
}
# What comes before the bytes, up to their length; what comes after; and the memo entries made.
_SPELLINGS = (
    (rb"GET GET NEW \(K\x01 SHAPE GET \x89 (?:C(.)|B(....))", rb"\x94t\x94b", 6),  # An array.
    (rb"GET \(\x96(.{8})", rb"\x94 GET SHAPE GET t\x94R\x94", 4),  # The same, in protocol 5.
    (rb"GET GET C([\x02-\x10])", rb"\x94\x86\x94R\x94", 3),  # A scalar.
)
# A shorter pickle is read in a few milliseconds anyway.
_FEWEST_BYTES = 1 << 18
# The spellings are looked for in so many places, and each must recur there.
_SAMPLES, _SAMPLE_BYTES, _FEWEST_FOUND = 4, 1 << 15, 6
# Each series takes a pass over the whole pickle.
_MOST_SERIES = 12


class _Spelling(NamedTuple):
    """The opcodes around the `size` bytes of a value, which make so many `memo_entries`."""

    before: bytes
    size: int
    after: bytes
    memo_entries: int


class Series:
    """The values that were lifted out for one spelling."""

    def __init__(self, first: bytes, others: list[bytes]) -> None:
        self._first, self._others = first, b"".join(others)
        self._rows: list[Iterable[Any]] = [[None]]  # Until `_begin` has seen the first.
        self._values = chain.from_iterable(self._rows)

    @property
    def calls(self) -> list[Callable[..., Any]]:
        """What the pickle calls for the first value, and for each other.

        Both are fresh wrappers, since a pickle can set attributes on them.
        """
        return [partial(self._begin), partial(next, self._values)]

    @property
    def is_used_up(self) -> bool:
        """Whether the unpickler took every value."""
        return not list(islice(self._values, 1))

    def _begin(self, first: Any) -> Any:
        """Learns what the bytes mean from the first value, and returns that."""
        value: Any = first.ready() if isinstance(first, PickledArray) else first
        is_numeric = isinstance(value, np.ndarray | np.number) and value.dtype.kind in "biufc"
        if not is_numeric or value.tobytes() != self._first:
            raise ValueError("the bytes are not those of an array of numbers")
        self._rows[0] = np.frombuffer(self._others, value.dtype).reshape(-1, *value.shape)
        return value


def lifted(code: bytes | memoryview) -> tuple[bytes | memoryview, list[Series]]:
    """A pickle with calls in place of its series, and those.

    The `calls` of all series, end to end, answer its first persistent ids.
    The search does not follow the opcodes, so it may have matched inside a payload: the new code
    must be scanned, and is right only if it takes every value of every series.
    """
    found: list[Series] = []
    for before, size, after, memo_entries in _usual_spellings(code):
        pattern = b"%s(.{%d})%s" % (re.escape(before), size, re.escape(after))
        parts: list[Any] = re.split(pattern, code, flags=re.DOTALL)
        if len(parts) < _FEWEST_FOUND:
            continue
        begin, take = (lifted_id(2 * len(found) + call) for call in (0, 1))
        first = begin + before + parts[1] + after + pickle.TUPLE1 + pickle.REDUCE
        other = take + pickle.EMPTY_TUPLE + pickle.REDUCE + pickle.MEMOIZE * memo_entries
        code = b"".join([parts[0], first, other.join(parts[2::2])])
        found.append(Series(parts[1], parts[3::2]))
    return code, found


def _usual_spellings(code: bytes | memoryview) -> list[_Spelling]:
    """The commonest spellings, if there are some all through the pickle."""
    if len(code) < _FEWEST_BYTES:
        return []
    found: Counter[_Spelling] = Counter()
    for start in range(0, len(code), len(code) // _SAMPLES + 1):
        if not (own := list(_spellings_in(code[start : start + _SAMPLE_BYTES]))):
            return []  # Large arrays may lie here, which are to stay on disk.
        found.update(own)
    return [each for each, count in found.most_common(_MOST_SERIES) if count >= _FEWEST_FOUND]


def _spellings_in(sample: bytes | memoryview) -> Iterator[_Spelling]:
    for before, after, memo_entries in _SPELLINGS:
        closing = _compiled(after)
        for head in _compiled(before).finditer(sample):
            size = int.from_bytes(head[head.lastindex or 0], "little")
            # Python shares strings of one byte, so a later opcode may refer to such a one.
            if 1 < size < len(sample) and (tail := closing.match(sample, head.end() + size)):
                yield _Spelling(head[0], size, tail[0], memo_entries)


def _compiled(pattern: bytes) -> re.Pattern[bytes]:
    return re.compile(b"".join(_PARTS.get(word, word) for word in pattern.split()), re.DOTALL)
