"""A pass over a pickle's opcodes, before the unpickler sees them.

The unpickler allocates whatever a length or a memo index asks for, so both are checked here.
Large payloads are lifted out on the way, which lets the arrays in them stay on disk.
"""

import pickle
import re
import struct
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from batchviz.formats.blob import CUT_SHORT, Blob
from batchviz.formats.limits import Budget
from batchviz.model import UnreadableError


def _opcodes(names: str) -> bytes:
    """The opcodes with these names in `pickle`."""
    return b"".join(getattr(pickle, name) for name in names.split())


_SHORT_COUNTED = "SHORT_BINBYTES SHORT_BINSTRING SHORT_BINUNICODE LONG1"
# For each opcode that a length and a payload follow, the bytes that the length takes.
_LENGTH_BYTES = {
    **dict.fromkeys(_opcodes(_SHORT_COUNTED), 1),
    **dict.fromkeys(_opcodes("BINBYTES BINSTRING BINUNICODE LONG4"), 4),
    **dict.fromkeys(_opcodes("BINBYTES8 BINUNICODE8 BYTEARRAY8"), 8),
}
_BINARY = _opcodes("BINBYTES BINBYTES8 BYTEARRAY8")
# Not among these, and so refused: those of the extension registry and of out-of-band buffers.
_WITHOUT_ARGUMENT = (
    "MEMOIZE MARK POP POP_MARK DUP NONE NEWTRUE NEWFALSE BINPERSID STACK_GLOBAL REDUCE BUILD OBJ "
    "NEWOBJ NEWOBJ_EX EMPTY_LIST LIST APPEND APPENDS EMPTY_DICT DICT SETITEM SETITEMS EMPTY_TUPLE "
    "TUPLE TUPLE1 TUPLE2 TUPLE3 EMPTY_SET ADDITEMS FROZENSET"
)
# FRAME with its length, and so the longest that an opcode with a fixed argument can be.
_FRAME_BYTES = 9
# A smaller payload costs less to copy than to keep track of.
_LIFTED_BYTES = 16 << 10
# A step is an opcode with an argument, and up to four without. One match takes at most so many
# steps, so that the limit on objects is checked in between.
_RUN = 4096
# Few pickles take more steps than this to make one object.
_STEPS_PER_OBJECT = 2
# Passing so many payloads one by one takes as long as compiling a pattern that knows their sizes.
# That is done again each time that their number has doubled.
_PAYLOADS_BEFORE_LEARNING = 2048
_MOST_SIZES_LEARNED = 64
# The opcodes and lengths of names, which any pickle has.
_NAMES = tuple(
    opcode + size.to_bytes(_LENGTH_BYTES[ord(opcode)], "little")
    for opcode in (pickle.SHORT_BINUNICODE, pickle.BINUNICODE)
    for size in range(1, 21)
)
# How protocol 4 begins each array after the first, which spares a step for each of these opcodes.
_ARRAY_OPENING = rb"h.h.K\0\x85\x94h.\x87\x94R\x94\(K\x01(?:K.\x85\x94h.|)"
# And how a value of a series is taken.
_OF_SERIES = rb"J....Q\)R\x94{0,6}+"
# The bits allowed in a memo index, however small or large the file: the unpickler allocates a
# table that long, and the index is a signed 32-bit number.
_FEWEST_INDEX_BITS, _MOST_INDEX_BITS = 20, 31


@dataclass
class Program:
    """One checked pickle.

    Attributes:
        code: Its opcodes, without frames. Payload `i` is replaced by the persistent id `~i`.
        payloads: The large byte strings.
        stop: Where in the blob the pickle ends.
    """

    code: bytes
    payloads: list[Blob]
    stop: int


def scan(blob: Blob, view: memoryview, start: int, budget: Budget, first_id: int = 0) -> Program:
    """Checks the pickle at `start` of `blob`, whose bytes are `view`.

    Args:
        first_id: The number of the first payload, if something was lifted out before.
    """
    index_bits = min(max(len(view).bit_length(), _FEWEST_INDEX_BITS), _MOST_INDEX_BITS)
    skip = _harmless_run(index_bits).match
    pieces: list[bytes | memoryview] = []
    payloads: list[Blob] = []
    position = kept = start
    steps = passed = 0
    heads: Counter[bytes] = Counter()
    while True:
        reached = skip(view, position).end()  # type: ignore[union-attr]
        if reached >= len(view):
            raise UnreadableError(CUT_SHORT)
        steps += min(reached - position, _RUN)
        opcode = view[reached]
        if opcode == ord(pickle.STOP):
            budget.objects.check_room(steps // _STEPS_PER_OBJECT)
            return Program(b"".join([*pieces, view[kept : reached + 1]]), payloads, reached + 1)
        if width := _LENGTH_BYTES.get(opcode):
            data = reached + 1 + width
            size = int.from_bytes(view[reached + 1 : data], "little")
            position = min(data + size, len(view))
            if size < _LIFTED_BYTES:
                heads[bytes(view[reached:data])] += 1
                passed += 1
                if passed >= _PAYLOADS_BEFORE_LEARNING and passed.bit_count() == 1:
                    usual = tuple(head for head, _ in heads.most_common(_MOST_SIZES_LEARNED))
                    skip = _harmless_run(index_bits, usual + _NAMES).match
            elif opcode in _BINARY:
                pieces += view[kept:reached], lifted_id(first_id + len(payloads))
                payloads.append(blob.part(data, size))
                kept = position
        elif opcode == ord(pickle.FRAME):
            pieces.append(view[kept:reached])
            position = kept = reached + _FRAME_BYTES
        elif reached > position:
            budget.objects.check_room(steps // _STEPS_PER_OBJECT)
            position = reached
        else:
            raise _refusal(view, reached)


def lifted_id(index: int) -> bytes:
    """The opcodes that push what was lifted out `index`-th, by its persistent id."""
    return pickle.BININT + struct.pack("<i", ~index) + pickle.BINPERSID


def _refusal(view: memoryview, position: int) -> Exception:
    """The error for the opcode at `position`, which the scan cannot pass."""
    if len(view) - position < _FRAME_BYTES:
        return UnreadableError(CUT_SHORT)
    return ValueError(f"a bad opcode or memo index at byte {position:,}")


@lru_cache(32)
def _harmless_run(size_bits: int, heads: tuple[bytes, ...] = _NAMES) -> re.Pattern[bytes]:
    """Matches opcodes that need no attention, many times faster than a loop would.

    Each memo entry takes a byte of pickle, so no honest index has more bits than the file's size.

    Args:
        heads: The opcode and length of the usual payloads. `scan` takes others one by one.
    """
    whole, spare = divmod(size_bits, 8)
    with_argument = {
        "BINGET BININT1 BINPUT PROTO": b".",
        "BINFLOAT": b".{8}",
        "BININT LONG_BINGET": b"....",
        "LONG_BINPUT": rb".{%d}[\0-\x%02x]\0{%d}" % (whole, (1 << spare) - 1, 3 - whole),
        "BININT2": b"..",
        "PUT": rb"\d{1,%d}\n" % len(str(1 << size_bits)),
        "FLOAT INT LONG PERSID STRING UNICODE GET": rb"[^\n]*+\n",
        "GLOBAL INST": rb"[^\n]*+\n[^\n]*+\n",
    }
    choices = [
        _ARRAY_OPENING,
        _OF_SERIES,
        *(_one_of(names) + argument for names, argument in with_argument.items()),
        *(b"%s.{%d}" % (re.escape(head), int.from_bytes(head[1:], "little")) for head in heads),
    ]
    step = b"(?:%s|)%s{0,4}+" % (b"|".join(choices), _one_of(_WITHOUT_ARGUMENT))
    return re.compile(b"(?:%s){0,%d}+" % (step, _RUN), re.DOTALL)


def _one_of(names: str) -> bytes:
    return b"[%s]" % re.escape(_opcodes(names))
