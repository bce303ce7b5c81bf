"""Which entries are checked as one run, and in which order."""

import hashlib
import json
import re
from typing import NamedTuple

from batchviz.runs import run_key

# More digits than a time in nanoseconds has.
_DIGITS = 24
ORDER_OF_ARRIVAL = f"printf('%0{_DIGITS}d', position)"
"""SQL for the `run_order` of an entry whose run has a name."""


class Membership(NamedTuple):
    """An entry's place in a run.

    Attributes:
        run_key: What the entries of one run share; empty for an entry that stands alone.
        run_order: Sorts them. Two versions of one file have the same. Empty means by arrival.
    """

    run_key: str = ""
    run_order: str = ""


def in_named_run(run: str) -> Membership:
    """The membership of the next batch of a Recorder's run, or of an upload with `run=`."""
    return Membership(_digest(run))


def by_file_name(container: str, name: str) -> Membership:
    """The membership of a file in a folder or an archive: by `run_key`, in natural order.

    Args:
        container: The folder's path, or whatever else tells the archive from others.
    """
    key = run_key(name)
    if key == name:
        return Membership()
    # Numbers first, so that `eval_2` lies between `batch_1` and `batch_3` when both are shown.
    numbers = [digits.zfill(_DIGITS) for digits in re.findall(r"\d+", name.rpartition("/")[2])]
    return Membership(_digest(container, key), ascii(" ".join([*numbers, name])))


def _digest(*texts: str) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]
