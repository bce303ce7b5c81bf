"""Any nest of lists, dicts, tuples, objects and arrays, taken apart into fields and axes.

Each container in a nest is one of two things. An *axis* holds like items: steps, envs, episodes.
*Fields* are unlike parts: an observation, an action, a reward. Whichever way these are nested, each
field ends up as one `Leaf`, which knows the lengths of the axes that lead to its values.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from batchviz.layouts.containers.items import MOST_FIELDS, fields_of, some_of
from batchviz.layouts.containers.packed import parts_of_rows
from batchviz.layouts.containers.spellings import rewritten
from batchviz.layouts.inference import hinted_role
from batchviz.layouts.leaves import Keys, is_array
from batchviz.layouts.unread import is_machinery
from batchviz.model import Instance, Ragged, Role, Tree, stack
from batchviz.model.arrays import whole
from batchviz.model.cells import ABSENT_CELL
from batchviz.model.roles import MAIN_ROLES
from batchviz.model.tree import is_unread

Shape = tuple[int, ...]

# Agents may differ in their spaces, so each gets a batch of its own.
_AGENT = re.compile("agent|player|policy|adversary", re.IGNORECASE)
_COUNTED = re.compile(
    r"((ep|episode|traj|trajectory|demo|rollout|run|trial|game|env|worker|actor|iter|iteration|"
    r"update|batch|chunk|step|t)[-_ ]?)?\d+",
    re.IGNORECASE,
)
# In a column, this share of the cells has one shape despite any fault; episodes seldom do.
_USUAL = 0.75
# A nest with more fields than this has keys that are data, such as a table of states.
_MOST_LEAVES = 4096


class TooManyLeavesError(Exception):
    """The nest is no table of steps."""


@dataclass(frozen=True, eq=False)
class Leaf:
    """One field's values, with the axes above them laid flat.

    Attributes:
        keys: The fields on the way to it.
        lists: For each axis that is a container, outermost first, the length of each container.
        cells: What the innermost containers hold, in stored order: arrays or single values.
    """

    keys: Keys
    lists: tuple[np.ndarray, ...]
    cells: list[Tree]

    @cached_property
    def shapes(self) -> Counter[Shape]:
        """How many of the cells that are not missing have each shape."""
        return Counter(getattr(cell, "shape", ()) for cell in self.cells if not _is_missing(cell))

    @cached_property
    def sizes(self) -> tuple[float, ...]:
        """The mean length of each axis: the containers' first, and then the arrays' own."""
        counts = [1, *(int(lengths.sum()) for lengths in self.lists)]
        sizes = [inner / max(outer, 1) for outer, inner in pairwise(counts)]
        counts = [
            sum(math.prod(shape[:axes]) * count for shape, count in self.shapes.items())
            for axes in range(min(map(len, self.shapes), default=0) + 1)
        ]
        return (*sizes, *(inner / max(outer, 1) for outer, inner in pairwise(counts)))

    @property
    def kind(self) -> str:
        """`flag` if it holds booleans, `number` for other numbers, and else nothing."""
        return _number_kind(next((cell for cell in self.cells if not _is_missing(cell)), None))

    def is_even_below(self, depth: int) -> bool:
        """Whether what lies below the first `depth` axes mostly has one shape, as a step does."""
        shapes: Counter[Shape] = Counter()
        for shape, count in self.shapes.items():
            shapes[shape[max(depth - len(self.lists), 0) :]] += count
        tallies = [shapes, *(Counter(lengths.tolist()) for lengths in self.lists[depth:])]
        return all(max(each.values(), default=0) >= _USUAL * each.total() for each in tallies)

    def levels(self, depth: int) -> list[np.ndarray]:
        """As `lists`, for the first `depth` axes, be they containers or arrays."""
        levels = list(self.lists[:depth])
        axes = depth - len(levels)
        if axes:
            shapes = [(0,) * axes if _is_missing(c) else c.shape[:axes] for c in self.cells]
            lengths = np.array(shapes, np.int64)
            levels += [lengths[:, k].repeat(lengths[:, :k].prod(axis=1)) for k in range(axes)]
        return levels

    def rows(self, depth: int) -> Sequence[Tree] | np.ndarray:
        """What lies below the first `depth` axes, in stored order."""
        rows = self.cells
        for lengths in reversed(self.lists[depth:]):
            edges = pairwise([0, *np.cumsum(lengths).tolist()])
            rows = [rows[start:stop] or None for start, stop in edges]
        axes = depth - len(self.lists)
        if axes <= 0:
            return rows
        arrays = [whole(cell) for cell in rows if not _is_missing(cell)]
        parts = [each.reshape(math.prod(each.shape[:axes]), *each.shape[axes:]) for each in arrays]
        if len({part.shape[1:] for part in parts}) > 1:
            return list(chain.from_iterable(parts))
        return np.concatenate(parts)

    def with_features_last(self, count: int, axes: int) -> "Leaf":
        """The leaf with its arrays' last `count` axes moved up, to end their `axes` step axes."""
        places = range(axes - count, axes)
        cells = [np.moveaxis(whole(cell), range(-count, 0), places) for cell in self.cells]
        return replace(self, cells=cells)


def leaves_of(tree: Tree) -> list[Leaf]:
    """Every field of a nest, less models, envs and the like.

    Raises:
        TooManyLeavesError: It has thousands.
    """
    found: list[Leaf] = []
    for leaf in _descend(Leaf((), (), [tree])):
        found.append(leaf)
        if len(found) > _MOST_LEAVES:
            raise TooManyLeavesError
    arrays = [leaf for leaf in found if len(leaf.sizes) > 1 and leaf.kind]
    # Two more fields along its first axes show that the array is a mere observation.
    beside = [
        leaf for leaf in found if arrays and leaf.sizes and leaf.sizes[0] == arrays[0].sizes[0]
    ]
    is_alone = len(arrays) == 1 and len(beside) < len(MAIN_ROLES)
    if is_alone and (parts := _unpacked(arrays[0])):
        return [*parts, *(leaf for leaf in found if leaf is not arrays[0])]
    return found


def _unpacked(leaf: Leaf) -> list[Leaf]:
    """A leaf for each quantity, if the last axis of this one holds whole transitions."""
    depth = len(leaf.sizes) - 1
    rows = stack(list(leaf.rows(depth))) if leaf.lists else leaf.cells[0]
    if not isinstance(rows, np.ndarray) or not rows.size:
        return []
    levels, flat = tuple(leaf.levels(depth)), rows.reshape(-1, rows.shape[-1])
    parts = parts_of_rows(rows).items()
    return [Leaf((*leaf.keys, f"[{label}]"), levels, list(flat[:, at])) for label, at in parts]


def _descend(leaf: Leaf) -> Iterator[Leaf]:
    """The leaves below cells that lie at one place in the nest, and so are taken apart alike."""
    cells = rewritten(list(map(_opened, leaf.cells))) if leaf.cells else []
    present = [cell for cell in cells if not _is_missing(cell)]
    if not present:
        return
    containers = [cell for cell in some_of(present) if _is_container(cell)]
    is_free_form = bool(leaf.keys) and hinted_role(leaf.keys[-1]) in (Role.INFO, Role.METADATA)
    if len(containers) < 2 or (is_free_form and not isinstance(containers[0], list)):
        yield replace(leaf, cells=cells)
    elif sum(map(_is_axis, containers)) * 2 > len(containers):
        items = list(map(_items, cells))
        lists = (*leaf.lists, np.array(list(map(len, items))))
        yield from _descend(Leaf(leaf.keys, lists, list(chain.from_iterable(items))))
    else:
        tables = list(map(fields_of, cells))
        keys = dict.fromkeys(chain.from_iterable(tables))
        if len(keys) > _MOST_LEAVES:
            raise TooManyLeavesError
        for key in keys:
            own = [table.get(key, ABSENT_CELL) for table in tables]
            if not is_machinery("", own[0]) or _holds_reward(own[0]):
                yield from _descend(Leaf((*leaf.keys, *str(key).split("/")), leaf.lists, own))


def _is_axis(container: Tree) -> bool:
    """Whether a container holds like items, and not fields.

    Their types decide, and where those leave it open, the kind of container does: a list is an
    axis, a short tuple of arrays has fields, and a dict is an axis if its keys count.
    """
    is_keyed = isinstance(container, dict | Instance)
    is_named_tuple = isinstance(container, Instance) and container.args
    if is_keyed and (is_named_tuple or not _has_counting_keys(container)):
        return False
    if len(fields_of(container) if is_keyed else container) > MOST_FIELDS:
        return True
    items = [item for item in _items(container) if not _is_missing(item)]
    outlines = set(map(_outline, items))
    has_fields = all(outline.fields for outline in outlines)
    if isinstance(container, list):  # Its steps need not all have the same fields.
        return has_fields or len(outlines) <= 1
    is_vector = len(set(map(type, items))) == 1 and np.isscalar(items[0])
    return len(outlines) == 1 and (has_fields or is_keyed or is_vector)


def _has_counting_keys(container: Tree) -> bool:
    """Whether the keys are such as `0`, `env_0`, or ids that each stand over a table."""
    table = fields_of(container)
    names = list(map(str, table))
    if all(map(_COUNTED.fullmatch, names)):
        return True
    if any(_AGENT.search(name) or not re.search(r"\d", name) for name in names):
        return False
    return len(_outline(next(iter(table.values()))).fields) > 1


class _Outline(NamedTuple):
    """What like items have in common: the way to their first value, and that value's kind."""

    axes: int
    fields: frozenset[object]
    kind: str


def _outline(tree: Tree) -> _Outline:
    tree = _opened(tree)
    if not _is_container(tree):
        kind = tree.dtype.kind if is_array(tree) else _number_kind(tree)
        return _Outline(len(getattr(tree, "shape", ())), frozenset(), kind)
    inner = _outline(next(iter(tree if isinstance(tree, list) else _items(tree)), None))
    if _is_axis(tree):
        return inner._replace(axes=inner.axes + 1)
    return inner._replace(fields=frozenset(fields_of(tree)))


def _number_kind(value: Tree) -> str:
    """`flag` for booleans, `number` for other numbers, and else nothing. Arrays count too."""
    if isinstance(value, int | float):
        return "flag" if isinstance(value, bool) else "number"
    kind = getattr(getattr(value, "dtype", None), "kind", "O")
    return "flag" if kind == "b" else "number" if kind in "iuf" else ""


def _holds_reward(tree: Tree) -> bool:
    """Whether an object whose class is named like machinery holds a reward all the same."""
    return Role.REWARD in (hinted_role(str(key)) for key in fields_of(tree))


def _opened(cell: Tree) -> Tree:
    """An array of objects, or of unlike rows, as the list that it stands for."""
    if isinstance(cell, Ragged):
        return [cell.cell(row) for row in range(len(cell))]
    return whole(cell).tolist() if is_array(cell) and cell.dtype == object else cell


def _items(container: Tree) -> list[Tree]:
    if isinstance(container, list | tuple) or is_array(container):
        return list(whole(container))
    table = fields_of(container)
    if isinstance(container, Instance):  # An HDF5 group lists `10` before `2`.
        return [table[key] for key in sorted(table, key=lambda key: (len(str(key)), str(key)))]
    return list(table.values())


def _is_container(tree: Tree) -> bool:
    return isinstance(tree, list | tuple | dict | Instance) and not is_unread(tree)


def _is_missing(cell: Tree) -> bool:
    return cell is None or cell is ABSENT_CELL
