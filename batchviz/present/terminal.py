"""A diagnosis as lines for a terminal or a debugger. Nothing from the data is ever markup."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from batchviz.checks import CHECKS, Finding, Severity
from batchviz.diagnosis import Diagnosis, Result
from batchviz.model.describe import sentences
from batchviz.model.words import counted, listed, printable
from batchviz.present.coverage import coverage_rows
from batchviz.present.reading import grouped_readings, readings

MARKS = {Severity.ERROR: "✖", Severity.WARNING: "▲", Severity.NOTE: "·", None: "✔"}
BOLD, DIM, _RED, _YELLOW, _GREEN = "1", "2", "1;31", "1;33", "1;32"  # ANSI styles.
_COLOURS = {Severity.ERROR: _RED, Severity.WARNING: _YELLOW, Severity.NOTE: DIM}
# Without --verbose, lists stop here, so that a verdict fits a screen or two.
_MOST_BATCHES = 5
_MOST_CONSEQUENCES_OF_A_CODE = 5
_MOST_SKIPPED_FILES = 10


class Line(NamedTuple):
    """Text with its indent, and an ANSI style for terminals that want one.

    Attributes:
        is_minor: Whether it is left out of a list of many batches, where it would bury the rest.
    """

    text: str
    indent: int = 0
    style: str = ""
    wraps: bool = True
    is_minor: bool = False


def mark(judged: Result | Diagnosis) -> str:
    """The sign that stands before a verdict, so that colour is never the only cue."""
    worst = judged.worst if isinstance(judged, Diagnosis) else judged
    if worst.is_faulty:
        return MARKS[worst.severity]
    return MARKS[None] if judged.is_healthy else "?"


def plain_text(diagnosis: Diagnosis) -> str:
    """The diagnosis with no colours."""
    return rendered(diagnosis_lines(diagnosis))


def rendered(lines: Iterable[Line], width: int | None = None, colour: bool = False) -> str:
    """Lines as one text, wrapped only where a width is given."""
    texts = []
    for text, indent, style, wraps, _ in lines:
        margin, text = " " * indent, printable(text)
        if width and wraps:
            text = textwrap.fill(
                text,
                width - indent,
                subsequent_indent=margin + "  ",
                break_long_words=False,
                break_on_hyphens=False,
            )
        texts.append(margin + (f"\x1b[{style}m{text}\x1b[0m" if colour and style else text))
    return "\n".join(texts)


def unreadable_lines(name: str, error: str) -> list[Line]:
    """What is said of an input that gave no diagnosis."""
    return [Line(f"{MARKS[Severity.ERROR]} {name}: {error}", style=_COLOURS[Severity.ERROR])]


def diagnosis_lines(diagnosis: Diagnosis, verbose: bool = False) -> Iterator[Line]:
    """The verdict, the findings, and what was assumed. `verbose` lists every batch and check."""
    worst = diagnosis.worst
    style = _GREEN if diagnosis.is_healthy else BOLD
    if worst.is_faulty and worst.severity:
        style = _COLOURS[worst.severity]
    yield Line(f"{mark(diagnosis)} {diagnosis.name}: {diagnosis.verdict}", style=style)
    yield from _batch_lines(diagnosis, verbose)
    yield from skipped_lines(diagnosis.skipped_files, verbose)


def without_minor(lines: Iterable[Line]) -> list[Line]:
    """The lines that are worth repeating for each of many batches."""
    return [line for line in lines if not line.is_minor]


def skipped_lines(skipped: Mapping[str, str], verbose: bool = False) -> Iterator[Line]:
    """The files of a folder that were not checked, with the reasons."""
    shown = list(skipped)[: None if verbose else _MOST_SKIPPED_FILES]
    for name in shown:
        yield Line(f"Skipped {name}: {skipped[name]}", style=DIM)
    if len(skipped) > len(shown):
        yield Line(f"Skipped {len(skipped) - len(shown):,} more; --verbose lists all.", style=DIM)


def _batch_lines(diagnosis: Diagnosis, verbose: bool) -> Iterator[Line]:
    """A single batch in full; of several, the totals and those that keep it from passing."""
    results, worst, faulty = diagnosis.results, diagnosis.worst, diagnosis.faulty
    if len(results) == 1:
        yield from _result_lines(worst, 2, verbose)
        return
    totals = [
        worst.batch.layout,
        counted(len(results), "batch"),
        counted(diagnosis.timesteps, "step"),
    ]
    yield Line(" · ".join(totals), 2, DIM)
    shown = dict.fromkeys(results if verbose else faulty[:_MOST_BATCHES])
    if faulty:
        shown |= dict.fromkeys([worst, *diagnosis.inconclusive[:1]])
    for result in shown:
        yield Line(f"{result.label}: {result.verdict}", 2, BOLD)
        yield from without_minor(_result_lines(result, 4, verbose))
    if not shown:
        yield from _reading_lines(results[-1] if worst.is_healthy else worst, 2, verbose)
    elif more := sum(result not in shown for result in faulty):
        yield Line(f"{more:,} more have faults; --verbose lists all.", 2, DIM)


def _result_lines(result: Result, indent: int, verbose: bool) -> Iterator[Line]:
    yield Line(" · ".join(result.facts), indent, DIM)
    for cause, consequences in result.finding_groups:
        yield from group_lines(cause, consequences, indent, verbose)
    for code, each in result.checks.items():
        if each.findings and code not in CHECKS:  # From a report, so `explain` does not know it.
            for heading, text in each.check.explanation.items():
                yield Line(f"[{code}] {heading}: {text}", indent, DIM)
    yield from _reading_lines(result, indent, verbose)


def group_lines(
    cause: Finding, consequences: Sequence[Finding], indent: int, verbose: bool = False
) -> Iterator[Line]:
    """A finding, what follows from it, and what to do."""
    title = f"{MARKS[cause.severity]} {cause.title} {_tag(cause)}"
    yield Line(title, indent, _COLOURS[cause.severity])
    if detail := sentences(cause.place, cause.detail):
        yield Line(detail, indent + 2)
    counts: Counter[str] = Counter()
    for finding in consequences:
        counts[finding.code] += 1
        if verbose or counts[finding.code] <= _MOST_CONSEQUENCES_OF_A_CODE:
            yield Line(f"↳ {finding.message} {_tag(finding)}", indent + 2)
    for code, count in counts.items():
        if not verbose and (more := count - _MOST_CONSEQUENCES_OF_A_CODE) > 0:
            yield Line(f"↳ {more:,} more like these; `check -v` lists all. [{code}]", indent + 2)
    if cause.hint:
        yield Line(f"What to do: {cause.hint}", indent + 2, BOLD)


def _tag(finding: Finding) -> str:
    return f"[{finding.code}, as recorded]" if finding.recorded else f"[{finding.code}]"


def _reading_lines(result: Result, indent: int, verbose: bool) -> Iterator[Line]:
    """How the batch was read: its schema, its slicing, what was assumed and what was checked."""
    batch = result.batch
    yield from _schema_lines(result, indent, verbose)
    if batch.steps and not batch.is_understood:
        columns = (f"{c.path} {c.shape} {c.cell_type.kind}" for c in batch.columns.values())
        yield Line(f"Columns: {listed(columns, most=16)}", indent)
        role = batch.missing_roles[-1]
        ways = f'--role {role}=COLUMN, or in Python roles={{"{role}": "COLUMN"}}'
        yield Line(f"Say which is which, as in {ways}", indent, BOLD)
    if plan := result.plan:
        yield Line(f"Sliced by {plan.title}", indent, DIM)
    for assumption in result.assumptions:
        yield Line(f"Assumed: {assumption}", indent, DIM)
    if result.ignored:
        yield Line(f"Ignored: {', '.join(result.ignored)}", indent)
    yield from _check_lines(result, indent, verbose)


def _schema_lines(result: Result, indent: int, verbose: bool) -> Iterator[Line]:
    """The notable decisions on one line, or each with its reason and the option that sets it."""
    if verbose:
        yield Line("Read as:", indent, DIM)
        for reading in readings(result):
            option = f" [{reading.option}]" if reading.option else ""
            yield Line(f"{reading.text}: {reading.reason}{option}", indent + 2, DIM)
    elif texts := [reading.text for reading in grouped_readings(result)]:
        yield Line(f"Read as: {'; '.join(texts)}. `check -v` says why.", indent, DIM)


def _check_lines(result: Result, indent: int, verbose: bool) -> Iterator[Line]:
    for heading, text, kind in coverage_rows(result):
        yield Line(f"{heading}: {text}", indent, DIM, is_minor=kind == "absent" and not verbose)
    if not verbose:
        return
    yield Line(f"Passed: {', '.join(result.passed)}", indent, DIM)
    by_need: dict[str, list[str]] = {}
    for code, needs in result.skipped.items():
        by_need.setdefault(needs, []).append(code)
    for needs, codes in by_need.items():
        yield Line(
            f"Not run: {listed(codes)} need{'s' if len(codes) == 1 else ''} {needs}", indent, DIM
        )


def table_lines(rows: Sequence[Mapping[str, str]]) -> Iterator[Line]:
    """Rows under their headings, in aligned columns."""
    if not rows:
        return
    headings = {key: key for row in rows for key in row}
    widths = {key: max(len(row.get(key, "")) for row in [headings, *rows]) for key in headings}
    for row in [headings, *rows]:
        text = "  ".join(row.get(key, "").ljust(width) for key, width in widths.items()).rstrip()
        yield Line(text, 2, wraps=False)
