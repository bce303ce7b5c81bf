"""NumPy's npy: a header, then raw bytes or, for an object array, a pickle."""

import ast
import math
from typing import Any

from numpy.lib.format import MAGIC_PREFIX, descr_to_dtype

from batchviz.formats import pickles
from batchviz.formats.blob import Blob, trailing_bytes
from batchviz.formats.limits import Budget
from batchviz.formats.pickles.arrays import PickledArray
from batchviz.formats.stored import array_at, fortran_array, named_dtype

# Room for thousands of named fields, while `literal_eval` stays quick.
_MAX_HEADER_BYTES = 1 << 18
# NumPy has no code for bfloat16, and saves it as "two bytes of no type".
_BFLOAT16 = ("<V2", "|V2")


def decode(blob: Blob, budget: Budget) -> Any:
    """The array, or a list of them if `np.save` was called several times on one file."""
    arrays = []
    while True:
        array, size = _first_array(blob, budget)
        arrays.append(array)
        blob = blob.part(size)
        if not blob.size:
            return arrays[0] if len(arrays) == 1 else arrays
        if blob.head(len(MAGIC_PREFIX)) != MAGIC_PREFIX:
            raise trailing_bytes(blob.size)


def _first_array(blob: Blob, budget: Budget) -> tuple[Any, int]:
    """The array at the start of `blob`, and the bytes that it takes.

    A dict or other object, which NumPy wraps in a 0-d array, comes unwrapped.
    """
    # After the magic and the version comes the header's length: two bytes in version 1, else four.
    header_start = 10 if blob.head(7) == MAGIC_PREFIX + b"\x01" else 12
    header_size = int.from_bytes(blob.read(8, header_start - 8), "little")
    if blob.head(len(MAGIC_PREFIX)) != MAGIC_PREFIX or header_size > _MAX_HEADER_BYTES:
        raise ValueError("an array has no proper header")
    header = ast.literal_eval(blob.read(header_start, header_size).decode(errors="replace"))
    described, shape = header["descr"], header["shape"]
    dtype = named_dtype("bfloat16") if described in _BFLOAT16 else descr_to_dtype(described)
    start = header_start + header_size
    if not dtype.hasobject:
        build = fortran_array if header["fortran_order"] else array_at
        array = build(blob.part(start), dtype, shape, budget)
        return array, start + math.prod(shape) * dtype.itemsize
    found, stop = pickles.first_pickle(blob, blob.view(), start, budget)
    if shape == () and not dtype.names and isinstance(found, PickledArray):
        found = found.build(budget)[()]
    return found, stop
