"""Resolving a long list one field at a time, with no Python call for each of its cells."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from itertools import chain, compress, islice, repeat
from operator import attrgetter, is_, is_not
from typing import Any

import numpy as np

from batchviz.formats.limits import Budget
from batchviz.formats.objects import packed
from batchviz.formats.objects.known_classes import meaning_of
from batchviz.formats.pickles.arrays import PickledArray
from batchviz.formats.pickles.stand_ins import StandIn
from batchviz.model import Instance, Tree
from batchviz.model.like_cells import Records, Rows

NUMERIC = frozenset(map(np.dtype, "?bhilqBHILQefdgFDG"))
_NUMPY_SCALARS = {dtype.type for dtype in NUMERIC}
SCALARS = {type(None), bool, int, float, complex} | _NUMPY_SCALARS
# The key by which `probe.snapshot` spells an object as a dict.
OBJECT_KEY = "__object__"
# From this length on, looking at a whole list at once is quicker than a call for each cell.
_LONG = 16
# Containers that hold more than this on average are long lists themselves.
_WIDEST = 64
# Stacking copies the cells. Past these sizes that is left to whoever needs it, if anyone does.
_MOST_STACKED_BYTES = 1 << 27
_MOST_CELL_BYTES = 1 << 16


class LongLists:
    """Gives the trees that `resolve` would give for each cell, and charges the same.

    Args:
        nested: Entered for each level down.
    """

    def __init__(
        self,
        budget: Budget,
        resolve: Callable[[Any], Tree],
        nested: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._budget, self._resolve, self._nested = budget, resolve, nested
        # The ids of the containers that were taken apart once, and twice: a step's next observation
        # is often the very observation of the next step.
        self._met: tuple[set[int], set[int]] = (set(), set())

    def resolve(self, cells: list[Any]) -> list[Tree]:
        """The cells' trees. It is `cells` itself if they need no work and have no columns."""
        trees = self._at_once(cells) if len(cells) >= _LONG else None
        return list(map(self._resolve, cells)) if trees is None else trees

    def _at_once(self, cells: list[Any]) -> list[Tree] | None:
        """As `resolve`; `None` if the cells must be taken one by one."""
        kinds = set(map(type, cells))
        if PickledArray in kinds and kinds <= {PickledArray, np.ndarray}:
            arrays = [cell.ready() if type(cell) is PickledArray else cell for cell in cells]
            return None if any(map(is_, arrays, repeat(None))) else self._arrays(arrays)
        if len(kinds) > 1:
            return self._by_kind(cells, kinds - SCALARS)
        (kind,) = kinds
        if kind in SCALARS:
            return Rows(np.array(cells, kind), cells) if kind in _NUMPY_SCALARS else cells
        if kind is str:
            return None if any(map(str.startswith, cells, repeat(packed.PREFIX))) else cells
        if kind is np.ndarray:
            return self._arrays(cells)
        if kind in (tuple, list, dict):
            return self._containers(cells) if self._are_new(cells) else None
        return self._objects(cells) if issubclass(kind, StandIn) and self._are_new(cells) else None

    def _by_kind(self, cells: list[Any], kinds: set[type]) -> list[Tree] | None:
        """Cells of several types, of which `kinds` may need work."""
        if len(kinds) > _LONG:
            return None
        trees = cells
        for kind in sorted(kinds, key=str):
            is_of_kind = list(map(is_, map(type, cells), repeat(kind)))
            own = list(compress(cells, is_of_kind))
            if not _is_unchanged(done := self.resolve(own), own):
                trees = list(cells) if trees is cells else trees
                for index, tree in zip(compress(range(len(cells)), is_of_kind), done, strict=True):
                    trees[index] = tree
        return trees

    def _are_new(self, cells: list[Any]) -> bool:
        """Whether the cells are mostly distinct and seldom met, which bounds the work on cycles."""
        ids = set(map(id, cells))
        met = next(filter(ids.isdisjoint, self._met), None) if self._met[0] else self._met[0]
        if met is None or 2 * len(ids) < len(cells):
            return False
        met.update(ids)
        return True

    def _arrays(self, cells: list[Any]) -> list[Tree] | None:
        dtypes = set(map(attrgetter("dtype"), cells))
        if not dtypes <= NUMERIC:
            return None
        trees, size = cells, cells[0].nbytes * len(cells)
        is_small = 0 < size <= _MOST_STACKED_BYTES and cells[0].nbytes <= _MOST_CELL_BYTES
        if len(dtypes) == 1 and cells[0].ndim and is_small:
            with suppress(ValueError):  # Their shapes differ.
                trees = Rows(np.array(cells, *dtypes), cells)
        if trees is cells:
            size = sum(map(attrgetter("nbytes"), cells))
        self._budget.arrays.charge(size)
        return trees

    def _containers(self, cells: list[Any]) -> list[Tree] | None:
        """Tuples, lists or dicts."""
        kind, lengths = type(cells[0]), list(map(len, cells))
        count = sum(lengths)
        if count > _WIDEST * len(cells):
            return None
        keys = list(chain.from_iterable(cells)) if kind is dict else []
        values = list(chain.from_iterable(map(dict.values, cells) if kind is dict else cells))
        kinds = set(map(type, values)) if kind is list else set()
        if not _are_plain(keys) or (kinds & {str, bytes} and any(map(packed.is_column, cells))):
            return None
        self._budget.objects.charge(count)
        names = list(cells[0] if kind is dict else range(lengths[0]))
        is_even = lengths.count(lengths[0]) == len(cells)
        with self._nested():
            if not count or (kind is list and kinds <= SCALARS):  # Such as vectors.
                return cells
            if is_even and (kind is not dict or keys == names * len(cells)):
                return self._records(cells, names, values)
            trees = self.resolve(values)
        if _is_unchanged(trees, values):
            return cells
        contents = zip(keys, trees, strict=True) if kind is dict else iter(trees)
        return list(map(kind, map(islice, repeat(contents), lengths)))

    def _records(self, cells: list[Any], names: list[Any], values: list[Any]) -> Records:
        """Containers with the same fields, whose `values` lie end to end."""
        columns = [values[index :: len(names)] for index in range(len(names))]
        fields = dict(zip(names, map(self.resolve, columns), strict=True))
        changed: set[int] = set()
        for trees, column in zip(fields.values(), columns, strict=True):
            if trees is not column:
                changed.update(compress(range(len(cells)), map(is_not, trees, column)))
            if 2 * len(changed) > len(cells):
                return Records.like(cells[0], fields)
        records = Records(fields, cells)
        own = {name: [trees[index] for index in changed] for name, trees in fields.items()}
        for index, record in zip(changed, Records.like(cells[0], own), strict=True):
            records[index] = record
        return records

    def _objects(self, cells: list[StandIn]) -> list[Tree] | None:
        """Objects of one class, such as namedtuples or dataclasses."""
        items, attrs, args = StandIn.parts_of(cells)
        if not _are_plain(list(chain.from_iterable(items))):
            return None
        if not _are_plain(list(chain.from_iterable(attrs)), {str}):
            return None
        parts = [self._part(part) for part in (items, attrs, args)]
        name, module = type(cells[0]).__name__, type(cells[0]).__module__
        objects = map(Instance, repeat(name), repeat(module), *parts)
        if meaning := meaning_of(module, name):
            return [meaning(each, self._budget, self._resolve) for each in objects]
        held = [part for part in parts if any(part)]
        if len(held) == 1 and not any(items) and isinstance(held[0], Records):
            return Records(held[0].fields, objects)
        return list(objects)

    def _part(self, cells: list[Any]) -> list[Tree]:
        """The items, the attributes or the arguments of each of some objects."""
        if not any(cells):
            return cells
        trees = self._containers(cells)
        return list(map(self._resolve, cells)) if trees is None else trees


def _are_plain(keys: list[Any], kinds: set[type] | None = None) -> bool:
    """Whether dict keys stay as they are, and spell no object."""
    distinct = set(keys)
    return set(map(type, distinct)) <= (kinds or {str, int}) and OBJECT_KEY not in distinct


def _is_unchanged(trees: list[Tree], cells: list[Any]) -> bool:
    return trees is cells or all(map(is_, trees, cells))
