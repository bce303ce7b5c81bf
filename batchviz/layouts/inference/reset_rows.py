"""A column that marks the rows which a vector env spends on a reset, as in Gymnasium 1.0."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from batchviz.layouts.inference.estimator import flagged
from batchviz.layouts.inference.padding import with_mask
from batchviz.layouts.inference.sample import Field, Sample
from batchviz.model import Batch, Column, Ragged, Role
from batchviz.model.arrays import whole
from batchviz.model.schema import Basis, Decision, Schema
from batchviz.model.words import code

_NAMES = re.compile("valid|autoreset|auto_reset|real|skip|ignore|loss|train", re.IGNORECASE)


def with_reset_mask(columns: Sequence[Column], batch: Batch) -> tuple[list[Column], Schema] | None:
    """The columns that made `batch` with a mask for such rows, and the decision; else `None`.

    The column turns on the row after each end, which has no reward. A flag for first steps does so
    too, so either its name must tell, or nearly all other rows must have a reward.
    """
    if batch.sequences or batch.columns_with(Role.MASK) or not batch.columns_without_role:
        return None
    sample = Sample.of(batch)
    (earlier, later), rewards = sample.links, sample.scalar(Role.REWARD)
    after_end = flagged(sample)[earlier]
    if rewards is None or not after_end.any() or rewards[later[after_end]].any():
        return None
    is_dense = rewards[later[~after_end]].all()
    for field in sample.fields:
        if field.column.role or not field.is_switch or isinstance(field.column.data, Ragged):
            continue
        agrees = (field.numbers[later] != 0) == after_end
        if (agrees.all() or not agrees.any()) and (is_dense or _NAMES.search(field.path)):
            return _masked(columns, field, is_on_for_steps=not agrees.any())
    return None


def _masked(
    columns: Sequence[Column], field: Field, *, is_on_for_steps: bool
) -> tuple[list[Column], Schema]:
    column = field.column
    if is_on_for_steps:
        reason = "it is off for the reset row after each end"
        changed = [replace(c, role=Role.MASK) if c.path == column.path else c for c in columns]
        return changed, Schema({Role.MASK: Decision(column.path, Basis.DATA, reason)})
    on = np.reshape(whole(column.stacks[0]) == 0, column.shape[: column.row_axes])
    return with_mask(columns, on, f"{code(column.path)} is on for the reset row after each end")
