"""Dicts and objects that hold batches: by policy, by episode, or as a buffer in a checkpoint."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from batchviz.layouts.containers import tables
from batchviz.layouts.containers.items import Table, as_table, fields_of, row_count
from batchviz.layouts.containers.list_kinds import as_episodes
from batchviz.layouts.context import LayoutContext
from batchviz.layouts.inference import hinted_role, is_ring_counter
from batchviz.layouts.leaves import children, is_array
from batchviz.layouts.unread import is_machinery
from batchviz.model import DEFAULT_POLICY, Batch, Instance, Role, Tree
from batchviz.model.roles import FLAGS, MAIN_ROLES
from batchviz.model.tree import attributes, class_name
from batchviz.model.words import code, listed

_EPISODE = re.compile(r"(ep|traj|demo).*\d$", re.IGNORECASE)
_WRAPPER = re.compile(r"batch|data|buffer|memory|rollout|storage|transition|experience|tree|^\d+$")


def read_mapping(tree: Tree, context: LayoutContext) -> list[Batch] | None:
    """The batches in a tree's parts. One that is called `buffer` or the like gives no policy."""
    parts = {**attributes(tree), **children(tree), **fields_of(tree)}
    holders = {str(key): part for key, part in fields_of(tree).items() if _may_hold_batch(part)}
    if batches := _read_episodes(holders, context):
        context.leave_out({k: v for k, v in parts.items() if k not in holders}, batches)
        return batches
    unchosen = replace(context, roles={}, assumed={})
    found = {key: unchosen.batches(part) or [] for key, part in holders.items()}
    is_table = row_count(fields_of(tree)) is not None
    known = [
        key
        for key, batches in found.items()
        if any(_is_rl_data(batch, key, holders[key], is_table) for batch in batches)
    ]
    if not known:
        return None
    # A part with the columns of a known one holds steps too, though they are too few to show it.
    paths = {tuple(batch.columns) for key in known for batch in found[key]}
    known = [key for key in found if key in known or paths & {tuple(b.columns) for b in found[key]}]
    # Beside whole steps, a table of rewards alone holds the episodes' totals.
    if any(not batch.missing_roles for key in known for batch in found[key]):
        totals = [key for key in known if all(map(_has_only_rewards, found[key]))]
        known = [key for key in known if key not in totals]
        parts = {key: part for key, part in parts.items() if str(key) not in totals}
    if len(known) == 1 and (joined := _with_siblings(parts, known[0], found[known[0]])):
        found[known[0]] = tables.read_table(joined, context)
        parts = {key: part for key, part in parts.items() if key not in joined}
    elif context.roles or context.assumed:
        found |= {key: context.batches(holders[key]) or [] for key in known}
    is_wrapper = len(known) == 1 and _WRAPPER.search(known[0].lower())
    left = {key: part for key, part in parts.items() if str(key) not in known}
    context.leave_out(left, chain.from_iterable(found[key] for key in known))
    unknown = [code(key) for key, batches in found.items() if batches and key not in known]
    said = (
        (f"Left out, as nothing in it is known as RL data: {listed(unknown)}.",) if unknown else ()
    )
    return [
        replace(
            batch,
            policy=key if batch.policy == DEFAULT_POLICY and not is_wrapper else batch.policy,
            assumptions=batch.assumptions + said,
        )
        for key in known
        for batch in found[key]
    ] or None


def _read_episodes(holders: dict[str, Tree], context: LayoutContext) -> list[Batch] | None:
    """The episodes, if the keys are such as `episode_0` and `episode_1`."""
    is_numbered = all(map(str.isdecimal, holders))
    if len(holders) < 2 or not (is_numbered or all(map(_EPISODE.match, holders))):
        return None
    ordered = (holders[key] for key in sorted(holders, key=lambda key: (len(key), key)))
    episodes = list(map(as_table, ordered))
    # Agents are numbered too, but they take the same number of steps, or end many episodes.
    if is_numbered and (len(set(map(row_count, episodes))) < 3 or not as_episodes(episodes)):
        return None
    if not all(tables.has_names(table, context) or row_count(table) for table in episodes):
        return None
    return tables.read_episodes(episodes, context)


def _with_siblings(parts: Table, key: str, batches: Sequence[Batch]) -> Table | None:
    """A plain table with what lies beside it and belongs to it: counters, advantages or returns."""
    table = fields_of(parts.get(key))
    is_plain = len(batches) == 1 and "container" not in batches[0].schema.decisions
    if not is_plain or batches[0].layout not in ("columns", "arrays", class_name(parts.get(key))):
        return None
    siblings = {
        name: part
        for name, part in parts.items()
        if name not in table
        if is_ring_counter(str(name), part)
        or (is_array(part) and len(part) == row_count(table) and hinted_role(str(name)))
    }
    return {**table, **siblings} if siblings and row_count(table) else None


def _is_rl_data(batch: Batch, key: str, part: Tree, is_in_table: bool) -> bool:
    """Whether a part's batch has a main role by a usual name, or enough of them by its data.

    Args:
        is_in_table: Whether the part has siblings of its length, and so may be a nested column.
    """
    main = [role for role in MAIN_ROLES if batch.columns_with(role)]
    if any(role not in batch.schema.decisions for role in main):
        return True
    if is_in_table:
        return len(main) == len(MAIN_ROLES) and bool(batch.columns_with(*FLAGS))
    if _WRAPPER.search(key.lower()):
        return len(main) > 1 or (
            len(batch.columns) > len(MAIN_ROLES) and "container" in batch.schema.decisions
        )
    return len(main) > 1 and batch.steps > 1 and not is_machinery(key, part)


def _has_only_rewards(batch: Batch) -> bool:
    """Whether a batch has single numbers only, and none is named like an observation or action."""
    hints = {hinted_role(column.keys[0]) for column in batch.columns.values()}
    is_flat = all(column.width == 1 for column in batch.columns.values())
    return is_flat and Role.REWARD in hints and hints.isdisjoint((Role.OBSERVATION, Role.ACTION))


def _may_hold_batch(tree: Tree) -> bool:
    if is_array(tree) and getattr(tree, "dtype", None) == "O":
        tree = [tree[0]] if len(tree) else []
    if isinstance(tree, list | tuple):
        return bool(tree) and (
            isinstance(tree[0], dict | Instance | list | tuple) or is_array(tree[0])
        )
    return isinstance(tree, dict | Instance) or getattr(tree, "shape", None) == ()
