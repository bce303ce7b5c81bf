"""Run a rule on a geometry."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from batchviz.slicing.cuts import NO_PIECES, Cuts, Failure, Pieces
from batchviz.slicing.geometry import Geometry, Ints, SlicingError
from batchviz.slicing.rule import Rule
from batchviz.slicing.rules import RULES


@dataclass(frozen=True, eq=False)
class Plan:
    """What a rule does with a batch. After an error it holds the slices handed out by then.

    Attributes:
        geometry: The batch.
        rule: The rule.
        arguments: Its checked parameters, lists being held as arrays.
        version: The recorded Ray version whose behaviour this is; None for other rules.
        version_note: Says so if another version was asked for.
        cuts: The slices.
        status: Whether the rule finishes, raises or never ends.
        error: The name of the exception.
        reason: Why it raises or never ends.
        culprit: The sequence to blame for that, if there is one.
    """

    geometry: Geometry
    rule: Rule
    arguments: dict[str, Any] = field(repr=False)
    version: str | None
    version_note: str | None
    cuts: Cuts = field(repr=False)
    status: Literal["ok", "error", "hang"] = "ok"
    error: str | None = None
    reason: str | None = None
    culprit: int | None = None
    _rows: dict[int, Ints] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.cuts)

    def __bool__(self) -> bool:
        return True  # A plan without slices is still a plan.

    @cached_property
    def params(self) -> dict[str, Any]:
        """All the rule's parameters, defaults included, as plain data."""
        return {name: np.asarray(value).tolist() for name, value in self.arguments.items()}

    @property
    def size(self) -> int | None:
        """The value of the rule's size parameter."""
        return self.arguments.get(self.rule.size_param or "")

    @property
    def title(self) -> str:
        """The rule with its size, under the name that its users know."""
        size = "" if self.size is None else f", {self.rule.setting} {self.size:,}"
        return self.rule.name + size

    @property
    def count(self) -> Ints:
        """What `len()` says of each slice, which can look healthy on an empty one."""
        return self.cuts.count

    @property
    def pieces(self) -> Pieces:
        """The rows asked for, whether or not the columns reach them."""
        return self.cuts.pieces

    def rows(self, column: str) -> Ints:
        """Return the rows that each slice really has of a column."""
        if column not in self.geometry.rows:
            raise SlicingError(f"The batch has no column {column!r}.")
        length = self.cuts.geometry.rows[column]
        if length not in self._rows:
            self._rows[length] = self.cuts.rows(length)
        return self._rows[length]

    @property
    def by_sequence(self) -> bool:
        """Whether the rule counts sequences instead of steps."""
        given = self.arguments.get("by_sequence", False)
        return self.geometry.sequences > 0 if given is None else given

    def resized(self, size: int) -> Plan:
        """Return the plan for another size, all else being equal."""
        arguments = self.arguments | {self.rule.size_param or "size": size}
        return plan(self.geometry, self.rule.name, version=self.version, **arguments)

    def describe(self, index: int) -> dict[str, Any]:
        """Return one slice: its `len()`, the input rows of each column, `seq_lens` and states."""
        index = range(len(self))[index]
        geometry = self.cuts.geometry
        runs = {length: self.cuts.runs(index, length) for length in geometry.groups}
        return {
            "count": int(self.count[index]),
            "rows": {column: runs[length] for column, length in geometry.rows.items()},
            "seq_lens": self.cuts.seq_lens(index),
            "state": self.cuts.state_runs(index),
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the status, the error and every slice, as plain data."""
        slices = [self.describe(index) for index in range(len(self))]
        return {"status": self.status, "error": self.error, "slices": slices}


def plan(geometry: Geometry, rule: str, /, version: str | None = None, **params: Any) -> Plan:
    """Predict what a rule does with a batch.

    Args:
        geometry: The batch's lengths.
        rule: A name in `RULES`.
        version: The Ray version; by default the newest recorded for the rule.
        **params: The rule's parameters.

    Raises:
        SlicingError: The rule or a parameter is wrong, or the job is past the limits. What the
            library itself would raise is not raised, but told in the plan.
    """
    if rule not in RULES:
        raise SlicingError(f"There is no slicing rule {rule!r}; choose from {', '.join(RULES)}.")
    chosen = RULES[rule]
    arguments = chosen.bind(params)
    recording, note = chosen.recording_for(version)
    common = geometry, chosen, arguments, recording.version if recording else None, note
    try:
        cuts = chosen.cut(geometry, **arguments, **(recording.quirks if recording else {}))
    except Failure as failure:
        return Plan(
            *common,
            cuts=failure.done or Cuts(geometry, NO_PIECES),
            status="error" if failure.error else "hang",
            error=failure.error,
            reason=failure.reason,
            culprit=failure.culprit,
        )
    return Plan(*common, cuts)
