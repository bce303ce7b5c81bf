"""Building `Gathered` slices from a rollout's envs, the slices' edges and a draw."""

from dataclasses import replace

import numpy as np

from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.gathering.row_lists import Listed, Passes, RowList, listed_range, transposed
from batchviz.slicing.geometry import Geometry, Ints, SlicingError
from batchviz.slicing.rollout import Rollout
from batchviz.slicing.windows import back_to_back, numbered


def rollout_of(geometry: Geometry, envs: int | None) -> tuple[Geometry, Rollout]:
    """Return the batch with a row for each step, and its envs and episodes.

    Args:
        envs: How many envs share the rows, in place of what the batch says.
    """
    geometry = geometry.with_steps_as_rows()
    rollout, rows = geometry.rollout or _one_env(geometry), geometry.extent
    if envs is None and rollout.steps * rollout.envs != rows:  # A column is too long.
        envs = 1
    if envs is None:
        return geometry, rollout
    if not envs or rows % envs:
        raise SlicingError(f"{envs:,} envs cannot share the batch's {rows:,} rows equally.")
    return geometry, replace(rollout, steps=rows // envs, envs=envs)


def _one_env(geometry: Geometry) -> Rollout:
    """Return the rollout of one env in which each of the batch's sequences is an episode."""
    ends = np.zeros(0, np.int64)
    if geometry.sequences:
        width = geometry.width_of(geometry.extent)
        ends = geometry.row_of(np.arange(1, geometry.sequences + 1), width) - 1
    return Rollout(geometry.extent, 1, ends[(ends >= 0) & (ends < geometry.extent)])


def window_edges(total: int, size: int) -> Ints:
    """Return the edges of back-to-back windows of one size, the last of which may be short."""
    return np.append(back_to_back(total, size)[0], total)


def even_edges(total: int, parts: int) -> Ints:
    """Return the edges of `np.array_split`: parts that differ by one at most, the longer first."""
    share, rest = divmod(total, parts)
    edge = numbered(parts + 1)
    return edge * share + np.minimum(edge, rest)


def in_order(geometry: Geometry, edges: Ints, interleave: int = 1, epochs: int = 1) -> Gathered:
    """Return the slices between these edges of the trainer's indices, the same in every epoch.

    Args:
        interleave: How indices become rows, as in `Passes`.
    """
    passes = Passes(geometry.extent, int(edges[-1]), epochs, interleave=interleave)
    return _in_epochs(geometry, passes, edges, epochs)


def in_shuffle(
    geometry: Geometry, edges: Ints, draw: Ints | None, interleave: int = 1, epochs: int = 1
) -> Gathered:
    """Like `in_order`, with the indices in the order of `draw`, or else of the example shuffle."""
    total, taken = geometry.extent, int(edges[-1])
    if draw is None:
        passes = Passes(total, taken, epochs, is_shuffled=True, interleave=interleave)
        return replace(_in_epochs(geometry, passes, edges, epochs), is_example=True)
    if len(draw) != taken or not np.array_equal(np.sort(draw), np.arange(taken)):
        raise SlicingError(f"`draw` must be a permutation of the {taken:,} indices from 0.")
    rows = transposed(draw, interleave, total)[listed_range(0, taken * epochs) % max(taken, 1)]
    return _in_epochs(geometry, Listed(rows, total), edges, epochs)


def _in_epochs(geometry: Geometry, row_list: RowList, edges: Ints, epochs: int) -> Gathered:
    """Return the slices of a list that holds several epochs, given the edges of the first."""
    if epochs == 1:
        return Gathered(geometry, row_list, edges)
    epoch, index = np.divmod(numbered(epochs * (len(edges) - 1)), len(edges) - 1)
    all_edges = np.append(epoch * edges[-1] + edges[index], len(row_list))
    return Gathered(geometry, row_list, all_edges, levels={"epoch": epoch}, epochs=max(epochs, 1))
