"""Tables of columns that no library claims: with the usual names, with others, or with none."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from batchviz.layouts.claims import claims_of
from batchviz.layouts.containers.agents import AGENT_COLUMN, agent_tables, by_agent, by_turn
from batchviz.layouts.containers.items import (
    Table,
    are_records,
    by_hint,
    by_role,
    fields_of,
    hold_only_arrays,
)
from batchviz.layouts.containers.list_kinds import are_fragments
from batchviz.layouts.containers.packed import unpacked
from batchviz.layouts.context import LayoutContext, in_series
from batchviz.layouts.frames import Episode, episodic
from batchviz.layouts.frames.evidence import end_to_end, given_sequences
from batchviz.layouts.inference import hinted_role, infer_episodes, infer_table
from batchviz.layouts.leaves import children, columns_of, is_array
from batchviz.layouts.libraries import tokens
from batchviz.layouts.names import role_of
from batchviz.layouts.spaces import with_spaces
from batchviz.model import AxisKind, Batch, Column, Ragged, Role, Trait, Tree
from batchviz.model.like_cells import Rows
from batchviz.model.roles import MAIN_ROLES
from batchviz.model.schema import Basis, Container, Decision, ExtraRows
from batchviz.model.tree import attributes, class_name, members

_TELLING = {*MAIN_ROLES, Role.SEQ_LENS, Role.OFFSETS}
_SEVERAL_LENGTHS = 4
_FIRST_OBSERVATION = re.compile(
    "(init(ial)?|first|start|reset)_?(obs|observation|state)", re.IGNORECASE
)


def read_named(tree: Tree, context: LayoutContext) -> list[Batch] | None:
    """A dict, or an object's attributes, with names that tell of RL data."""
    table = members(tree) or attributes(tree)
    if not has_names(table, context):
        return None
    batches = read_table(table, context)
    if table is not attributes(tree):
        context.leave_out(attributes(tree), batches)
    return batches


def read_unnamed(tree: Tree, context: LayoutContext) -> list[Batch] | None:
    """Any arrays at all, by key or by position."""
    table = {"0": tree} if is_array(tree) or isinstance(tree, list) else children(tree)
    batches = read_table(unpacked(table or attributes(tree)), context)
    kinds = {column.cell_type.kind for batch in batches for column in batch.columns.values()}
    if kinds <= {"text", "object"}:
        return None
    return [replace(batch, layout=class_name(tree) or "arrays") for batch in batches]


def has_names(table: Table, context: LayoutContext) -> bool:
    """Whether the keys that hold data have a usual name, the user's, or hints at all main roles."""
    keys = [str(key) for key, tree in table.items() if _holds_data(tree)]
    if {path.split("/")[0] for path in context.roles.values()} & {*keys}:
        return True
    usual = set(map(role_of, keys)) & _TELLING
    # An agent keeps its latest `state` beside its memory.
    memories = (tree for key, tree in table.items() if not hinted_role(str(key)))
    if usual and any(map(_is_memory, memories)):
        return Role.REWARD in usual
    return bool(usual) or set(map(hinted_role, keys)) >= set(MAIN_ROLES)


def read_steps(table: Table, context: LayoutContext, time_axis: int | None = None) -> list[Batch]:
    """The batches of a list of steps, given as a list of cells for each field."""
    if time_axis is None:
        return tokens.read(dict(table), context) or read_table(table, context)
    if context.time_axis is not None or "axes" in context.assumed:
        return read_table(table, context)
    reason = "each item is one step"
    batches = read_table(table, replace(context, time_axis=time_axis))
    return [
        b.decided({"axes": Decision(",".join(b.schema.axes), Basis.DATA, reason)}) for b in batches
    ]


def read_table(table: Table, context: LayoutContext) -> list[Batch]:
    """The batch that a table of columns makes, or one for each agent."""
    if agents := by_agent(table) or by_turn(table):
        return [replace(_batch(own, context), policy=agent) for agent, own in agents.items()]
    if episodes := _by_episode(table, context):
        decision = Decision(Container.EPISODES, Basis.DATA, "each row holds a list of steps")
        # They fit no step, but their values are checked all the same.
        rest = columns_of({key: tree for key, tree in table.items() if key not in episodes[0]})
        others = {
            c.path: replace(c, indexed_by=AxisKind.EPISODES)
            for c in rest
            if role_of(c.keys[0]) not in (Role.INFO, Role.METADATA)
        }
        batches = read_parts(episodes, context, decision)
        return [replace(batches[0], columns={**others, **batches[0].columns}), *batches[1:]]
    return [_batch(table, context)]


def read_parts(
    tables: Sequence[Table], context: LayoutContext, decision: Decision | None = None
) -> list[Batch]:
    """The batch of episodes that some tables make, unless they go on after their episodes' ends."""
    if are_fragments(tables):
        decision = Decision(Container.BATCHES, Basis.DATA, "its parts go on after an episode ends")
        batches = in_series(read_table(table, context) for table in tables)
    else:
        decision = decision or Decision(Container.EPISODES, Basis.DATA, "no flag is inside a part")
        batches = read_episodes(tables, context)
    return [batch.decided({"container": decision}) for batch in batches]


def read_episodes(tables: Sequence[Table], context: LayoutContext) -> list[Batch]:
    """The batch that a table for each episode makes, or one for each agent."""
    batches = []
    for agent, episodes in _episodes_by_agent(tables).items():
        resets = dict.fromkeys(_with_reset_rows([episode.table for episode in episodes]), 1)
        if resets:
            episodes = [replace(episode, lookback=resets) for episode in episodes]
        batch = infer_episodes(episodic(episodes, context), context)
        if resets:
            reason = "each episode's rewards begin with a row more, which is empty"
            batch = batch.decided({"extra_rows": Decision(ExtraRows.RESET, Basis.DATA, reason)})
        batches.append(replace(batch, layout="episodes", policy=agent or batch.policy))
    return batches


def _episodes_by_agent(tables: Sequence[Table]) -> dict[str, list[Episode]]:
    """Each agent's part of each episode. With no agents, the only name is empty."""
    if hold_only_arrays(tables) and not any(map(_needs_a_look, tables[0])):
        return {"": list(map(Episode, tables))}
    groups: dict[str, list[Episode]] = {}
    for table in tables:
        agents = agent_tables(table) or by_agent(table) or by_turn(table)
        for agent, own in (agents or {"": table}).items():
            groups.setdefault(agent, []).append(Episode.of_table(_with_first_observation(own)))
    return groups


def _needs_a_look(key: object) -> bool:
    """Whether an array of this name may have its episode split, or its observations extended."""
    return bool(AGENT_COLUMN.fullmatch(str(key)) or _FIRST_OBSERVATION.fullmatch(str(key)))


def _with_first_observation(table: Table) -> Table:
    """An episode whose steps each hold what they led to, with the reset's observation put first."""
    name = next((key for key in table if _FIRST_OBSERVATION.fullmatch(str(key))), None)
    if name is None:
        return table
    keys = {hinted_role(str(key)): key for key in reversed(list(table)) if key != name}
    cells, actions = (table.get(keys.get(role), ()) for role in (Role.OBSERVATION, Role.ACTION))
    is_alone = Role.NEXT_OBSERVATION not in keys and _has_cells(cells) and _has_cells(actions)
    if not is_alone or len(cells) != len(actions):
        return table
    first, second = (columns_of({"": [cell]}) for cell in (table[name], cells[0]))
    if [c.cell_type.shape for c in first] != [c.cell_type.shape for c in second]:
        return table
    if all(np.array_equal(a.cell(0), b.cell(0)) for a, b in zip(first, second, strict=True)):
        return table
    rest = {key: part for key, part in table.items() if key != name}
    return rest | {keys[Role.OBSERVATION]: [table[name], *cells]}


def _with_reset_rows(tables: Sequence[Table]) -> list[str]:
    """The columns that begin each episode with a placeholder, as the reward at a reset is."""

    def is_placeholder(cell: Tree) -> bool:
        # In a single episode, one short column beside a zero may as well be a fault.
        is_telling = len(tables) > 1 or len(shorter) > 1
        return cell is None or (is_telling and np.isscalar(cell) and cell == 0)

    columns = {key: tree for key, tree in tables[0].items() if _has_cells(tree)}
    reward = next((key for key in columns if hinted_role(str(key)) is Role.REWARD), None)
    shorter = [key for key in columns if len(columns[key]) + 1 == len(columns.get(reward, ()))]
    if not shorter or not all(_has_cells(table.get(reward)) for table in tables):
        return []
    for table in tables:
        rewards, other = table[reward], table.get(shorter[0], ())
        if not _is_list(other) or len(rewards) != len(other) + 1 or not is_placeholder(rewards[0]):
            return []
    longer = (str(key) for key, tree in columns.items() if len(tree) == len(columns[reward]))
    return [key for key in longer if hinted_role(key) is not Role.OBSERVATION]


def _has_cells(tree: Tree) -> bool:
    return isinstance(tree, list | np.ndarray) and _is_list(tree) and len(tree) > 0


def _batch(table: Table, context: LayoutContext) -> Batch:
    batch = infer_table(_end_to_end(context.columns(table)), claims_of(table), table, context)
    if "batch_indexes" in table:
        batch = replace(batch, traits=batch.traits | Trait.REPLAY)
    return with_spaces(batch, table.get("observation_space"), table.get("action_space"))


def _holds_data(tree: Tree) -> bool:
    return isinstance(tree, list | tuple) or is_array(tree) or bool(children(tree))


def _is_memory(tree: Tree) -> bool:
    """Whether a tree is a list of records that each hold a vector and several other things."""
    if not isinstance(tree, list) or not are_records(tree):
        return False
    parts = fields_of(tree[0]).values()
    return len(parts) > len(MAIN_ROLES) and any(map(is_array, parts))


def _by_episode(table: Table, context: LayoutContext) -> list[Table] | None:
    """A table for each episode, if each row holds one, as in `{"rewards": [[1, 1], [1, 1, 1]]}`."""
    named = by_hint(table)
    if named.keys() & {Role.SEQ_LENS, Role.OFFSETS} & by_role(table).keys():
        return None
    if context.assumed.get("container") == Container.COLUMNS:
        return None
    # One observation of the wrong width makes rows of two lengths too, but the rewards do not.
    anchors = [named[Role.REWARD]] if Role.REWARD in named else table.values()
    ballots = Counter(filter(None, map(_row_lengths, anchors)))
    lengths = min(ballots, key=lambda each: (-ballots[each], sum(each)), default=())
    if len(set(lengths)) < 2:
        return None
    rows = {key: tree for key, tree in table.items() if _has_rows(tree, len(lengths))}
    is_shared = len(rows) > 1 and (Role.REWARD in named or 2 * ballots[lengths] > len(rows))
    # A lone column has no other to bear it out, but a fault seldom gives it so many lengths.
    if not is_shared and not (len(table) == 1 and len(set(lengths)) >= _SEVERAL_LENGTHS):
        return None
    return [_row(rows, row, len(lengths)) for row in range(len(lengths))]


def _row_lengths(tree: Tree) -> tuple[int, ...]:
    """The length of each row of a list of lists; `()` for anything else, a dense array too."""
    if isinstance(tree, Rows):
        return tree.array.shape[1:2] * len(tree)
    if isinstance(tree, Ragged):
        lengths = [kind.shape[0] if kind.shape else -1 for kind in tree.cell_types]
        return () if min(lengths) < 0 else tuple(np.array(lengths)[tree.type_of].tolist())
    is_nest = isinstance(tree, list | tuple) or (is_array(tree) and tree.dtype == object)
    return tuple(map(len, tree)) if is_nest and len(tree) and all(map(_is_list, tree)) else ()


def _is_list(tree: Tree) -> bool:
    return isinstance(tree, list | tuple) or is_array(tree)


def _has_rows(tree: Tree, count: int) -> bool:
    """Whether a column, or each part of a nest, has so many rows."""
    if _is_list(tree) and len(tree) == count:
        return True
    return bool(children(tree)) and all(_has_rows(part, count) for part in children(tree).values())


def _row(tree: Tree, row: int, count: int) -> Tree:
    is_nest = isinstance(tree, tuple) and all(isinstance(p, list) and len(p) == count for p in tree)
    if is_nest or not _is_list(tree) or len(tree) != count:
        return {key: _row(part, row, count) for key, part in children(tree).items()}
    return tree[row] if isinstance(tree, list | tuple) else Column((), tree).cell(row)


def _end_to_end(columns: Sequence[Column]) -> Sequence[Column]:
    """The columns with a row per step, where they held a list per sequence or (1, tokens, ...)."""
    sequences = given_sequences(columns)
    if sequences is None:
        return columns
    columns = [end_to_end(column, sequences.lengths) or column for column in columns]
    if sequences.source.role is not Role.OFFSETS:
        return columns
    one_row = (1, sequences.lengths.sum())
    return [
        replace(c, data=c.cell(0)) if c.has_values and c.shape[:2] == one_row else c
        for c in columns
    ]
