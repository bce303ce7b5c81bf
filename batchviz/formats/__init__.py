"""From bytes or a live object to the inert tree, and from a tree to our pickle-free copy."""

from batchviz.formats.reading import from_live, read, write_copy
from batchviz.formats.source import Source, is_dataset, sources

__all__ = ["Source", "from_live", "is_dataset", "read", "sources", "write_copy"]
