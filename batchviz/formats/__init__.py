"""From bytes or a live object to the inert tree, and from a tree to our pickle-free copy."""

from batchviz.formats.discovery.source import (
    Source,
    inputs_in,
    is_dataset,
    loose_files,
    skipped_files,
    sources,
)
from batchviz.formats.io import collector_paused, from_live, is_report, read, write_copy

__all__ = [
    "Source",
    "collector_paused",
    "from_live",
    "inputs_in",
    "is_dataset",
    "is_report",
    "loose_files",
    "read",
    "skipped_files",
    "sources",
    "write_copy",
]
