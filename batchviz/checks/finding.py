"""What a check reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

import numpy as np

from batchviz.checks.evidence import Evidence

Unit = Literal["step", "sequence", "episode", "slice"]
SHOWN_PLACES = 10  # In JSON: enough to see a pattern, and `count` has the total.


class Severity(StrEnum):
    """How bad a finding is. The worst comes first."""

    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    @property
    def rank(self) -> int:
        """0 for the worst."""
        return _RANKS[self]

    @property
    def is_fault(self) -> bool:
        """Whether it is an error or a warning. A note is only worth knowing."""
        return self is not Severity.NOTE


_RANKS = {severity: rank for rank, severity in enumerate(Severity)}


@dataclass(frozen=True, eq=False)
class Finding:
    """One fault, however many places have it. Its texts put names between backticks.

    Attributes:
        title: The fault in a few words, with no full stop.
        detail: Sentences with what was expected and what is there.
        hint: What to do next.
        expected, actual: The same for programs, at the first place: numbers, text, or lists.
        column: The column to blame; `columns` has all of them if there are several.
        where: Every place, in `unit`, the one to look at first leading.
        steps: Where in those sequences or episodes the fault lies, if that is known.
        tokens: (where, 2) in each of those responses, the first token at fault and the one after
            the last.
        rows: Those of `column`, where a step's number may also mean a final observation.
        entry: The index of the number at fault inside the first of `rows`, if that is an array.
        count: How many places or rows are wrong; by default, how many `where` has.
        severity: Given only where it is milder than the check's.
        follows: Codes of findings that would explain this one; by default the check's.
        code, blames_steps: Copied from the check when it is run.
        cause: The finding that explains this one, filled in when findings are ranked.
        place: A sentence on where its first step is stored, filled in by the diagnosis.
        evidence: The picture that proves it.
        recorded: Whether it is taken from a report, which lacks the means to find it again.
    """

    title: str
    detail: str = ""
    hint: str = ""
    column: str | None = None
    columns: tuple[str, ...] = ()
    unit: Unit = "step"
    where: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64), repr=False)
    steps: np.ndarray | None = field(default=None, repr=False)
    rows: np.ndarray | None = field(default=None, repr=False)
    count: int = 0
    expected: Any = None
    actual: Any = None
    severity: Severity = Severity.ERROR
    follows: tuple[str, ...] | None = field(default=None, repr=False)
    code: str = ""
    blames_steps: bool = field(default=True, repr=False)
    cause: Finding | None = field(default=None, repr=False)
    recorded: bool = False
    entry: tuple[int, ...] = ()
    place: str = ""
    evidence: Evidence | None = field(default=None, repr=False)
    tokens: np.ndarray | None = field(default=None, repr=False)

    @property
    def message(self) -> str:
        """The title, the place and the detail."""
        return " ".join(filter(None, [f"{self.title}.", self.place, self.detail]))

    @property
    def caused_by(self) -> str | None:
        """The code of the finding that explains this one."""
        return self.cause.code if self.cause else None

    @property
    def spot(self) -> tuple[Unit, np.ndarray]:
        """The unit and the places to show: steps if they are known, else `where`."""
        return (self.unit, self.where) if self.steps is None else ("step", self.steps)

    @property
    def is_in_steps(self) -> bool:
        """Whether the fault can be seen in the values at the steps that it names."""
        return self.spot[0] == "step" and self.blames_steps

    def spares(self, path: str, row: int) -> bool:
        """Whether this row of a column is known not to be one of those at fault."""
        return path == self.column and self.rows is not None and row not in self.rows

    def to_dict(self) -> dict[str, Any]:
        """As `batchviz check --json` prints it."""
        return {
            "code": self.code,
            "severity": str(self.severity),
            "column": self.column,
            "columns": list(self.columns),
            "unit": self.unit,
            "count": self.count,
            "where": self.where[:SHOWN_PLACES].tolist(),
            **({} if self.tokens is None else {"tokens": self.tokens[:SHOWN_PLACES, 0].tolist()}),
            "expected": self.expected,
            "actual": self.actual,
            "message": self.message,
            "hint": self.hint,
            "caused_by": self.caused_by,
            "recorded": self.recorded,
        }
