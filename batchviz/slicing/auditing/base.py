"""What is asked of every plan, whether its slices are ranges or gathered rows."""

from abc import ABC, abstractmethod
from enum import IntEnum
from functools import cached_property
from typing import Literal

import numpy as np

from batchviz.slicing.geometry import Flags, Ints
from batchviz.slicing.rule import Plan

Outcome = Literal["clean", "lossy", "empty", "misaligned", "raising", "endless"]

# The share of the steps that may be dropped without a warning. Trainers drop a short last
# minibatch on purpose, which with ten minibatches or more stays under this.
TOLERATED_LOSS = 0.1


class Cause(IntEnum):
    """Why a slice is empty."""

    NONE = 0
    PAST_END = 1
    INSIDE_SEQUENCE = 2
    EQUAL_BOUNDS = 3
    NO_STATE = 4
    NO_ROWS = 5

    @property
    def label(self) -> str:
        """The cause in a few words."""
        return _LABELS[self]


_LABELS = {
    Cause.NONE: "",
    Cause.PAST_END: "past the column's end",
    Cause.INSIDE_SEQUENCE: "inside one sequence",
    Cause.EQUAL_BOUNDS: "equal bounds",
    Cause.NO_STATE: "no state",
    Cause.NO_ROWS: "given no rows",
}


class Audit(ABC):
    """The faults of a plan, each worked out when first asked for. Flags have shape (slices,)."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @cached_property
    def outcome(self) -> Outcome:
        """The worst thing that happens; "clean" if nothing merits an error or a warning."""
        if self.plan.status != "ok":
            return "raising" if self.plan.status == "error" else "endless"
        if self.empty.any():
            return "empty"
        if self.uneven_ranks.any():
            return "endless"
        if self.misaligned.any():
            return "misaligned"
        repeats_by_accident = not self.repetition_intended and self.repeated
        if self.drops_much or repeats_by_accident or self.single_row.any():
            return "lossy"
        return "clean"

    @cached_property
    @abstractmethod
    def empty(self) -> Flags:
        """The slices with no rows in some column, the initial state included."""

    @cached_property
    @abstractmethod
    def cause(self) -> Ints:
        """The `Cause` for each slice."""

    @cached_property
    @abstractmethod
    def misaligned(self) -> Flags:
        """The slices, empty ones aside, whose columns disagree with each other or `seq_lens`."""

    @cached_property
    @abstractmethod
    def stateless(self) -> Flags:
        """The slices that start a sequence in its middle, where the batch has no state for it."""

    @cached_property
    @abstractmethod
    def dropped_ranges(self) -> Ints:
        """The ranges of rows, shape (n, 2), whose steps are in no slice of a finished plan."""

    @cached_property
    @abstractmethod
    def repeated(self) -> int:
        """The number of steps that are in more slices than there are epochs."""

    @cached_property
    @abstractmethod
    def repeating(self) -> Flags:
        """The slices that take rows which another slice already holds."""

    @cached_property
    def uneven_ranks(self) -> Flags:
        """The slices of minibatches in which some rank has fewer micro-batches than another.

        The ranks with more wait for the others for ever.
        """
        return np.zeros(len(self.plan), bool)

    @cached_property
    def single_row(self) -> Flags:
        """The slices of one step, unless the trainer takes no harm from them."""
        if self.plan.tolerates_single_row:
            return np.zeros(len(self.plan), bool)
        return (self.plan.count == 1) & ~self.empty

    @cached_property
    def steps(self) -> int:
        """The real steps that the batch holds."""
        geometry = self.plan.cuts.geometry
        return int(geometry.steps_before(np.array([geometry.extent]))[0])

    @cached_property
    def dropped(self) -> int:
        """The number of steps that are in no slice."""
        return int(self._steps_between(*self.dropped_ranges.T).sum())

    @property
    def drops_much(self) -> bool:
        """Whether more than a small tail is dropped."""
        return self.dropped > TOLERATED_LOSS * self.steps

    @property
    def repetition_intended(self) -> bool:
        """Whether the rule repeats steps on purpose."""
        return self.plan.rule.repeats is not None

    def _steps_between(self, start: Ints, stop: Ints) -> Ints:
        geometry = self.plan.cuts.geometry
        return geometry.steps_before(stop) - geometry.steps_before(start)
