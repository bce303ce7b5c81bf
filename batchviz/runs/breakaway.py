"""The first batch at which a trend breaks away from its own past.

Each batch is judged against the batches just before it, and confirmed by those just after. There
are five ways to break away, and ordinary learning and noise take none of them:

- the number stops being finite;
- a count falls from a value that it had held;
- a **jump**: one move far larger than the recent ones, to a level that then holds;
- a **slide**: a trend that is better high leaves its recent range, and is soon far below it;
- a **blow-up**: a trend leaves its recent range, and is soon many times as large as ever before.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from batchviz.runs.trends import Trend

# A batch is judged against up to this many earlier ones.
_PAST = 20
# With fewer earlier batches than this, it is not judged.
_LEAST_PAST = 6
# The level before a batch is the median of this many.
_LEVEL_BATCHES = 3
# A new level must hold for this many batches.
_CONFIRMING = 3
# A quick slide or blow-up shows itself within this many batches.
_SOON = 8
# A slow one shows itself within this many.
_AHEAD = 32
# A jump is this many times the noise. Gaussian noise goes this far once in 10^7 batches.
_JUMP_IN_NOISES = 4.0
# A jump this large needs no confirmation, so that the last batch before a crash can be marked.
_CERTAIN_IN_NOISES = 30.0
# A change matters from this share of the trend's size. PPO's return often dips by a third.
_LEAST_SHARE = 0.4
# A slide ends this many widths of the recent range below that range.
_SLIDE_IN_RANGES = 1.5
# A noisy trend has too wide a range for that. It slides if it loses this share of what it gained.
_UNDONE_SHARE = 0.8
# A gain counts for that from this many times the noise.
_GAIN_IN_NOISES = 3.0
# A quick blow-up ends this many times as large as the trend has ever been.
_BLOW_UP = 10.0
# A slow one ends this many times as large. A critic that starts from zero grows less.
_SLOW_BLOW_UP = 100.0


class Breakaway(NamedTuple):
    """Where a trend breaks away: an index into its values, and three of those.

    Attributes:
        before, after: The value of the batch before, and that of the batch itself.
        furthest: Where it gets to within the next few batches.
    """

    at: int
    before: float
    after: float
    furthest: float


class _Windows(NamedTuple):
    """For each batch that has enough of a past, what came before and after it.

    Attributes:
        past: (batches, `_PAST`). A short past is padded with the run's first value.
        ahead: (batches, `_AHEAD`), from the batch itself on; NaN after the run's end.
        level: The median of the last three values.
        noise: The root mean square of the moves in `past`; more for a short past, which may
            have been calm by chance.
        lowest, highest: Of the whole run so far.
        size: The larger of the level's magnitude and the run's range so far.
        least_change: The smallest change that matters.
    """

    past: np.ndarray
    ahead: np.ndarray
    level: np.ndarray
    noise: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    size: np.ndarray
    least_change: np.ndarray

    @property
    def largest(self) -> np.ndarray:
        """The largest magnitude of the whole run so far."""
        return np.maximum(-self.lowest, self.highest)


def first_breakaway(trend: Trend, values: np.ndarray, is_learning: np.ndarray) -> Breakaway | None:
    """Return where a trend first breaks away, or `None` if it never does.

    Args:
        values: (batches,) with NaN where the number was not finite.
        is_learning: (batches,) where the reward is taking off, as `taking_off` gives it. Episode
            lengths, entropy and values then move fast too.
    """
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return None
    start = int(is_finite.argmax())
    stop = start + int(np.append(is_finite[start:], False).argmin())
    if windows := _windows(trend, values[start:stop]):
        breaks = _breaks(trend, windows, is_learning[start + _LEAST_PAST : stop])
        if breaks.any():
            first = int(breaks.argmax())
            at = start + _LEAST_PAST + first
            level, ahead = windows.level[first], windows.ahead[first]
            furthest = ahead[np.nanargmax(abs(ahead - level))]
            return Breakaway(at, float(values[at - 1]), float(values[at]), float(furthest))
    if stop < len(values):
        return Breakaway(stop, float(values[stop - 1]), np.nan, np.nan)
    return None


def taking_off(trend: Trend, rewards: np.ndarray) -> np.ndarray:
    """Return (batches,) whether the reward is about to rise by its whole size so far.

    A reward that is multiplied all at once is not taking off.
    """
    rising = np.zeros(len(rewards), bool)
    finite = np.flatnonzero(np.isfinite(rewards))
    if windows := _windows(trend, rewards[finite]):
        highest = np.nanmax(windows.ahead[:, :_SOON], axis=1)
        is_record = highest > windows.past.max(axis=1)
        has_doubled = highest - np.median(windows.past, axis=1) > windows.size
        jumps, _ = _jumps(trend, windows)
        rising[finite[_LEAST_PAST:]] = is_record & has_doubled & ~jumps
    return rising


def _breaks(trend: Trend, windows: _Windows, is_learning: np.ndarray) -> np.ndarray:
    """Return whether each batch breaks away. Learning explains all but the most certain jumps."""
    if trend.is_count:
        is_steady = windows.past.min(axis=1) == windows.past.max(axis=1)
        return is_steady & (windows.ahead[:, :_CONFIRMING] < windows.lowest[:, None]).all(axis=1)
    jumps, is_certain = _jumps(trend, windows)
    quick = jumps | _blow_ups(trend, windows, _SOON, _BLOW_UP)
    slow = _blow_ups(trend, windows, _AHEAD, _SLOW_BLOW_UP)
    if trend.is_better_high:
        quick |= _slides(windows, _SOON)
        slow |= _slides(windows, _AHEAD)
    if trend.is_reward:
        return quick | slow
    will_learn = sliding_window_view(np.pad(is_learning, (0, _AHEAD - 1)), _AHEAD).any(axis=1)
    return (jumps & is_certain) | (quick & ~is_learning) | (slow & ~will_learn)


def _windows(trend: Trend, values: np.ndarray) -> _Windows | None:
    if len(values) <= _LEAST_PAST:
        return None
    padded = np.concatenate([np.full(_PAST, values[0]), values, np.full(_AHEAD - 1, np.nan)])
    both = sliding_window_view(padded, _PAST + _AHEAD)[_LEAST_PAST:]
    past, ahead = both[:, :_PAST], both[:, _PAST:]
    moves = np.minimum(np.arange(_LEAST_PAST, len(values)), _PAST) - 1
    root_mean_square = np.sqrt((np.diff(past, axis=1) ** 2).sum(axis=1) / moves)
    so_far = np.s_[_LEAST_PAST - 1 : -1]
    level = np.median(past[:, -_LEVEL_BATCHES:], axis=1)
    lowest, highest = np.minimum.accumulate(values)[so_far], np.maximum.accumulate(values)[so_far]
    size = np.maximum(abs(level), highest - lowest)
    return _Windows(
        past=past,
        ahead=ahead,
        level=level,
        noise=root_mean_square * np.sqrt((_PAST - 1) / moves),
        lowest=lowest,
        highest=highest,
        size=size,
        least_change=np.maximum(_LEAST_SHARE * size, trend.least_change),
    )


def _jumps(trend: Trend, windows: _Windows) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each batch jumps, and whether it goes so far as to leave no doubt.

    A jump to where the run has been before must hold for longer, as a critic's loss and explained
    variance swing between old levels for a few batches whenever an episode surprises it.
    """
    value = windows.ahead[:, 0]
    direction = np.sign(value - windows.level)
    changes = (windows.ahead[:, :_SOON] - windows.level[:, None]) * direction[:, None]
    threshold = np.maximum(_JUMP_IN_NOISES * windows.noise, windows.least_change)
    holds = changes > threshold[:, None]
    is_new_ground = (value < windows.lowest - threshold) | (value > windows.highest + threshold)
    is_quick = is_new_ground | trend.is_reward
    is_confirmed = holds.all(axis=1) | (is_quick & holds[:, :_CONFIRMING].all(axis=1))
    is_certain = (
        is_new_ground & (windows.noise > 0) & (changes[:, 0] > _CERTAIN_IN_NOISES * windows.noise)
    )
    is_sudden = abs(value - windows.past[:, -1]) > threshold
    jumps = is_sudden & (is_confirmed | is_certain) & _is_under_way(windows)
    if trend.is_better_high:
        is_multiplied = trend.is_reward & (value > _BLOW_UP * windows.largest)
        jumps &= (value < windows.level) | is_multiplied
    return jumps, is_certain


def _slides(windows: _Windows, span: int) -> np.ndarray:
    """Return whether each batch is the first of `span` that stay, and end far, below the past."""
    low, high = windows.past.min(axis=1), windows.past.max(axis=1)
    ahead = windows.ahead[:, :span]
    stays_below = (ahead < (low - windows.noise / 2)[:, None]).all(axis=1)
    end = ahead[:, -_CONFIRMING:].max(axis=1)
    is_far = low - end > np.maximum(_SLIDE_IN_RANGES * (high - low), windows.least_change)
    # The first batch's past is the start of the run.
    gained = windows.level - windows.past[0].max()
    has_gained = gained > _GAIN_IN_NOISES * windows.noise
    is_undone = has_gained & (
        windows.level - end > np.maximum(_UNDONE_SHARE * gained, windows.least_change)
    )
    return stays_below & (is_far | (is_undone & (span <= _SOON))) & _is_under_way(windows)


def _blow_ups(trend: Trend, windows: _Windows, span: int, factor: float) -> np.ndarray:
    """Return whether each batch is the first of `span` that end `factor` times any before."""
    sizes, largest = abs(windows.ahead[:, :span]), windows.largest
    stays_above = (sizes > (largest + windows.noise / 2)[:, None]).all(axis=1)
    is_far = sizes[:, -_CONFIRMING:].min(axis=1) > np.maximum(factor * largest, trend.least_change)
    blow_ups = stays_above & is_far & _is_under_way(windows)
    if trend.is_better_high:
        blow_ups &= windows.ahead[:, 0] < windows.level
    return blow_ups


def _is_under_way(windows: _Windows) -> np.ndarray:
    """Return whether each batch's recent past is mostly not zero. A first success is no break."""
    return (windows.past != 0).mean(axis=1) > 0.5
