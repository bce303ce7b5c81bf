"""JSON and JSON Lines."""

import codecs
import json
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from operator import iconcat
from typing import Any

import numpy as np
import orjson

from batchviz.formats.blob import Blob
from batchviz.formats.limits import Budget
from batchviz.model import UnreadableError
from batchviz.model.tree import with_unique_names

_CONTENT = re.compile(r"\S")
# A shorter line cannot pass the limit on objects, so its commas need not be counted.
_LONG_LINE_BYTES = 1 << 26
# Lines that fit the buffer are read several times as fast.
_BUFFER_BYTES = 1 << 20
# From this length on, NumPy counts a byte faster than `bytes` does.
_MANY_BYTES = 1 << 13
# More axes than any observation has, and fewer than NumPy allows.
_MAX_AXES = 16


def decode(blob: Blob, budget: Budget) -> Any:
    """The one document, or a list of them if there is one on each line."""
    if blob.head(3) == codecs.BOM_UTF8:
        blob = blob.part(3)
    documents = []
    try:
        for document in _documents(blob, budget):
            for columns in _rllib_batches(document).values():
                _make_arrays(columns)
            documents.append(document)
    except json.JSONDecodeError as error:
        if error.doc[error.pos :].startswith(("#", "//", "```")):
            raise UnreadableError(
                f"Line {error.lineno} has a comment, which JSON cannot hold; remove it."
            ) from error
        if error.colno == 1 and error.msg == "Expecting value" and error.doc[error.pos :].strip():
            raise UnreadableError(f"Line {error.lineno} is text, not JSON; remove it.") from error
        raise UnreadableError(
            f"The JSON is damaged or cut short at line {error.lineno}, column {error.colno} "
            f"({error.msg.removesuffix(' at').lower()})."
        ) from error
    _unify_dtypes(documents)
    return documents[0] if len(documents) == 1 else documents


def loads(text: bytes | str) -> Any:
    """Parses one JSON document, keeping `NaN`, `Infinity` and the values of a repeated key."""
    data = text.encode() if isinstance(text, str) else text
    with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
        return _quickly(data)
    return json.loads(data, object_pairs_hook=_object)


def _quickly(data: bytes) -> Any:
    """Parses with orjson, which refuses `NaN`, and of a repeated key keeps only the last value.

    Each key has a colon, so a key was lost if the document, written out again, has fewer.
    """
    document, colons = orjson.loads(data), _colons(data)
    top_level_keys = len(document) if isinstance(document, dict) else 0
    if colons == top_level_keys or colons == _colons(orjson.dumps(document)):
        return document
    return json.loads(data, object_pairs_hook=_object)


def _colons(data: bytes) -> int:
    if len(data) < _MANY_BYTES:
        return data.count(b":")
    blocks = (data[at : at + _BUFFER_BYTES] for at in range(0, len(data), _BUFFER_BYTES))
    return sum(int(np.count_nonzero(np.frombuffer(b, np.uint8) == ord(":"))) for b in blocks)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    return table if len(table) == len(pairs) else with_unique_names(pairs)


def _documents(blob: Blob, budget: Budget) -> Iterator[Any]:
    """Each document. Lines are parsed one by one, until one is not a whole document."""
    start = 0
    for number, line in enumerate(blob.open(_BUFFER_BYTES)):
        if len(line) > _LONG_LINE_BYTES:
            budget.objects.check_room(line.count(b","))
        if not line.isspace():
            try:
                yield loads(line)
            except json.JSONDecodeError:
                yield from _spread_documents(blob.read(start), number, budget)
                return
        start += len(line)


def _spread_documents(data: bytes, lines_before: int, budget: Budget) -> Iterator[Any]:
    """The documents in `data`, which may each take many lines."""
    budget.objects.check_room(data.count(b","))
    try:
        yield _quickly(data)
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        decoder = json.JSONDecoder(object_pairs_hook=_object)
        text, position = "\n" * lines_before + data.decode(), 0
        while following := _CONTENT.search(text, position):
            document, position = decoder.raw_decode(text, following.start())
            yield document


def _rllib_batches(document: Any) -> dict[str, dict[str, Any]]:
    """The columns of each policy, if RLlib wrote this document."""
    kind = document.get("type") if isinstance(document, dict) else None
    if kind == "MultiAgentBatch" and isinstance(batches := document.get("policy_batches"), dict):
        return {policy: batch for policy, batch in batches.items() if isinstance(batch, dict)}
    return {"": document} if kind == "SampleBatch" else {}


def _make_arrays(columns: dict[str, Any]) -> None:
    """Replaces rectangular columns by arrays, which take a quarter of the memory.

    A list of another length than most may be the components of a tuple, and is left alone.
    """
    lengths = Counter(len(cells) for cells in columns.values() if isinstance(cells, list))
    rows = max(lengths, key=lengths.__getitem__, default=0)
    for name, cells in columns.items():
        if (
            isinstance(cells, list)
            and len(cells) == rows
            and (array := as_array(cells)) is not None
        ):
            columns[name] = array


def as_array(cells: list[Any]) -> np.ndarray | None:
    """A rectangular nest of numbers as an array; `None` for anything else."""
    shape = [len(cells)]
    try:
        while type(cells[0]) is list and len(shape) < _MAX_AXES:
            (width,) = set(map(len, cells))
            shape.append(width)
            cells = reduce(iconcat, cells, [])
    except (IndexError, TypeError, ValueError):
        return None
    if type(cells[0]) is bool and set(map(type, cells)) == {bool}:
        return np.frombuffer(bytes(cells), bool).reshape(shape)
    # struct is three times as fast as NumPy at this, and takes no text or null for a number.
    codes = {"d": "f8"} if float in map(type, cells) else {"q": "i8", "Q": "u8"}
    for code, dtype in codes.items():
        with suppress(struct.error):
            data = struct.Struct(f"{len(cells)}{code}").pack(*cells)
            return np.frombuffer(data, dtype).reshape(shape)
    return None


def _unify_dtypes(documents: list[Any]) -> None:
    """Gives each RLlib column one dtype on all lines: `1` here and `1.0` there are both float."""
    places = defaultdict(list)
    for document in documents:
        for policy, columns in _rllib_batches(document).items():
            for name, cells in columns.items():
                if isinstance(cells, np.ndarray):
                    places[policy, name].append(columns)
    for (_, name), batches in places.items():
        dtypes = {columns[name].dtype for columns in batches}
        dtype = np.result_type(*dtypes)
        rounds = dtype.kind == "f" and dtype not in dtypes  # Signed beside unsigned.
        if rounds and all(columns[name].min() >= 0 for columns in batches):
            dtype, rounds = np.dtype(np.uint64), False
        for columns in batches:
            columns[name] = columns[name].astype(object if rounds else dtype, copy=False)
