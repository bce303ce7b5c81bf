"""Trees that hold batches rather than columns: a series, a list of episodes, a dict of policies."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from batchviz.layouts.frames import Episode, episodic
from batchviz.layouts.leaves import children, is_array
from batchviz.layouts.libraries import generic
from batchviz.layouts.names import usual_role
from batchviz.layouts.reading import Reading, in_series
from batchviz.model import DEFAULT_POLICY, Batch, Instance, Role, Tree, stack_nested
from batchviz.model.cells import ABSENT_CELL
from batchviz.model.tree import attributes, class_name, members

_END_FLAGS = (Role.DONE, Role.TERMINATED, Role.TRUNCATED)
_STEP_MARKS = (Role.REWARD, *_END_FLAGS)
_OF_BATCHES = (Role.EPISODE_ID, Role.EPISODE_START, Role.SEQ_LENS, Role.ADVANTAGE)


def read_sequence(tree: Tree, reading: Reading) -> list[Batch] | None:
    """A list of step records, of episodes, or of batches."""
    if class_name(tree) == "series":
        return in_series(filter(None, map(reading.batches, tree.args))) or None
    if isinstance(tree, np.ndarray) and tree.dtype == object:
        tree = tree.tolist()
        if not isinstance(tree, list):
            return reading.batches(tree)
    if not isinstance(tree, list):
        return None
    if not tree:
        return generic.read_table({}, reading)
    if _is_record(tree[0]):
        return reading.batches(_transposed(tree))
    if _are_episodes(tree):
        return [_episodes([_fields(item) for item in tree], reading)]
    if all(isinstance(item, list) and item and _is_record(item[0]) for item in tree):
        return [_episodes([_transposed(item) for item in tree], reading)]
    if not all(isinstance(item, dict | Instance | list) for item in tree):
        return None
    if isinstance(tree[0], list) and not isinstance(next(iter(tree[0]), None), dict | Instance):
        return None
    return in_series(filter(None, map(reading.batches, tree))) or None


def read_mapping(tree: Tree, reading: Reading) -> list[Batch] | None:
    """Policies or episodes by name, or a batch kept beside other things, as in a checkpoint."""
    holders = {
        str(key): child
        for key, child in (_fields(tree) or children(tree)).items()
        if _may_hold_batch(child)
    }
    tables = list(map(_fields, holders.values()))
    if len(tables) > 1 and all(re.match(r"(ep|traj|demo).*\d$", key, re.I) for key in holders):
        ordered = sorted(
            zip(holders, tables, strict=True), key=lambda pair: (len(pair[0]), pair[0])
        )
        if all(generic.has_names(table, reading) for table in tables):
            return [_episodes([table for _, table in ordered], reading)]
    unchosen = replace(reading, roles={})
    found = {key: unchosen.batches(child) or [] for key, child in holders.items()}
    known = [key for key, batches in found.items() if any(batch.has_roles for batch in batches)]
    if reading.roles:
        found = {key: reading.batches(holders[key]) or [] for key in known}
    is_wrapper = len(known) == 1 and re.search("batch|data|buffer|memory|rollout", known[0].lower())
    return [
        replace(batch, policy=key) if batch.policy == DEFAULT_POLICY and not is_wrapper else batch
        for key in known
        for batch in found[key]
    ] or None


def _fields(tree: Tree) -> Mapping[Any, Tree]:
    return members(tree) or attributes(tree)


def _may_hold_batch(tree: Tree) -> bool:
    if isinstance(tree, list):
        return bool(tree) and isinstance(tree[0], dict | Instance | list | tuple)
    return isinstance(tree, dict | Instance) or getattr(tree, "shape", None) == ()


def _by_role(table: Mapping[Any, Tree]) -> dict[Role, Tree]:
    return {usual[0]: tree for key, tree in table.items() if (usual := usual_role(str(key)))}


def _is_record(tree: Tree) -> bool:
    """Whether a list's item is one step, of one environment or of several side by side."""
    if "type" in members(tree) or class_name(tree).endswith(("Batch", "Buffer", "Episode")):
        return False
    fields = _fields(tree) or children(tree)
    by_role = _by_role(fields)
    marks = [by_role[role] for role in (*_STEP_MARKS, Role.ACTION) if role in by_role]
    if marks:
        mark = next(iter(marks[0].values()), None) if isinstance(marks[0], dict) else marks[0]
        return not isinstance(mark, list | dict) and np.prod(getattr(mark, "shape", 1)) == 1
    if any(
        isinstance(value, dict | Instance) and _by_role(_fields(value)) for value in fields.values()
    ):
        return False
    lengths = {len(v) if isinstance(v, list) or is_array(v) else -1 for v in fields.values()}
    return -1 in lengths or (Role.OBSERVATION in by_role and len(fields) == 1)


def _are_episodes(items: Sequence[Tree]) -> bool:
    """Tables of one length, with no final observation and no last flag, are batches instead."""
    lengths, any_closed = set(), False
    for item in items:
        if "type" in members(item) or class_name(item).endswith(("Batch", "Buffer", "TensorDict")):
            return False
        by_role = _by_role(_fields(item))
        columns = {
            r: tree for r, tree in by_role.items() if isinstance(tree, list) or is_array(tree)
        }
        if columns.keys() & _OF_BATCHES or not {Role.OBSERVATION, Role.ACTION} <= by_role.keys():
            return False
        for role in columns.keys() & _STEP_MARKS:
            marks = (
                stack_nested(columns[role]) if isinstance(columns[role], list) else columns[role]
            )
            if not isinstance(marks, np.ndarray) or marks.size != len(marks):
                return False
            if role in _END_FLAGS and marks[:-1].any():
                return False
            any_closed |= role in _END_FLAGS and bool(marks[-1:].any())
        lengths |= {len(tree) for role, tree in columns.items() if role is not Role.INFO}
    return any_closed or len(lengths) > 1


def _transposed(records: Sequence[Tree]) -> dict[Any, list[Tree]]:
    tables = [_fields(record) or children(record) for record in records]
    keys = dict.fromkeys(chain.from_iterable(tables))
    return {key: [table.get(key, ABSENT_CELL) for table in tables] for key in keys}


def _episodes(tables: Sequence[Mapping[Any, Tree]], reading: Reading) -> Batch:
    episodes = [Episode.of_table(table) for table in tables]
    return replace(episodic(episodes, reading), layout="episodes")
