"""The Python containers that people keep steps in."""

import io
import json
from collections import deque, namedtuple
from dataclasses import make_dataclass
from typing import Any

import numpy as np

from scoreboard.cases import File
from scoreboard.draw import Draw
from scoreboard.table import Table

# The attributes in which a buffer object keeps its records.
HOLDERS = ("memory", "buffer", "storage", "_storage", "data")


def instance(class_name: str, attributes: dict[str, Any]) -> Any:
    """An object of a plain class of the user's."""
    made = type(class_name, (), {})()
    vars(made).update(attributes)
    return made


def records(draw: Draw, table: Table) -> list[Any]:
    """The table's rows: tuples or, if it has names, namedtuples, dataclasses or dicts."""
    rows = table.rows(python_scalars=draw.chance("Python scalars", 0.7))
    if not table.is_named:
        record = draw.choice("record", (tuple, tuple, tuple, list))
        return [record(row) for row in rows]
    kind = draw.choice("record", ("namedtuple", "dataclass", "dict"))
    if kind == "dict":
        return rows
    define: Any = namedtuple if kind == "namedtuple" else make_dataclass
    transition = define("Transition", list(table.names.values()))
    return [transition(**row) for row in rows]


def collection(draw: Draw, items: list[Any]) -> Any:
    """The items in a list or a deque, which may be one of the `HOLDERS` of an object."""
    capacity = len(items) * draw.choice("capacity over size", (1, 10))
    held = deque(items, maxlen=capacity) if draw.chance("deque") else items
    if not draw.chance("in an object", 0.3):
        return held
    attributes = {"capacity": capacity, draw.choice("holder", HOLDERS): held, "batch_size": 32}
    return instance("ReplayBuffer", attributes)


def dict_or_object(draw: Draw, table: Table, **extras: Any) -> Any:
    """The table's columns and `extras` in a dict or an object; a tuple if it has no names."""
    if not table.is_named:
        return table.stored()
    attributes = table.stored() | extras
    return instance("Buffer", attributes) if draw.chance("in an object", 0.4) else attributes


def maybe_unsqueezed(draw: Draw, table: Table) -> Table:
    """The table as it is or, by chance, with each scalar column given a last axis of 1."""
    return unsqueezed(table) if draw.chance("last axis of 1", 0.3) else table


def named_tuple(class_name: str, fields: dict[str, Any]) -> Any:
    """A namedtuple of a class of the user's."""
    define: Any = namedtuple
    return define(class_name, list(fields))(**fields)


def unsqueezed(table: Table) -> Table:
    """The table with each scalar column given a last axis of 1."""
    depth = table.columns["end"].ndim
    return table.map(lambda leaf: leaf[..., None] if leaf.ndim == depth else leaf)


def npz(name: str, arrays: dict[str, Any]) -> File:
    """A compressed npz file of these arrays."""
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    return File(name, content.getvalue())


def json_text(document: Any) -> str:
    """JSON in which arrays are lists."""
    return json.dumps(document, default=lambda value: value.tolist())
