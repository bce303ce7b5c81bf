"""From bytes or a live object to the inert tree, and from a tree to our pickle-free copy."""

from batchviz.formats.reading import from_live, read, write_copy
from batchviz.formats.source import Source, sources

__all__ = ["Source", "from_live", "read", "sources", "write_copy"]
