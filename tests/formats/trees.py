"""Comparing trees exactly: types, key order, dtypes and every value."""

from pathlib import Path

import numpy as np

from batchviz.model import Instance, LazyArray, Ragged, Withheld

DATA = Path(__file__).parents[1] / "data"
CORPUS = DATA / "corpus"


def spelled(tree):
    """`tree` as nested lists, equal for two trees only if nothing tells them apart."""
    match tree:
        case Withheld():
            return ["withheld", tree.shape, tree.dtype]
        case LazyArray():
            return spelled(tree.read())
        case np.ndarray() if tree.dtype == object:
            return ["objects", tree.shape, [spelled(cell) for cell in tree.flat]]
        case np.ndarray() | np.generic():
            return [type(tree), tree.shape, tree.dtype, tree.tobytes()]
        case Ragged():
            return ["ragged", tree.cell_types, tree.type_of.tolist(), spelled(tree.stacks)]
        case Instance():
            return [tree.name, tree.module, *map(spelled, (tree.items, tree.attrs, tree.args))]
        case dict():
            return ["dict", [(spelled(key), spelled(value)) for key, value in tree.items()]]
        case list() | tuple():
            return [list if isinstance(tree, list) else tuple, [spelled(item) for item in tree]]
    assert tree is None or type(tree) in (bool, int, float, complex, str, bytes), type(tree)
    return [type(tree), repr(tree)]


def assert_same(found, expected):
    assert spelled(found) == spelled(expected)


def cells(*values):
    return np.fromiter(values, object, len(values))
