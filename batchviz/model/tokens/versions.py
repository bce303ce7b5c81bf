"""Which version of the policy's weights sampled each response."""

from functools import partial

import numpy as np

from batchviz.model.caching import weak_cache
from batchviz.model.column import Column
from batchviz.model.roles import Role
from batchviz.model.tokens.block import Block
from batchviz.model.tokens.responses import Responses


@weak_cache
def version_ranges(responses: Responses) -> np.ndarray | None:
    """(responses, 2) the oldest and the newest version in each; NaN where it has none.

    A negative version marks a token that no policy sampled.
    """
    if column := responses.per_token(Role.VERSION):
        ranges = responses.measure(partial(_ranges_in, column))
    elif column := responses.per_response(Role.VERSION):
        ranges = np.array([_range_of(column.cell(row)) for row in range(responses.count)])
    else:
        return None
    return None if np.isnan(ranges).all() else ranges


def lags_of(responses: Responses) -> np.ndarray | None:
    """(responses,) how far its oldest version is behind the batch's newest; NaN if unknown."""
    ranges = version_ranges(responses)
    return None if ranges is None else np.nanmax(ranges[:, 1]) - ranges[:, 0]


def _ranges_in(column: Column, block: Block) -> np.ndarray:
    versions = block.read(column).astype(np.float32)
    versions[~block.trained | (versions < 0)] = np.nan
    return np.stack([np.fmin.reduce(versions, 1), np.fmax.reduce(versions, 1)], axis=1)


def _range_of(cell: object) -> tuple[float, float]:
    """The least and the greatest of one response's versions, which slime stores as text."""
    words = (str(each).removesuffix(".0") for each in np.ravel(np.array(cell, object)))
    versions = [float(word) for word in words if word.isdecimal()]
    return (min(versions), max(versions)) if versions else (np.nan, np.nan)
