"""From a nest of arrays and per-step lists to a flat list of columns."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from batchviz.layouts.images import as_images
from batchviz.layouts.names import role_of
from batchviz.model import Array, Column, Instance, LazyArray, Ragged, Role, Tree, stack_nested
from batchviz.model.cells import objects
from batchviz.model.tree import attributes

Keys = tuple[str, ...]

# A Tuple space seldom has more parts, and a batch seldom has fewer steps.
_MOST_TUPLE_PARTS = 12
_PRINTED_VECTOR = re.compile(r"\[[-+\d.einfa\s,]+\]")


def is_array(tree: Tree) -> bool:
    """Whether a tree is an array with at least one axis."""
    return isinstance(tree, np.ndarray | LazyArray | Ragged) and len(tree.shape) > 0


def columns_of(table: Mapping[Any, Tree]) -> list[Column]:
    """Every leaf that has a first axis, with no role or place yet. Single values are left out."""
    zipped = zipped_lengths(table)
    trees = (_unzipped(tree, zipped) for tree in table.values())
    columns: dict[str, Column] = {}
    for key, tree in zip(table, trees, strict=True):
        for keys, data in leaves(tree, (str(key),)):
            while "/".join(keys) in columns:  # `{"a/b": ..., "a": {"b": ...}}`
                keys = (*keys, "again")
            columns["/".join(keys)] = Column(keys, data)
    return list(columns.values())


def zipped_lengths(table: Mapping[Any, Tree]) -> set[int]:
    """The lengths at which a tuple holds a cell for each step, as `zip(*steps)` makes them.

    The tuples of numbers tell, and without any, those that are too long for a Tuple space.
    """
    tuples = [tree for tree in table.values() if isinstance(tree, tuple) and tree]
    lengths = {len(tree) for tree in tuples if all(map(np.isscalar, tree))}
    steps = {len(tree) for tree in table.values() if isinstance(tree, list) or is_array(tree)}
    spaces = [
        tree for tree in tuples if all(is_array(p) and {len(p), len(p) - 1} & steps for p in tree)
    ]
    lengths |= {len(tree) for tree in tuples if holds_cells(tree)} - set(map(len, spaces))
    return lengths | {length + 1 for length in lengths}


def _unzipped(tree: Tree, zipped: Collection[int]) -> Tree:
    """A tuple as the list of its cells, or as the dict of its parts."""
    if not isinstance(tree, tuple):
        return tree
    return list(tree) if len(tree) in zipped else dict(enumerate(tree))


def leaves(tree: Tree, keys: Keys) -> Iterator[tuple[Keys, Array]]:
    """The arrays under one key of a table."""
    if isinstance(tree, np.ndarray) and tree.dtype == object:
        tree = tree.tolist()
    if is_array(tree):
        yield keys, tree
    elif holds_cells(tree):
        yield from _stacked(tree if isinstance(tree, list) else list(tree), keys)
    else:
        for key, child in parts_of(tree, keys).items():
            yield from leaves(child, (*keys, str(key)))


def parts_of(tree: Tree, keys: Keys) -> Mapping[Any, Tree]:
    """The parts that may be columns. An object's attributes count only under a known name."""
    return children(tree) or (attributes(tree) if role_of(keys[0]) else {})


def children(tree: Tree) -> Mapping[Any, Tree]:
    """The parts of a nest of columns, by key or by position."""
    if isinstance(tree, Instance):
        return tree.items or dict(enumerate(tree.args))
    if isinstance(tree, tuple):
        return dict(enumerate(tree))
    return tree if isinstance(tree, dict) else {}


def holds_cells(tree: Tree) -> bool:
    """Whether a tree is one column, with a cell for each step.

    A list is. So is a tuple that is long or holds only numbers, as `zip(*steps)` makes them. A
    short tuple of arrays is a Tuple space, with a column for each part.
    """
    if isinstance(tree, tuple):
        return len(tree) > _MOST_TUPLE_PARTS or (len(tree) > 0 and all(map(np.isscalar, tree)))
    return isinstance(tree, list)


def _printed_vectors(cells: list[Tree]) -> list[np.ndarray] | None:
    """The cells as numbers, if each is a vector of floats as `str` prints it: `[ 0.1 -0.2]`."""
    if not cells or not all(isinstance(c, str) and _PRINTED_VECTOR.fullmatch(c) for c in cells):
        return None
    try:
        return [np.array(cell[1:-1].replace(",", " ").split(), float) for cell in cells]
    except ValueError:
        return None


def _stacked(cells: list[Tree], keys: Keys) -> Iterator[tuple[Keys, Array]]:
    """The columns that one cell per step makes: one for each leaf of the cells."""
    if role_of(keys[0]) in (Role.INFO, Role.METADATA):
        yield keys, objects(cells)  # Free-form: any step may hold anything.
        return
    pending = [(keys, as_images(cells) or stack_nested(_printed_vectors(cells) or cells))]
    while pending:
        keys, nest = pending.pop()
        if isinstance(nest, dict):
            pending += reversed([((*keys, str(key)), child) for key, child in nest.items()])
        else:
            yield keys, nest
