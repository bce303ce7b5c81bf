"""CSV as people save it: any usual separator, with titles above the header and empty rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from batchviz.formats.blob import Blob
from batchviz.formats.limits import Budget
from batchviz.formats.registry import SAVETXT
from batchviz.formats.tables import csv_cells
from batchviz.model import UnreadableError
from batchviz.model.tree import unread, with_unique_names
from batchviz.model.words import counted

# The header is looked for among the first rows: enough for any title, and quick to try four times.
_SAMPLE_CHARACTERS = 1 << 20
_SAMPLE_ROWS = 50
# An observation, an action, a reward and the next observation.
_FEWEST_UNNAMED_COLUMNS = 4
_VALUE = re.compile(r"[-+]?[.,]?\d.*|[\[({].*|true|false|nan|-?inf|", re.IGNORECASE | re.DOTALL)
_UNNAMED = re.compile(r"(Unnamed: \d+)?")


class _Row(NamedTuple):
    """A row's cells, how many of them are words rather than values, and where the row ends."""

    cells: list[str]
    words: int
    end: int


@dataclass(frozen=True)
class _Header:
    """The likeliest header under one separator.

    Attributes:
        fit: Whether most rows below are as wide as it is, then how many words it has.
        width: The cells in a row of data, which a trailing separator can make one more.
        text: Everything from the start of the file to the end of the header.
        rows_above: How many rows of values come before it. Titles do not count.
    """

    fit: tuple[bool, int]
    separator: str
    names: list[str]
    width: int
    text: str
    rows_above: int = 0


def decode(blob: Blob, budget: Budget) -> Any:
    """The columns by name, or a matrix if it has only numbers."""
    try:
        sample = str(blob.view(), "utf-8")[:_SAMPLE_CHARACTERS]
    except UnicodeDecodeError as error:
        raise UnreadableError("The text is not in UTF-8; save it as UTF-8.") from error
    separators = ",;\t|"
    if re.match(SAVETXT.decode(), sample):
        blob, sample, separators = blob.part(len("# ")), sample.removeprefix("# "), " "
    header = max((_find_header(sample, each) for each in separators), key=lambda h: h.fit)
    if not header.fit[1] and (matrix := _matrix(blob, sample, budget)) is not None:
        return matrix
    if not header.fit[1]:
        raise UnreadableError("It is text, but not JSON, nor a table with a row of column names.")
    cells = _read_cells(blob.part(len(header.text.encode())), header)
    budget.objects.check_room(len(cells) * len(cells[0]))
    columns = with_unique_names(_named(header.names, cells))
    table = {
        name: csv_cells.column(name, text, header.separator, budget)
        for name, text in columns.items()
    }
    if header.rows_above:
        table["(above the header)"] = unread(counted(header.rows_above, "row"))
    return table


def _matrix(blob: Blob, sample: str, budget: Budget) -> np.ndarray | None:
    """The rows of a table with no header, if it is wide enough for steps and all is numbers."""
    separator = max(",;\t|", key=sample.count)
    if sample.partition("\n")[0].count(separator) + 1 < _FEWEST_UNNAMED_COLUMNS:
        return None
    text = str(blob.view(), "utf-8")
    budget.objects.check_room(text.count(separator))
    with suppress(ValueError):
        return np.loadtxt(io.StringIO(text), delimiter=separator, ndmin=2)
    return None


def _named(names: list[str], cells: list[pa.Array]) -> Iterator[tuple[str, pa.Array]]:
    """Each column with its name. One with no name is left out if it is empty, or a row index."""
    names = [names[0].removeprefix("\ufeff").removeprefix("# "), *names[1:]]  # From `np.savetxt`.
    for number, (name, text) in enumerate(zip(names, cells, strict=False), 1):
        name = name.strip(' \t\xa0\ufeff"')
        if not _UNNAMED.fullmatch(name):
            yield name, text
        elif pc.match_substring_regex(text, r"^\d*$" if number == 1 else "^$").false_count:
            yield f"column {number}", text


def _find_header(sample: str, separator: str) -> _Header:
    """The row with the most words among those that are about as wide as most rows."""
    rows = _first_rows(sample, separator)
    if not rows:
        return _Header((False, 0), separator, [], 0, "")
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    fitting = [row for row in rows if row.words and abs(len(row.cells) - width) <= 1]
    names, words, end = max(fitting or rows, key=lambda row: row.words)
    trailing_separators = 0 if names[-1] else 1
    fits = bool(fitting) and len(names) <= width + trailing_separators
    above = [row for row in rows if row.end < end and len(row.cells) == width and all(row.cells)]
    rows_above = sum(2 * row.words < width for row in above)
    width = width if fits else len(names)
    return _Header((fits, words), separator, names, width, sample[:end], rows_above)


def _first_rows(sample: str, separator: str) -> list[_Row]:
    """The first rows that are not empty."""
    stream, rows = io.StringIO(sample, newline=""), []
    with suppress(csv.Error):  # A cell past the module's limit ends the sample.
        for cells in csv.reader(iter(stream.readline, ""), delimiter=separator):
            if "".join(cells).strip():
                words = sum(not _VALUE.fullmatch(cell.strip()) for cell in cells)
                rows.append(_Row(cells, words if len(cells) > 1 else 0, stream.tell()))
            if len(rows) == _SAMPLE_ROWS:
                break
    return rows


def _read_cells(data: Blob, header: _Header) -> list[pa.Array]:
    """The text of each column, trimmed, without the empty rows and the repeats of the header."""
    odd_rows = []

    def on_odd_row(row: Any) -> str:
        if row.text.strip(f'{header.separator} \t\xa0\x1a"') and not row.text.startswith("#"):
            odd_rows.append(row)
            return "error"
        return "skip"

    keys = [str(index) for index in range(header.width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data.view() or b"\n"),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 24, column_names=keys),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator, newlines_in_values=True, invalid_row_handler=on_odd_row
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        if odd_rows:
            raise _wrong_width(
                odd_rows[0].number, odd_rows[0].actual_columns, header.width
            ) from error
        raise
    cells = [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]
    filled = [pc.cast(pc.binary_length(column), pa.bool_()) for column in cells]
    if any(column.true_count for column in filled[len(header.names) :]):
        raise _wrong_width(1, header.width, len(header.names))
    named = (pc.starts_with(c, name.strip()) for c, name in zip(cells, header.names, strict=False))
    keep = pc.and_not(reduce(pc.or_, filled), reduce(pc.and_, named))
    return [column.filter(keep) for column in cells] if keep.false_count else cells


def _wrong_width(row: int, found: int, expected: int) -> UnreadableError:
    return UnreadableError(
        f"Row {row} below the header has {found} cells, not {expected}; remove it if it is not a "
        "step, and put quotes around a cell that holds the separator."
    )
