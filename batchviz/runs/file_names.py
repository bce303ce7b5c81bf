"""Which files form a run, going by their names."""

import posixpath
import re

# A stem, then a number or a date and time, then suffixes: `batch_`, `12`, `.pkl.gz`.
_NUMBERED = re.compile(r"(?P<stem>.*?)\d+(?:[-_:.T]\d+)*(?P<suffixes>(?:\.[A-Za-z]\w*)*)")
# Files that are numbered by these hold different agents or tasks, not different times.
_NOT_TIME = re.compile(r"(agent|policy|player|task|env|seed)[-_ ]?$", re.IGNORECASE)


def run_key(name: str) -> str:
    """Return the key that a folder's captures share, or its files that are numbered alike.

    `batch_1.pkl` and `batch_2.pkl` both give `batch_*.pkl`. Any other file gives its own name.
    """
    folder, file = posixpath.split(name)
    if file.endswith(".bvz"):
        return posixpath.join(folder, "*.bvz")
    numbered = _NUMBERED.fullmatch(file)
    if numbered is None or _NOT_TIME.search(numbered["stem"]):
        return name
    return posixpath.join(folder, f"{numbered['stem']}*{numbered['suffixes']}")
