"""The formats, told apart by their first bytes. Each is a module with `decode(blob, budget)`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from batchviz.formats.blob import Blob
from batchviz.formats.limits import Budget, too_deep
from batchviz.model import UnreadableError

HEAD_BYTES = 4096


@dataclass(frozen=True)
class Format:
    """One registration.

    Attributes:
        title: What messages call the format.
        module: The module in this package that decodes it, imported on first use.
        signature: A regular expression for the start of the file.
    """

    title: str
    module: str
    signature: bytes


# The first match wins, so the loose signatures of text come last.
FORMATS = (
    Format("zip", "archives", rb"PK(\x03\x04|\x05\x06)"),
    Format("gzip", "gzipped", rb"\x1f\x8b\x08"),
    Format("npy", "npy", rb"\x93NUMPY"),
    Format("HDF5", "hdf5", rb"(|.{512}|.{1024}|.{2048})\x89HDF\r\n\x1a\n"),
    Format("Parquet", "parquet", rb"PAR1"),
    Format("safetensors", "safetensors", rb'.{4}\0{4}\{\s*["}]'),
    Format("torch.save", "torch_save", rb"\x80.(\x95.{8})?\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"),
    Format(
        "pickle",
        "pickles",
        rb"\x80[\x02-\x05]|[]})]q[\0\1]|\(+([dl]p\d|[]}]q)|\(*c[\w.]+\n\w+\n[pq]",
    ),
    Format("report", "report", rb"(\xef\xbb\xbf)?\s*<(?i:!doctype html|html)"),
    Format(
        "JSON",
        "json_text",
        rb"(\xef\xbb\xbf)?\s*((#|//|```)[^\n]*\n\s*)*(\{\s*[\"}]|\[\s*[][{\"\dNItfn-])",
    ),
    Format("CSV", "csv_text", rb"[^\0-\x08]*[,;\t|][^\0-\x08]*\Z"),
)


def identify(head: bytes) -> Format:
    """The format of the file that starts with `head`."""
    if not head.strip():
        raise UnreadableError("The file is empty.")
    for candidate in FORMATS:
        if re.match(candidate.signature, head, re.DOTALL):
            return candidate
    raise UnreadableError(
        "It is in no format that batchviz reads: pickle, torch.save, npz, npy, safetensors, HDF5, "
        "Parquet, or JSON or CSV in UTF-8."
    )


def decode(blob: Blob, budget: Budget) -> Any:
    """What `blob` holds, whatever its format, for `Resolver` to finish."""
    found = identify(blob.head(HEAD_BYTES))
    with explained(found.title):
        return import_module(f"{__package__}.{found.module}").decode(blob, budget)


@contextmanager
def explained(title: str) -> Iterator[None]:
    """Turns whatever a parser raises on bad input into one sentence."""
    try:
        yield
    except UnreadableError:
        raise
    except RecursionError as error:
        raise too_deep() from error
    except MemoryError as error:
        raise UnreadableError("There is not enough memory to read it.") from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno and error.filename:
            raise UnreadableError(f"It cannot be opened: {os.strerror(error.errno)}.") from error
        detail = "".join(c if c.isprintable() else " " for c in str(error)[:160]).strip(" .")
        raise UnreadableError(
            f"The {title} data is damaged or cut short ({detail or type(error).__name__})."
        ) from error
