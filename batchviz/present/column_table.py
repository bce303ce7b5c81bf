"""The table of a batch's columns, and of what one slice gets of each."""

from typing import NamedTuple

from batchviz.checks.slices.messages import asked
from batchviz.diagnosis import Result
from batchviz.model import AxisKind, Batch, Column, Ragged, Role
from batchviz.present.slice_table import SliceRow, slice_table
from batchviz.slicing import Plan

_WHAT_ROWS_ARE = {
    AxisKind.SEQUENCES: ", one per sequence",
    AxisKind.EPISODES: ", one per episode",
    AxisKind.ENVIRONMENTS: ", one per environment",
    AxisKind.STEPS_PLUS_ONE: ", with final values",
    AxisKind.NOTHING: ", not per step",
}


class RowCount(NamedTuple):
    """A number of rows as text, and whether it is the wrong number."""

    text: str = ""
    is_wrong: bool = False


class ColumnRow(NamedTuple):
    """One column, with the shapes of its rows and how many it has."""

    column: Column
    shapes: str
    in_batch: RowCount
    in_slice: RowCount


class SelectedSlice(NamedTuple):
    """The slice that a table counts rows in. `noun` is the rule's word for one."""

    noun: str
    asks_for: str
    length: int
    row: SliceRow


class ColumnTable(NamedTuple):
    """The rows to show, and how many columns the batch has in all."""

    rows: list[ColumnRow]
    total: int
    selected: SelectedSlice | None


def column_table(result: Result, most: int, slice_number: int | None = None) -> ColumnTable:
    """Return the table of up to `most` columns, those that a finding names first."""
    batch, plan = result.batch, result.plan
    blamed = {path for finding in result.findings for path in finding.columns}
    columns = list(batch.columns.values())
    if len(columns) > most:  # Those with no role are the ones to leave out.
        columns.sort(key=lambda column: column.role in (None, Role.INFO))
    columns.sort(key=lambda column: column.path not in blamed)
    rows = [ColumnRow(c, _shapes(c), _in_batch(c, batch), RowCount()) for c in columns[:most]]
    if not plan or slice_number is None:
        return ColumnTable(rows, len(columns), None)
    rows = [row._replace(in_slice=_in_slice(row.column, plan, slice_number)) for row in rows]
    (slice_row,) = slice_table(result, [slice_number])
    length = int(plan.count[slice_number])
    selected = SelectedSlice(plan.rule.noun, asked(plan, slice_number), length, slice_row)
    return ColumnTable(rows, len(columns), selected)


def _shapes(column: Column) -> str:
    """Return the usual shape of a row, and any others: "(177,) and (198,)"."""
    usual = column.cell_type.shape
    text = "missing" if usual is None else str(usual)
    if not isinstance(column.data, Ragged):
        return text
    others = {cell_type.shape for cell_type in column.data.cell_types} - {None, usual}
    if len(others) > 1:
        return f"{text} and {len(others):,} others"
    return f"{text} and {others.pop()}" if others else text


def _in_batch(column: Column, batch: Batch) -> RowCount:
    mismatch = column.mismatch
    if not mismatch:
        return RowCount(f"{column.row_count:,}{_WHAT_ROWS_ARE.get(column.indexed_by, '')}")
    if column.map:
        return RowCount(f"{batch.rows_present(column):,} of {batch.row_count:,}", is_wrong=True)
    return RowCount(f"{mismatch.actual[0]:,} of {mismatch.expected[0]:,}", is_wrong=True)


def _in_slice(column: Column, plan: Plan, number: int) -> RowCount:
    """Return the rows that a slice gets of a column: wrong if none, or fewer than of another."""
    if column.path in plan.geometry.rows:
        rows = int(plan.rows(column.path)[number])
        groups = plan.cuts.geometry.groups.values()
        longest = max(int(plan.rows(paths[0])[number]) for paths in groups)
        return RowCount(f"{rows:,}", is_wrong=rows < max(longest, 1))
    is_initial_state = column.indexed_by is AxisKind.SEQUENCES and column.role is Role.STATE_IN
    if not is_initial_state or (runs := plan.cuts.state_runs(number)) is None:
        return RowCount()
    states = sum((stop or 0) - (start or 0) for start, stop in runs)
    return RowCount(f"{states:,}", is_wrong=not runs)
