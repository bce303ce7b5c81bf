"""The names of downloaded files."""

import re

# `.pkl` or `.tar.gz`, but not the end of `lr 0.001`.
_SUFFIX = re.compile(r"(?<=.)\.[A-Za-z]\w{0,11}(\.(gz|bz2|xz|zst|lz4))?$")


def stem_of(name: str) -> str:
    """Return the last part of a batch's name, without the suffix of a file type."""
    return _SUFFIX.sub("", name.rstrip("/").rpartition("/")[2])
