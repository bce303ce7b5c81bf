"""A batch with all taken out that a report of some level must not hold.

The copy shares no memory or open file with the original, which can then be let go.
"""

import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from batchviz.bundle.schema import DataLevel
from batchviz.diagnosis import Result
from batchviz.model import (
    Array,
    AxisKind,
    Batch,
    Column,
    Dense,
    Ragged,
    Role,
    RowMap,
    Space,
    Tree,
    Withheld,
)
from batchviz.model.arrays import whole
from batchviz.model.column import ExcerptColumn
from batchviz.model.hashing import hash_ids
from batchviz.model.roles import FLAGS, IDS, MASKS, STRUCTURE
from batchviz.model.schema import Decision, Schema
from batchviz.model.tokens.groups import groups_of
from batchviz.model.tree import members
from batchviz.planning import stored_minibatches
from batchviz.probe.labels import Part
from batchviz.report.aliases import Aliases, is_free_form

_WORD = re.compile(r"[\w.+-]{1,40}")  # A version or an event, but no path or sentence.
# More steps than an episode has, and fewer than a clock has counted since 1970 or since midnight
# in milliseconds.
_MOST_STEP_NUMBER = 1_000_000


def redacted_batch(result: Result, level: DataLevel, aliases: Aliases, window: np.ndarray) -> Batch:
    """A result's batch as a report holds it, with the settings in force as its own.

    Args:
        window: Steps whose values are kept although their columns are withheld.
    """
    batch = replace(result.batch, schema=result.schema)
    kept = [c for c in batch.columns.values() if level.is_private or not is_free_form(c)]
    columns = {c.path: _column(c, batch, level, window) for c in kept}
    if level is DataLevel.STRUCTURE and (groups := _groups_by_prompt(batch)):
        columns[groups.path] = groups
    settings = result.settings.to_dict()
    if result.plan is None:
        settings.pop("params", None)  # No rule has vouched for them, so they may be any text.
    if result.plan and (minibatches := stored_minibatches(result.plan)):
        columns_apart = minibatches.get("columns", {}).items()
        minibatches["columns"] = {
            path if level.is_private else aliases.path(path): own for path, own in columns_apart
        }
        settings["minibatches"] = minibatches
    public: dict[str, Any] = {}
    if not level.is_private:
        columns = {path: replace(c, keys=aliases.keys(c.keys)) for path, c in columns.items()}
        if "roles" in settings:
            settings["roles"] = {role: aliases.path(p) for role, p in settings["roles"].items()}
        public = {
            "policy": aliases.policy(batch.policy),
            "file": "",
            "assumptions": tuple(map(aliases.message, batch.assumptions)),
            "unread": tuple(map(aliases.message, batch.unread)),
            "schema": _public_schema(batch.schema, aliases),
            "context": _public_context(batch),
        }
    sequences = batch.sequences
    if sequences:
        source = columns.get(sequences.source.path) or _column(
            sequences.source, batch, level, window
        )
        sequences = replace(sequences, claimed=sequences.claimed.copy(), source=source)
    return replace(
        batch,
        columns={column.path: column for column in columns.values()},
        sequences=sequences,
        claims=replace(batch.claims, settings=settings),
        **public,
    )


def _groups_by_prompt(batch: Batch) -> Column | None:
    """The number of each response's group, where only the prompts, which are left out, tell it."""
    responses = batch.responses
    if responses is None or responses.per_response(Role.GROUP_ID) or "group" in batch.columns:
        return None
    groups = groups_of(responses)
    if groups is None:
        return None
    return Column(("group",), groups.of, Role.GROUP_ID, AxisKind.SEQUENCES)


def _public_schema(schema: Schema, aliases: Aliases) -> Schema:
    """The schema with stand-ins for the names in its reasons, and for its roles' columns."""
    decisions = {}
    for key, (value, basis, reason) in schema.decisions.items():
        shown = aliases.path(value) if key in set(Role) else value
        decisions[key] = Decision(shown, basis, aliases.message(reason))
    return Schema(decisions, aliases.message(schema.doubt))


def _public_context(batch: Batch) -> dict[str, Tree]:
    """Of what was captured with a batch: which part it is, why it was saved, and versions."""
    context = batch.context
    words = _words({key: context.get(key) for key in ("part", "event")})
    return {**words, "versions": _words(members(context.get("versions")))}


def _words(table: Mapping[Any, Tree]) -> dict[str, str]:
    """The items whose key and value are each one short word."""
    pairs = ((str(key), text) for key, text in table.items() if isinstance(text, str))
    return dict(pair for pair in pairs if all(map(_WORD.fullmatch, pair)))


def _column(column: Column, batch: Batch, level: DataLevel, window: np.ndarray) -> Column:
    """The column with as much of its values and its space as the level allows."""
    stacks: list[Dense]
    if level is DataLevel.DATA:
        stacks = [stack if isinstance(stack, Withheld) else _copy(stack) for stack in column.stacks]
    else:
        stacks = _structure(column, batch, level)
    data: Array = stacks[0]
    if isinstance(column.data, Ragged):
        data = Ragged(column.data.cell_types, column.data.type_of, tuple(stacks))
    space = column.space
    if space and not level.is_private:
        space = Space(space.shape, discrete=space.discrete)
    known = {}
    if len(window) and column.role not in STRUCTURE:
        rows = np.append(column.rows(window), column.final_rows(window))
        known = {row: deepcopy(column.cell(row)) for row in rows[rows >= 0].tolist()}
    return ExcerptColumn(
        column.keys,
        data,
        column.role,
        column.indexed_by,
        column.row_axes,
        column.map,
        column.mismatch,
        space,
        column.spans,
        known,
    )


def _structure(column: Column, batch: Batch, level: DataLevel) -> list[Dense]:
    """The column's stacks with no values but those that describe how the batch is built."""
    role, stacks = column.role, list(column.stacks)
    if role not in STRUCTURE or not column.has_values:
        return list(map(_withheld, stacks))
    if role not in IDS:
        return [_flags_or_lengths(stack, role) for stack in stacks]
    if level is DataLevel.LENGTHS:
        return list(map(_withheld, stacks))
    if role is Role.STEP_NUMBER and not _counts_steps(column, batch):
        return list(map(_withheld, stacks))
    arrays = list(map(_copy, stacks))
    is_padded = column.indexed_by is AxisKind.PADDED_ROWS and not isinstance(column.data, Ragged)
    if is_padded and column.map:
        arrays = [_without_filler(column, column.map)]
    if role is Role.STEP_NUMBER:
        return [np.nan_to_num(array).astype(np.int64) for array in arrays]
    return list(_renumbered(arrays))


def _counts_steps(column: Column, batch: Batch) -> bool:
    """Whether a `t` counts steps, and is not a clock or another measurement.

    A count is whole and small, has few gaps, and starts at 0 or 1. Only the steps of a watched
    environment, which batchviz counted itself, may start later.
    """
    if any(stack.dtype.kind not in "biuf" for stack in column.stacks) or not column.row_count:
        return False
    values = np.concatenate([whole(stack).ravel() for stack in column.stacks])
    if column.map and not column.mismatch and values.size == column.row_count:
        values = batch.per_step(column)  # Padding may hold anything.
    with np.errstate(invalid="ignore"):
        is_whole = (np.abs(values) <= _MOST_STEP_NUMBER).all() and (values % 1 == 0).all()
    if not is_whole or not len(values):
        return False
    is_used = np.bincount((values - values.min()).astype(np.int64)) > 0
    gaps = np.count_nonzero(is_used[:-1] & ~is_used[1:])
    has_start = values.min() <= 1 or batch.context.get("part") == Part.STEPS
    return bool(has_start and 2 * gaps < np.count_nonzero(is_used))


def _copy(stack: Dense) -> np.ndarray:
    return np.array(whole(stack))


def _withheld(stack: Dense) -> Withheld:
    return Withheld(tuple(stack.shape), stack.dtype)


def _flags_or_lengths(stack: Dense, role: Role) -> Dense:
    """Flags and masks as booleans, and lengths as they are."""
    if stack.dtype.kind not in "biuf":
        return _withheld(stack)
    if role in (*MASKS, Role.NOT_DONE):
        return whole(stack) != 0
    if role in FLAGS:
        return whole(stack) >= 1
    return _copy(stack)


def _without_filler(column: Column, rows: RowMap) -> np.ndarray:
    """The column with its padding repeating the last real row, to compress ten times better."""
    real = rows.rows(np.arange((rows.step + rows.length).max(initial=0)))
    real = real[(real >= 0) & (real < column.row_count)]
    latest = np.zeros(column.row_count, np.int64)
    latest[real] = real
    return column.take(np.maximum.accumulate(latest)).reshape(column.shape)


def _renumbered(stacks: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """Ids as 0, 1, 2 ... in order of appearance, unless they are such a count already."""
    hashes = np.concatenate([hash_ids(ids.reshape(-1)) for ids in stacks])
    # Ids come in long runs, so only the first of each run is looked up.
    starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)])
    distinct, first, of_start = np.unique(hashes[starts], return_index=True, return_inverse=True)
    if distinct.max(initial=0) <= len(distinct) and all(ids.dtype.kind in "biu" for ids in stacks):
        return tuple(stacks)
    numbers = np.argsort(np.argsort(first)).astype(np.int32)[of_start]
    numbers = numbers.repeat(np.diff(starts, append=len(hashes)))
    parts = np.split(numbers, np.cumsum([ids.size for ids in stacks])[:-1])
    return tuple(part.reshape(ids.shape) for part, ids in zip(parts, stacks, strict=True))
