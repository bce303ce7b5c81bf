"""From what each trainer saves to one table of columns, with what it says beside them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from batchviz.layouts.libraries.tokens import names, slime
from batchviz.layouts.libraries.tokens.storage import as_list
from batchviz.model import Role, Tree
from batchviz.model.tree import attributes, class_name, members

# verl 0.10 logs a response's `uid` as its prompt's, then its session and its output.
_UID_SUFFIX = re.compile(r"_\d+_\d+$")
# A library is known by any of these names, the more particular first.
_LIBRARIES = {
    "TRL": ("completion_mask", "num_items_in_batch"),
    "verl": ("token_level_rewards", "token_level_scores", "rm_scores", "gts"),
    "slime": ("weight_versions", "remove_sample"),
    "OpenRLHF": ("action_log_probs",),
    "AReaL": ("versions",),
    "NeMo-RL": ("token_loss_mask",),
}


@dataclass(frozen=True)
class Source:
    """A table of columns.

    Attributes:
        roles: Those that its library gives otherwise than `names` would.
        settings, context: For the batch's fields of these names.
    """

    table: dict[Any, Tree]
    library: str
    roles: dict[str, Role | None] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)


def source_in(tree: Tree) -> Source | None:
    """The table of a `DataProto`, a dump of slime's, a list of responses or a dict of columns."""
    beside: dict[Any, Tree] = {}
    if class_name(tree) == "DataProto":
        parts = attributes(tree)
        table = {**members(parts.get("batch")), **members(parts.get("non_tensor_batch"))}
        beside = members(parts.get("meta_info"))
    elif records := _records_in(tree):
        table = _transposed(records)
    elif records := _records_in(members(tree).get("samples")):
        table, beside = _transposed(records), members(tree)
    else:
        table = members(tree) or attributes(tree)
        table = _transposed([table]) if _is_one_response(table) else dict(table)
        beside = table
    if not names.holds_tokens(table):
        return None
    library = next((name for name, own in _LIBRARIES.items() if table.keys() & own), "token batch")
    source = Source(table, "verl" if class_name(tree) == "DataProto" else library)
    if (eos := beside.get("eos_token_id")) is not None:
        source.settings["eos_id"] = eos
    if isinstance(tokenizer := beside.get("tokenizer"), str) and tokenizer.startswith("{"):
        source.context["tokenizer"] = tokenizer
    if beside.get("validate") is True or beside.get("do_sample") is False:
        source.context["greedy"] = True
    if slime.is_training_data(table):
        source = _slime_training(source, beside)
    if isinstance(step := beside.get("global_steps", beside.get("rollout_id")), int):
        source.context["step"] = step
    return _as_log(source) if _is_text_only(table) else source


def by_step(source: Source) -> Iterator[Source]:
    """A log of text as one source for each training step in it, or else the source as it is."""
    steps = as_list(source.table.get("step")) if _is_text_only(source.table) else []
    if not steps or not all(isinstance(step, int) for step in steps):
        yield source
        return
    columns = {key: as_list(tree) for key, tree in source.table.items()}
    rows_by_step: dict[int, list[int]] = {}
    for row, step in enumerate(steps):
        rows_by_step.setdefault(step, []).append(row)
    if any(len(own) != len(steps) for own in columns.values()):
        yield source
        return
    for step, rows in rows_by_step.items():
        table = {key: [own[row] for row in rows] for key, own in columns.items()}
        yield replace(source, table=table, context={**source.context, "step": step})


def _records_in(tree: Tree) -> list[dict[Any, Tree]]:
    """The responses in a list of them, or in a list of groups of them; else nothing."""
    if isinstance(tree, np.ndarray) and tree.dtype == object and tree.ndim == 1:
        tree = tree.tolist()
    if not isinstance(tree, list) or not tree:
        return []
    first = tree[0][0] if isinstance(tree[0], list) and tree[0] else tree[0]
    if not names.is_response(members(first) or attributes(first)):
        return []
    items = [item for each in tree for item in (each if isinstance(each, list) else [each])]
    return [members(item) or attributes(item) for item in items]


def _is_one_response(table: dict[Any, Tree]) -> bool:
    """Whether a table that is saved alone is one response, and not several packed in a row."""
    return names.is_response(table) and "position_ids" not in table


def _transposed(records: Sequence[dict[Any, Tree]]) -> dict[Any, Tree]:
    """Records as a list of cells for each key, with `None` where a record lacks it."""
    keys = dict.fromkeys(key for record in records for key in record)
    table = {key: [record.get(key) for record in records] for key in keys}
    if "token_loss_mask" in table:  # NeMo-RL's `log_batched_dict_as_jsonl` writes batches of one.
        return {key: [_unwrapped(cell) for cell in own] for key, own in table.items()}
    if "status" in table:
        table["status"] = [_enum_value(cell) for cell in table["status"]]
    return table


def _unwrapped(cell: Tree) -> Tree:
    return cell[0] if isinstance(cell, list) and len(cell) == 1 else cell


def _enum_value(cell: Tree) -> Tree:
    """The value of a pickled member of an enum, or any other cell as it is."""
    return next(iter(getattr(cell, "args", ())), cell)


def _slime_training(source: Source, beside: dict[Any, Tree]) -> Source:
    """slime's data for training, all of it or one rank's. Its `rewards` are already normalised."""
    left_out = (*slime.SCHEDULE, "raw_reward")
    table = {key: tree for key, tree in source.table.items() if key not in left_out}
    if rewards := slime.raw_rewards(table, beside):
        table["raw_reward"] = rewards
    if cut := slime.recorded_cut(table, beside):
        source.settings["minibatches"] = cut
    roles = {"rewards": None if "advantages" in table else Role.ADVANTAGE}
    return replace(source, table=table, roles=roles, library="slime")


def _is_text_only(table: dict[Any, Tree]) -> bool:
    roles = set(names.roles_in(table).values())
    return roles.isdisjoint((Role.ACTION, Role.OBSERVATION, Role.MASK))


def _as_log(source: Source) -> Source:
    """A log of text, such as verl's `rollout_data_dir` or TRL's `completions`."""
    table, roles = dict(source.table), names.roles_in(source.table)
    uids = [str(uid) for uid in as_list(table.get("uid"))]
    own: dict[str, Role | None] = {}
    if uids and all(map(_UID_SUFFIX.search, uids)) and len(set(uids)) == len(uids):
        table["(group)"] = [_UID_SUFFIX.sub("", uid) for uid in uids]
        own = {"uid": None, "(group)": Role.GROUP_ID}
    if not {"completion", "advantage"} <= table.keys():
        return replace(source, table=table, roles=own)
    # TRL has a column for each reward function, named after it, and does not store their weights.
    for key, tree in table.items():
        is_float = any(isinstance(cell, float) for cell in as_list(tree))
        if is_float and roles.get(key) is not Role.ADVANTAGE:
            own[key] = Role.REWARD_PART
    return replace(source, table=table, roles=own, library="TRL")
