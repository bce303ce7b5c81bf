"""What a list holds: columns, step records, steps of several envs, episodes or batches."""

from collections.abc import Sequence

import numpy as np

from batchviz.layouts.containers.agents import agent_tables
from batchviz.layouts.containers.items import (
    END_FLAGS,
    MOST_FIELDS,
    Table,
    are_records,
    as_table,
    as_tables,
    by_hint,
    by_role,
    fields_of,
    is_whole_batch,
    row_count,
    some_of,
)
from batchviz.layouts.context import LayoutContext
from batchviz.layouts.inference import hinted_role, time_axis_of_items
from batchviz.layouts.leaves import is_array
from batchviz.layouts.libraries import tokens
from batchviz.model import Instance, Role, Tree, stack_nested
from batchviz.model.schema import Basis, Container, Decision
from batchviz.model.tree import members

# Roles that batches have, and that single steps and episodes seldom do.
_OF_BATCHES = {Role.EPISODE_ID, Role.EPISODE_START, Role.SEQ_LENS, Role.ADVANTAGE}

# A flag within so many rows of an episode's edge is a fault, for a check to find.
_EDGE = 2
# So many lists of steps show whether all are episodes.
_LISTS_TRIED = 100
# Of many more tables than this, about so many are looked at, evenly spaced.
_TABLES_TRIED = 500
_NEITHER = "its items are neither steps nor episodes"


def container_of(items: list[Tree], context: LayoutContext) -> Decision | None:
    """What a list holds; `None` if it is no more than one column, or a few unlike things."""
    some = some_of(items)
    if _are_columns(items):
        return Decision(Container.COLUMNS, Basis.DATA, "its items have one length")
    if are_records(items) or sum(tokens.is_response(members(item)) for item in some) >= 2:
        return Decision(Container.RECORDS, Basis.DATA, "each item is one step")
    if not all(isinstance(item, dict | Instance | list | tuple) for item in items):
        return None
    if any(map(is_whole_batch, items)) or tokens.holds_tokens(members(items[0])):
        return Decision(Container.BATCHES, Basis.LIBRARY, "each item is a batch")
    samples = list(map(as_table, some))
    if all(map(agent_tables, samples)):
        own = [table for item in items for table in (agent_tables(as_table(item)) or {}).values()]
        return as_episodes(own) or Decision(Container.BATCHES, Basis.HABIT, _NEITHER)
    if not any(map(row_count, samples)) and isinstance(items[0], list | tuple):
        if not isinstance(next(iter(items[0]), None), dict | Instance | list | tuple):
            return None
    elif found := _as_vector_steps(items, samples, context) or as_episodes(items):
        return found
    return Decision(Container.BATCHES, Basis.HABIT, _NEITHER)


def _are_columns(items: Sequence[Tree]) -> bool:
    """Whether a short list is `[states, actions, rewards]`: unlike things of one greater length."""
    if len(items) > MOST_FIELDS or not all(map(_is_column, items)) or all(map(are_records, items)):
        return False
    are_tables = all(isinstance(item, tuple) and _is_short_table(item) for item in items)
    if are_tables or (row_count(dict(enumerate(items))) or 0) <= len(items):
        return False
    firsts = [item[0] if isinstance(item, list | tuple) and item else item for item in items]
    return len({(type(cell), np.shape(cell) if is_array(cell) else ()) for cell in firsts}) > 1


def _is_short_table(item: tuple[Tree, ...]) -> bool:
    return len(item) <= MOST_FIELDS and row_count(fields_of(item)) is not None


def _as_vector_steps(
    items: Sequence[Tree], samples: Sequence[Table], context: LayoutContext
) -> Decision | None:
    """Each item is one step of several envs, if time runs from item to item and not inside them."""
    counts = set(map(row_count, samples))
    if len(counts) > 1 or not (envs := counts.pop()) or len(items) < 2:
        return None
    axis, basis, reason = time_axis_of_items(
        items, lambda item: context.fork().columns(as_table(item))
    )
    if basis is Basis.DATA:
        return Decision(Container.VECTOR_STEPS, basis, reason) if axis == 0 else None
    roles = {hinted_role(str(key)) for key in samples[0]}
    # A next observation would have shown that the items follow each other.
    is_like_step = Role.REWARD in roles and roles.isdisjoint({Role.NEXT_OBSERVATION, *_OF_BATCHES})
    is_like_step &= not all(_has_final_observation(table, envs) for table in samples)
    if is_like_step and envs < len(items) and not all(map(_opens_blank, map(as_table, items))):
        return Decision(Container.VECTOR_STEPS, basis, "it has more items than each has rows")
    return None


def _has_final_observation(table: Table, rows: int) -> bool:
    """Whether a table has one observation more than it has rows, as only an episode does."""
    observations: Tree = by_hint(table).get(Role.OBSERVATION)
    return _is_column(observations) and len(observations) == rows + 1


def as_episodes(items: Sequence[Tree]) -> Decision | None:
    """The decision that each item is one episode, if it is."""
    if not all(are_records(item) or not item for item in items[:_LISTS_TRIED]):
        return _tables_as_episodes(items[:: len(items) // _TABLES_TRIED | 1])
    is_even = len(items) > 1 and len(set(map(len, items))) == 1
    has_unnamed_ends = is_even and any(map(_has_inner_switch, some_of(items)))
    if has_unnamed_ends or are_fragments(as_tables(items[:_LISTS_TRIED])):
        return None
    return Decision(Container.EPISODES, Basis.DATA, "each item is a list of steps")


def are_fragments(tables: Sequence[Table]) -> bool:
    """Whether tables run on across episode ends, and are not episodes with a misplaced flag.

    They do if most have a flag well inside. One such is enough if they have one size, as chunks do,
    or if most end with no flag.
    """
    ends = list(map(_ends, tables))
    inner = sum(any(flags[_EDGE:-_EDGE].any() for flags in own) for own in ends)
    closed = sum(any(flags[-_EDGE:].any() for flags in own) for own in ends)
    sizes = list(map(row_count, tables))
    is_even = len(sizes) > 1 and len(set(sizes[: max(len(sizes) - 1, 2)])) == 1
    return 2 * inner > len(tables) or (inner > 0 and (is_even or 2 * closed < len(tables)))


def _has_inner_switch(steps: Tree) -> bool:
    """Whether a field of 0 and 1 turns in mid-list, as an unnamed flag of numbers would."""
    fields = (_one_per_row(cells) for cells in as_table(steps).values() if np.isscalar(cells[0]))
    return any(set(values[_EDGE:-_EDGE]) == {0, 1} for values in fields if values.dtype.kind == "f")


def _tables_as_episodes(items: Sequence[Tree]) -> Decision | None:
    """Tables are episodes if none goes on after an end, and something speaks against batches.

    Those with columns that are typical of batches must mostly end with a flag. For others one final
    flag is enough, or several lengths, from episodes that differ or from a final observation.
    """
    lengths, closed, is_like_batches = set(), 0, False
    for table in map(as_table, items):
        roles = {hinted_role(str(key)): tree for key, tree in table.items()}
        columns = {role for role, tree in roles.items() if _is_column(tree)}
        is_partial = by_role(table) and not {Role.OBSERVATION, Role.ACTION} <= roles.keys()
        ends = _ends(table)
        if Role.SEQ_LENS in columns or (is_partial and len(columns) == len(table)):
            return None
        if any(flags.ndim > 1 or flags[:-1].any() for flags in ends):
            return None
        if Role.REWARD in columns and _one_per_row(roles[Role.REWARD]).ndim > 1:
            return None
        is_like_batches |= bool(columns & _OF_BATCHES)
        closed += any(flags[-1:].any() for flags in ends)
        own = (tree for key, tree in table.items() if hinted_role(str(key)) is not Role.INFO)
        lengths |= {len(tree) for tree in own if _is_column(tree) and not isinstance(tree, tuple)}
        lengths.add(row_count(table) or max(lengths, default=0))
    if closed and (2 * closed >= len(items) or not is_like_batches):
        return Decision(Container.EPISODES, Basis.DATA, "only their last rows are flagged")
    if len(items) > 1 and not is_like_batches and all(map(_opens_blank, map(as_table, items))):
        return Decision(Container.EPISODES, Basis.DATA, "each opens with a row for its reset")
    if len(lengths) > 1 and not is_like_batches:
        return Decision(
            Container.EPISODES, Basis.DATA, "their lengths differ, and no flag is inside"
        )
    return None


def _opens_blank(table: Table) -> bool:
    """Whether there is no first reward, and no first or last action, as a reset leaves it."""
    named = by_hint(table)
    actions, rewards = (named.get(role, ()) for role in (Role.ACTION, Role.REWARD))
    if not all(isinstance(c, list | np.ndarray) and _is_column(c) for c in (actions, rewards)):
        return False
    has_action, has_reward = (np.nan_to_num(_one_per_row(c[:1])).any() for c in (actions, rewards))
    return len(actions) > 0 and not has_reward and (not has_action or actions[-1] is None)


def _ends(table: Table) -> list[np.ndarray]:
    """Where each end flag is on: those with such names, else any boolean that is seldom on."""
    hinted = {hinted_role(str(key)): tree for key, tree in table.items()}
    named = {role: tree for role, tree in hinted.items() if _is_column(tree)}
    flags = [_one_per_row(named[role]) > 0 for role in named.keys() & END_FLAGS]
    inverted = [
        _one_per_row(named[role]) == 0 for role in named.keys() & {Role.NOT_DONE, Role.MASK}
    ]
    if flags or inverted:
        return flags or inverted
    if hinted.keys() & {*END_FLAGS, Role.EPISODE_START}:
        return []
    columns = (tree for tree in table.values() if _is_column(tree) and len(tree))
    booleans = [_one_per_row(tree) for tree in columns if _starts_with_boolean(tree)]
    return [on != (on.mean() > 0.5 and len(on) > 2) for on in booleans if on.ndim == 1]


def _starts_with_boolean(column: Tree) -> bool:
    if isinstance(column, list | tuple):
        return isinstance(column[0], bool | np.bool_)
    return isinstance(column, np.ndarray) and column.dtype == bool


def _one_per_row(column: Tree) -> np.ndarray:
    """A column's numbers, flat if each row has one. NaN stands for what makes no array."""
    values = stack_nested(list(column)) if isinstance(column, list | tuple) and column else column
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        return np.full(getattr(values, "shape", (len(column),)), np.nan)
    return values.ravel() if values.size == len(values) else values


def _is_column(tree: Tree) -> bool:
    return isinstance(tree, list | tuple) or is_array(tree)
