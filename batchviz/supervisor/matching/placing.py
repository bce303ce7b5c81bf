"""Finding which step of the env's log each row of a stored array is.

A row is *placed* if its values, or a run of values around it, occur just once in the log. Rows
between placed ones are then placed by counting, whatever they hold. So one sound column is enough
to place a batch, and the others can be compared with what they should be.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchviz.supervisor.matching.stored import (
    KeyIndex,
    Reading,
    Stored,
    as_rows,
    hash_weights,
    is_varied,
    readings,
    row_keys,
)
from batchviz.supervisor.matching.truth import NONE, EnvSteps

# Fewer rows could match by chance, and are too few to judge.
MIN_ROWS = 8
# A run must carry this many bits to be told from chance, among a billion pairs of runs.
_RUN_BITS = 32
_LONGEST_RUN = 48
# Coin flips agree this many times in a row once in 4,000, so so many rows at an edge are unsure.
_UNSURE_ROWS = 12
# Sequences may overlap. A row that is stored more often is stale or unfilled, and places nothing.
_MOST_COPIES = 4
# A grid is handed over as one if its whole rows hold this share of the placed steps.
_WHOLE_ROWS = 0.8
# Shuffled, half of the steps lie after the one before. In order, nearly all do.
_IN_ORDER = 0.75


@dataclass(frozen=True, eq=False)
class Placement:
    """Where the rows of a stored batch lie in the log.

    A *slot* is one of the batch's (steps * envs) rows, time being the slower axis. The placed
    slots are the *steps* of the batch that is handed over, which go env by env.

    Attributes:
        positions: (steps, envs) each slot's position in `truth`, or `NONE`.
        anchor: The column by which they were found.
    """

    truth: EnvSteps
    positions: np.ndarray
    anchor: Stored

    @cached_property
    def grid_rows(self) -> np.ndarray | None:
        """The time rows to hand over, oldest first; None if the steps form no (time, env) grid."""
        placed = self.positions != NONE
        rows = np.flatnonzero(placed.all(axis=1))
        if placed.shape[1] == 1 or placed[rows].sum() < _WHOLE_ROWS * placed.sum():
            return None
        rows = rows[np.argsort(self.positions[rows, 0], kind="stable")]
        grid = self.positions[rows]
        is_grid = (self.truth.after[grid[:-1]] == grid[1:]).all()
        return rows if is_grid and len(np.unique(grid)) == grid.size else None

    @cached_property
    def slots(self) -> np.ndarray:
        """(steps,) the slot of each step."""
        envs, flat = self.positions.shape[1], self.positions.ravel()
        if self.grid_rows is not None:
            return (self.grid_rows * envs + np.arange(envs)[:, None]).ravel()
        positions, slots = np.unique(flat, return_index=True)
        slots = slots[positions != NONE]
        return slots[np.argsort(self.truth.env[flat[slots]], kind="stable")]

    @cached_property
    def steps(self) -> np.ndarray:
        """(steps,) the position of each step."""
        return self.positions.ravel()[self.slots]

    @cached_property
    def is_followed(self) -> np.ndarray:
        """(steps - 1,) whether the step after each is the next one of its episode."""
        earlier = self.steps[:-1]
        return np.asarray(
            (self.truth.after[earlier] == self.steps[1:]) & ~self.truth.is_last[earlier]
        )

    @cached_property
    def is_in_order(self) -> bool:
        """Whether most steps are stored after those before them, unlike in a minibatch."""
        return bool(np.mean(np.diff(self.slots) > 0) > _IN_ORDER)

    def readings(self, column: Stored) -> dict[Reading, np.ndarray]:
        """Return each way to read a column as (slots, ...); none if its shape does not fit."""
        return readings(column.values, *self.positions.shape)


def placements(columns: Sequence[Stored], truth: EnvSteps) -> list[Placement]:
    """Return each distinct placement that some column suggests, the largest first."""
    found: dict[tuple[tuple[int, ...], bytes], Placement] = {}
    logs = (_Log(truth.obs, truth), _Log(truth.next_obs, truth), _Log(truth.action, truth))
    for log in logs:
        for column in columns:
            for positions in log.positions_of(column.values, by_trend=log is logs[-1]):
                grids = [_as_grid(positions, truth)]
                if log is logs[-1]:  # It may be the actions that are a step off.
                    is_placed = grids[0] != NONE
                    grids += [
                        np.where(is_placed, to[grids[0]], NONE)
                        for to in (truth.after, truth.before)
                    ]
                for grid in grids:
                    # A vector env's latest results have a row for each env, and are no batch.
                    envs = truth.env[grid[grid != NONE]]
                    if len(envs) >= MIN_ROWS and len(np.unique(envs)) < len(envs):
                        placement = Placement(truth, grid, column)
                        found.setdefault((grid.shape, grid.tobytes()), placement)
    return sorted(found.values(), key=lambda each: -len(each.steps))


class _Log:
    """One field of the log, in the two orders in which trainers store steps."""

    def __init__(self, values: np.ndarray, truth: EnvSteps) -> None:
        self._values = values
        self._keys = row_keys(values)
        self._is_varied = is_varied(self._keys)
        self._orders = [np.arange(len(truth))]
        if truth.env.max() > 0:
            self._orders.append(truth.by_env)

    def positions_of(self, values: np.ndarray, by_trend: bool) -> Iterator[np.ndarray]:
        """Yield an array's positions, with two axes, if its rows are this field's.

        Args:
            by_trend: Whether to try its ups and downs too, which clipping and scaling keep.
        """
        width = self._values.shape[1]
        count = values.size // width
        if values.size % width or count < MIN_ROWS or count not in np.cumprod(values.shape):
            return
        rows = as_rows(values.reshape(count, width))
        keys = row_keys(rows)
        is_known = np.isin(keys, self._keys).mean() > 0 and len(np.unique(keys)) > 1
        slots = np.arange(count).reshape(len(values), -1)
        walks = [slots.ravel()] if slots.shape[1] == 1 else [slots.ravel(), slots.T.ravel()]
        tries = []
        for walk in walks:
            for order in self._orders:
                if is_known:
                    found = _align(keys[walk], self._keys[order], self._is_varied)
                    tries.append((walk, order, found))
                if by_trend:
                    found = _align_trends(rows[walk, 0], self._values[order, 0])
                    tries.append((walk, order, found))
        if tries:
            walk, order, found = max(tries, key=lambda each: (each[2] != NONE).sum())
            positions = np.empty(count, int)
            positions[walk] = np.where(found == NONE, NONE, order[found])
            yield positions.reshape(slots.shape)


def _align(stored: np.ndarray, logged: np.ndarray, are_varied: bool) -> np.ndarray:
    """Return the index in `logged` of each symbol of `stored`, or `NONE`."""
    if are_varied:
        return _filled(_seeds(stored, logged, 1), stored, logged)
    run = _run_length(logged)
    found = _filled(_seeds(stored, logged, run), stored, logged)
    return _without_unsure(found, len(logged), _UNSURE_ROWS * run // _RUN_BITS)


def _align_trends(stored: np.ndarray, logged: np.ndarray) -> np.ndarray:
    """Like `_align`, by whether each number is greater than the one before."""
    ups = [(np.diff(each, prepend=each[0]) > 0).astype(np.uint64) for each in (stored, logged)]
    found = _seeds(ups[0], ups[1], _run_length(ups[1]))
    offsets = np.unique((found - np.arange(len(found)))[found != NONE])
    # Clipping breaks a run here and there. A whole rollout is placed if nothing contradicts it.
    is_one_run = len(offsets) == 1 and offsets[0] >= 0 and offsets[0] + len(found) <= len(logged)
    if is_one_run:
        whole = np.arange(len(found)) + offsets[0]
        if (np.diff(stored) * np.diff(logged[whole]) >= 0).all() and stored[-1] != stored[-2]:
            return whole
    return _without_unsure(_filled(found, ups[0], ups[1]), len(logged), _UNSURE_ROWS)


def _run_length(symbols: np.ndarray) -> int:
    """Return how many symbols in a row carry `_RUN_BITS`."""
    shares = np.unique(symbols, return_counts=True)[1] / len(symbols)
    entropy = -(shares * np.log2(shares)).sum()
    return int(min(np.ceil(_RUN_BITS / max(entropy, 0.1)), _LONGEST_RUN))


def _seeds(stored: np.ndarray, logged: np.ndarray, run: int) -> np.ndarray:
    """Return the index of each symbol that lies in a run which `logged` has just once."""
    found = np.full(len(stored), NONE)
    if min(len(stored), len(logged)) < run:
        return found
    windows = np.lib.stride_tricks.sliding_window_view
    weights = hash_weights(run)
    keys = windows(stored, run) @ weights
    firsts, counts = KeyIndex(windows(logged, run) @ weights).look_up(keys)
    starts = np.flatnonzero((counts == 1) & (KeyIndex(keys).look_up(keys)[1] <= _MOST_COPIES))
    for shift in range(run):
        found[starts + shift] = firsts[starts] + shift
    return found


def _filled(found: np.ndarray, stored: np.ndarray, logged: np.ndarray) -> np.ndarray:
    """Place the rows between two that are as far apart in the log, and like ones beside them."""
    found = found.copy()
    placed = np.flatnonzero(found != NONE)
    if not len(placed):
        return found
    edges = np.concatenate([[-1], placed, [len(found)]])
    for gap in np.flatnonzero(np.diff(edges) > 1):
        left, right = edges[gap], edges[gap + 1]
        rows = np.arange(left + 1, right)
        if left >= 0 and right < len(found) and found[right] - found[left] == right - left:
            found[rows] = found[left] + rows - left
            continue
        for edge, outwards in ((left, rows), (right, rows[::-1])):
            if 0 <= edge < len(found):
                indices = found[edge] + outwards - edge
                is_inside = (indices >= 0) & (indices < len(logged))
                agrees = is_inside & (stored[outwards] == logged[indices * is_inside])
                agrees = np.logical_and.accumulate(agrees & (found[outwards] == NONE))
                found[outwards[agrees]] = indices[agrees]
    return found


def _without_unsure(found: np.ndarray, logged: int, margin: int) -> np.ndarray:
    """Unplace the rows near each end of a run, unless the array or the log ends there too."""
    found = found.copy()
    breaks = np.flatnonzero((np.diff(found) != 1) & (found[:-1] != found[1:]))
    ends = [row for row in breaks if found[row] not in (NONE, logged - 1)]
    starts = [row + 1 for row in breaks if found[row + 1] not in (NONE, 0)]
    for row in ends:
        found[max(row - margin + 1, 0) : row + 1] = NONE
    for row in starts:
        found[row : row + margin] = NONE
    return found


def _as_grid(positions: np.ndarray, truth: EnvSteps) -> np.ndarray:
    """Return positions as (time, envs), if they are a grid in either order, flat or not."""
    options = [positions, positions.T]
    if positions.shape[1] == 1:
        envs = len(np.unique(truth.env[positions[positions != NONE]]))
        options = [positions]
        if envs > 1 and len(positions) % envs == 0:
            options = [positions.reshape(-1, envs), positions.reshape(envs, -1).T, positions]

    def share_in_time(grid: np.ndarray) -> float:
        earlier, later = grid[:-1], grid[1:]
        is_pair = (earlier != NONE) & (later != NONE)
        return (truth.after[earlier] == later)[is_pair].sum() / max(is_pair.sum(), 1)

    best = max(options, key=share_in_time)
    return best if share_in_time(best) > 0.5 else positions
