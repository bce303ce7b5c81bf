"""The order in which the decisions on a batch of unknown origin are made."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from batchviz.layouts.context import LayoutContext
from batchviz.layouts.inference.axes import arrange
from batchviz.layouts.inference.completing import with_order
from batchviz.layouts.inference.flags import find_convention
from batchviz.layouts.inference.hints import hinted_role, is_not_per_step, is_shifted
from batchviz.layouts.inference.roles import find_roles
from batchviz.layouts.inference.roles.early import with_early_roles
from batchviz.layouts.inference.rows.episode_lengths import with_episode_lengths
from batchviz.layouts.inference.rows.extra_rows import without_extra_rows
from batchviz.layouts.inference.rows.flattened import in_rows
from batchviz.layouts.inference.rows.idle_rows import with_idle_mask
from batchviz.layouts.inference.rows.masks import with_masks_judged
from batchviz.layouts.inference.rows.ring import Ring, find_ring
from batchviz.layouts.inference.sample import Sample
from batchviz.model import Batch, Claims, Column, Role, Trait, Tree
from batchviz.model.roles import FLAGS
from batchviz.model.schema import Basis, Decision, FlagsMark, Schema


def infer_table(
    columns: Sequence[Column], claims: Claims, fields: Mapping[Any, Tree], context: LayoutContext
) -> Batch:
    """The batch that a table of unknown origin makes: its slots, axes, roles, order and flags.

    Args:
        fields: The table itself, whose single values may tell of a ring.
    """
    columns, bounds = with_episode_lengths(with_early_roles(in_rows(columns, fields), context))
    ring = find_ring(columns, fields, context.assumed)
    columns = with_masks_judged(columns, context.roles, ring)
    batch = arrange(columns, claims, context.time_axis, context.assumed, ring)
    batch = _without_false_misfits(batch)
    if bounds:
        batch = batch.decided(bounds)
    if ring:
        batch = batch.decided(ring.decisions, ring.doubt)
    if _has_open_roles(batch):
        columns, batch = _with_roles_found(columns, batch, ring, context)
    if not ring and Role.MASK not in context.roles and (masked := with_idle_mask(columns, batch)):
        batch = _rearranged(masked[0], batch, ring).decided(masked[1].decisions)
    if ring and ring.size < ring.capacity:
        batch = _without_unfinished_estimates(batch, context)
    batch = without_extra_rows(replace(batch, is_inferred=True), context.assumed)
    sample = Sample.of(batch)
    return _with_convention(sample.on(with_order(sample, context)), list(map(str, fields)))


def infer_episodes(batch: Batch, context: LayoutContext) -> Batch:
    """A batch of episodes of unknown origin, with the roles that its data shows."""
    judged = with_masks_judged(list(batch.columns.values()), context.roles, None)
    batch = batch.with_roles({column.path: column.role for column in judged})
    found = find_roles(Sample.of(batch), context.roles, context.assumed)
    batch = batch.with_roles(found.by_path).decided(found.decisions, found.doubt)
    return without_extra_rows(replace(batch, is_inferred=True), context.assumed)


def _has_open_roles(batch: Batch) -> bool:
    """Whether a column lacks a role, or parts may hold the next observation or the total reward."""
    is_unpaired = not batch.columns_with(Role.NEXT_OBSERVATION)
    may_hold_pair = is_unpaired and len(batch.columns_with(Role.OBSERVATION)) > 1
    may_hold_total = len(batch.columns_with(Role.REWARD)) > 2
    return (
        may_hold_pair
        or may_hold_total
        or any(column.role is None for column in batch.columns.values())
    )


def _with_roles_found(
    columns: list[Column], batch: Batch, ring: Ring | None, context: LayoutContext
) -> tuple[list[Column], Batch]:
    """The columns and the batch that they made, with the roles that the data shows."""
    found = find_roles(Sample.of(batch), context.roles, context.assumed)
    roles = found.by_path | _misfits_by_hint(found.sample.batch, context)
    if batch.steps and any(roles.get(c.path, c.role) is not c.role for c in columns):
        columns = [replace(column, role=roles.get(column.path, column.role)) for column in columns]
        batch = _rearranged(columns, batch, ring)
    return columns, batch.decided(found.decisions, found.doubt)


def _misfits_by_hint(batch: Batch, context: LayoutContext) -> dict[str, Role | None]:
    """A role for a column far from the batch's length, if it is named like the missing one."""
    missing = set(batch.missing_roles) - context.roles.keys()
    unplaced = [c for c in batch.columns.values() if not c.map and not c.role and c.is_numeric]
    roles = {column.path: hinted_role(column.keys[0]) for column in unplaced}
    return {path: role for path, role in roles.items() if {role} == missing}


def _rearranged(columns: Sequence[Column], batch: Batch, ring: Ring | None) -> Batch:
    """The batch built again on the same axes. Roles decide which columns may differ in length."""
    axes = {"axes": ",".join(batch.schema.axes)}
    arranged = _without_false_misfits(arrange(columns, batch.claims, None, axes, ring))
    return replace(arranged, schema=batch.schema)


def _without_false_misfits(batch: Batch) -> Batch:
    """The batch, in which one first hidden state, or one last observation, is no misfit."""
    shapes = [column.cell_type.shape for column in batch.columns_with(Role.OBSERVATION)]

    def is_kept_once(column: Column) -> bool:
        if column.role is Role.NEXT_OBSERVATION:
            return column.shape in shapes
        is_small = len(column.shape) <= column.row_axes + 1
        is_bootstrap = column.shape[0] == 1 and is_shifted(column.keys[0])
        return not column.role and (is_bootstrap or (is_small and is_not_per_step(column.keys[0])))

    misfits = (column for column in batch.columns.values() if column.mismatch)
    unplaced = {c.path: Column(c.keys, c.data) for c in misfits if is_kept_once(c)}
    return replace(batch, columns={**batch.columns, **unplaced}) if unplaced else batch


def _without_unfinished_estimates(batch: Batch, context: LayoutContext) -> Batch:
    """A part-filled rollout, whose advantages and returns have no role if they are yet to come."""
    roles = {Role.ADVANTAGE, Role.VALUE_TARGET} - context.roles.keys()
    columns, last = batch.columns_with(*roles), np.array([batch.steps - 1])
    if not columns or any(c.is_numeric and c.take(c.rows(last)).any() for c in columns):
        return batch
    decisions = {key: each for key, each in batch.schema.decisions.items() if key not in roles}
    batch = replace(
        batch, traits=batch.traits | Trait.PARTIAL, schema=Schema(decisions, batch.schema.doubt)
    )
    return batch.with_roles({column.path: None for column in columns})


def _with_convention(sample: Sample, keys: Sequence[str]) -> Batch:
    """A sample's batch with a decision on which step its flags mark, where that can be either.

    Beside a `next_obs`, ids or padding, a row is a whole transition, and a late flag is a fault.
    """
    batch = sample.batch
    if not batch.columns_with(*(role for role in FLAGS if role is not Role.EPISODE_START)):
        return batch
    marks = map(batch.step_column, (Role.NEXT_OBSERVATION, Role.EPISODE_ID, Role.EPISODE_START))
    is_fixed = any(marks) or batch.sequences or Trait.EPISODIC in batch.traits
    if is_fixed or not batch.steps or batch.schema.order == "shuffled" or _counts_anew(batch):
        return batch.decided({"flags": Decision(FlagsMark.LAST, Basis.HABIT, "that is usual")})
    return batch.decided({"flags": find_convention(sample, keys)})


def _counts_anew(batch: Batch) -> bool:
    """Whether its step numbers begin again, and so tell where episodes end."""
    if (numbers := batch.episodes.numbers) is None:
        return False
    earlier, later = batch.episodes.neighbours
    return bool((numbers[later] < numbers[earlier]).any())
