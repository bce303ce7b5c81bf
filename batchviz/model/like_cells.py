"""Long lists of like cells, which also have them as columns, so that none need be stacked again.

Both are lists to whoever does not know them. A slice or a copy of one is a plain list.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from batchviz.model.tree import Instance, Tree


class Rows(list[Tree]):
    """NumPy arrays of one shape and dtype, or NumPy scalars of one dtype: the rows of `array`."""

    def __init__(self, array: np.ndarray, cells: Iterable[Tree] | None = None) -> None:
        super().__init__(array if cells is None else cells)
        self.array = array


class Records(list[Tree]):
    """Dicts, tuples, lists or objects with the same fields.

    Attributes:
        fields: By key or position, what each record holds there.
    """

    def __init__(self, fields: dict[Any, list[Tree]], cells: Iterable[Tree]) -> None:
        super().__init__(cells)
        self.fields = fields

    @classmethod
    def like(cls, model: Tree, fields: dict[Any, list[Tree]]) -> "Records":
        """Records of the same kind as `model`. An object has attributes or arguments, not both."""
        rows: Iterable[Any] = zip(*fields.values(), strict=True)
        if isinstance(model, dict) or (isinstance(model, Instance) and model.attrs):
            rows = map(dict, map(zip, repeat(tuple(fields)), rows))
        if isinstance(model, list):
            rows = map(list, rows)
        elif isinstance(model, Instance) and model.attrs:
            rows = (Instance(model.name, model.module, {}, row) for row in rows)
        elif isinstance(model, Instance):
            rows = (Instance(model.name, model.module, {}, {}, row) for row in rows)
        return cls(fields, rows)


def chained(lists: Sequence[Iterable[Tree]]) -> list[Tree]:
    """The cells of several lists in one, which keeps the columns if all have like ones."""
    cells = chain.from_iterable(lists)
    arrays = [each.array for each in lists if isinstance(each, Rows)]
    if len(arrays) == len(lists) and len({(a.shape[1:], a.dtype) for a in arrays}) == 1:
        return Rows(np.concatenate(arrays), cells)
    return list(cells)
