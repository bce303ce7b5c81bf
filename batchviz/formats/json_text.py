"""JSON and JSON Lines."""

import codecs
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import orjson

from batchviz.formats.blob import Blob
from batchviz.formats.limits import Budget
from batchviz.model import UnreadableError

_CONTENT = re.compile(r"\S")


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
        raise UnreadableError(
            f"The JSON is damaged or cut short at line {error.lineno}, column {error.colno} "
            f"({error.msg.removesuffix(' at').lower()})."
        ) from error
    _unify_dtypes(documents)
    return documents[0] if len(documents) == 1 else documents


def loads(text: bytes | str) -> Any:
    """Parses JSON, with the `NaN` and `Infinity` that Python writes and orjson refuses."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return json.loads(text)


def _documents(blob: Blob, budget: Budget) -> Iterator[Any]:
    """Line by line for as long as each line is a document; the rest may be spread over many."""
    start = 0
    for number, line in enumerate(blob.open()):
        if len(line) > 1 << 26:
            budget.objects.foresee(line.count(b","))
        if not line.isspace():
            try:
                yield loads(line)
            except json.JSONDecodeError:
                yield from _spread_documents(blob.part(start).read(), number, budget)
                return
        start += len(line)


def _spread_documents(data: bytes, lines_before: int, budget: Budget) -> Iterator[Any]:
    budget.objects.foresee(data.count(b","))
    try:
        yield orjson.loads(data)
    except orjson.JSONDecodeError:
        text, position = "\n" * lines_before + data.decode(), 0
        while following := _CONTENT.search(text, position):
            document, position = json.JSONDecoder().raw_decode(text, following.start())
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
    while (kinds := set(map(type, cells))) == {list}:
        if len(widths := set(map(len, cells))) > 1 or len(shape) > 16:
            return None
        shape += widths
        cells = list(chain.from_iterable(cells))
    if not kinds or not kinds <= {bool, int, float}:
        return None
    dtype = float if float in kinds else np.int64 if int in kinds else bool
    try:
        return np.fromiter(cells, dtype, len(cells)).reshape(shape)
    except OverflowError:
        return None


def _unify_dtypes(documents: list[Any]) -> None:
    """Text has no dtypes, so a column that is `1` on one line and `1.0` on another is float."""
    places = defaultdict(list)
    for document in documents:
        for policy, columns in _rllib_batches(document).items():
            for name, cells in columns.items():
                if isinstance(cells, np.ndarray):
                    places[policy, name].append(columns)
    for (_, name), batches in places.items():
        dtype = np.result_type(*{columns[name].dtype for columns in batches})
        for columns in batches:
            columns[name] = columns[name].astype(dtype, copy=False)
