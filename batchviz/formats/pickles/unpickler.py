"""The standard unpickler, with an inert stand-in for every name in a pickle."""

import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from batchviz.formats.blob import Blob
from batchviz.formats.limits import Budget
from batchviz.formats.pickles import arrays, series, stand_ins, tensors
from batchviz.formats.pickles.opcodes import Program, scan

# The only names that do anything, by top-level package. Each is ours, and checks its arguments.
_WORKING = stand_ins.WORKING | arrays.WORKING | tensors.WORKING
_RENAMED = {"__builtin__": "builtins", "copy_reg": "copyreg"}


Persistent = Callable[[Any], Any]


def run(program: Program, persistent: Persistent | None = None) -> Any:
    """Unpickles a scanned program. `persistent` answers the ids that `torch.save` writes."""

    def by_id(pid: Any) -> Any:
        if type(pid) is int and pid < 0:
            return program.payloads[~pid]
        return persistent(pid) if persistent else None

    return _Unpickler(program.code, by_id).load()


def first_pickle(blob: Blob, view: memoryview, start: int, budget: Budget) -> tuple[Any, int]:
    """The pickle at `start` of `blob`, whose bytes are `view`, and where it ends."""
    with suppress(Exception):  # If the search for series was misled, it is read as it came.
        code, found = series.lifted(view[start:])
        if found:
            calls = [call for each in found for call in each.calls]
            program = scan(Blob.of(code), memoryview(code), 0, budget, first_id=len(calls))
            # A dict answers thousands of ids with no Python call.
            by_id = {~index: each for index, each in enumerate([*calls, *program.payloads])}
            value = _Unpickler(program.code, by_id.__getitem__).load()
            if all(each.is_used_up for each in found):
                return value, len(view) - (len(code) - program.stop)
    program = scan(blob, view, start, budget)
    return run(program), program.stop


def inert(module: str, name: str) -> Any:
    """What a pickle gets for a name: one of our own functions, or a class that only records."""
    package = module.partition(".")[0]
    if working := _WORKING.get((_RENAMED.get(package, package), name)):
        return partial(working)  # A fresh wrapper, since a pickle can set attributes on it.
    return stand_ins.stand_in_class(module, name)


class _Unpickler(pickle.Unpickler):
    def __init__(self, code: bytes, persistent: Persistent) -> None:
        self.persistent_load = persistent  # type: ignore[method-assign]
        super().__init__(io.BufferedReader(io.BytesIO(code)), encoding="latin1")

    def find_class(self, module: str, name: str) -> Any:
        return inert(module, name)
