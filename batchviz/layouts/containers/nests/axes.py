"""Which axes of a nest number its steps, which leaves have them, and which of them is time."""

import math
from collections.abc import Sequence

import numpy as np

from batchviz.layouts.containers.nests.fields import column_keys, role_in
from batchviz.layouts.containers.nests.walking import Leaf
from batchviz.layouts.frames import evidence
from batchviz.layouts.inference import find_time_axis
from batchviz.layouts.names import with_roles
from batchviz.layouts.unread import is_machinery
from batchviz.model import Column, Role, Tree, stack
from batchviz.model.schema import Basis

Sizes = tuple[float, ...]
"""The mean length of each step axis, outermost first."""

_GUESSES_TRIED = 2


def step_sizes(leaves: Sequence[Leaf]) -> list[Sizes]:
    """Guesses at the lengths of the step axes: those of a leaf that has one number a step.

    The reward is one. Without it, the guess is best that most other leaves fit.
    """
    numeric = [leaf for leaf in leaves if leaf.kind and is_about_steps(leaf)]
    rewards = [leaf for leaf in numeric if _is_reward_of_steps(leaf, numeric)]
    if rewards and all(2 * leaf.shapes.total() < len(leaf.cells) for leaf in rewards):
        return []  # Its owner comes and goes, so most of the rows are not its steps.
    support = {}
    for sizes in set(map(_without_ones, rewards or numeric)) - {()}:
        fitting = filter(None, (fitted(leaf, sizes) for leaf in numeric))
        support[sizes] = sum(leaf.is_even_below(len(sizes)) for leaf in fitting)
    shared = [sizes for sizes in support if support[sizes] > 1]
    # Of two that differ by a final observation, the shorter counts the steps.
    shared.sort(key=lambda sizes: (-support[sizes], -len(sizes), sizes))
    return shared[:_GUESSES_TRIED]


def is_about_steps(leaf: Leaf) -> bool:
    """Whether a leaf is no part of a model, an env, the settings or the like."""
    return role_in(leaf.keys) is not None or not any(is_machinery(key, None) for key in leaf.keys)


def _is_reward_of_steps(leaf: Leaf, leaves: Sequence[Leaf]) -> bool:
    """Whether a leaf is named like the reward, and is no mere list of the episodes' totals."""
    if role_in(leaf.keys) is not Role.REWARD:
        return False
    sizes = _without_ones(leaf)
    return any(
        role_in(other.keys) in (Role.OBSERVATION, Role.ACTION) or len(other.sizes) > len(sizes)
        for other in leaves
        if fitted(other, sizes)
    )


def _without_ones(leaf: Leaf) -> Sizes:
    """A leaf's sizes, less the axis of one number: at the end, or at the front as MATLAB has it."""
    sizes, lists = leaf.sizes, len(leaf.lists)
    if sizes[lists:-1] == (1,):
        sizes = (*sizes[:lists], sizes[-1])
    while sizes and sizes[-1] == 1:
        sizes = sizes[:-1]
    return sizes


def odd_axes(leaf: Leaf, sizes: Sizes) -> list[int]:
    """Those of the step axes that a leaf has, along which it has another length."""
    pairs = zip(leaf.sizes, sizes, strict=False)
    return [axis for axis, (own, size) in enumerate(pairs) if not math.isclose(own, size)]


def fitted(leaf: Leaf, sizes: Sizes) -> Leaf | None:
    """The leaf, if it has the step axes; with its features moved behind them if they came first.

    One axis may be a little off, as time is by a final observation or by a fault.
    """
    if len(leaf.sizes) < len(sizes):
        return None
    odd = odd_axes(leaf, sizes)
    if not odd:
        return leaf
    axes = len(sizes) - len(leaf.lists)
    if axes > 0 and len(leaf.sizes) > len(sizes) and leaf.shapes.total() == len(leaf.cells):
        moved = len(sizes) - min(odd)  # The step axes that may lie behind the features.
        for count in (axes, moved) if moved <= axes else ():
            rest = leaf.sizes[-count:] - np.array(sizes[-count:])
            if np.isin(rest.round(9), (0, 1)).all():
                return leaf.with_features_last(count, axes)
    surplus = leaf.sizes[odd[0]] - sizes[odd[0]]
    is_near = evidence.is_near(leaf.sizes[odd[0]], sizes[odd[0]])
    is_meant = np.isclose(abs(surplus), 1) or (is_near and role_in(leaf.keys) is not None)
    return leaf if len(odd) == 1 and is_meant else None


def time_axis(leaves: Sequence[Leaf], sizes: Sizes) -> tuple[int, Basis, str]:
    """Which step axis is time, what that rests on, and the reason.

    The axes inside time are of one length throughout, so it is the last uneven axis or a later one.
    """
    depth = len(sizes)
    levels = next(leaf for leaf in leaves if not odd_axes(leaf, sizes)).levels(depth)
    first = max((axis for axis in range(depth) if len(set(levels[axis].tolist())) > 1), default=0)
    if first == depth - 1:
        return first, Basis.DATA, "its length varies"
    columns = []
    for leaf, keys in column_keys(leaves).items():
        lengths = leaf.levels(depth)[first:]
        is_even = all(len(set(inner.tolist())) == 1 for inner in lengths[1:])
        if is_even and isinstance(rows := stacked(leaf.rows(depth)), np.ndarray):
            axes = (lengths[0].sum(), *(inner[0] for inner in lengths[1:]))
            columns.append(Column(keys, rows.reshape(*axes, *rows.shape[1:])))
    shape = (int(levels[first].sum()), *map(round, sizes[first + 1 :]))
    axis, basis, reason = find_time_axis(with_roles(columns, {}, {}), shape)
    if basis is Basis.HABIT and first:
        return first, Basis.DATA, "its length varies"
    return first + axis, basis, reason


def stacked(rows: Sequence[Tree] | np.ndarray) -> Sequence[Tree] | np.ndarray:
    """The rows as one array, if they make one."""
    if isinstance(rows, np.ndarray) or not rows:
        return rows
    array = stack(rows)
    return array if isinstance(array, np.ndarray) and array.dtype != object else rows
