"""Columns that were stored flat to save space: vectors end to end, or eight flags in a byte."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from batchviz.layouts.frames import evidence
from batchviz.layouts.inference.hints import hinted_role
from batchviz.model import Column, Role, Tree
from batchviz.model.roles import FLAGS

_VECTORS = (Role.OBSERVATION, Role.NEXT_OBSERVATION, Role.ACTION)
_BITS = 8


def in_rows(columns: Sequence[Column], fields: Mapping[Any, Tree]) -> Sequence[Column]:
    """The columns with a row for each reward, where they were stored so.

    Args:
        fields: What the source holds. Without a width among them, a long column is a fault.
    """
    reward = evidence.first(columns, Role.REWARD)
    if reward is None or len(reward.shape) > 1 or reward.shape[0] <= _BITS:
        return columns
    widths = {
        tree
        for key, tree in fields.items()
        if isinstance(tree, int) and hinted_role(str(key)) in _VECTORS
    }
    return [_in_rows(column, reward.shape[0], widths - {0, 1}) for column in columns]


def _in_rows(column: Column, steps: int, widths: set[int]) -> Column:
    data = column.data
    if not isinstance(data, np.ndarray) or data.ndim > 1 or len(data) == steps:
        return column
    if column.role in _VECTORS and len(data) / steps in widths:
        return replace(column, data=data.reshape(steps, -1))
    is_packed = data.dtype == np.uint8 and len(data) == math.ceil(steps / _BITS)
    if column.role in FLAGS and is_packed:
        return replace(column, data=np.unpackbits(data, count=steps))
    return column
