"""NumPy's npy: a header, then raw bytes or, for an object array, a pickle."""

import ast
from typing import Any

from numpy.lib.format import descr_to_dtype

from batchviz.formats import pickles
from batchviz.formats.blob import Blob
from batchviz.formats.limits import Budget
from batchviz.formats.pickles.arrays import PickledArray
from batchviz.formats.stored import array_at, fortran_array

_MAX_HEADER_BYTES = 1 << 18


def decode(blob: Blob, budget: Budget) -> Any:
    """The array. A dict or other object, which NumPy wraps in a 0-d array, comes unwrapped."""
    start = 10 if blob.head(7) == b"\x93NUMPY\x01" else 12
    size = int.from_bytes(blob.read(8, start - 8), "little")
    if blob.head(6) != b"\x93NUMPY" or size > _MAX_HEADER_BYTES:
        raise ValueError("an array has no proper header")
    header = ast.literal_eval(blob.read(start, size).decode(errors="replace"))
    dtype, data = descr_to_dtype(header["descr"]), blob.part(start + size)
    if not dtype.hasobject:
        build = fortran_array if header["fortran_order"] else array_at
        return build(data, dtype, header["shape"], budget)
    found = pickles.load(data, budget)
    if header["shape"] == () and not dtype.names and isinstance(found, PickledArray):
        return found.build(budget)[()]
    return found
