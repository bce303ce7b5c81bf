"""Noticing, from another thread, a call that has held one batch for too long."""

from __future__ import annotations

import time
from types import CodeType, FrameType
from typing import Any

from ..variables import is_tracer, note_tracer
from .found import FoundBatch
from .stack_search import find_batch

# While one of these functions of RLlib or Stable-Baselines3 runs, some columns have been
# rewritten and others not yet.
_REWRITING = frozenset(
    {"shuffle", "swap_and_flatten", "pad_batch_to_sequences_of_same_size", "right_zero_pad"}
)
# A call that is merely slow is slow in every iteration. It is saved again only if it takes this
# many times as long.
_SLOWER_FACTOR = 10
# A healthy pass of a language model takes many seconds. A call that holds a batch with one of these
# columns gets so many times `--hang-after`: by default, a minute.
_TOKEN_COLUMNS, _TOKEN_PATIENCE = ("completion_ids", "input_ids", "responses"), 12


class _FrameTimer:
    """Remembers when a frame was first seen, without keeping the frame and its tensors alive.

    It sits in the frame's `f_trace`, which is unused unless a debugger runs, and dies with it.

    Attributes:
        started: When the frame was first seen.
        innermost_since: When it was last seen waiting for another Python call.
        periods: How many whole periods of `--hang-after` it has been seen to last.
    """

    def __init__(self) -> None:
        self.started = self.innermost_since = time.monotonic()
        self.periods = 0
        self.is_saved = False

    def __call__(self, *args: Any) -> None:
        """Python calls this if tracing is switched on."""
        note_tracer()

    def update(self, period: float) -> bool:
        """Bring `periods` up to date, and return whether it grew."""
        before = self.periods
        self.periods = int((time.monotonic() - self.started) / period)
        return self.periods > before


class HangDetector:
    """Is shown each thread's stack a few times a second."""

    def __init__(self, hang_after: float) -> None:
        self._hang_after = hang_after
        self._min_seconds: dict[CodeType, float] = {}

    def stuck_batch(self, stack: list[FrameType]) -> tuple[FoundBatch, float] | None:
        """Return a batch that a call has held too long, and for how many seconds, or else None.

        A call's batch is returned only once.

        Args:
            stack: One thread's frames, outermost first.
        """
        timers = _timers(stack)
        if any(frame.f_code.co_name in _REWRITING for frame in stack):
            return None
        # Reading variables is not free, so it waits until some call has lasted another period.
        grown = [timer.update(self._hang_after) for timer in timers.values()]
        if not any(grown):
            return None
        old = [frame for frame, timer in timers.items() if timer.periods]
        is_stuck = time.monotonic() - timers[old[-1]].innermost_since >= self._hang_after
        best = find_batch(old, running=True, stuck=old[-1] if is_stuck else None)
        if best is None:
            return None
        found, frame = best
        seconds = time.monotonic() - timers[frame].started
        least = max(self._min_seconds.get(frame.f_code, 0), _patience(found) * self._hang_after)
        if timers[frame].is_saved or seconds < least:
            return None
        self._min_seconds[frame.f_code] = _SLOWER_FACTOR * seconds
        timers[frame].is_saved = True
        return found, seconds


def _patience(found: FoundBatch) -> int:
    """Return how many times `--hang-after` a call may hold this batch."""
    has_tokens = isinstance(found.batch, dict) and any(key in found.batch for key in _TOKEN_COLUMNS)
    return _TOKEN_PATIENCE if has_tokens else 1


def _timers(stack: list[FrameType]) -> dict[FrameType, _FrameTimer]:
    """Return each frame's timer, new if need be. A frame that a debugger traces has none."""
    timers = {}
    for frame in stack:
        if frame.f_trace is None:
            frame.f_trace = _FrameTimer()
        timer = frame.f_trace
        if is_tracer(frame):
            note_tracer()
        if isinstance(timer, _FrameTimer):
            timers[frame] = timer
            if frame is not stack[-1]:
                timer.innermost_since = time.monotonic()
    return timers
