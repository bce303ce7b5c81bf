"""The batches that a nest makes under each guess at its step axes."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from batchviz.layouts.containers import tables
from batchviz.layouts.containers.nests.axes import (
    Sizes,
    is_about_steps,
    stacked,
    step_sizes,
)
from batchviz.layouts.containers.nests.fields import by_owner, nested, role_in
from batchviz.layouts.containers.nests.segments import Columns, cut
from batchviz.layouts.containers.nests.walking import Leaf, TooManyLeavesError, leaves_of
from batchviz.layouts.context import LayoutContext, with_unread
from batchviz.layouts.inference import is_ring_counter
from batchviz.layouts.unread import unread_beside
from batchviz.model import Batch, Column, LazyArray, Role, Tree, stack
from batchviz.model.cells import ABSENT_CELL
from batchviz.model.schema import Basis, Decision, Order
from batchviz.model.words import code

# The nest's arrays are copied, so those that are on disk must fit in memory with room to spare.
_MOST_BYTES_READ = 1 << 29
_NO_STEP_DATA = (Role.INFO, Role.METADATA)


def readings_of(tree: Tree, context: LayoutContext, min_steps: int) -> Iterator[list[Batch]]:
    """The batches that a nest makes under each guess at its step axes, the likeliest first.

    Args:
        min_steps: The guesses end at one that has fewer steps than this.
    """
    try:
        leaves = leaves_of(tree)
    except (TooManyLeavesError, RecursionError):
        return
    on_disk = (cell for leaf in leaves for cell in leaf.cells if isinstance(cell, LazyArray))
    if sum(math.prod(cell.shape) * cell.dtype.itemsize for cell in on_disk) > _MOST_BYTES_READ:
        return
    owners = {owner: (own, step_sizes(own)) for owner, own in by_owner(leaves).items()}
    for guess in range(min(len(guesses) for _, guesses in owners.values())):
        steps = sum(round(math.prod(guesses[guess])) for _, guesses in owners.values())
        if steps < min_steps:
            return
        batches = []
        for owner, (own, guesses) in owners.items():
            forked = context.fork()
            found = _read(own, guesses[guess], steps, forked)
            batches += [
                with_unread(replace(b, policy=owner or b.policy), forked.unread) for b in found
            ]
        yield batches


def _read(leaves: Sequence[Leaf], sizes: Sizes, total: int, context: LayoutContext) -> list[Batch]:
    """The batches whose steps are numbered by axes of these sizes, of `total` steps in the nest."""
    segments = cut(leaves, sizes)
    if agents := _unlike_agents(segments.columns, segments.widths):
        batches = [
            replace(batch, policy=f"agent {agent}")
            for agent, own in enumerate(agents)
            for batch in _read_unequal(own, context)
        ]
    elif segments.is_grid:
        # A ring counts its outermost axis, which must not have been merged with another.
        may_be_ring = segments.time.value == 0 or len(sizes) == 2
        counters = _ring_counters(segments.rest) if may_be_ring else {}
        batches = _read_equal(segments.columns, counters, segments.time, context)
    else:
        batches = _read_unequal(segments.columns, context)
    rest = [leaf for leaf in segments.rest if role_in(leaf.keys) not in _NO_STEP_DATA]
    rest = list(filter(is_about_steps, rest))
    context.unread.extend(_unread(rest, {total, *(batch.steps for batch in batches)}))
    others = {column.path: column for column in map(_as_column, rest) if column}
    return [replace(batches[0], columns={**others, **batches[0].columns}), *batches[1:]]


def _unlike_agents(segments: Columns, widths: Sequence[int]) -> list[Columns]:
    """The segments of each agent, if those that lie side by side differ in a column's shape."""
    count = widths[0]
    for own in segments.values():
        shapes = [part.shape[1:] if isinstance(part, np.ndarray) else None for part in own[:count]]
        if set(widths) == {count} and len(set(shapes)) > 1 and None not in shapes:
            return [{keys: own[at::count] for keys, own in segments.items()} for at in range(count)]
    return []


def _read_unequal(segments: Columns, context: LayoutContext) -> list[Batch]:
    """The batches of segments that make no grid."""
    parts = zip(*segments.values(), strict=True)
    return tables.read_parts(
        [nested(dict(zip(segments, own, strict=True))) for own in parts], context
    )


def _read_equal(
    segments: Columns, counters: dict[str, Tree], time: Decision, context: LayoutContext
) -> list[Batch]:
    """Segments of one length are a grid, on which time stays first if it was stored so."""
    if len(next(iter(segments.values()))) == 1:
        columns = {keys: own[0] for keys, own in segments.items()}
        return tables.read_table({**counters, **nested(columns)}, context)
    columns = {}
    for keys, own in segments.items():
        column = stacked(own)
        if time.value == 0 and isinstance(column, np.ndarray):
            column = np.swapaxes(column, 0, 1)
        elif time.value == 0:
            column = list(map(list, zip_longest(*own, fillvalue=ABSENT_CELL)))
        columns[keys] = column
    axes = "env,time" if time.value else "time,env"
    context = replace(context, assumed={**context.assumed, "axes": axes})
    batches = tables.read_table({**counters, **nested(columns)}, context)
    if batches[0].sequences:
        axes = axes.replace("env", "sequence")
    decisions = {"axes": time._replace(value=axes)}
    if time.basis is Basis.HABIT and "order" not in context.assumed:
        decisions["order"] = Decision(Order.UNKNOWN, time.basis, "nothing shows which axis is time")
    return [batch.decided(decisions) for batch in batches]


def _ring_counters(leaves: Sequence[Leaf]) -> dict[str, Tree]:
    singles = {leaf.keys[-1]: leaf.cells[0] for leaf in leaves if leaf.keys and not leaf.lists}
    return {name: value for name, value in singles.items() if is_ring_counter(name, value)}


def _as_column(leaf: Leaf) -> Column | None:
    """A leaf that fits no step, as a column whose values are checked all the same."""
    if not (leaf.sizes and leaf.kind):
        return None
    return Column(leaf.keys or ("0",), stack(leaf.cells) if leaf.lists else leaf.cells[0])


def _unread(leaves: Sequence[Leaf], lengths: Collection[int]) -> Iterator[str]:
    """Phrases for those of the leaves that fit no step which seem to hold steps all the same."""
    observations = (leaf for leaf in leaves if role_in(leaf.keys) is Role.OBSERVATION)
    with_observations = {leaf.keys[:-1] for leaf in observations if len(leaf.sizes) > 1}
    for leaf in leaves:
        name = "/".join(leaf.keys)
        is_in_some_items = leaf.shapes.total() < len(leaf.cells) and any(leaf.shapes)
        is_as_long = not leaf.lists and set(leaf.sizes[:1]) & set(lengths)
        is_acted = role_in(leaf.keys) is Role.ACTION and leaf.keys[:-1] in with_observations
        if leaf.kind and (is_in_some_items or is_as_long or is_acted):
            yield f"{code(name)}, whose arrays are part of no batch"
        elif not leaf.kind:
            yield from unread_beside({name: leaf.cells if leaf.lists else leaf.cells[0]})
