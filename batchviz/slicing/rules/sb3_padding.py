"""How much RecurrentPPO pads under each of its draws, without cutting once for each."""

import numpy as np

from batchviz.slicing.geometry import Ints


def padding_by_draw(starts: Ints, total: int, size: int) -> Ints:
    """Return the rows of padding in one epoch of `sb3.recurrent`, for each of the `total` draws.

    The full windows of draw d start at d, d + size and so on. So the padding of the window at
    every row is worked out once, and then added up in strides of `size`.

    Args:
        starts: The index at which each sequence of the rollout starts.
    """
    size = min(size, total)
    full, rest = divmod(total, size)
    padding = np.resize(_window_padding(starts, total, size), (2 * full + 3, size))
    before = np.cumsum(padding, axis=0).ravel() - padding.ravel()
    by_draw = before[full * size :][:total] - before[:total]
    if rest:
        by_draw += np.roll(_window_padding(starts, total, rest), rest)
    return by_draw


def _window_padding(starts: Ints, total: int, size: int) -> Ints:
    """Return the padding of the window of `size` rows that starts at each row, wrapping round."""
    edges = np.concatenate((starts, starts + total, [2 * total]))
    start = np.arange(total)
    stop = start + size
    first, last = (np.searchsorted(edges, row, "right") - 1 for row in (start, stop - 1))
    head = np.minimum(edges[first + 1], stop) - start
    tail = stop - np.maximum(edges[last], start)
    longest = np.maximum(np.maximum(head, tail), _largest(np.diff(edges), first + 1, last))
    return (last - first + 1) * longest - size


def _largest(values: Ints, start: Ints, stop: Ints) -> Ints:
    """Return the largest of `values[start:stop]` for each range, or 0 for an empty one.

    In each turn, `values[i]` is the largest of `span` values from i on. Two such spans, one from
    each end, cover any range that is up to twice as long.
    """
    largest, span = np.zeros_like(start), 1
    while (fits := stop - start >= span).any():
        largest[fits] = np.maximum(values[start[fits]], values[stop[fits] - span])
        values, span = np.maximum(values[:-span], values[span:]), 2 * span
    return largest
