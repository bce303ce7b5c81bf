"""What changed between two batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from batchviz.checks import Finding, Severity, Status
from batchviz.diagnosis.result import Result
from batchviz.diagnosis.shifts import Moments, described, moments_of, moments_of_numbers, shifts
from batchviz.model import Column, Role
from batchviz.model.dimensions import Dimension, dimension_count
from batchviz.model.roles import IDS
from batchviz.model.words import counted


class ChangeKind(StrEnum):
    """What differs. The values are shown as they are."""

    FINDING_GAINED = "finding gained"
    FINDING_LOST = "finding lost"
    CHECKED_ONCE = "checked on one side"
    ROWS = "rows"
    SHAPE = "shape"
    COLUMN_GONE = "column gone"
    COLUMN_ADDED = "column added"
    DTYPE = "dtype"
    NOW_CONSTANT = "now constant"
    VALUES = "mean or spread"
    SEQ_LENS = "seq_lens"
    STEPS = "steps"


# Changes are ordered by size. A shift of values is measured in standard deviations, up to 10.
# Above any shift come changes of structure, those likeliest to break a trainer first.
_STRUCTURE_SIZES = {
    ChangeKind.ROWS: 35,
    ChangeKind.SHAPE: 30,
    ChangeKind.COLUMN_GONE: 25,
    ChangeKind.COLUMN_ADDED: 20,
    ChangeKind.DTYPE: 15,
    ChangeKind.NOW_CONSTANT: 12,
}
# Above those come faults. A note ranks with a modest shift.
_FINDING_SIZES = {Severity.ERROR: 100.0, Severity.WARNING: 40.0, Severity.NOTE: 0.5}
# Within a severity, a lost finding ranks below a gained one, and a consequence below its cause.
_LOST_FACTOR, _CONSEQUENCE_DISCOUNT = 0.9, 0.1
# Batches of whole episodes differ in their number of steps by this share, as a matter of course.
_USUAL_STEP_CHANGE = 0.05
# Of a column in which more dimensions than this have moved, the rest are only counted.
_MOST_DIMENSIONS = 6
# These differ between any two batches, or are compared as lengths.
_ROLES_WITHOUT_STATS = (*IDS, Role.SEQ_LENS, Role.OFFSETS, Role.INFO)


@dataclass(frozen=True)
class Change:
    """One difference. `before` and `after` are empty where there was, or is, nothing.

    Attributes:
        subject: The column's path, the dimension's name, or the finding's code.
        size: For ordering. For values and lengths it is the shift, in standard deviations.
        dimension: The later batch's, if the change is in one.
    """

    kind: ChangeKind
    subject: str
    before: str
    after: str
    size: float
    dimension: Dimension | None = None

    @property
    def is_worse(self) -> bool:
        """Whether the later batch has a finding that the earlier was checked for and lacks."""
        return self.kind is ChangeKind.FINDING_GAINED

    @property
    def is_better(self) -> bool:
        """Whether the earlier batch has a finding that the later was checked for and lacks."""
        return self.kind is ChangeKind.FINDING_LOST


def compare(before: Result, after: Result) -> list[Change]:
    """Return the differences between two batches, largest first."""
    changes = [*_findings(before, after), *_lengths(before, after), *_columns(before, after)]
    return sorted(changes, key=lambda change: -change.size)


def uncompared_columns(before: Result, after: Result) -> list[str]:
    """Return the paths of the shared columns whose values `compare` says nothing about.

    They are ids, infos or text, have no finite value or another width, or a report withholds them.
    """
    old, new = before.batch.columns, after.batch.columns
    sequences = after.batch.sequences
    return [
        path
        for path, column in new.items()
        if path in old
        and not (sequences and path == sequences.source.path)
        and _both_moments(old[path], column) is None
    ]


def _findings(before: Result, after: Result) -> Iterator[Change]:
    """Yield the findings that only one side has. Only a check that ran can have lost one."""
    old = {(finding.code, finding.column): finding for finding in before.findings}
    new = {(finding.code, finding.column): finding for finding in after.findings}
    for key, finding in (old | new).items():
        code, title, size = finding.code, finding.title, _size(finding)
        if key not in old and _is_unchecked(before, code):
            yield Change(ChangeKind.CHECKED_ONCE, code, "not checked", title, size)
        elif key not in old:
            yield Change(ChangeKind.FINDING_GAINED, code, "", title, size)
        elif key not in new and _is_unchecked(after, code):
            yield Change(ChangeKind.CHECKED_ONCE, code, title, "not checked", size * _LOST_FACTOR)
        elif key not in new:
            yield Change(ChangeKind.FINDING_LOST, code, title, "", size * _LOST_FACTOR)


def _is_unchecked(result: Result, code: str) -> bool:
    if code not in result.checks or code in result.ignored:
        return True
    return result.checks[code].status is not Status.RAN


def _size(finding: Finding) -> float:
    size = _FINDING_SIZES[finding.severity]
    return size - _CONSEQUENCE_DISCOUNT if finding.cause else size


def _lengths(before: Result, after: Result) -> Iterator[Change]:
    old, new = before.batch, after.batch
    size = abs(new.steps - old.steps) / max(old.steps, new.steps, 1)
    if size > _USUAL_STEP_CHANGE:
        yield Change(ChangeKind.STEPS, "", f"{old.steps:,}", f"{new.steps:,}", size)
    if not old.sequences or not new.sequences:
        return
    was, now = moments_of_numbers(old.sequences.lengths), moments_of_numbers(new.sequences.lengths)
    if was and now and (shift := float(shifts(was, now)[0])):
        old_lengths, new_lengths = described(was, now, 0)
        yield Change(
            ChangeKind.SEQ_LENS,
            new.sequences.source.path,
            f"{counted(len(old.sequences), 'sequence')}: {old_lengths}",
            f"{counted(len(new.sequences), 'sequence')}: {new_lengths}",
            shift,
        )


def _columns(before: Result, after: Result) -> Iterator[Change]:
    old, new = before.batch.columns, after.batch.columns
    for path in {**old, **new}:
        if path not in old:
            yield _structural(ChangeKind.COLUMN_ADDED, path, "", _cell_type(new[path]))
        elif path not in new:
            yield _structural(ChangeKind.COLUMN_GONE, path, _cell_type(old[path]), "")
        else:
            yield from _structure(old[path], new[path])
            yield from _dimensions(old[path], new[path])


def _structure(old: Column, new: Column) -> Iterator[Change]:
    path, was, now = new.path, old.cell_type, new.cell_type
    if was.shape != now.shape:
        yield _structural(ChangeKind.SHAPE, path, str(was.shape), str(now.shape))
    if was.kind != now.kind:
        yield _structural(ChangeKind.DTYPE, path, was.kind, now.kind)
    if bool(old.mismatch) != bool(new.mismatch):
        yield _structural(ChangeKind.ROWS, path, _rows(old), _rows(new))


def _dimensions(old: Column, new: Column) -> Iterator[Change]:
    """Yield a change for each of the dimensions that have moved furthest, and one for the rest."""
    if not (moments := _both_moments(old, new)):
        return
    was, now = moments
    sizes = shifts(was, now)
    has_frozen = was.is_busy & now.is_constant
    sizes[has_frozen] = _STRUCTURE_SIZES[ChangeKind.NOW_CONSTANT]
    moved = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
    for index in moved[:_MOST_DIMENSIONS]:
        kind = ChangeKind.NOW_CONSTANT if has_frozen[index] else ChangeKind.VALUES
        dimension, size = Dimension(new, index), float(sizes[index])
        yield Change(kind, dimension.name, *described(was, now, index), size, dimension)
    if rest := moved[_MOST_DIMENSIONS:]:
        count = f"{len(rest):,} more of its {len(sizes):,} dimensions changed"
        yield Change(ChangeKind.VALUES, new.path, "", count, float(sizes[rest[0]]))


def _both_moments(old: Column, new: Column) -> tuple[Moments, Moments] | None:
    """Return the moments of a column on both sides, if its dimensions can be paired."""
    if new.role in _ROLES_WITHOUT_STATS or dimension_count(old) != dimension_count(new):
        return None
    was, now = moments_of(old), moments_of(new)
    return (was, now) if was and now else None


def _structural(kind: ChangeKind, path: str, before: str, after: str) -> Change:
    return Change(kind, path, before, after, _STRUCTURE_SIZES[kind])


def _rows(column: Column) -> str:
    needed = f" of {column.row_count - column.mismatch.surplus:,}" if column.mismatch else ""
    return f"{column.row_count:,}{needed}"


def _cell_type(column: Column) -> str:
    return f"{column.cell_type.shape or ''} {column.cell_type.kind}".strip()
