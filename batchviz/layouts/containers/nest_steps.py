"""Which axes of a nest number its steps, and the batches that it makes if they do.

One of those axes is time. Each combination of the others is a *segment*: an env, an agent or an
episode, whose steps follow each other.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from batchviz.layouts.containers import tables
from batchviz.layouts.containers.nest_fields import by_owner, column_keys, nested, role_in
from batchviz.layouts.containers.nests import Leaf, TooManyLeavesError, leaves_of
from batchviz.layouts.context import LayoutContext, with_unread
from batchviz.layouts.frames import evidence
from batchviz.layouts.inference import find_time_axis, is_ring_counter
from batchviz.layouts.leaves import Keys
from batchviz.layouts.names import with_roles
from batchviz.layouts.unread import is_machinery, unread_beside
from batchviz.model import Batch, Column, LazyArray, Role, Tree, stack
from batchviz.model.schema import Basis, Decision, Order
from batchviz.model.words import code

Sizes = tuple[float, ...]
Segments = dict[Keys, list[Tree]]
"""For each column, its rows in each segment."""

# The nest's arrays are copied, so those that are on disk must fit in memory with room to spare.
_MOST_BYTES_READ = 1 << 29
_GUESSES_TRIED = 2
_NO_STEP_DATA = (Role.INFO, Role.METADATA)


def readings_of(tree: Tree, context: LayoutContext, more_than: int) -> Iterator[list[Batch]]:
    """The batches that a nest makes under each guess at its step axes, the likeliest first.

    Args:
        more_than: The guesses end at one that has no more steps than this.
    """
    try:
        leaves = leaves_of(tree)
    except TooManyLeavesError:
        return
    on_disk = (cell for leaf in leaves for cell in leaf.cells if isinstance(cell, LazyArray))
    if sum(math.prod(cell.shape) * cell.dtype.itemsize for cell in on_disk) > _MOST_BYTES_READ:
        return
    owners = {owner: (own, _step_sizes(own)) for owner, own in by_owner(leaves).items()}
    for guess in range(min(len(guesses) for _, guesses in owners.values())):
        steps = sum(round(math.prod(guesses[guess])) for _, guesses in owners.values())
        if steps <= more_than:
            return
        batches = []
        for owner, (own, guesses) in owners.items():
            forked = context.fork()
            found = _read(own, guesses[guess], steps, forked)
            batches += [
                with_unread(replace(b, policy=owner or b.policy), forked.unread) for b in found
            ]
        yield batches


def _step_sizes(leaves: Sequence[Leaf]) -> list[Sizes]:
    """Guesses at the lengths of the step axes: those of a leaf that has one number a step.

    The reward is one. Without it, the guess is best that most other leaves fit.
    """
    numeric = [leaf for leaf in leaves if leaf.kind and not _is_machinery(leaf)]
    rewards = [leaf for leaf in numeric if _is_reward_of_steps(leaf, numeric)]
    if rewards and all(2 * leaf.shapes.total() < len(leaf.cells) for leaf in rewards):
        return []  # Its owner comes and goes, so most of the rows are not its steps.
    guesses = set(map(_without_ones, rewards))
    guesses = (guesses or set(map(_without_ones, numeric))) - {()}
    fitted = {sizes: filter(None, [_fitted(leaf, sizes) for leaf in numeric]) for sizes in guesses}
    support = {
        sizes: sum(leaf.is_even_below(len(sizes)) for leaf in own) for sizes, own in fitted.items()
    }
    shared = [sizes for sizes in guesses if support[sizes] > 1]
    # Of two that differ by a final observation, the shorter counts the steps.
    shared.sort(key=lambda sizes: (-support[sizes], -len(sizes), sizes))
    return shared[:_GUESSES_TRIED]


def _is_reward_of_steps(leaf: Leaf, leaves: Sequence[Leaf]) -> bool:
    """Whether a leaf is named like the reward, and is no mere list of the episodes' totals."""
    if role_in(leaf.keys) is not Role.REWARD:
        return False
    sizes = _without_ones(leaf)
    return any(
        role_in(other.keys) in (Role.OBSERVATION, Role.ACTION) or len(other.sizes) > len(sizes)
        for other in leaves
        if _fitted(other, sizes)
    )


def _without_ones(leaf: Leaf) -> Sizes:
    """A leaf's sizes, less the axis of one number: at the end, or at the front as MATLAB has it."""
    sizes, lists = leaf.sizes, len(leaf.lists)
    if sizes[lists:-1] == (1,):
        sizes = (*sizes[:lists], sizes[-1])
    while sizes and sizes[-1] == 1:
        sizes = sizes[:-1]
    return sizes


def _odd_axes(leaf: Leaf, sizes: Sizes) -> list[int]:
    return [axis for axis, pair in enumerate(zip(leaf.sizes, sizes)) if not np.isclose(*pair)]  # noqa: B905


def _fitted(leaf: Leaf, sizes: Sizes) -> Leaf | None:
    """The leaf, if it has the step axes; with its features moved behind them if they came first.

    One axis may be a little off, as time is by a final observation or by a fault.
    """
    if len(leaf.sizes) < len(sizes):
        return None
    odd = _odd_axes(leaf, sizes)
    if not odd:
        return leaf
    axes = len(sizes) - len(leaf.lists)
    if axes > 0 and len(leaf.sizes) > len(sizes) and leaf.shapes.total() == len(leaf.cells):
        rest = leaf.sizes[-axes:] - np.array(sizes[-axes:])
        if min(odd) >= len(leaf.lists) and np.isin(rest.round(9), (0, 1)).all():
            return leaf.with_features_last(axes)
    surplus = leaf.sizes[odd[0]] - sizes[odd[0]]
    is_near = evidence.is_near(leaf.sizes[odd[0]], sizes[odd[0]])
    is_meant = np.isclose(abs(surplus), 1) or (is_near and role_in(leaf.keys) is not None)
    return leaf if len(odd) == 1 and is_meant else None


def _read(leaves: Sequence[Leaf], sizes: Sizes, total: int, context: LayoutContext) -> list[Batch]:
    """The batches whose steps are numbered by axes of these sizes, of `total` steps in the nest."""
    depth = len(sizes)
    fitted = {leaf: own for leaf in leaves if (own := _fitted(leaf, sizes))}
    time, basis, reason = _time_axis(list(fitted.values()), sizes)
    fitted = {leaf: own for leaf, own in fitted.items() if _odd_axes(own, sizes) in ([], [time])}
    anchor = next(leaf for leaf in fitted.values() if not _odd_axes(leaf, sizes))
    # A leaf that lacks the last axes is shared along them, as one done flag is by all agents.
    shorter = (leaf for leaf in leaves if max(time, 1) <= len(leaf.sizes) < depth)
    fitted |= {
        leaf: leaf for leaf in shorter if not _odd_axes(leaf, sizes) and _may_be_shared(leaf, time)
    }
    keys = column_keys([leaf for leaf in leaves if leaf in fitted and len(leaf.sizes) > time])
    keys |= {
        leaf: leaf.keys[-1:]
        for leaf in fitted
        if leaf not in keys and leaf.keys[-1:] not in keys.values()
    }
    widths = _widths(anchor, depth, time)
    segments = {name: _segments(fitted[leaf], depth, time, widths) for leaf, name in keys.items()}
    rest = [leaf for leaf in leaves if leaf not in fitted]
    lengths = anchor.levels(depth)[time]
    # Only episodes may have a reward for their reset, and so one more than they have steps.
    has_reset_rows = time > 0 and any(
        leaf.sizes[time : time + 1] == (sizes[time] - 1,) for leaf in fitted
    )
    if agents := _unlike_agents(segments, widths):
        batches = [
            replace(batch, policy=f"agent {agent}")
            for agent, own in enumerate(agents)
            for batch in _read_unequal(own, context)
        ]
    elif len(set(lengths.tolist())) > 1 or has_reset_rows:
        batches = _read_unequal(segments, context)
    else:
        counters = _ring_counters(rest) if time == 0 or depth == 2 else {}
        batches = _read_equal(segments, counters, Decision(time, basis, reason), context)
    rest = [
        leaf for leaf in rest if not _is_machinery(leaf) and role_in(leaf.keys) not in _NO_STEP_DATA
    ]
    context.unread.extend(_unread(rest, {total, *(batch.steps for batch in batches)}))
    others = {column.path: column for column in map(_as_column, rest) if column}
    return [replace(batches[0], columns={**others, **batches[0].columns}), *batches[1:]]


def _may_be_shared(leaf: Leaf, time: int) -> bool:
    """Whether a leaf has a value for each segment, or is known to be no reward or action."""
    if leaf.shapes.total() < len(leaf.cells):
        return False
    return len(leaf.sizes) == time or leaf.kind == "flag" or role_in(leaf.keys) is not None


def _time_axis(leaves: Sequence[Leaf], sizes: Sizes) -> tuple[int, Basis, str]:
    """Which step axis is time, what that rests on, and the reason.

    The axes inside time are of one length throughout, so it is the last uneven axis or a later one.
    """
    depth = len(sizes)
    levels = next(leaf for leaf in leaves if not _odd_axes(leaf, sizes)).levels(depth)
    first = max((axis for axis in range(depth) if len(set(levels[axis].tolist())) > 1), default=0)
    if first == depth - 1:
        return first, Basis.DATA, "its length varies"
    columns = []
    for leaf, keys in column_keys(leaves).items():
        lengths = leaf.levels(depth)[first:]
        is_even = all(len(set(inner.tolist())) == 1 for inner in lengths[1:])
        if is_even and isinstance(rows := _stacked(leaf.rows(depth)), np.ndarray):
            axes = (lengths[0].sum(), *(inner[0] for inner in lengths[1:]))
            columns.append(Column(keys, rows.reshape(*axes, *rows.shape[1:])))
    shape = (int(levels[first].sum()), *map(round, sizes[first + 1 :]))
    axis, basis, reason = find_time_axis(with_roles(columns, {}, {}), shape)
    if basis is Basis.HABIT and first:
        return first, Basis.DATA, "its length varies"
    return first + axis, basis, reason


def _spans(levels: Sequence[np.ndarray]) -> np.ndarray:
    """How many rows lie below each container of the first level."""
    spans = levels[-1]
    for lengths in reversed(levels[:-1]):
        spans = np.diff(np.append(0, np.cumsum(spans))[np.append(0, np.cumsum(lengths))])
    return spans


def _widths(leaf: Leaf, depth: int, time: int) -> list[int]:
    """For each container along time, how many segments lie side by side in it."""
    levels = leaf.levels(depth)[time:]
    return (_spans(levels) // levels[0].clip(1)).tolist()


def _segments(leaf: Leaf, depth: int, time: int, widths: Sequence[int]) -> list[Tree]:
    """A leaf's rows in each segment, or its one value for each if it has no time axis."""
    depth = min(depth, len(leaf.sizes))
    rows = _stacked(leaf.rows(depth))
    if depth == time:
        return [value for value, width in zip(rows, widths, strict=True) for _ in range(width)]
    edges = pairwise([0, *np.cumsum(_spans(leaf.levels(depth)[time:])).tolist()])
    segments = []
    for (start, stop), own, width in zip(edges, _widths(leaf, depth, time), widths, strict=True):
        starts = (start + at * own // width for at in range(width))
        segments += [_stacked(rows[first : stop : max(own, 1)]) for first in starts]
    return segments


def _stacked(rows: Sequence[Tree] | np.ndarray) -> Sequence[Tree] | np.ndarray:
    """The rows as one array, if they make one."""
    if isinstance(rows, np.ndarray) or not rows:
        return rows
    array = stack(rows)
    return array if isinstance(array, np.ndarray) and array.dtype != object else rows


def _unlike_agents(segments: Segments, widths: Sequence[int]) -> list[Segments]:
    """The segments of each agent, if those that lie side by side differ in a column's shape."""
    count = widths[0]
    for own in segments.values():
        shapes = [part.shape[1:] if isinstance(part, np.ndarray) else None for part in own[:count]]
        if set(widths) == {count} and len(set(shapes)) > 1 and None not in shapes:
            return [{keys: own[at::count] for keys, own in segments.items()} for at in range(count)]
    return []


def _read_unequal(segments: Segments, context: LayoutContext) -> list[Batch]:
    """The batches of segments that make no grid."""
    parts = zip(*segments.values(), strict=True)
    return tables.read_parts(
        [nested(dict(zip(segments, own, strict=True))) for own in parts], context
    )


def _read_equal(
    segments: Segments, counters: dict[str, Tree], time: Decision, context: LayoutContext
) -> list[Batch]:
    """Segments of one length are a grid, on which time stays first if it was stored so."""
    if len(next(iter(segments.values()))) == 1:
        columns = {keys: own[0] for keys, own in segments.items()}
        return tables.read_table({**counters, **nested(columns)}, context)
    columns = {}
    for keys, own in segments.items():
        column = _stacked(own)
        if time.value == 0:
            is_dense = isinstance(column, np.ndarray)
            column = np.swapaxes(column, 0, 1) if is_dense else list(map(list, zip(*own)))  # noqa: B905
        columns[keys] = column
    axes = "env,time" if time.value else "time,env"
    context = replace(context, assumed={**context.assumed, "axes": axes})
    batches = tables.read_table({**counters, **nested(columns)}, context)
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
    return Column(leaf.keys, stack(leaf.cells) if leaf.lists else leaf.cells[0])


def _is_machinery(leaf: Leaf) -> bool:
    return role_in(leaf.keys) is None and any(is_machinery(key, None) for key in leaf.keys)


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
