"""Every field that a report holds. Nothing is written or read that is not declared here.

Anyone can write such a file, so each field is checked as it is read. Where a field's stored name
differs from its Python name, the stored one dates from format 1.
"""

import math
from enum import Enum, StrEnum
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, field, structs, to_builtins

from batchviz.checks import Severity, Status
from batchviz.checks.evidence import Evidence
from batchviz.checks.finding import Unit
from batchviz.formats.limits import MAX_OBJECTS
from batchviz.model import AxisKind, LazyArray, Ragged, Role, Tree, Withheld
from batchviz.model.arrays import whole
from batchviz.model.notes import Note
from batchviz.model.schema import CHOICES, COUNTS, Axis, Basis

MOST_CELL_VALUES = 1 << 31  # Wider than any observation; products of shapes then fit in int64.
LATEST_TIME = 1e11  # In the year 5138: still a date that Python can print.

Count = Annotated[int, Meta(ge=0, le=MAX_OBJECTS)]
Length = Annotated[int, Meta(ge=0)]
# A check's code or topic. It goes into verdicts, which must hold no markup.
Label = Annotated[str, Meta(pattern=r"\A[\w .-]*\Z")]
# Arrays are typed loosely, and checked by the `__post_init__` of the struct that holds them.
Indices = Any
Values = Any


class DataLevel(StrEnum):
    """How much of the data a report holds, least first."""

    LENGTHS = "lengths"
    """The structure without ids and step numbers, where those would make the file too large."""
    STRUCTURE = "structure"
    WINDOWS = "windows"
    """The structure, and the values of the steps around each fault."""
    DATA = "data"

    @property
    def is_private(self) -> bool:
        """Whether it may give away anything of the environment or of the sender's machine."""
        return self in (DataLevel.WINDOWS, DataLevel.DATA)


class StoredRowMap(Struct, array_like=True):
    """A `RowMap`."""

    step: Indices
    row: Indices
    length: Indices
    stride: Count

    def __post_init__(self) -> None:
        self.step, self.row, self.length = map(_indices, (self.step, self.row, self.length))
        require(len(self.step) == len(self.row) == len(self.length), "a map's parts differ")
        require((np.diff(self.step) >= self.length[:-1]).all(), "a map holds a step twice")


class StoredSpans(Struct, array_like=True):
    """`Spans`. `ends` is each `stop - origin`, since an origin may lie before row 0."""

    start: Indices
    stop: Indices
    ends: Values

    def __post_init__(self) -> None:
        self.start, self.stop = _indices(self.start), _indices(self.stop)
        self.ends = _values(self.ends).astype(np.int64)
        require(self.start.shape == self.stop.shape == self.ends.shape, "its spans' parts differ")
        edges = np.stack([self.start, self.stop], axis=1).ravel()
        require(len(edges) and (np.diff(edges) >= 0).all(), "its responses overlap")
        require(abs(self.ends).max() <= MAX_OBJECTS, "a response is too long")


class StoredMismatch(Struct):
    """A `LengthMismatch`."""

    expected: Annotated[tuple[int, ...], Meta(min_length=1)]
    actual: Annotated[tuple[int, ...], Meta(min_length=1)]
    surplus: Annotated[int, Meta(ge=-MAX_OBJECTS, le=MAX_OBJECTS)]
    episodes: Indices

    def __post_init__(self) -> None:
        self.episodes = None if self.episodes is None else _indices(self.episodes)


class StoredSpace(Struct):
    """A `Space`."""

    shape: tuple[Count, ...] | None
    discrete: bool
    low: Values = None
    high: Values = None

    def __post_init__(self) -> None:
        self.low, self.high = (
            end if end is None else _values(end) for end in (self.low, self.high)
        )


class StoredColumn(Struct):
    """A `Column`. `map` and `spans` index its batch's lists, and `known` is an excerpt by row."""

    keys: Annotated[tuple[str, ...], Meta(min_length=1)]
    data: Values
    role: Role | None
    indexed_by: AxisKind = field(name="counts")
    row_axes: Annotated[int, Meta(ge=1, le=3)]
    map: Count | None
    mismatch: StoredMismatch | None = field(name="misfit")
    space: StoredSpace | None
    known: dict[int, Any]
    spans: Count | None = None

    def __post_init__(self) -> None:
        require(isinstance(self.data, np.ndarray | LazyArray | Ragged), "a column has no array")
        shape = self.data.shape
        require(self.row_axes <= len(shape), "a column lacks an axis")
        require(math.prod(shape[: self.row_axes]) <= MAX_OBJECTS, "a column is too long")
        stacks = self.data.stacks if isinstance(self.data, Ragged) else [self.data]
        widths = (math.prod(stack.shape[self.row_axes :]) for stack in stacks)
        require(max(widths, default=0) <= MOST_CELL_VALUES, "a column is too wide")


class StoredSequences(Struct):
    """`Sequences`. `source` is the path of its column."""

    claimed: Values
    source: str
    width: Count | None
    time_axis: bool
    spans: Count | None = None

    def __post_init__(self) -> None:
        self.claimed = _values(self.claimed)
        is_lengths = self.claimed.ndim == 1 and self.claimed.dtype.kind in "iuf"
        require(is_lengths and len(self.claimed), "its sequences have no lengths")


class StoredClaims(Struct):
    """`Claims`, whose `settings` are those that were in force for the sender."""

    zero_padded: bool | None
    max_seq_len: Length | None
    usual_rule: str
    settings: dict[str, Any]


class StoredFinding(Struct):
    """A `Finding`."""

    title: str
    detail: str
    hint: str
    column: str | None
    columns: tuple[str, ...]
    unit: Unit
    where: Indices
    count: Length
    severity: Severity
    follows: tuple[str, ...]
    steps: Indices = None
    rows: Indices = None
    expected: Any = None
    actual: Any = None
    entry: tuple[Length, ...] = ()
    evidence: Evidence | None = None
    tokens: Values = None

    def __post_init__(self) -> None:
        self.where = _indices(self.where)
        if self.tokens is not None:
            self.tokens = _indices(_values(self.tokens).ravel()).reshape(len(self.where), 2)
        self.steps, self.rows = (a if a is None else _indices(a) for a in (self.steps, self.rows))
        require(_is_plain([self.expected, self.actual]), "a finding's values are not plain data")


class StoredResult(Struct):
    """A `CheckResult`. `recorded` says that running the check again would not give it."""

    status: Status
    findings: list[StoredFinding]
    needs: str
    missing_settings: tuple[str, ...]
    settings_read: tuple[str, ...]
    failure: str
    recorded: bool
    was_asked_for: bool = False


class StoredCheck(Struct):
    """A `Check` without its code, so that a reader who lacks the check can still explain it."""

    severity: Severity
    fires: str
    why: str
    fix: str
    silent: str
    topic: Label
    blames_steps: bool


class StoredBatch(Struct):
    """A `Batch` with its checks' results. The first of `maps` is the batch's own."""

    layout: str
    policy: str
    index: Count
    row_count: Count
    segment_starts: Indices = field(name="lanes")
    maps: Annotated[list[StoredRowMap], Meta(min_length=1)]
    columns: list[StoredColumn]
    sequences: StoredSequences | None
    claims: StoredClaims
    traits: list[str]
    assumptions: tuple[str, ...]
    context: dict[Any, Any]
    results: dict[str, StoredResult] = field(name="outcomes")
    file: str = ""
    unread: tuple[str, ...] = ()
    decisions: dict[str, tuple[str | int | float, Basis, str]] = {}
    doubt: str = ""
    spans: list[StoredSpans] = []

    def __post_init__(self) -> None:
        require(len({len(each.start) for each in self.spans}) <= 1, "its columns' responses differ")
        if self.sequences and self.sequences.spans is not None:
            own = self.spans[self.sequences.spans]
            is_inside = (own.ends >= 0) & (own.ends <= own.stop - own.start)
            require(is_inside.all() and own.stop[-1] <= self.row_count, "a response has no rows")
        self.segment_starts = _indices(self.segment_starts)
        for key, (value, _, _) in self.decisions.items():
            require(key not in CHOICES or value in set(CHOICES[key]), f"its {key} is unknown")
            require(key != "axes" or Axis.TIME in str(value).split(","), "it has no time axis")
            require(key != "groups" or isinstance(value, int), "its groups are no count")
            is_count = isinstance(value, int) and COUNTS.get(key, 0) <= value <= MAX_OBJECTS
            require(key not in COUNTS or is_count, f"its {key} is no count")
        steps = int(self.maps[0].length.sum())
        require(steps <= self.row_count, "it has more steps than rows")
        lengths = np.diff(self.segment_starts, append=steps)
        require(lengths.min(initial=0) >= 0 and lengths.sum() == steps, "its segments miss steps")
        for rows in self.maps:
            require((rows.step + rows.length).max(initial=0) <= steps + 1, "a map has no end")


class Origin(Struct, frozen=True):
    """What a report was made from, and by which version of batchviz.

    Attributes:
        unreadable_files: How many more files of the folder or run could not be read.
        losses: The counts of `Losses`, for the batches of the run that are gone.
    """

    name: str
    source_hash: str
    level: DataLevel = field(name="holds")
    version: str = field(name="batchviz")
    unreadable_files: Count = 0
    losses: tuple[Length, Length, Length, Length] = (0, 0, 0, 0)


class ReportMeta(Struct, frozen=True):
    """What the sender put with the batches. `view` holds the parameters of their link."""

    origin: Origin = field(name="report")
    view: dict[str, str]
    notes: tuple[Note, ...]

    def __post_init__(self) -> None:
        replies = [reply for thread in self.notes for reply in thread.replies]
        for note in (*self.notes, *replies):
            places = (note.pin.batch, note.pin.start or 0, note.pin.stop or 0)
            require(all(0 <= place <= MAX_OBJECTS for place in places), "a note has no place")
            require(0 <= note.time <= LATEST_TIME, "a note has no time")


class StoredReport(Struct):
    """A whole report.

    Attributes:
        meta: `ReportMeta` as JSON, which keeps a note's text from being taken for packed data.
    """

    version: int = field(name="batchviz_report")
    meta: str = field(name="cover")
    batches: Annotated[list[StoredBatch], Meta(min_length=1)]
    checks: dict[Label, StoredCheck]


def to_tree(stored: Any) -> Tree:
    """A struct as plain containers, under its stored names. Arrays stay as they are."""
    if isinstance(stored, Struct):
        values = [to_tree(value) for value in structs.astuple(stored)]
        if stored.__struct_config__.array_like:
            return values
        return dict(zip(stored.__struct_encode_fields__, values, strict=True))
    if isinstance(stored, Evidence):
        return to_builtins(stored)
    if isinstance(stored, dict):
        return {to_tree(key): to_tree(value) for key, value in stored.items()}
    if isinstance(stored, list):
        return [to_tree(item) for item in stored]
    if isinstance(stored, tuple):
        return tuple(map(to_tree, stored))
    return stored.value if isinstance(stored, Enum) else stored


def require(condition: Any, otherwise: str) -> None:
    """Raises `ValueError`, which the reader turns into one sentence, unless `condition` holds."""
    if not condition:
        raise ValueError(otherwise)


def _values(array: Any) -> np.ndarray:
    is_known = isinstance(array, np.ndarray | LazyArray) and not isinstance(array, Withheld)
    require(is_known or isinstance(array, int | float | np.generic), "an array lacks its values")
    return np.asarray(whole(array))


def _indices(array: Any) -> np.ndarray:
    values = _values(array)
    require(values.ndim == 1 and values.dtype.kind in "iu", "a list of indices is something else")
    is_in_range = values.min(initial=0) >= 0 and values.max(initial=0) <= MAX_OBJECTS
    require(is_in_range, "an index is negative or too large")
    return values.astype(np.int64, copy=False)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)
