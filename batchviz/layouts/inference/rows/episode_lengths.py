"""Flat steps beside a column that says where the episodes lie: their lengths, ends or starts."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from batchviz.layouts.frames import evidence
from batchviz.model import Column, Role
from batchviz.model.roles import FLAGS
from batchviz.model.schema import Basis, Decision
from batchviz.model.words import code

_BOUNDS = re.compile(
    "len|size|end|start|offset|bound|split|ptr|pointer|done|term|slice|range|span", re.IGNORECASE
)
_NAME = "episode number"


def with_episode_lengths(columns: Sequence[Column]) -> tuple[list[Column], dict[str, Decision]]:
    """The columns, with one of episode ids added if another gives the bounds, and the decision."""
    if evidence.first(columns, Role.SEQ_LENS, Role.OFFSETS, Role.EPISODE_ID):
        return list(columns), {}
    (steps,) = evidence.vote(columns)
    for column in columns:
        if column.role in (None, *FLAGS) and (lengths := _lengths(column, steps)) is not None:
            others = [replace(c, role=Role.METADATA) if c is column else c for c in columns]
            if evidence.first(others, *FLAGS):  # These may be workers' parts, and not episodes.
                return others, {}
            ids = Column((_NAME,), np.arange(len(lengths)).repeat(lengths), Role.EPISODE_ID)
            reason = f"{code(column.path)} gives the bounds"
            return [*others, ids], {Role.EPISODE_ID: Decision(_NAME, Basis.DATA, reason)}
    return list(columns), {}


def _lengths(column: Column, steps: int) -> np.ndarray | None:
    """The lengths of the episodes, if the column cuts so many steps into two or more."""
    if column.shape[1:] not in ((), (2,)) or not 1 < column.shape[0] <= steps // 2:
        return None
    if not _BOUNDS.search(column.path) or not column.is_numeric:
        return None
    values = column.take(np.arange(column.row_count))
    if values.dtype.kind not in "iu" or values.shape != column.shape:
        return None
    values = values.astype(np.int64)
    if values.ndim > 1:  # Each episode's start, beside its end or its length.
        values = values[:, 0]
    if values.sum() == steps:
        lengths = values
    elif values[0] == 0:
        lengths = np.diff(np.append(values[values < steps], steps))
    else:  # An end may be an episode's last step, or the one after it.
        is_last_step = values[-1] == steps - 1 or (column.role in FLAGS and values[-1] < steps)
        lengths = np.diff(values + is_last_step, prepend=0)
        if column.role in FLAGS and lengths.sum() < steps:  # The last episode is still open.
            lengths = np.append(lengths, steps - lengths.sum())
    return lengths if lengths.sum() == steps and (lengths > 0).all() else None
