"""NumPy's pickles. NumPy's own constructors trust their arguments, so these take their place."""

import math
import re
from typing import Any

import numpy as np

from batchviz.formats.blob import Blob
from batchviz.formats.limits import Budget
from batchviz.formats.pickles.stand_ins import Deferred, is_stand_in_class
from batchviz.formats.stored import (
    array_at,
    checked_shape,
    fortran_array,
    named_dtype,
    usable_dtype,
)
from batchviz.model import Dense, Tree
from batchviz.model.arrays import whole
from batchviz.model.cells import objects

_CODE = re.compile(r"[biufcSUOVMm]\d{0,9}")
# An array's state is (version, shape, dtype, is Fortran, data). `np.ma` adds its mask and filler.
_STATE_LENGTH, _MASKED_STATE_LENGTH = 5, 7


class PickledDtype(Deferred):
    """A dtype, which the pickle itself never gets hold of.

    Attributes:
        numeric: The same dtype if its bytes can be used as they are, else `None`.
    """

    __slots__ = ("dtype", "numeric")

    def __init__(self, code: Any, *flags: Any) -> None:
        if is_stand_in_class(code):  # A type from ml_dtypes.
            self._become(named_dtype(code.__name__))
        elif _CODE.fullmatch(code):
            self._become(np.dtype("O" if code[0] == "O" else code))
        else:
            raise ValueError("an unknown dtype")

    def __setstate__(self, state: Any) -> None:
        order, subarray, names, fields, size = state[1:6]
        dtype = self.dtype
        if names:
            formats = [fields[name][0].dtype for name in names]
            offsets = [fields[name][1] for name in names]
            dtype = np.dtype(
                {"names": list(names), "formats": formats, "offsets": offsets, "itemsize": size}
            )
        elif subarray:
            dtype = np.dtype((subarray[0].dtype, checked_shape(subarray[1])))
        elif dtype.kind in "Mm":
            unit, count = state[8][1][:2]
            dtype = np.dtype(f"{dtype.kind}8[{count:d}{unit.decode()}]")
        self._become(dtype.newbyteorder(">") if order == ">" else dtype)

    def build(self, budget: Budget) -> str:
        return self.dtype.name

    def _become(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self.numeric = dtype if dtype.kind in "biufc" and usable_dtype(dtype) == dtype else None


class PickledArray(Deferred):
    """An array, which a pickle first makes empty and then fills."""

    __slots__ = ("_ready", "state")

    def __init__(self, *placeholder: Any) -> None:
        self._ready: np.ndarray | None = None

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def ready(self) -> np.ndarray | None:
        """The array itself in the usual case, a small one of numbers; else `None`."""
        if self._ready is None and len(self.state) == _STATE_LENGTH:
            _, shape, pickled, fortran, data = self.state
            if pickled.numeric is not None and type(data) is bytes and data and not fortran:
                values = np.frombuffer(data, pickled.numeric)
                self._ready = values if shape == values.shape else values.reshape(shape)
        return self._ready

    def build(self, budget: Budget) -> Tree:
        if (ready := self.ready()) is not None:
            return ready
        _, shape, pickled, fortran, data = self.state[:5]
        shape, dtype = checked_shape(shape), pickled.dtype
        if not dtype.hasobject:
            build = fortran_array if fortran else array_at
            values = build(_as_blob(data), dtype, shape, budget)
            if len(self.state) == _MASKED_STATE_LENGTH and dtype.kind in "biufc":
                # A masked entry is no value, whatever lies beneath it. Zero adds nothing to a sum.
                mask = build(_as_blob(self.state[5]), np.dtype(bool), shape, budget)
                return np.ma.array(whole(values), mask=whole(mask)).filled(0)
            return values
        if type(data) is not list or len(data) != math.prod(shape):
            raise ValueError("an object array does not fill its shape")
        if dtype.names:
            return {name: [row[i] for row in data] for i, name in enumerate(dtype.names)}
        if not data:
            budget.charge_unstored(shape)
        return objects(data).reshape(shape)


class _Permuted(Deferred):
    """An array whose bytes are in the order of another arrangement of its axes."""

    def __init__(self, stored: PickledArray, axes: Any) -> None:
        self._stored, self._axes = stored, axes

    def build(self, budget: Budget) -> Dense:
        return whole(self._stored.build(budget)).transpose(self._axes)


def filled_array(state: Any) -> PickledArray:
    """The array with this pickled state."""
    array = PickledArray()
    array.state = state
    return array


def _from_buffer(data: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> Deferred:
    data = bytes(data) if type(data) is bytearray else data
    array = filled_array((1, shape, dtype, order == "F", data))
    return _Permuted(array, axes) if order == "K" and axes else array


def _scalar(dtype: Any, data: Any) -> Any:
    if dtype.numeric is not None and type(data) is bytes:
        return np.frombuffer(data, dtype.numeric)[0]
    if dtype.dtype.hasobject:
        return data
    if not dtype.dtype.itemsize:
        return dtype.dtype.type()
    value = np.frombuffer(_as_blob(data).read(), dtype.dtype)[0]
    return value.item() if dtype.dtype.kind in "SU" else value


def _as_blob(data: Any) -> Blob:
    if isinstance(data, Blob):
        return data
    return Blob.of(data.encode("latin1") if isinstance(data, str) else data)


WORKING: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): PickledDtype,
    ("numpy", "_convert_to_stringdtype_kwargs"): lambda *options: PickledDtype("O"),
    ("numpy", "_reconstruct"): PickledArray,
    ("numpy", "_mareconstruct"): PickledArray,
    ("numpy", "_frombuffer"): _from_buffer,
    ("ray", "_numpy_frombuffer"): _from_buffer,
    ("numpy", "scalar"): _scalar,
    ("dill", "_create_array"): lambda function, args, state, *attrs: filled_array(state),
    ("jax", "_reconstruct_array"): lambda function, args, state, *aval: filled_array(state),
}
