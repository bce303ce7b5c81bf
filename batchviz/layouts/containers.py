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
from batchviz.model.roles import FLAGS
from batchviz.model.tree import attributes, class_name, members

_STEP_MARKS = (Role.REWARD, *FLAGS)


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
    if all(map(_is_episode, tree)):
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
        return not isinstance(marks[0], list | dict) and np.prod(getattr(marks[0], "shape", 1)) == 1
    if any(
        isinstance(value, dict | Instance) and _by_role(_fields(value)) for value in fields.values()
    ):
        return False
    lengths = {len(v) if isinstance(v, list) or is_array(v) else -1 for v in fields.values()}
    return -1 in lengths or (Role.OBSERVATION in by_role and len(fields) == 1)


def _is_episode(tree: Tree) -> bool:
    """A table is an episode if it has no episode ids and no flag before its last step."""
    if "type" in members(tree) or class_name(tree).endswith(("Batch", "Buffer", "TensorDict")):
        return False
    by_role = _by_role(_fields(tree))
    if not {Role.OBSERVATION, Role.ACTION} <= by_role.keys() or Role.SEQ_LENS in by_role:
        return False
    stepwise = {r: v for r, v in by_role.items() if isinstance(v, list) or is_array(v)}
    if (
        Role.EPISODE_ID in stepwise
        or Role.ADVANTAGE in stepwise
        or (Role.ACTION not in stepwise and not children(by_role[Role.ACTION]))
    ):
        return False
    marks = {
        role: stack_nested(v) if isinstance(v, list) else v
        for role, v in stepwise.items()
        if role in _STEP_MARKS
    }
    return all(
        isinstance(v, np.ndarray) and v.size == len(v) and (role is Role.REWARD or not v[:-1].any())
        for role, v in marks.items()
    )


def _transposed(records: Sequence[Tree]) -> dict[Any, list[Tree]]:
    tables = [_fields(record) or children(record) for record in records]
    keys = dict.fromkeys(chain.from_iterable(tables))
    return {key: [table.get(key, ABSENT_CELL) for table in tables] for key in keys}


def _episodes(tables: Sequence[Mapping[Any, Tree]], reading: Reading) -> Batch:
    episodes = [Episode.of_table(table) for table in tables]
    return replace(episodic(episodes, reading), layout="episodes")
