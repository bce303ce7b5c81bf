"""The table of slices, as the terminal, the app and the report show it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from batchviz.checks import Severity
from batchviz.diagnosis import Result
from batchviz.model.describe import names
from batchviz.model.words import listed, printable
from batchviz.slicing import Audit, Cause, Gathered, Plan

# As many lengths, ranges of rows and names of columns as fit in a cell.
_MOST_LENGTHS, _MOST_RANGES, _MOST_NAMES = 8, 3, 3
# A rule's remainder, and a column that ends early, show in the last few slices.
_LAST_SLICES = 3


class SliceFault(NamedTuple):
    """What is wrong with a slice. `severity` gives its colour."""

    name: str
    severity: Severity
    cause: str = ""

    def __str__(self) -> str:
        return f"{self.name}: {self.cause}" if self.cause else self.name


class SliceRow(NamedTuple):
    """One slice.

    Attributes:
        texts: What it asks for and gets, by heading. Equally long columns share a heading.
    """

    number: int
    texts: dict[str, str]
    fault: SliceFault | None


def notable_slices(result: Result, most: int = 40) -> Sequence[int]:
    """Return every slice's number or, of more than `most`, the ends and the first of each fault."""
    audit = result.audit
    count = len(audit.plan)
    if count <= most:
        return range(count)
    faults = (audit.empty, audit.misaligned, audit.single_row | audit.uneven_ranks)
    each = most // (len(faults) + 1)
    first_faulty = [np.flatnonzero(has_fault)[:each] for has_fault in faults]
    last = count - 1 - np.arange(_LAST_SLICES)
    return np.unique(np.concatenate([np.arange(each), *first_faulty, last])).tolist()


def slice_table(result: Result, numbers: Iterable[int]) -> list[SliceRow]:
    """Return the rows of these slices. The result must have a plan."""
    audit, batch = result.audit, result.batch
    plan = audit.plan
    path_by_heading = {}
    groups = plan.cuts.geometry.groups.values()
    for paths in groups:
        named = names([batch.columns[path] for path in paths], batch)
        is_every_column = len(groups) == 1 and len(named) > _MOST_NAMES
        group = "each column" if is_every_column else listed(named, most=_MOST_NAMES)
        path_by_heading[f"rows of {printable(group)}"] = paths[0]
    gathered = plan.cuts if isinstance(plan.cuts, Gathered) else None
    asks_for = "asks for sequences" if plan.cuts.geometry.layout == "BT" else "asks for"
    rows = []
    for number in numbers:
        place = plan.cuts.place(number)
        texts = {_level_heading(name, plan): str(each) for name, each in place.items()}
        texts |= {asks_for: _asks_for(plan, number), "len()": str(plan.count[number])}
        if batch.responses and gathered:
            texts = _of_responses(texts, plan.rows_of(number), batch.responses.count)
        for heading, path in path_by_heading.items():
            texts[heading] = str(plan.rows(path)[number])
        if (lengths := plan.cuts.seq_lens(number)) is not None:
            texts["seq_lens"] = _abridged(lengths)
        if gathered and gathered.pad_to is not None:
            texts["padding"] = str(gathered.padding[number])
        rows.append(SliceRow(number, texts, _fault(audit, number)))
    return rows


def slice_rows(result: Result, numbers: Iterable[int]) -> list[dict[str, str]]:
    """Return the same table as plain text, by heading, for the terminal and for Markdown."""
    noun = result.audit.plan.rule.noun
    return [
        {noun: str(row.number), **row.texts, "fault": str(row.fault or "")}
        for row in slice_table(result, numbers)
    ]


def _of_responses(texts: dict[str, str], rows: np.ndarray, count: int) -> dict[str, str]:
    """Return a slice's texts with its responses in place of its rows. Rules may add filler."""
    held = [str(row) if row < count else "filler" for row in rows[:_MOST_LENGTHS].tolist()]
    held += [f"… {len(rows):,} in all"] * (len(rows) > _MOST_LENGTHS)
    levels = {key: text for key, text in texts.items() if not key.startswith(("asks for", "len()"))}
    return levels | {"responses": ", ".join(held) or "none", "tokens": texts["len()"]}


def _level_heading(level: str, plan: Plan) -> str:
    """Return a level's heading. The first column, of the slices' own numbers, may have its name."""
    if level == "micro-batch":
        return "turn on its rank"
    return "update" if level == plan.rule.noun else level


def _asks_for(plan: Plan, number: int) -> str:
    """Return a slice's first ranges of rows or, if it is scattered, its first rows."""
    cuts = plan.cuts
    if (rows := cuts.scattered_rows(number, _MOST_RANGES + 1)) is not None:
        texts = list(map(str, rows))
    else:
        pieces = cuts.of_slice(number)[: _MOST_RANGES + 1]
        texts = [f"{start}:{stop}" for start, stop in zip(pieces.start, pieces.stop, strict=True)]
    if len(texts) > _MOST_RANGES:
        texts[-1] = "…"
    return ", ".join(texts) or "nothing"


def _fault(audit: Audit, number: int) -> SliceFault | None:
    if audit.empty[number]:
        return SliceFault("empty", Severity.ERROR, Cause(audit.cause[number]).label)
    if audit.misaligned[number]:
        return SliceFault("misaligned", Severity.ERROR)
    if audit.uneven_ranks[number]:
        return SliceFault("uneven ranks", Severity.ERROR)
    if audit.single_row[number]:
        return SliceFault("one row", Severity.WARNING)
    return None


def _abridged(lengths: Sequence[int]) -> str:
    more = f", … {len(lengths):,} in all" if len(lengths) > _MOST_LENGTHS else ""
    return f"[{', '.join(map(str, lengths[:_MOST_LENGTHS]))}{more}]"
