"""Tables whose columns are dicts by agent, as PettingZoo and RLlib's envs return them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from batchviz.layouts.containers.items import (
    Table,
    as_table,
    by_hint,
    by_role,
    is_record,
    row_count,
)
from batchviz.layouts.inference import hinted_role
from batchviz.layouts.leaves import is_array
from batchviz.model import Ragged, Role, Tree
from batchviz.model.arrays import whole
from batchviz.model.cells import ABSENT_CELL
from batchviz.model.roles import MAIN_ROLES
from batchviz.model.tree import members

# With more, they come and go, and each step's agents are taken by position in one batch.
_MOST_AGENTS = 256
# A dict observation gives two columns the same keys. Only agents give them to a third.
_FEWEST_COLUMNS = 3
AGENT_COLUMN = re.compile("(agent|player)(_?(id|name|index|idx|selection))?s?", re.IGNORECASE)


def by_agent(table: Table) -> dict[str, Table] | None:
    """One table for each agent, of the steps that it took; `None` if there are no agents."""
    first_keys = {name: keys for name, tree in table.items() if (keys := _first_keys(tree))}
    uses = Counter(chain.from_iterable(first_keys.values()))
    shared = [name for name, keys in first_keys.items() if any(uses[key] > 1 for key in keys)]
    roles = {hinted_role(str(name)): name for name in reversed(list(table))}
    if Role.REWARD in roles:
        anchors = [roles.get(Role.ACTION), roles[Role.REWARD]]
    else:  # Without names, the action and the reward follow the observation.
        anchors = shared[1:3] if max(uses.values(), default=0) >= _FEWEST_COLUMNS else []
    if not anchors or not set(anchors) <= set(shared):
        return None
    rows = _rows_by_agent([table[name] for name in anchors])
    steps = 0 if isinstance(table[anchors[0]], dict) else len(table[anchors[0]])
    # Splitting would hide a column of another length, or an agent that never acts.
    fits = all(
        len(tree) - steps in (0, 1) for tree in table.values() if steps and isinstance(tree, list)
    )
    everyone = _rows_by_agent([table[name] for name in shared])
    if len(rows) > _MOST_AGENTS or not fits or everyone.keys() != rows.keys():
        return None
    return {
        str(agent): {
            name: _of_agent(tree, agent, own, steps, name in shared) for name, tree in table.items()
        }
        for agent, own in rows.items()
    }


def by_turn(table: Table) -> dict[str, Table] | None:
    """One table for each agent, if each row is one agent's turn, and its last has no action."""
    names: Tree = next(
        (cells for key, cells in table.items() if AGENT_COLUMN.fullmatch(str(key))), []
    )
    actions = by_hint(table).get(Role.ACTION) if _is_flat(names) else None
    if not isinstance(actions, list | np.ndarray) or not np.iterable(actions):
        return None
    if len(actions) != len(names) or not any(map(_is_no_action, actions)):
        return None
    labels = np.array(list(map(str, names)))
    rows = {agent: np.flatnonzero(labels == agent) for agent in dict.fromkeys(labels.tolist())}
    lengths = {len(tree) for tree in table.values() if isinstance(tree, list) or is_array(tree)}
    if not 1 < len(rows) <= _MOST_AGENTS or lengths != {len(labels)}:
        return None
    return {agent: {k: _rows_of(v, own) for k, v in table.items()} for agent, own in rows.items()}


def _is_flat(cells: Tree) -> bool:
    return (
        isinstance(cells, list | np.ndarray)
        and np.iterable(cells)
        and len(cells) > 0
        and np.isscalar(cells[0])
    )


def _is_no_action(cell: Tree) -> bool:
    return cell is None or cell is ABSENT_CELL or (isinstance(cell, float) and math.isnan(cell))


def _rows_of(tree: Tree, rows: np.ndarray) -> Tree:
    if isinstance(tree, dict):
        return {key: _rows_of(part, rows) for key, part in tree.items()}
    if isinstance(tree, Ragged):
        return [tree.cell(row) for row in rows]
    if isinstance(tree, list):
        return [tree[row] for row in rows]
    return whole(tree)[rows] if is_array(tree) else tree


def agent_tables(table: Table) -> dict[str, Table] | None:
    """Each agent's columns, if every part of `table` is one agent's table or list of steps."""
    if len(table) < 2 or by_role(table) or not all(isinstance(key, str) for key in table):
        return None
    tables = {}
    for agent, part in table.items():
        own = as_table(part)
        if is_record(part) or not row_count(own) or len(by_hint(own).keys() & MAIN_ROLES) < 2:
            return None
        tables[agent] = own
    return tables


def _rows_by_agent(columns: Sequence[Tree]) -> dict[Any, list[int]]:
    """For each agent, the rows in which any of these columns has a value for it."""
    rows: dict[Any, set[int]] = {}
    for column in columns:
        for row, cell in enumerate([column] if isinstance(column, dict) else column):
            for agent in members(cell):
                rows.setdefault(agent, set()).add(row)
    return {agent: sorted(own) for agent, own in rows.items() if agent != "__all__"}


def _first_keys(tree: Tree) -> Iterable[Any]:
    first = tree[0] if isinstance(tree, list) and tree else tree
    return first.keys() if isinstance(first, dict) else ()


def _of_agent(tree: Tree, agent: Any, rows: list[int], steps: int, is_by_agent: bool) -> Tree:
    """An agent's part of a column. A column that is not by agent is shared by all."""
    if isinstance(tree, dict):
        return tree.get(agent) if is_by_agent else tree
    if not isinstance(tree, list) or not steps:
        return tree
    if len(tree) == steps + 1:  # The final observation follows the agent's last step.
        rows = [*rows, rows[-1] + 1]
    cells = [tree[row] for row in rows if row < len(tree)]
    if not is_by_agent:
        return cells
    # RLlib's envs may flag only `__all__`.
    own = (c.get(agent, c.get("__all__", ABSENT_CELL)) if isinstance(c, dict) else c for c in cells)
    return list(own)
