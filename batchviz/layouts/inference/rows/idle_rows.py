"""Rows after an episode's end that are no steps, and the column that marks them.

A vector env of Gymnasium 1.0 spends one row on each reset, and a scan of a fixed length runs on
after its episode has ended.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from batchviz.layouts.inference.rows.padding import with_mask
from batchviz.layouts.inference.sample import Field, Sample, joint_hashes
from batchviz.model import Batch, Column, Ragged, Role
from batchviz.model.arrays import whole
from batchviz.model.laws import Links
from batchviz.model.schema import Basis, Decision, Schema
from batchviz.model.words import code

_NAMES = re.compile(
    "valid|alive|active|mask|auto_?reset|real|skip|ignore|loss|train", re.IGNORECASE
)
_ENDS = (Role.DONE, Role.TERMINATED, Role.TRUNCATED)


def with_idle_mask(columns: Sequence[Column], batch: Batch) -> tuple[list[Column], Schema] | None:
    """The columns that made `batch` with a mask for such rows, and the decision; else `None`.

    The rows have no reward. A flag for first steps turns after each end too, so either the column's
    name must tell, or all other rows must have a reward.
    """
    may_have_mask = bool(batch.columns_without_role or batch.columns_with(Role.NOT_DONE))
    is_grid = len(batch.schema.axes) > 1
    if batch.sequences or not batch.columns_with(*_ENDS) or not (may_have_mask or is_grid):
        return None
    sample = Sample.of(batch)
    ends = [field.numbers != 0 for field in sample.with_role(*_ENDS) if field.is_scalar]
    (earlier, later), rewards = sample.links, sample.scalar(Role.REWARD)
    if rewards is None or not ends or not (after_end := np.any(ends, axis=0)[earlier]).any():
        return None
    if rewards[later[after_end]].any():
        return None
    goes_on = ~np.any(ends, axis=0)
    for field in sample.fields:
        if field.column.role in (None, Role.NOT_DONE) and _is_plain_switch(field):
            for is_idle in (field.numbers == 0, field.numbers != 0):
                if not goes_on[~is_idle].any():  # It marks ends, as `success` does.
                    continue
                is_telling = _NAMES.search(field.path) or rewards[~is_idle].all()
                has_no_reward = not rewards[is_idle].any()
                if is_telling and has_no_reward and _follows_ends(is_idle, after_end, sample.links):
                    return _masked(columns, field, is_idle)
    return _masked_by_flags(columns, sample, after_end) if is_grid else None


def _is_plain_switch(field: Field) -> bool:
    return field.is_switch and not isinstance(field.column.data, Ragged)


def _follows_ends(is_idle: np.ndarray, after_end: np.ndarray, links: Links) -> bool:
    """Whether the row after each end is idle, and idle rows begin nowhere else."""
    earlier, later = links
    begins = is_idle[later] & ~is_idle[earlier]
    return bool(is_idle[later[after_end]].all() and begins.any() and after_end[begins].all())


def _masked(
    columns: Sequence[Column], field: Field, is_idle: np.ndarray
) -> tuple[list[Column], Schema]:
    column = field.column
    if not field.numbers[is_idle].any():
        changed = [replace(c, role=Role.MASK) if c.path == column.path else c for c in columns]
        decision = Decision(column.path, Basis.DATA, "it is off for the idle rows after each end")
        return changed, Schema({Role.MASK: decision})
    on = np.reshape(whole(column.stacks[0]) == 0, column.shape[: column.row_axes])
    return with_mask(columns, on, f"{code(column.path)} is on for the idle rows after each end")


def _masked_by_flags(
    columns: Sequence[Column], sample: Sample, after_end: np.ndarray
) -> tuple[list[Column], Schema] | None:
    """A mask for the rows after the first flag, if it stays on and the observation stands still."""
    flag, now = sample.with_role(*_ENDS)[0], sample.with_role(Role.OBSERVATION)
    earlier, later = (side[after_end] for side in sample.links)
    if not now or not _is_plain_switch(flag) or not flag.numbers[later].all():
        return None
    hashes, is_idle = joint_hashes(now), np.isin(earlier, later)
    if not is_idle.any() or (hashes[earlier] != hashes[later])[is_idle].any():
        return None
    shape = flag.column.shape[: flag.column.row_axes]
    if len(shape) != len(sample.batch.schema.axes):
        return None
    ended = np.reshape(whole(flag.column.stacks[0]) != 0, shape)
    on = np.cumsum(ended, axis=sample.batch.schema.axes.index("time")) == ended
    return with_mask(columns, on, f"{code(flag.path)} stays on after them, and nothing moves")
