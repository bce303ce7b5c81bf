"""Splitting an array whose rows are whole transitions, as `np.hstack((s, a, r, s2))` makes them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from batchviz.supervisor.matching.placing import MIN_ROWS
from batchviz.supervisor.matching.stored import Stored, row_keys
from batchviz.supervisor.matching.truth import EnvSteps

# Numbers in a row beside the observations and the action: a reward, flags, a value and the like.
_MOST_SCALARS = 6


def unpacked(column: Stored, truth: EnvSteps) -> list[Stored]:
    """Return a column's parts if its rows hold observations among more, or else the column."""
    values, width, action_width = column.values, truth.obs.shape[1], truth.action.shape[1]
    widest = 2 * width + action_width + _MOST_SCALARS
    if values.ndim != 2 or column.hint or not width + action_width < values.shape[1] <= widest:
        return [column]
    known = row_keys(np.concatenate([truth.obs, truth.next_obs]))
    spans = list(_spans(values, width, action_width, known))
    if sum(stop - start != width for start, stop in spans) < 2 or width not in np.diff(spans):
        return [column]
    return [
        replace(column, name=f"{column.name}[{start}]", values=values[:, start:stop])
        for start, stop in spans
    ]


def _spans(
    values: np.ndarray, width: int, action_width: int, known: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Yield the (start, stop) of each part. The first that is no observation is the action."""
    start, next_width = 0, action_width
    while start < values.shape[1]:
        block = values[:, start : start + width]
        keys = np.unique(row_keys(block))
        if block.shape[1] == width and np.isin(keys, known).sum() >= MIN_ROWS:
            stop = start + width
        else:
            stop, next_width = start + next_width, 1
        yield start, stop
        start = stop
