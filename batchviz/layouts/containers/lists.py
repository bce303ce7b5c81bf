"""Lists: of step records, of steps of several envs, of episodes, or of batches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from batchviz.layouts.containers import tables
from batchviz.layouts.containers.items import (
    MOST_FIELDS,
    are_records,
    as_table,
    as_tables,
    by_role,
    is_record,
    transposed,
    unwrapped,
)
from batchviz.layouts.containers.list_kinds import container_of
from batchviz.layouts.context import LayoutContext, in_series
from batchviz.layouts.inference import hinted_role
from batchviz.layouts.leaves import is_array
from batchviz.model import Batch, Instance, Role, SettingsError, Tree
from batchviz.model.like_cells import Records
from batchviz.model.schema import Basis, Container, Decision
from batchviz.model.words import counted


def read_records(tree: Tree, context: LayoutContext) -> list[Batch] | None:
    """One step on its own, or a table keyed by row number, as `DataFrame.to_json` writes it."""
    if not isinstance(tree, dict) or not tree:
        return None
    if _is_numbered(tree) and is_record(next(iter(tree.values()))):
        return context.batches(list(tree.values()))
    if all(map(_is_numbered, tree.values())) and not _is_numbered(tree):
        return context.batches({key: list(cells.values()) for key, cells in tree.items()})
    named = by_role(tree)
    is_one_step = all(np.isscalar(named.get(role)) for role in (Role.ACTION, Role.REWARD))
    return tables.read_steps(transposed([tree]), context) if is_one_step else None


def read_list(tree: Tree, context: LayoutContext) -> list[Batch] | None:
    """A list, a deque or an object array, of whatever its items turn out to be."""
    if isinstance(tree, np.ndarray) and tree.dtype == object:
        tree = tree.tolist()
        if not isinstance(tree, list):
            return context.batches(tree)
    if not isinstance(tree, list) and not (isinstance(tree, tuple) and len(tree) > MOST_FIELDS):
        return None
    used = _used_slots(tree)
    items = _without_notes(used)
    if not items:
        return tables.read_table({}, context)
    assumed = dict(context.assumed)
    chosen = assumed.pop("container", None)
    decision = Decision.by_user(chosen) if chosen else container_of(items, context)
    if decision is None:
        return None
    if chosen in (Container.EPISODES, Container.VECTOR_STEPS) and are_records(items):
        raise SettingsError(f"The container cannot be {chosen}: each item holds single values.")
    batches = _read_as(Container(decision.value), items, replace(context, assumed=assumed))
    decisions = {"container": decision}
    if len(used) < len(tree):
        decisions["size"] = Decision(len(used), Basis.DATA, "the other slots are empty")
    if batches and (notes := len(used) - len(items)):
        said = f"Left out, as no step is in them: {counted(notes, 'record')}."
        batches = [replace(batch, assumptions=(*batch.assumptions, said)) for batch in batches]
    return batches and [batch.decided(decisions) for batch in batches]


def _read_as(container: Container, items: list[Tree], context: LayoutContext) -> list[Batch] | None:
    match container:
        case Container.COLUMNS:
            return tables.read_unnamed(dict(enumerate(items)), context)
        case Container.RECORDS:
            return tables.read_steps(unwrapped(transposed(items)), context)
        case Container.VECTOR_STEPS:
            steps = transposed(list(map(as_table, items)))
            return tables.read_steps(steps, context, time_axis=0)
        case Container.EPISODES:
            return tables.read_episodes(as_tables(items), context)
    found = [context.batches(item) for item in items]
    series = in_series(filter(None, found))
    left = {f"item {index}": item for index, item in enumerate(items) if not found[index]}
    context.leave_out(left, series)
    return series or None


def _used_slots(items: Sequence[Tree]) -> list[Tree]:
    """The items without the `None` or 0 that a ring of records was filled with at first."""
    size = len(items)
    if size and isinstance(items[0], dict | Instance | list | tuple) and is_record(items[0]):
        while items[size - 1] is None or (type(items[size - 1]) is int and not items[size - 1]):
            size -= 1
    return items if isinstance(items, list) and size == len(items) else list(items[:size])


def _without_notes(items: list[Tree]) -> list[Tree]:
    """A log's records, less those that tell of the run or of an episode, such as a header.

    Such a one has keys that no step has, and no observation or action.
    """
    if isinstance(items, Records) or set(map(type, items)) != {dict}:
        return items
    kinds = Counter(map(tuple, items))
    usual = set(kinds.most_common(1)[0][0])
    of_steps = {key for key in usual if hinted_role(str(key)) in (Role.OBSERVATION, Role.ACTION)}
    notes = {
        keys
        for keys in kinds
        if not usual.issuperset(keys)
        if {hinted_role(str(key)) for key in keys}.isdisjoint((Role.OBSERVATION, Role.ACTION))
    }
    if not notes or not of_steps or not is_record(next(i for i in items if set(i) == usual)):
        return items
    return [item for item in items if tuple(item) not in notes]


def _is_numbered(tree: Tree) -> bool:
    """Whether a dict is keyed by numbers, and holds cells that are not arrays."""
    if not isinstance(tree, dict) or not tree or is_array(next(iter(tree.values()))):
        return False
    return all(str(key).isdecimal() for key in tree)
