"""Observations that are the last few frames side by side, and the slips in keeping them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from batchviz.checks.base import Finding, Severity
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.evidence_builders import observations_around
from batchviz.checks.derived.timeline import previous
from batchviz.checks.evidence import Evidence
from batchviz.model import Column, Role
from batchviz.model.words import code

_MOST_FRAMES = 16
_PROBES = 16
_FEWEST_ENDS = 3
_COLOURS = 3


class Stack(NamedTuple):
    """One way of seeing a step's numbers as frames: along axis 1 of `(before, frames, after)`."""

    before: int
    frames: int

    def of(self, cells: np.ndarray) -> np.ndarray:
        """(steps, before, frames, after)."""
        return cells.reshape(len(cells), self.before, self.frames, -1)

    def slides(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """(steps,) whether the later observation is the earlier one, moved on by a frame."""
        first, second = self.of(earlier), self.of(later)
        forwards = (first[:, :, 1:] == second[:, :, :-1]).all(axis=(1, 2, 3))
        backwards = (first[:, :, :-1] == second[:, :, 1:]).all(axis=(1, 2, 3))
        return (forwards | backwards) & (earlier != later).any(axis=1)


def _stacks(column: Column) -> Iterator[Stack]:
    """The frames may be the first axis, the last one, or equal parts of a flat vector."""
    shape, width = column.cell_type.shape or (), column.width
    if len(shape) > 1:
        options = [Stack(1, shape[0]), Stack(width // shape[-1], shape[-1])]
    else:
        options = [
            Stack(1, frames)
            for frames in range(2, width // 2 + 1)[:_MOST_FRAMES]
            if width % frames == 0
        ]
    return (stack for stack in options if 1 < stack.frames <= _MOST_FRAMES)


def _column(dynamics: Dynamics) -> Column | None:
    is_single = dynamics.obs is not None and len(dynamics.obs.columns) == 1
    return dynamics.obs.columns[0] if dynamics.obs and is_single else None


def _cells(dynamics: Dynamics, column: Column, positions: np.ndarray) -> np.ndarray:
    return column.take(column.rows(dynamics.sample.steps[positions])).reshape(len(positions), -1)


def all_frames_equal(dynamics: Dynamics) -> Finding | None:
    """The finding on stacks that hold one frame several times over, at every step."""
    if (column := _column(dynamics)) is None or column.width < 4:
        return None
    sample = dynamics.sample
    positions = np.flatnonzero(previous(sample.inside) & sample.inside)
    if len(positions := positions[:: len(positions) // _PROBES + 1]) < _PROBES // 2:
        return None
    cells = _cells(dynamics, column, positions)
    for stack in sorted(_stacks(column), key=lambda each: -each.frames):
        frames = stack.of(cells)
        # A grey picture is often stored with three equal colours.
        is_picture = stack.frames == _COLOURS and len(column.cell_type.shape or ()) == 3
        is_varied = (frames[:, :, 0] != frames[:, :1, 0, :1]).any() and (cells != cells[0]).any()
        if is_varied and not is_picture and (frames == frames[:, :, :1]).all():
            return Finding(
                f"The {stack.frames} frames of {code(column.path)} are all the same frame",
                "That is so inside episodes too, so the stack shows no motion.",
                "Append a copy of each new frame; fill the whole stack only at a reset.",
                column=column.path,
                evidence=Evidence.of(
                    "One number of the first frame, and of the last",
                    "step",
                    sample.steps[positions],
                    {"first frame": frames[:, 0, 0, 0], "last frame": frames[:, 0, -1, 0]},
                ),
            )
    return None


def not_cleared(dynamics: Dynamics) -> Finding | None:
    """The finding on stacks that still hold the frames of the episode before."""
    sample, column = dynamics.sample, _column(dynamics)
    lasts = np.flatnonzero(sample.ended & sample.adjacent)[:_PROBES]
    if column is None or len(lasts) < _FEWEST_ENDS or column.width < 4:
        return None
    finals = sample.batch.step_column(Role.NEXT_OBSERVATION)
    starts = _cells(dynamics, column, lasts + 1)
    for stack in _stacks(column):
        if finals is not None and finals.cell_type.shape == column.cell_type.shape:
            is_stale = stack.slides(_cells(dynamics, finals, lasts), starts)
        elif dynamics.is_predictable and np.median(dynamics.jumps_after[lasts]) > 1:
            is_stale = _share_old_frames(stack, _cells(dynamics, column, lasts), starts)
        else:  # The stack rightly runs on where a flag marks a lost life.
            return None
        frames = stack.of(starts)
        if is_stale.all() and (frames != frames[:, :, :1]).any() and frames.any(axis=(1, 3)).all():
            steps = sample.where(np.flatnonzero(sample.starts_episode))
            return Finding(
                f"{code(column.path)} holds frames of the episode before at "
                f"{sample.located(steps)}",
                f"Its stack of {stack.frames} frames slides on across each reset.",
                "At a reset, fill the stack with the first frame.",
                column=column.path,
                where=steps,
                severity=Severity.WARNING,
                evidence=observations_around(dynamics, lasts + 1, "The stack, and the ends"),
            )
    return None


def _share_old_frames(stack: Stack, lasts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Whether each start follows the last stored stack by a frame, or by the final one too."""
    by_two = (stack.of(lasts)[:, :, 2:] == stack.of(starts)[:, :, :-2]).all(axis=(1, 2, 3))
    return stack.slides(lasts, starts) | (by_two & (stack.frames > 2))
