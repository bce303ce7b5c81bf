"""Batches in which each episode has one row more than steps: a final observation, or a reset."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from batchviz.layouts.inference.roles.dynamics import Dynamics
from batchviz.layouts.inference.sample import Sample
from batchviz.model import AxisKind, Batch, Column, Ragged, Role, RowMap, SettingsError, Trait
from batchviz.model.roles import FLAGS
from batchviz.model.rowmap import starts_of
from batchviz.model.schema import Basis, Decision, ExtraRows

# The column of dm_env and TF-Agents, with its values for an episode's first and last row.
_STEP_TYPE, _FIRST, _LAST = "step_type", 0, 2
# A discount is 0 at the last step already, but these flags are on the final row.
_ON_LAST_ROW = (Role.DONE, Role.TERMINATED)
_OF_TRAINERS = (Role.NEXT_OBSERVATION, Role.VALUE, Role.ADVANTAGE, Role.VALUE_TARGET, Role.LOG_PROB)
_STEPS_TRIED = 4096
# Zeros at the edges of all episodes are no coincidence if they are less likely than this.
_CHANCE = 1e-3


def without_extra_rows(batch: Batch, assumed: Mapping[str, Any]) -> Batch:
    """The batch as episodes whose extra rows are no steps, if it has such rows."""
    is_plain = not batch.traits & ~(Trait.EPISODIC | Trait.PARALLEL) and not (
        batch.sequences and not batch.sequences.has_time_axis
    )
    if not is_plain or batch.steps < 2 or not all(map(_has_a_row_a_step, batch.columns.values())):
        return batch
    is_given = "extra_rows" in assumed
    decision = Decision.by_user(assumed["extra_rows"]) if is_given else _find(batch)
    if decision is None:
        return _without_edge_row(batch) if Trait.PARALLEL in batch.traits else _as_log(batch)
    doubt = ""
    if decision.value != ExtraRows.NONE:
        starts = _first_rows(batch)
        if starts is None or (len(batch.schema.axes) == 1 and len(batch.rows.step) > 1):
            raise SettingsError("Extra rows need episodes; give a done flag or an episode id.")
        if not is_given and _may_end_in_nan(batch, starts):
            doubt = "the flagged rows that hold NaN may be steps, and not final observations"
        is_reset = decision.value == ExtraRows.RESET
        firsts, lasts = _first_and_last_rows(batch, starts)
        has_extra = _begins_episode(batch, firsts) if is_reset else _ends_episode(batch, lasts)
        if not (is_given or is_reset or _step_types(batch) is not None):  # It may be cut off.
            has_extra[-1:] &= _are_placeholders(batch.columns_with(Role.ACTION), lasts[-1:])
        batch = _as_episodes(batch, starts, has_extra, is_reset=is_reset)
    return batch.decided({"extra_rows": decision}, doubt)


def _without_edge_row(batch: Batch) -> Batch:
    """A grid with no blank first or last row in time, as when all its columns have T + 1 rows."""
    own = batch.columns_with(Role.REWARD, Role.ACTION)
    if not _may_have_extra_rows(batch):
        return batch
    firsts, lasts = _first_and_last_rows(batch, batch.segment_starts)
    for kind, rows, which in ((ExtraRows.RESET, firsts, "first"), (ExtraRows.FINAL, lasts, "last")):
        is_blank = (firsts < lasts).all() and _are_placeholders(own, rows).all()
        if not is_blank or _are_missing(own, rows).any():
            continue
        is_reset = kind is ExtraRows.RESET
        is_shown = _is_no_chance(batch, rows, is_any_state=not is_reset)
        if is_shown or (is_reset and _actions_lead_to_own_row(batch)):
            has_extra = np.ones(len(rows), bool)
            trimmed = _as_episodes(batch, firsts, has_extra, is_reset=is_reset)
            reason = f"the {which} row in time has a zero action and reward"
            decision = Decision(kind, Basis.DATA, reason)
            return replace(trimmed, traits=batch.traits).decided({"extra_rows": decision})
    return batch


def _as_log(batch: Batch) -> Batch:
    """A log whose rows are `action, observation, reward`, in the order in which they came about.

    Each observation then belongs to the step after its row, and the reset's was not kept. In a
    trainer's batch, or with the observation first, the same is a fault.
    """
    roles = [column.role for column in batch.columns.values()]
    if batch.missing_roles or roles.index(Role.ACTION) > roles.index(Role.OBSERVATION):
        return batch
    is_sorted = list(batch.columns) == sorted(batch.columns)
    if is_sorted or batch.columns_with(*_OF_TRAINERS) or len(batch.schema.axes) > 1:
        return batch
    is_one_stream = len(batch.rows.step) == 1 and not batch.columns_with(Role.ENV_ID, Role.AGENT_ID)
    if not is_one_stream or not _actions_lead_to_own_row(batch):
        return batch
    starts = batch.episodes.starts
    shifted = _as_episodes(batch, starts, np.zeros(len(starts), bool), is_reset=True)
    reason = "each action leads to its own row, and no row holds a reset"
    return shifted.decided({"extra_rows": Decision(ExtraRows.NONE, Basis.DATA, reason)})


def _may_have_extra_rows(batch: Batch) -> bool:
    own = batch.columns_with(Role.ACTION, Role.REWARD)
    if batch.step_column(Role.NEXT_OBSERVATION) or not all(column.map for column in own):
        return False
    if not batch.columns_with(Role.ACTION):
        return False
    # NaN in one of the two alone may be a fault, unless ids show those rows to end the episodes.
    is_known = batch.columns_with(Role.REWARD) or Trait.EPISODIC in batch.traits
    return bool(is_known) or batch.episodes.ids is not None


def _find(batch: Batch) -> Decision | None:
    """The decision that episodes begin or end with a row that has no action and no reward."""
    if not _may_have_extra_rows(batch):
        return None
    own = batch.columns_with(Role.REWARD, Role.ACTION)
    if _has_late_rewards(batch) and _first_rows(batch) is not None:
        reason = "last rows have no action, and each reward is in the row after its action"
        return Decision(ExtraRows.FINAL, Basis.DATA, reason)
    if _step_types(batch) is not None and "next_step_type" in batch.columns:
        return Decision(ExtraRows.FINAL, Basis.LIBRARY, "TF-Agents keeps a row between episodes")
    if (
        not _flags_both_ends(batch)
        and not _are_placeholders(own, np.array([0, batch.steps - 1])).any()
    ):
        return None
    starts = _first_rows(batch)
    if starts is None:
        return None
    firsts, lasts = _first_and_last_rows(batch, starts)
    firsts, lasts = firsts[_begins_episode(batch, firsts)], lasts[_ends_episode(batch, lasts)]
    return None if np.isin(firsts, lasts).any() else _by_placeholders(batch, firsts, lasts)


def _has_late_rewards(batch: Batch) -> bool:
    """Whether a row is what an agent sees on its turn, as PettingZoo's `last()` gives it.

    That is the reward for its action before, which is zero at first, and no action at the end.
    """
    actions = batch.columns_with(Role.ACTION)
    if len(batch.schema.axes) > 1 or not actions or not _may_lack_values(actions[0]):
        return False
    if (rewards := batch.series(Role.REWARD)) is None or abs(rewards[0]) > 0:
        return False
    episodes = batch.episodes
    firsts, lasts = _first_and_last_rows(batch, episodes.starts)
    ends = lasts[episodes.ended[lasts]] if episodes.has_flags else lasts
    if not len(ends) or np.nan_to_num(rewards[firsts]).any():
        return False
    # With no reward at either end, the rows between could be read both ways.
    own = batch.columns_with(Role.REWARD)
    is_shown = np.nan_to_num(rewards[ends]).any() or (
        _are_missing(own, firsts).all() and not _are_missing(own, ends).any()
    )
    return bool(is_shown and _are_missing(actions, ends).all())


def _may_lack_values(column: Column) -> bool:
    return isinstance(column.data, Ragged) or column.stacks[0].dtype.kind == "f"


def _by_placeholders(batch: Batch, firsts: np.ndarray, lasts: np.ndarray) -> Decision | None:
    """The decision that the episodes' first rows, or else their last, are all blank."""
    own = batch.columns_with(Role.ACTION, Role.REWARD)
    for kind, rows, which in ((ExtraRows.FINAL, lasts, "last"), (ExtraRows.RESET, firsts, "first")):
        if len(rows) and _are_missing(own, rows).all():
            return Decision(kind, Basis.DATA, f"{which} rows have no action and no reward")
    if len(batch.schema.axes) == 1 and len(lasts) > 1:
        lasts = lasts[:-1]  # The last of several episodes may be cut off.
    is_reset, is_final = (
        len(rows) and _are_placeholders(own, rows).all() for rows in (firsts, lasts)
    )
    if is_reset and _actions_lead_to_own_row(batch):
        return Decision(ExtraRows.RESET, Basis.DATA, "each action leads to its own row")
    if bool(is_reset) == bool(is_final):
        return None
    if not _flags_both_ends(batch) and not _is_no_chance(batch, firsts if is_reset else lasts):
        return None
    if is_reset:
        return Decision(ExtraRows.RESET, Basis.DATA, "first rows have a zero action and reward")
    return Decision(ExtraRows.FINAL, Basis.DATA, "last rows have a zero action and reward")


def _first_and_last_rows(batch: Batch, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last row of each piece of an episode."""
    return starts, np.append(starts[1:], batch.steps) - 1


def _begins_episode(batch: Batch, firsts: np.ndarray) -> np.ndarray:
    """Whether each piece begins its episode. On a grid, an env's rows may begin in mid-episode."""
    if len(batch.schema.axes) == 1 or not _flags_both_ends(batch):
        return np.ones(len(firsts), bool)
    types = _step_types(batch)
    return _opens(batch)[firsts] if types is None else types[firsts] == _FIRST


def _ends_episode(batch: Batch, lasts: np.ndarray) -> np.ndarray:
    """Whether each piece ends its episode. On a grid, an env's rows may end in mid-episode."""
    if len(batch.schema.axes) == 1 or not _flags_both_ends(batch):
        return np.ones(len(lasts), bool)
    if (types := _step_types(batch)) is not None:
        return types[lasts] == _LAST
    is_inner = ~np.isin(lasts + 1, [*batch.segment_starts, batch.steps])
    flags = [batch.episodes.flagged(role)[lasts] for role in _ON_LAST_ROW]
    return is_inner | np.any(flags, axis=0)


def _opens(batch: Batch) -> np.ndarray:
    return batch.episodes.flagged(Role.EPISODE_START)


def _step_types(batch: Batch) -> np.ndarray | None:
    column = batch.columns.get(_STEP_TYPE)
    return batch.per_step(column) if column and column.map and column.is_numeric else None


def _may_end_in_nan(batch: Batch, starts: np.ndarray) -> bool:
    """Whether the last rows are flagged and hold NaN, as terminal steps with a fault would."""
    _, lasts = _first_and_last_rows(batch, starts)
    rewards = batch.series(Role.REWARD)
    has_nan = rewards is not None and np.isnan(rewards[lasts]).all()
    return bool(has_nan and batch.episodes.ended[lasts].any() and not _flags_both_ends(batch))


def _has_a_row_a_step(column: Column) -> bool:
    """Whether a column that is per step has no row more or less."""
    return not column.mismatch and column.indexed_by is not AxisKind.STEPS_PLUS_ONE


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
    segments = batch.segment_starts if len(batch.schema.axes) > 1 else np.array([0])
    if batch.step_column(Role.EPISODE_START):
        return np.union1d(segments, np.flatnonzero(_opens(batch)))
    if (types := _step_types(batch)) is not None:
        return np.union1d(segments, np.flatnonzero(types == _FIRST))
    if len(batch.schema.axes) > 1:
        return segments if batch.sequences else None
    own = batch.columns_with(Role.ACTION, Role.REWARD)
    is_empty = _are_missing(own, np.arange(batch.steps)) if own else np.zeros(batch.steps, bool)
    # An end flag with no empty row at it or after it shows that the empty rows are not the ends.
    has_other_ends = (episodes.ended & ~is_empty & ~np.append(is_empty[1:], True)).any()
    if is_empty[-1] and not has_other_ends:
        return np.append(0, np.flatnonzero(is_empty[:-1]) + 1)
    if is_empty[0] and not has_other_ends:
        return np.flatnonzero(is_empty)
    return episodes.starts if episodes.has_flags else None


def _are_missing(columns: Sequence[Column], steps: np.ndarray) -> np.ndarray:
    """For each step, whether none of the columns has a value: `None`, NaN or no cell."""
    return np.all([column.is_missing(column.rows(steps)) for column in columns], axis=0)


def _are_placeholders(columns: Sequence[Column], steps: np.ndarray) -> np.ndarray:
    """For each step, whether each column holds nothing, zeros, or for a discrete action -1."""
    blank = np.ones(len(steps), bool)
    for column in columns:
        if not blank.any():
            break
        is_blank = _are_missing([column], steps)
        if column.is_numeric and len(steps):
            cells = column.take(column.rows(steps)).reshape(len(steps), -1)
            is_blank |= ~cells.any(axis=1)
            if column.role is Role.ACTION and cells.dtype.kind == "i":
                is_blank |= (cells == -1).all(axis=1)
        blank &= is_blank
    return blank


def _actions_lead_to_own_row(batch: Batch) -> bool:
    """Whether an action explains how its row's observation came about, and not the next row's."""
    sample = Sample.of(batch)
    actions = sample.with_role(Role.ACTION)
    if len(actions) != 1 or not sample.with_role(Role.OBSERVATION):
        return False
    return Dynamics(sample).is_late(actions[0])


def _is_no_chance(batch: Batch, steps: np.ndarray, *, is_any_state: bool = False) -> bool:
    """Whether rows like these blank ones are too rare elsewhere for all of them to be steps.

    A discrete action of 0 proves nothing, as a policy may well open each episode with the same one.

    Args:
        is_any_state: Whether the rows lie anywhere in their episodes, so that it does.
    """
    others = np.setdiff1d(np.arange(min(batch.steps, _STEPS_TRIED)), steps)
    is_alike = np.ones(len(others), bool)
    for column in batch.columns_with(Role.ACTION, Role.REWARD):
        if not column.is_numeric or not len(others):
            continue
        own, cells = (column.take(column.rows(each)) for each in (steps[:1], others))
        if is_any_state or column.role is Role.REWARD or own.dtype.kind == "f" or own.any():
            is_alike &= (cells == own).reshape(len(others), -1).all(axis=1)
    # A padded episode that goes on for one blank row after its end flag has its final one there.
    follows_end = batch.sequences is not None and batch.episodes.ended[steps - 1].mean() > 0.5
    chance = ((np.count_nonzero(is_alike) + 0.5) / (len(others) + 1)) ** len(steps)
    return len(steps) > 1 and bool(follows_end or chance < _CHANCE)


def _as_episodes(
    batch: Batch, starts: np.ndarray, has_extra: np.ndarray, *, is_reset: bool
) -> Batch:
    """The batch with a step for each two rows: the first's observation, and what followed it.

    A piece of an episode that lacks the extra row has a step for each of its rows. If that is the
    reset, its first step has no observation.
    """
    firsts, lasts = _first_and_last_rows(batch, starts)
    has_late_rewards = _has_late_rewards(batch)
    lengths = lasts + 1 - firsts - has_extra
    lacks_reset = ~has_extra & is_reset

    def pieces(column: Column, shift: np.ndarray | int, skipped: np.ndarray | int = 0) -> RowMap:
        rows = column.rows(np.minimum(firsts + shift, batch.steps - 1))
        stride = column.map.stride if column.map else 1
        return RowMap.of_runs(rows, lengths - skipped, stride, starts_of(lengths) + skipped)

    columns = {}
    for path, column in batch.columns.items():
        if column.map is None:
            columns[path] = replace(column, role=None) if column.role is Role.SEQ_LENS else column
        elif column.role is Role.OBSERVATION:
            before = pieces(column, 0, lacks_reset.astype(int))
            columns[path] = replace(column, map=before, indexed_by=AxisKind.STEPS_PLUS_ONE)
        elif column.role in (Role.EPISODE_START, Role.MASK):
            columns[path] = replace(column, map=pieces(column, 0), role=None)
        elif column.role is Role.REWARD and has_late_rewards:  # The last may be yet to come.
            rows = column.rows(np.minimum(firsts + 1, batch.steps - 1))
            runs = RowMap.of_runs(rows, lasts - firsts, step=starts_of(lengths))
            columns[path] = replace(column, map=runs)
        else:
            is_late = is_reset and column.role is not Role.STEP_NUMBER
            if column.role in FLAGS:
                is_late |= bool(batch.episodes.flagged(column.role)[lasts[has_extra]].any())
            shift = has_extra.astype(int) if is_late else 0
            columns[path] = replace(column, map=pieces(column, shift), indexed_by=AxisKind.STEPS)
    steps = int(lengths.sum())
    return replace(
        batch,
        columns=columns,
        rows=RowMap.identity(steps),
        row_count=steps,
        segment_starts=starts_of(lengths)[(lengths > 0) | (len(batch.schema.axes) == 1)],
        sequences=None,
        traits=Trait.EPISODIC,
    )
