"""The table of steps: each column's value at one step and its neighbours, with what is wrong."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from batchviz.checks import Finding, Severity
from batchviz.diagnosis import Result
from batchviz.figures.positions import positions_of
from batchviz.model import AxisKind, Batch, CellType, Column, Ragged, Role
from batchviz.model.digits import digits_to_tell_apart, spelled
from batchviz.model.places import index_of, place_of
from batchviz.model.words import printable
from batchviz.planning.spans import batch_rows

# Five steps, and a final observation among them, fit side by side.
_NEIGHBOURS = 2
# About a screen of columns; up to twice as many, if findings name that many.
_MOST_COLUMNS = 32
# As many numbers, and characters, as a cell holds in two or three lines.
MOST_NUMBERS, _LONGEST_TEXT = 6, 120
# Columns with final observations have them at the same steps, so a few show where those are.
_FINAL_COLUMNS_ASKED = 8


class Moment(NamedTuple):
    """A step or, with `final`, the observation that ended the episode just before that step."""

    step: int
    final: bool = False

    @property
    def label(self) -> str:
        """The heading, such as "step 96 (final)"."""
        return f"step {self.step:,} (final)" if self.final else f"step {self.step:,}"


@dataclass(eq=False)
class StepCell:
    """What one column holds at one moment.

    Attributes:
        row: -1 where the column has no row for that moment.
        index: What to type to get a blamed cell from the source, if that is known.
        blame: The severity of the worst finding that names this cell.
        digits: The significant digits that tell its numbers from those in the cells beside it.
    """

    column: Column
    moment: Moment
    row: int
    blame: Severity | None
    index: str = ""
    digits: int = 4

    @cached_property
    def value(self) -> Any:
        """The value as stored; `None` if there is none, or a report leaves it out."""
        return self.column.cell(self.row)

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The value, if it is made of real numbers."""
        if isinstance(self.value, np.ndarray | np.generic) and self.value.dtype.kind in "biuf":
            return np.asarray(self.value)
        return None

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The value's shape, which is known even if it is withheld; `None` if there is none."""
        return self._type.shape if self.row >= 0 else None

    @property
    def has_odd_shape(self) -> bool:
        """Whether its shape is not the column's usual one."""
        return self.shape not in (None, self.column.cell_type.shape)

    @property
    def is_withheld(self) -> bool:
        """Whether there was a value, but only its shape and type are known."""
        return self.shape is not None and self.value is None and not self.column.has_values

    @cached_property
    def outside(self) -> np.ndarray:
        """(entries,) whether each number is outside the declared space."""
        values = np.zeros(0) if self.numbers is None else self.numbers
        return self.column.outside(values[None])[0]

    @property
    def first_numbers(self) -> list[tuple[str, bool]]:
        """The first few numbers as text, each with whether it is at fault."""
        if self.numbers is None:
            return []
        texts = []
        for value, outside in zip(self.numbers.flat[:MOST_NUMBERS], self.outside, strict=False):
            text = (
                spelled(float(value), self.digits) if isinstance(value, np.floating) else str(value)
            )
            texts.append((text, bool(self.blame and (outside or not np.isfinite(value)))))
        return texts

    @property
    def text(self) -> str:
        """What to show where there are no numbers."""
        if self.row < 0:
            return "" if self.moment.final else "no row"
        if self.shape is None:
            return "missing"
        if self.is_withheld:
            return f"{self.shape} {self._type.kind}"
        text = printable(str(self.value)[: _LONGEST_TEXT + 1])
        return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"

    @property
    def _type(self) -> CellType:
        data = self.column.data
        if isinstance(data, Ragged):
            return data.cell_types[data.type_of[self.row]]
        return self.column.cell_type


class StepsTable(NamedTuple):
    """The table around `step`.

    Attributes:
        places: For each of `moments`, its env and time or the like; empty in a plain table.
        rows: For each column shown, one cell for each of `moments`.
        blamed: The paths of the columns that a finding at `step` names.
        omitted: How many more per-step columns the batch has.
    """

    step: int
    moments: list[Moment]
    places: list[str]
    rows: dict[Column, list[StepCell]]
    blamed: set[str]
    omitted: int

    @property
    def has_withheld_values(self) -> bool:
        """Whether some cell shows only a shape and a type."""
        return any(cell.is_withheld for row in self.rows.values() for cell in row)


def steps_table(result: Result, step: int) -> StepsTable:
    """Return the table around a step.

    A blamed column comes first, with the other leaves of its nested value; infos come last.
    A column of which a report holds no values there is left out, unless it is blamed.
    """
    batch = result.batch
    moments = _moments(batch, step)
    blamed = {path for finding in findings_at(result, step) for path in finding.columns}
    per_step = [column for column in batch.columns.values() if column.map]
    blamed_roots = {column.keys[0] for column in per_step if column.path in blamed}
    columns = [c for c in per_step if c.keys[0] in blamed_roots or _has_values(c, moments)]
    columns = sorted(
        columns or per_step, key=lambda c: (c.keys[0] not in blamed_roots, c.role is Role.INFO)
    )
    more_blamed = [column for column in columns[_MOST_COLUMNS:] if column.path in blamed]
    findings = {moment: findings_at(result, moment.step) for moment in moments}
    rows = {
        column: _told_apart([_cell(batch, column, moment, findings[moment]) for moment in moments])
        for column in columns[:_MOST_COLUMNS] + more_blamed[:_MOST_COLUMNS]
    }
    places = [place_of(batch, *moment) for moment in moments]
    return StepsTable(step, moments, places, rows, blamed, len(per_step) - len(rows))


def findings_at(result: Result, step: int, *, with_padding: bool = False) -> list[Finding]:
    """Return the findings that name a step, its sequence or its episode.

    Args:
        with_padding: Also those that name the padding after the step.
    """
    positions = positions_of(result)
    row, next_row = positions.rows.owned_by(step)
    edges = np.array([row, next_row if with_padding else row + 1])
    return [
        finding
        for finding, spans in positions.places.items()
        if finding.unit != "slice" and spans.touching(edges)[0]
    ]


def steps_near(result: Result, finding: Finding, reach: int, place: int = 0) -> range:
    """Return the steps within `reach` of a finding's `place`-th place; none if it has fewer."""
    unit, where = finding.spot
    steps = result.batch.steps
    if place >= len(where) or not steps:
        return range(0)
    step = _first_step(result, unit, int(where[place]))
    stop = max(steps, step + 1)  # A final observation is the step after the last.
    return range(max(step - reach, 0), min(step + reach + 1, stop))


def _first_step(result: Result, unit: str, index: int) -> int:
    """Return the step at which a step, an episode, a sequence or a slice begins."""
    batch, plan, sequences = result.batch, result.plan, result.batch.sequences
    if unit == "episode":
        return int(batch.segment_starts[min(index, len(batch.segment_starts) - 1)])
    if unit == "sequence" and sequences:
        row = sequences.first_rows[min(index, len(sequences) - 1)]
    elif unit == "slice":
        starts = plan.cuts.of_slice(index).start if plan and index < len(plan) else np.arange(0)
        row = batch_rows(batch, plan, starts)[0] if plan and len(starts) else batch.row_count
    else:
        return index
    return int(batch.rows.steps_before(np.array([row]))[0])


def _moments(batch: Batch, step: int) -> list[Moment]:
    """Return a step with its neighbours, and the final observations that lie among them."""
    with_finals = [c for c in batch.columns.values() if c.indexed_by is AxisKind.STEPS_PLUS_ONE]
    first = max(min(step - _NEIGHBOURS, batch.steps - 2 * _NEIGHBOURS), 0)
    moments = []
    for each in range(first, min(first + 2 * _NEIGHBOURS, batch.steps) + 1):
        final = Moment(each, final=True)
        if any(_row(column, final) >= 0 for column in with_finals[:_FINAL_COLUMNS_ASKED]):
            moments.append(final)
        if each < batch.steps:
            moments.append(Moment(each))
    return moments


def _has_values(column: Column, moments: list[Moment]) -> bool:
    """Return whether a column has values here. A report may hold only those near its faults."""
    return column.has_values or any(column.cell(_row(column, m)) is not None for m in moments)


def _cell(batch: Batch, column: Column, moment: Moment, findings: list[Finding]) -> StepCell:
    row = _row(column, moment)
    if row < 0:
        is_lost = not moment.final and column.mismatch is not None
        return StepCell(column, moment, row, Severity.ERROR if is_lost else None)
    severities = (
        f.severity
        for f in findings
        if f.is_in_steps and column.path in f.columns and not f.spares(column.path, row)
    )
    blame = min(severities, key=lambda severity: severity.rank, default=None)
    return StepCell(column, moment, row, blame, index_of(batch, column, row) if blame else "")


def _told_apart(cells: list[StepCell]) -> list[StepCell]:
    """Give a column's cells enough digits that each number differs from itself at other steps."""
    shown = [c.numbers.flat[:MOST_NUMBERS].tolist() for c in cells if c.numbers is not None]
    digits = max(map(digits_to_tell_apart, zip(*shown, strict=False)), default=4)
    for cell in cells:
        cell.digits = digits
    return cells


def _row(column: Column, moment: Moment) -> int:
    rows = column.final_rows if moment.final else column.rows
    return int(rows(np.array([moment.step]))[0])
