"""Tables in which each episode has one row more than steps: a final observation, or a reset."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from batchviz.model import AxisKind, Batch, Column, Ragged, Role, RowMap, SettingsError, Trait
from batchviz.model.roles import FLAGS
from batchviz.model.rowmap import starts_of
from batchviz.model.schema import Basis, Decision, ExtraRows

# dm_env's column, which is 0 at a reset.
_STEP_TYPE = "step_type"
_STEPS_TRIED = 4096
# Zeros at the edges of all episodes are no coincidence if they are less likely than this.
_CHANCE = 1e-3


def without_extra_rows(batch: Batch, assumed: Mapping[str, Any]) -> Batch:
    """The batch as episodes whose extra rows are no steps, if it has such rows."""
    is_plain = (
        len(batch.schema.axes) == 1 and not batch.sequences and not batch.traits & ~Trait.EPISODIC
    )
    if not is_plain or batch.steps < 2 or not all(map(_has_a_row_a_step, batch.columns.values())):
        return batch
    if "extra_rows" in assumed:
        decision = Decision.by_user(assumed["extra_rows"])
    elif (found := _find(batch)) is not None:
        decision = found
    else:
        return batch
    doubt = ""
    if decision.value != ExtraRows.NONE:
        starts = _first_rows(batch)
        if starts is None or len(batch.rows.step) > 1:
            raise SettingsError("Extra rows need episodes; give a done flag or an episode id.")
        if decision.basis is not Basis.USER and _may_end_in_nan(batch, starts):
            doubt = "the flagged rows that hold NaN may be steps, and not final observations"
        batch = _as_episodes(batch, starts, is_reset=decision.value == ExtraRows.RESET)
    return batch.decided({"extra_rows": decision}, doubt)


def _may_end_in_nan(batch: Batch, starts: np.ndarray) -> bool:
    """Whether the last rows are flagged and hold NaN, as terminal steps with a fault would."""
    lasts = np.append(starts[1:], batch.steps) - 1
    rewards = batch.series(Role.REWARD)
    has_nan = rewards is not None and np.isnan(rewards[lasts]).all()
    return bool(has_nan and batch.episodes.ended[lasts].any() and not _flags_both_ends(batch))


def _has_a_row_a_step(column: Column) -> bool:
    """Whether a column that is per step has no row more or less."""
    return not column.mismatch and column.indexed_by is not AxisKind.STEPS_PLUS_ONE


def _find(batch: Batch) -> Decision | None:
    own = batch.columns_with(Role.ACTION, Role.REWARD)
    if batch.step_column(Role.NEXT_OBSERVATION) or not all(column.map for column in own):
        return None
    # NaN in one of the two alone may be a fault, unless ids show those rows to end the episodes.
    has_ids = batch.episodes.ids is not None or Trait.EPISODIC in batch.traits
    if not batch.columns_with(Role.ACTION) or not (has_ids or batch.columns_with(Role.REWARD)):
        return None
    edges = np.array([0, batch.steps - 1])
    flags_both_ends = _flags_both_ends(batch)
    has_blank_edge = _is_missing(own, edges).any() or _are_zero(own, edges).any()
    if not flags_both_ends and not has_blank_edge:
        return None
    starts = _first_rows(batch)
    if starts is None or (np.diff(starts, append=batch.steps)[:-1] < 2).any():
        return None
    lasts = np.append(starts[1:], batch.steps) - 1
    if _is_missing(own, lasts).all():
        return Decision(ExtraRows.FINAL, Basis.DATA, "last rows have no action and no reward")
    if _is_missing(own, starts).all():
        return Decision(ExtraRows.RESET, Basis.DATA, "first rows have no action and no reward")
    finished = lasts[: max(len(lasts) - 1, 1)]  # The last of several episodes may be cut off.
    is_reset, is_final = _are_zero(own, starts).all(), _are_zero(own, finished).all()
    if is_reset == is_final:
        return None
    if not flags_both_ends and not _are_only_zeros(batch, starts if is_reset else lasts):
        return None
    if is_reset:
        return Decision(ExtraRows.RESET, Basis.DATA, "first rows have a zero action and reward")
    return Decision(ExtraRows.FINAL, Basis.DATA, "last rows have a zero action and reward")


def _flags_both_ends(batch: Batch) -> bool:
    """Whether it has the columns of Dreamer, RLDS or dm_env, which write zeros in extra rows."""
    has_end_flag = not batch.columns.keys().isdisjoint(("is_last", "is_terminal", "discount"))
    return _STEP_TYPE in batch.columns or (
        has_end_flag and bool(batch.step_column(Role.EPISODE_START))
    )


def _first_rows(batch: Batch) -> np.ndarray | None:
    """Where each episode's rows begin: by ids or start flags, else by the rows with no action."""
    episodes = batch.episodes
    if episodes.ids is not None or Trait.EPISODIC in batch.traits:
        return episodes.starts
    if batch.step_column(Role.EPISODE_START):
        return np.union1d([0], np.flatnonzero(episodes.flagged(Role.EPISODE_START)))
    if (kinds := batch.columns.get(_STEP_TYPE)) and kinds.map and kinds.is_numeric:
        return np.union1d([0], np.flatnonzero(batch.per_step(kinds) == 0))
    own = batch.columns_with(Role.ACTION, Role.REWARD)
    is_empty = _is_missing(own, np.arange(batch.steps)) if own else np.zeros(batch.steps, bool)
    # An end flag with no empty row at it or after it shows that the empty rows are not the ends.
    has_other_ends = (episodes.ended & ~is_empty & ~np.append(is_empty[1:], True)).any()
    if is_empty[-1] and not has_other_ends:
        return np.append(0, np.flatnonzero(is_empty[:-1]) + 1)
    if is_empty[0] and not has_other_ends:
        return np.flatnonzero(is_empty)
    return episodes.starts if episodes.has_flags else None


def _is_missing(columns: list[Column], steps: np.ndarray) -> np.ndarray:
    """For each step, whether none of the columns has a value: `None`, NaN or no cell."""
    missing = np.ones(len(steps), bool)
    for column in columns:
        rows, data = column.rows(steps), column.data
        is_none = rows < 0
        if isinstance(data, Ragged):
            is_none |= np.array([kind.shape is None for kind in data.cell_types])[
                data.type_of[rows]
            ]
        if column.is_numeric and column.stacks[0].dtype.kind == "f":
            is_none |= np.isnan(column.take(rows).reshape(len(rows), -1)).all(axis=1)
        missing &= is_none
    return missing


def _are_zero(columns: list[Column], steps: np.ndarray) -> np.ndarray:
    """For each step, whether all of the columns hold nothing but zeros, or nothing."""
    zero = np.full(len(steps), all(column.is_numeric for column in columns))
    for column in columns:
        zero &= ~column.take(column.rows(steps)).reshape(len(steps), -1).astype(bool).any(axis=1)
    return zero


def _are_only_zeros(batch: Batch, steps: np.ndarray) -> bool:
    """Whether a zero reward or a zero continuous action is too rare to be at these by chance.

    A discrete action proves nothing, as a policy may well open each episode with the same one.
    """
    telling = [c for c in batch.columns_with(Role.ACTION) if c.stacks[0].dtype.kind == "f"]
    others = np.setdiff1d(np.arange(min(batch.steps, _STEPS_TRIED)), steps)
    zeros = np.count_nonzero(_are_zero([*telling, *batch.columns_with(Role.REWARD)], others))
    return len(steps) > 1 and bool(((zeros + 1) / (len(others) + 1)) ** len(steps) < _CHANCE)


def _as_episodes(batch: Batch, starts: np.ndarray, *, is_reset: bool) -> Batch:
    """The batch with a step for each two rows: the first's observation, and what followed it."""
    lengths = np.diff(starts, append=batch.steps) - 1
    before, after = (RowMap.of_runs(starts + shift, lengths) for shift in (0, 1))
    columns = {}
    for path, column in batch.columns.items():
        if column.map is None:
            columns[path] = column
        elif column.role is Role.OBSERVATION:
            columns[path] = replace(column, map=before, indexed_by=AxisKind.STEPS_PLUS_ONE)
        elif column.role is Role.EPISODE_START:
            columns[path] = replace(column, map=before, role=None)
        elif column.role in FLAGS:
            is_on_final_rows = batch.episodes.flagged(column.role)[starts + lengths].any()
            columns[path] = replace(column, map=after if is_reset or is_on_final_rows else before)
        else:
            is_outcome = is_reset and column.role is not Role.STEP_NUMBER
            columns[path] = replace(column, map=after if is_outcome else before)
    steps = int(lengths.sum())
    return replace(
        batch,
        columns=columns,
        rows=RowMap.identity(steps),
        row_count=steps,
        segment_starts=starts_of(lengths),
        traits=batch.traits | Trait.EPISODIC,
    )
