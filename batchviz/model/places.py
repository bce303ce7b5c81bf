"""Where a step lies in the user's own terms: its env and time, and the index of its value.

A step's number counts real steps env by env, oldest first, so it is seldom an index that can be
typed. Only shapes and row maps are read here, and never a value.
"""

from collections.abc import Sequence

import numpy as np

from batchviz.model.batch import DEFAULT_POLICY, Batch
from batchviz.model.column import Column
from batchviz.model.ragged import Ragged
from batchviz.model.roles import Role
from batchviz.model.schema import Axis, Container, ExtraRows
from batchviz.model.traits import Trait
from batchviz.model.words import code


def place_of(batch: Batch, step: int, is_final: bool = False) -> str:
    """A step as `env 2, t = 20`, `episode 3, t = 0` or `slot 7`; empty in a plain table.

    Args:
        is_final: Whether it is the observation that ended the episode just before `step`.
    """
    inside = step - is_final
    if not 0 <= inside < batch.steps:
        return ""
    if batch.responses:
        response, token = batch.responses.token_of(inside)
        return f"response {response:,}" + (
            f", token {token:,}" if batch.responses.has_tokens else ""
        )
    owners, time = owners_and_time(batch, inside)
    words = [f"{noun} {index:,}" for noun, index in owners]
    if batch.schema.value("oldest") and (slot := _slot(batch, inside)) is not None:
        return ", ".join([*words, f"slot {slot + is_final:,}"])
    return ", ".join([*words, f"t = {time + is_final:,}"]) if words else ""


def index_of(batch: Batch, column: Column, row: int, entry: Sequence[int] = ()) -> str:
    """What to type to get a row of a column, or one `entry` of it.

    It is "`obs[20, 2, 1]`" in an array, "`obs[1]` of item `[20]`" in a list of records, and
    "`obs[5, 1]` of that episode" where each episode has its own arrays. It is empty if it is not
    known, or is no more than the step's number.
    """
    step = int(column.steps(np.array([row]))[0])
    if step < 0 or row >= column.row_count:
        return ""
    inside = step - int(column.is_final(np.array([row]))[0])
    is_listed = batch.schema.value("container") in (Container.RECORDS, Container.VECTOR_STEPS)
    if _is_stored_by_episode(batch):
        if column.map is batch.rows:  # An episode's one id or flag, spread over its steps.
            return ""
        first = _first_row_of_episode(batch, column, inside)
        if first < 0 or [row - first, *entry] == [step]:
            return ""
        episode = "that" if len(batch.segment_starts) > 1 else "its"
        return f"{_typed(column, [row - first, *entry])} of {episode} episode"
    index = _leading_index(column, row)
    if len(index) < len(batch.schema.axes) and (is_listed or not _is_plain_array(column)):
        return ""  # Its rows were gathered from nested lists.
    if not is_listed:
        return "" if [*index, *entry] == [step] else _typed(column, [*index, *entry])
    if batch.policy != DEFAULT_POLICY or Trait.TOKENS in batch.traits:
        return ""  # An agent's rows are some of the items, and a response's are parts of one.
    item, rest = index[0], [*index[1:], *entry]
    if column.keys[0].isdecimal():
        return _typed(column, rest, before=f"[{item}]")
    return f"{_typed(column, rest)} of item `[{item}]`"


def owners_and_time(batch: Batch, step: int) -> tuple[list[tuple[str, int]], int]:
    """Which env, agent, sequence or episode holds a step, and how far into it the step lies."""
    axes, envs = batch.schema.axes, batch.schema.value("envs", 1)
    if len(axes) > 1 and (index := _grid_index(batch, step)):
        owners = [pair for pair in zip(axes, index, strict=True) if pair[0] != Axis.TIME]
        return owners, index[axes.index(Axis.TIME)]
    if batch.sequences:
        row = batch.rows.rows(np.array([step]))
        sequence = int(batch.sequences.of_rows(row)[0])
        return [(Axis.SEQUENCE, sequence)], int(row[0] - batch.sequences.first_rows[sequence])
    if batch.traits & (Trait.EPISODIC | Trait.PARALLEL) and len(batch.segment_starts) > 1:
        segment = _segment_of(batch, step)
        noun = Axis.EPISODE if Trait.EPISODIC in batch.traits else Axis.ENV
        return [(noun, segment)], step - int(batch.segment_starts[segment])
    if envs > 1:
        return [(Axis.ENV, step % envs)], step // envs
    return [], step


def _grid_index(batch: Batch, step: int) -> list[int]:
    """A step's index on the leading axes, by the first column that has them all; else empty."""
    return _first_index(batch, step, len(batch.schema.axes))


def _slot(batch: Batch, step: int) -> int | None:
    """The slot of a ring that holds a step."""
    index = _grid_index(batch, step) or _first_index(batch, step, 1)
    axes = batch.schema.axes
    return index[axes.index(Axis.TIME)] if len(index) == len(axes) else None


def _first_index(batch: Batch, step: int, axes: int) -> list[int]:
    for column in batch.columns.values():
        is_lined_up = column.map and not column.mismatch and column.row_axes == axes
        if is_lined_up and (row := int(column.rows(np.array([step]))[0])) >= 0:
            return _leading_index(column, row)
    return []


def _leading_index(column: Column, row: int) -> list[int]:
    return [int(index) for index in np.unravel_index(row, column.shape[: column.row_axes])]


def _segment_of(batch: Batch, step: int) -> int:
    return int(np.searchsorted(batch.segment_starts, step, "right")) - 1


def _has_extra_rows(batch: Batch) -> bool:
    return batch.schema.value("extra_rows", ExtraRows.NONE) != ExtraRows.NONE


def _is_stored_by_episode(batch: Batch) -> bool:
    """Whether each episode has its own arrays. One table with extra rows is episodic too."""
    is_one_table = batch.schema.value("container") == Container.COLUMNS
    return Trait.EPISODIC in batch.traits and not is_one_table


def _first_row_of_episode(batch: Batch, column: Column, step: int) -> int:
    """The row at which a column's part for the episode of `step` begins, or -1."""
    if _has_extra_rows(batch):  # An action may be a row late, but all columns have the same rows.
        column = batch.step_column(Role.OBSERVATION) or column
    return int(column.rows(batch.segment_starts[[_segment_of(batch, step)]])[0])


def _is_plain_array(column: Column) -> bool:
    return len(column.keys) == 1 and not isinstance(column.data, Ragged)


def _typed(column: Column, index: Sequence[int], before: str = "") -> str:
    """A column with an index, as code. A column that has only a position is `[0]`."""
    name = column.path
    if column.keys[0].isdecimal():
        name = "".join(f"[{key if key.isdecimal() else repr(key)}]" for key in column.keys)
    return code(f"{before}{name}{list(index) if index else ''}")
