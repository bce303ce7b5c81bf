"""Arrays whose last axis holds whole transitions, as `np.hstack((s, a, r, s2))` makes them."""

from itertools import pairwise

import numpy as np

from batchviz.layouts.containers.items import Table
from batchviz.layouts.inference.pairs import PLAINLY_FOLLOWS

_ROWS_TRIED = 256
_FEWEST_ROWS = 4
_OFFSETS_TRIED = 64
# Beside its two observations, a row has an action and a reward at least. At most, it has an action
# as wide as the observation and a few single numbers. With more, it is a window over a time series.
_FEWEST_OTHERS = 2
_MOST_SINGLES = 4
_WIDTHS = range(3, 4096)
# A tabular step is `(s, a, r)` or `(s, a, r, done)`. Its states must come round several times.
_TABULAR_WIDTHS = (3, 4)
_TABULAR_ROWS_TRIED = 4096
_FEWEST_REPEATS = 32
# The action must tell the next state at this share of the rows more than the state alone does.
_ACTION_TELLS = 0.2


def unpacked(table: Table) -> Table:
    """The table with its only matrix cut into parts, such as `memory[:, 0:4]`, if it is packed."""
    arrays = [key for key, tree in table.items() if isinstance(tree, np.ndarray) and tree.ndim > 0]
    if len(arrays) != 1 or not (parts := parts_of_rows(table[arrays[0]])):
        return table
    name, array = arrays[0], table[arrays[0]]
    rest = {key: tree for key, tree in table.items() if key != name}
    axes = ":" if array.ndim == 2 else "..."
    return rest | {f"{name}[{axes}, {label}]": array[..., at] for label, at in parts.items()}


def parts_of_rows(array: np.ndarray) -> dict[str, int | slice]:
    """Where along the last axis each quantity lies, by a label such as `0:4`; empty if not packed.

    The observation opens each row, and comes again one row earlier as the next observation. Any of
    the other axes may be time. Rows of a tabular world need no next observation.
    """
    if array.ndim < 2 or array.shape[-1] not in _WIDTHS or array.dtype.kind not in "iuf":
        return {}
    for time in range(array.ndim - 1):
        in_time = np.moveaxis(array[(slice(_ROWS_TRIED),) * min(array.ndim - 1, 2)], time, -2)
        rows = in_time.reshape(-1, array.shape[-1])[:_ROWS_TRIED]
        if found := _observation_at(rows[rows.any(axis=1)]):
            edges = _cuts(rows, *found)
            return {
                str(start) if stop == start + 1 else f"{start}:{stop}": (
                    start if stop == start + 1 else slice(start, stop)
                )
                for start, stop in pairwise(edges)
            }
    return {str(at): at for at in range(array.shape[1])} if _is_tabular(array) else {}


def _is_tabular(array: np.ndarray) -> bool:
    """Whether rows open with a numbered state and an action, which tell the next row's state."""
    if array.ndim != 2 or array.shape[1] not in _TABULAR_WIDTHS:
        return False
    opening = array[:_TABULAR_ROWS_TRIED, :2]
    if (opening % 1).any() or (opening < 0).any():
        return False
    states = opening[1:, 0]
    by_both, by_state = (_same_outcomes(opening[:-1, :count], states) for count in (2, 1))
    return len(by_both) >= _FEWEST_REPEATS and by_both.mean() > by_state.mean() + _ACTION_TELLS


def _same_outcomes(causes: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """For each row of `causes` that has occurred before, whether it has that one's outcome."""
    order = np.lexsort(causes.T)
    causes, outcomes = causes[order], outcomes[order]
    return (outcomes[1:] == outcomes[:-1])[(causes[1:] == causes[:-1]).all(axis=1)]


def _cuts(rows: np.ndarray, width: int, offset: int) -> list[int]:
    """Where the quantities begin, given the observation's width and the next one's place."""
    after = offset + width
    # The reward and a flag, unless they come last, lie between the action and the next observation.
    not_last = max(_FEWEST_OTHERS - (rows.shape[1] - after), 0)
    singles = min(not_last, offset - width - 1)
    if singles == 2 and not np.isin(rows[:, offset - 1], (0, 1)).all():
        singles = 1
    return sorted(
        {0, width, *range(offset - singles, offset + 1), *range(after, rows.shape[1] + 1)}
    )


def _observation_at(rows: np.ndarray) -> tuple[int, int] | None:
    """The width of the observation that opens each row, and the place of the next observation."""
    if len(rows) < _FEWEST_ROWS:
        return None
    follows_first = np.mean(rows[:-1] == rows[1:, :1], axis=0) >= PLAINLY_FOLLOWS
    for offset in np.flatnonzero(follows_first)[:_OFFSETS_TRIED].tolist():
        now, then = rows[1:, : rows.shape[1] - offset], rows[:-1, offset:]
        follows = np.mean(now == then, axis=0) >= PLAINLY_FOLLOWS
        width = min(int(np.argmin(np.append(follows, False))), offset - 1)
        has_moved = np.mean((rows[:-1, :width] != then[:, :width]).any(axis=1)) >= PLAINLY_FOLLOWS
        rest = rows.shape[1] - 2 * width
        if width > 0 and has_moved and _FEWEST_OTHERS <= rest <= width + _MOST_SINGLES:
            return width, offset
    return None
