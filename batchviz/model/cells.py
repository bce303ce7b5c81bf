"""From one Python value per step to columns, with nothing repaired."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from batchviz.model.arrays import LazyArray, whole
from batchviz.model.like_cells import Records, Rows
from batchviz.model.ragged import ABSENT, Array, CellType, simplest, type_of_cells
from batchviz.model.tree import Instance, Tree

_NUMBERS = (bool, int, float, np.number, np.bool_)
# Up to so many keys, a column for each is affordable, and fits a table that people can read.
_MANY_KEYS = 256
# With more keys, absent cells may take this many times the work of the values, and no more.
_MOST_CELLS_PER_VALUE = 16
# A Tuple space has a few parts. A longer list of unlike things is one value, such as a point cloud.
_MOST_TUPLE_PARTS = 16
ABSENT_CELL = object()
"""Stands in a list of cells for a step that has none."""


def stack(cells: Sequence[Tree]) -> Array:
    """One column from one leaf value per step: dense if the cells are alike, else `Ragged`."""
    if (alike := _stack_alike(cells)) is not None:
        return alike
    index_of: dict[CellType, int] = {}
    groups: list[list[Any]] = []
    type_of = []
    for cell in cells:
        cell_type, value = _describe(cell)
        index = index_of.setdefault(cell_type, len(groups))
        if index == len(groups):
            groups.append([])
        groups[index].append(value)
        type_of.append(index)
    stacks = [
        _stack_type(cell_type, group) for cell_type, group in zip(index_of, groups, strict=True)
    ]
    return simplest(list(index_of), np.array(type_of, np.int32), stacks)


def stack_nested(cells: Sequence[Tree]) -> Tree:
    """Turns one nested value per step into one nest of columns.

    Most steps decide the nesting. Where a step lacks a leaf, that leaf's cell is absent. Where the
    keys keep changing, as when agents come and go, each step's values are taken by position. If
    even that would leave nearly all cells absent, the result is an object array of the steps.
    """
    if isinstance(cells, Rows):
        return cells.array
    if isinstance(cells, Records) and isinstance(cells[0], dict):
        return {key: stack_nested(column) for key, column in cells.fields.items()}
    if not any(issubclass(kind, dict | tuple | list | Instance) for kind in set(map(type, cells))):
        return stack(cells)
    if (alike := _stack_alike(cells)) is not None:
        return alike
    children = [_children(cell) for cell in cells]
    present = sum(cell is not ABSENT_CELL and cell is not None for cell in cells)
    if 2 * sum(nest is not None for nest in children) <= present:
        return stack(cells)
    nests = [nest or {} for nest in children]
    keys = dict.fromkeys(key for nest in nests for key in nest)
    if _is_too_sparse(len(keys), nests):
        nests = [dict(enumerate(nest.values())) for nest in nests]
        keys = dict.fromkeys(range(max(map(len, nests))))
        if _is_too_sparse(len(keys), nests):
            return objects(cells)
    return {key: stack_nested([nest.get(key, ABSENT_CELL) for nest in nests]) for key in keys}


def _is_too_sparse(key_count: int, nests: Sequence[dict[Any, Tree]]) -> bool:
    """Whether a column for each of so many keys would cost far more than the values do."""
    cell_count = key_count * len(nests)
    return key_count > _MANY_KEYS and cell_count > _MOST_CELLS_PER_VALUE * sum(map(len, nests))


def objects(cells: Sequence[Tree]) -> np.ndarray:
    """The cells as they are, in a one-dimensional object array."""
    return np.fromiter(
        (None if cell is ABSENT_CELL else cell for cell in cells), object, len(cells)
    )


def _numbers(value: Any) -> np.ndarray | None:
    """A rectangular nest of numbers as an array, else `None`."""
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if not isinstance(first, (*_NUMBERS, np.ndarray, list, tuple)):
        return None
    try:
        array = np.array(value)
    except (ValueError, TypeError, OverflowError):
        return None
    return array if array.dtype.kind in "biufc" else None


def _stack_alike(cells: Sequence[Tree]) -> np.ndarray | None:
    """The cells as one array if all are numbers of one shape, else `None`."""
    if isinstance(cells, Rows):
        return cells.array
    kinds = set(map(type, cells))
    if kinds == {np.ndarray}:
        alike = len({(cell.shape, cell.dtype) for cell in cells}) == 1
        return np.array(cells) if alike and cells[0].dtype != object else None
    if all(issubclass(kind, _NUMBERS) for kind in kinds):
        return _numbers(cells)
    if kinds == {list} and _children(cells[0]) is None:
        return _numbers(cells)
    return None


def _children(cell: Tree) -> dict[Any, Tree] | None:
    """The members of a nested cell; `None` for a leaf. A plain list of numbers is a leaf."""
    if isinstance(cell, dict):
        return cell
    if isinstance(cell, Instance):
        return cell.items or dict(enumerate(cell.args)) or cell.attrs or None
    if isinstance(cell, tuple):
        return dict(enumerate(cell)) if not all(isinstance(x, _NUMBERS) for x in cell) else None
    if isinstance(cell, list) and len(cell) <= _MOST_TUPLE_PARTS:
        kinds = {type(item) for item in cell}
        if len(kinds) > 1 and kinds & {dict, list, np.ndarray}:
            return dict(enumerate(cell))  # A tuple, as JSON spells it.
        if kinds in ({list}, {np.ndarray}) and _numbers(cell) is None:
            return dict(enumerate(cell))
    return None


def _describe(cell: Tree) -> tuple[CellType, Any]:
    """A cell's type, and its value in the form in which cells of that type are stacked."""
    if isinstance(cell, LazyArray):
        cell = whole(cell)
    if isinstance(cell, np.ndarray) and (cell.dtype == object or not cell.shape):
        cell = cell.tolist()
    if isinstance(cell, np.ndarray):
        return type_of_cells(cell, row_axes=0), cell
    if isinstance(cell, _NUMBERS):
        return CellType((), "number"), cell
    if isinstance(cell, list | tuple) and (array := _numbers(cell)) is not None:
        return CellType(array.shape, "list"), array
    if cell is None or cell is ABSENT_CELL:
        return (CellType(None, "none") if cell is None else ABSENT), False
    kind = "text" if isinstance(cell, str) else "bytes" if isinstance(cell, bytes) else "object"
    return CellType((), kind), cell


def _stack_type(cell_type: CellType, values: list[Any]) -> np.ndarray:
    if cell_type.shape == () and cell_type.kind in ("text", "bytes", "object"):
        return objects(values)
    return np.array(values)
