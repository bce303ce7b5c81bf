"""Pickles, read by the standard unpickler with an inert stand-in for every name in them."""

import io
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

from batchviz.formats.blob import Blob
from batchviz.formats.limits import Budget
from batchviz.formats.pickles import arrays, stand_ins, tensors
from batchviz.formats.pickles.opcodes import Program, scan

# The only names that do anything, by top-level package. Each is ours, and checks its arguments.
_WORKING = stand_ins.WORKING | arrays.WORKING | tensors.WORKING
_RENAMED = {"__builtin__": "builtins", "copy_reg": "copyreg"}


def decode(blob: Blob, budget: Budget) -> Any:
    """The one pickle in `blob`, or a list if several were written one after another."""
    found, view, start = [], blob.view(), 0
    while start < blob.size:
        program = scan(blob, view, start, budget)
        found.append(run(program))
        start = program.stop
    return found[0] if len(found) == 1 else found


def load(blob: Blob, budget: Budget) -> Any:
    """The pickle at the start of `blob`."""
    return run(scan(blob, blob.view(), 0, budget))


def run(program: Program, persistent: Callable[[Any], Any] | None = None) -> Any:
    """Unpickles a scanned program. `persistent` answers the ids that `torch.save` writes."""
    return _Unpickler(program, persistent).load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, program: Program, persistent: Callable[[Any], Any] | None) -> None:
        super().__init__(io.BufferedReader(io.BytesIO(program.code)), encoding="latin1")
        self._payloads = program.payloads
        self._persistent = persistent

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if working := _WORKING.get((_RENAMED.get(package, package), name)):
            return partial(working)  # A fresh wrapper, since a pickle can set attributes on it.
        return stand_ins.stand_in_class(module, name)

    def persistent_load(self, pid: Any) -> Any:
        if type(pid) is int and pid < 0:
            return self._payloads[~pid]
        return self._persistent(pid) if self._persistent else None
