"""Pickles, read with nothing that they name imported or called."""

import re
from typing import Any

from batchviz.formats.blob import Blob
from batchviz.formats.limits import Budget
from batchviz.formats.pickles import joblib_file
from batchviz.formats.pickles.opcodes import scan
from batchviz.formats.pickles.unpickler import first_pickle, run

__all__ = ["decode", "first_pickle", "load", "run"]

# joblib names this class before the first bytes that are not part of the pickle.
_JOBLIB = re.compile(rb"joblib\.numpy_pickle.{1,10}NumpyArrayWrapper", re.DOTALL)


def decode(blob: Blob, budget: Budget) -> Any:
    """The one pickle in `blob`, or a list if several were written one after another."""
    view = blob.view()
    try:
        first, start = first_pickle(blob, view, 0, budget)
        found = [first]
        while start < blob.size:
            program = scan(blob, view, start, budget)
            found.append(run(program))
            start = program.stop
    except Exception:
        # Searching first would touch every page of a large pickle, whose arrays stay on disk.
        if not _JOBLIB.search(view):
            raise
        return joblib_file.decode(blob, budget)
    return found[0] if len(found) == 1 else found


def load(blob: Blob, budget: Budget) -> Any:
    """The pickle at the start of `blob`."""
    return first_pickle(blob, blob.view(), 0, budget)[0]
