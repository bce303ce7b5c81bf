"""Lines up a table's columns at token 0 of each response.

A column may cover the response, the prompt, or the whole text, less its first token if it holds
predictions. All but the prompt end together, so they are lined up by their ends.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from batchviz.layouts.frames import flat
from batchviz.layouts.frames.evidence import first
from batchviz.layouts.libraries.tokens.loss import trained_runs
from batchviz.layouts.libraries.tokens.storage import Cells, cells_of, packed_lengths
from batchviz.layouts.libraries.tokens.widths import OF_WHOLE_TEXT, Widths, widths_of
from batchviz.model import (
    AxisKind,
    Batch,
    Claims,
    Column,
    LengthMismatch,
    Role,
    RowMap,
    Sequences,
    Trait,
)
from batchviz.model.rowmap import starts_of
from batchviz.model.schema import Basis, Decision, Schema
from batchviz.model.tokens.spans import Spans

# The first of these that a table has sets the number of responses.
_ANCHORS = (Role.ACTION, Role.OBSERVATION, Role.MASK)
_OF_PROMPT = (Role.PROMPT, Role.PROMPT_MASK)
# A column with one of these roles is at fault unless it has a number for each token.
_ALWAYS_PER_TOKEN = (
    *OF_WHOLE_TEXT,
    Role.ACTION,
    Role.MASK,
    Role.TOOL_MASK,
    Role.POSITION,
    Role.LOG_PROB,
    Role.ROLLOUT_LOG_PROB,
    Role.REFERENCE_LOG_PROB,
)
# These have one for each token, or else one for each response.
_MAY_BE_PER_TOKEN = (Role.REWARD, Role.SCORE, Role.ADVANTAGE, Role.VALUE, Role.VALUE_TARGET)
_NEVER_PER_TOKEN = (Role.SEQ_LENS, Role.OFFSETS, Role.INFO, Role.METADATA, Role.GROUP_ID)
# A column with no role is per token if it fits so many of the responses.
_LEAST_FITTING_SHARE = 2 / 3


def lined_up(columns: Sequence[Column]) -> Batch | None:
    """The batch that a table's columns make; `None` if they hold no responses."""
    columns = _input_ids_as_prompts(columns)
    anchor = first(columns, *_ANCHORS)
    if anchor is None:
        return _of_text(columns)
    packed = packed_lengths(columns, anchor)
    if packed is not None and not _adds_up(packed, columns, anchor):
        return _of_wrong_offsets(columns)
    packed = None if packed is None else packed.astype(np.int64)
    per_token = (column for column in columns if column.role not in _NEVER_PER_TOKEN)
    cells = {c.path: own for c in per_token if (own := cells_of(c, packed))}
    if anchor.path not in cells or not (cells[anchor.path].lengths > 0).any():
        return None
    count = len(cells[anchor.path].lengths)
    fitting = {own.column.role: own for own in cells.values() if len(own.lengths) == count}
    widths = widths_of(fitting, first(columns, Role.RESPONSE_LENGTH))
    placed = [_with_spans(column, cells.get(column.path), widths) for column in columns]
    is_padded = packed is None and _is_padded(fitting)
    return _batch(placed, widths, is_padded)


def _input_ids_as_prompts(columns: Sequence[Column]) -> Sequence[Column]:
    """The columns, with `input_ids` as the prompts if they are narrower than the responses."""
    text, response = first(columns, Role.OBSERVATION), first(columns, Role.ACTION)
    if not text or not response or first(columns, Role.PROMPT):
        return columns
    if not len(text.shape) == len(response.shape) == 2 or text.shape[1] >= response.shape[1]:
        return columns
    roles = {Role.OBSERVATION: Role.PROMPT, Role.ATTENTION_MASK: Role.PROMPT_MASK}
    return [
        replace(c, role=roles[c.role]) if c.role in roles and c.shape == text.shape else c
        for c in columns
    ]


def _adds_up(lengths: np.ndarray, columns: Sequence[Column], anchor: Column) -> bool:
    """Whether packed sequences of these lengths fill the rows of `anchor` exactly."""
    offsets = first(columns, Role.OFFSETS)
    if offsets and offsets.is_numeric and offsets.scalars[0] != 0:
        return False
    are_counts = (lengths >= 0).all() and (lengths % 1 == 0).all()
    return bool(are_counts and lengths.sum() == np.prod(anchor.shape))


def _of_wrong_offsets(columns: Sequence[Column]) -> Batch:
    """Packed rows that their lengths do not fit, as plain steps for `seq-lens-mismatch`."""
    is_one_row = [len(c.shape) == 2 and c.shape[0] == 1 and c.has_values for c in columns]
    pairs = zip(columns, is_one_row, strict=True)
    return flat([replace(c, data=c.cell(0)) if one else c for c, one in pairs], Claims())


def _is_padded(cells: dict[Role | None, Cells]) -> bool:
    """Whether the responses are filled up to one width. Lists of one length are read as arrays."""
    return all(cells[role].is_padded for role in (*_ANCHORS, Role.PROMPT) if role in cells)


def _with_spans(column: Column, cells: Cells | None, widths: Widths) -> Column:
    """The column with its spans if it is per token, and with a mismatch if it does not fit."""
    count, role = len(widths.response), column.role
    if cells is None or not len(cells.lengths):
        return _as_per_response(column, count)
    lengths, placed = cells.lengths, replace(cells.column, indexed_by=AxisKind.PADDED_ROWS)
    if role in _OF_PROMPT or (role is None and "prompt" in column.path):
        stop = cells.start + lengths.clip(0)
        fits = len(lengths) == count
        return (
            replace(placed, spans=Spans(cells.start, stop, stop))
            if fits
            else _as_per_response(column, count)
        )
    # A column with too few or too many responses is lined up as far as it goes.
    shared = np.minimum(np.arange(count), len(lengths) - 1)
    start, own = cells.start[shared], lengths[shared]
    expected, lead = _expected(role, own, widths, cells.is_padded)
    odd = (own != expected) & (own >= 0)
    is_one_number = lengths.max() <= 1 < expected.max()
    if role in _MAY_BE_PER_TOKEN and is_one_number:
        return _as_per_response(column, count)
    if role not in (*_ALWAYS_PER_TOKEN, *_MAY_BE_PER_TOKEN):
        is_fitting = np.mean(own == expected) >= _LEAST_FITTING_SHARE and len(lengths) == count
        if not is_fitting or is_one_number:
            return _as_per_response(column, count)
    is_there = np.arange(count) < len(lengths)
    start = np.where(is_there, start, cells.start[-1] + max(lengths[-1], 0))
    spans = Spans(start, start + lead, start + own.clip(0) * is_there)
    return replace(placed, spans=spans, mismatch=_mismatch(cells, expected, odd))


def _expected(
    role: Role | None, lengths: np.ndarray, widths: Widths, is_padded: bool
) -> tuple[np.ndarray, np.ndarray]:
    """(responses,) how many rows a column should have, and how many of them precede token 0."""
    response, text = widths.response, widths.text
    choices = [response]
    if text is not None:
        choices = [text, response] if role in OF_WHOLE_TEXT else [response, text, text - 1]
    if is_padded and not widths.is_declared and text is not None and role not in OF_WHOLE_TEXT:
        # Nothing says how wide the responses are, so any width below the text's may be theirs.
        choices = [text, text - 1, *([lengths] if role and lengths[0] < text[0] else [])]
    fits = [np.count_nonzero(lengths == each) for each in choices]
    if role in (Role.VALUE, Role.VALUE_TARGET) and (lengths == response + 1).sum() > max(fits):
        return response + 1, np.zeros_like(response)  # One more, for the bootstrap.
    expected = choices[int(np.argmax(fits))]
    return expected, expected - response


def _mismatch(cells: Cells, expected: np.ndarray, odd: np.ndarray) -> LengthMismatch | None:
    count, lengths = len(expected), cells.lengths
    if cells.is_padded and (odd.any() or len(lengths) != count) and np.ptp(expected) == 0:
        shapes = (count, int(expected[0])), (len(lengths), int(lengths[0]))
        return LengthMismatch(*shapes, int(lengths.sum() - expected.sum()))
    if len(lengths) != count:
        return LengthMismatch((count,), (len(lengths),), len(lengths) - count)
    if not odd.any():
        return None
    wrong = np.flatnonzero(odd)
    surplus = int((lengths - expected)[wrong].sum())
    return LengthMismatch((int(expected[wrong[0]]),), (int(lengths[wrong[0]]),), surplus, wrong)


def _as_per_response(column: Column, count: int) -> Column:
    """The column as one row for each response, or as metadata if nothing says that it has."""
    rows = column.shape[0]
    if column.role in (Role.METADATA, Role.OFFSETS) or (rows != count and not column.role):
        return column
    mismatch = None
    if rows != count and column.role not in (Role.INFO, Role.SEQ_LENS):
        mismatch = LengthMismatch((count,), (rows,), rows - count)
    return replace(column, indexed_by=AxisKind.SEQUENCES, mismatch=mismatch)


def _batch(columns: Sequence[Column], widths: Widths, is_padded: bool) -> Batch:
    """The batch whose steps are the tokens in the loss, and whose rows are the stored tokens."""
    stored = widths.response if widths.is_declared or widths.text is None else widths.text
    width = int(stored.max()) if is_padded else None
    if width is not None:
        stored = np.full(len(stored), width)
    stop = np.cumsum(stored)
    spans = Spans(stop - stored, stop - widths.response, stop)
    runs = trained_runs(columns, widths.response, spans.origin - spans.start)
    rows = spans.row_map(*runs)
    placed = {
        c.path: replace(c, map=c.spans.row_map(*runs))
        if c.spans and c.role not in _OF_PROMPT
        else c
        for c in columns
    }
    first_steps = rows.steps_before(spans.start)
    claimed = np.diff(first_steps, append=rows.count) if is_padded else stored
    source = first(list(placed.values()), Role.MASK, *_ANCHORS)
    assert source is not None
    axes = Decision("sequence,time" if is_padded else "time", Basis.LIBRARY, "it is stored so")
    return Batch(
        columns=placed,
        rows=rows,
        row_count=int(stop[-1]),
        segment_starts=np.unique(first_steps[first_steps < rows.count]),
        sequences=Sequences(claimed, source, width, is_padded, spans),
        traits=Trait.TOKENS,
        schema=Schema({"axes": axes, "order": Decision("time", Basis.LIBRARY, "it is stored so")}),
    )


def _of_text(columns: Sequence[Column]) -> Batch | None:
    """The batch of a log that has text and no tokens. Each response is one step."""
    text = first(columns, Role.RESPONSE_TEXT)
    if text is None or not text.row_count:
        return None
    ones = np.ones(text.row_count, np.int64)
    placed = {column.path: _as_per_response(column, text.row_count) for column in columns}
    start = starts_of(ones)
    return Batch(
        columns=placed,
        rows=RowMap.identity(text.row_count),
        row_count=text.row_count,
        segment_starts=start,
        sequences=Sequences(ones, placed[text.path], spans=Spans(start, start, start + 1)),
        traits=Trait.TOKENS | Trait.TEXT_ONLY,
        schema=Schema({"order": Decision("unknown", Basis.LIBRARY, "it is stored so")}),
    )
