"""Any other format, compressed with gzip."""

import gzip
from typing import Any

from batchviz.formats import registry
from batchviz.formats.blob import Blob
from batchviz.formats.limits import Budget
from batchviz.model import UnreadableError


def decode(blob: Blob, budget: Budget) -> Any:
    """What is inside. Its format is checked first, so that junk is refused before it expands."""
    with gzip.GzipFile(fileobj=blob.open()) as stream:
        if registry.identify(stream.read(registry.HEAD_BYTES)).module == "gzipped":
            raise UnreadableError("It is compressed twice; unpack it once first.")
        stream.seek(0)
        inner = Blob.spooled(stream, budget)
    return registry.decode(inner, budget)
