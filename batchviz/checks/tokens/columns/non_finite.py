"""NaN or infinity in a token of the loss, or in a number that a whole response has."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from batchviz.checks.base import CheckContext, Finding, Needs, Severity
from batchviz.checks.tokens.marks import Marks, on_responses, responses_of
from batchviz.model import AxisKind, Column, Role
from batchviz.model.arrays import blocks
from batchviz.model.describe import sentences, subject_of
from batchviz.model.tokens.responses import Responses
from batchviz.model.words import code, located

FIRES = (
    "Among responses: a token in the loss holds one, or a reward is `None`. One reward function "
    "of several may give NaN, which means that it does not apply."
)
# What is computed from other columns comes after them.
_COMPUTED = (Role.ADVANTAGE, Role.VALUE_TARGET)
_PER_RESPONSE = (Role.REWARD, Role.SCORE, Role.VALUE, *_COMPUTED)
# TRL 1.21 stores NaN where vLLM gave no log-prob, and leaves those tokens uncorrected.
_MAY_HOLD_NAN = ("sampling_per_token_logps",)
_HINTS: dict[Role | None, str] = {
    Role.REWARD: "Give failed and aborted responses a reward, or drop their whole group.",
    Role.ADVANTAGE: "Look for normalising by a spread of zero, or that of a single response.",
    Role.ROLLOUT_LOG_PROB: "The engine gave it: look for an overflow in its precision.",
}
_NETWORK_HINT = "The network gave it, so look at the update before this batch, and at its inputs."
_HARM = "One such value turns the loss, and then every weight, into NaN."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding for each column, of which the first causes the others."""
    responses, batch = responses_of(context), context.batch
    columns = [column for column in batch.columns.values() if _is_checked(column)]
    if columns and not any(column.has_values for column in columns):
        raise Needs("the values")
    found, outside = [], []
    for column in sorted(columns, key=lambda column: column.role in _COMPUTED):
        if not column.spans:
            found += _in_responses(responses, column)
        elif len(rows := _bad_rows(column)):
            # Estimators sum a reward over all tokens, in the loss or not.
            counted = rows if column.role is Role.REWARD else rows[column.steps(rows) >= 0]
            found += [_in_tokens(column, counted)] if len(counted) else []
            outside += [] if len(counted) else [column]
    for index, finding in enumerate(found):
        detail = sentences(finding.detail, "" if index else _HARM)
        yield replace(finding, detail=detail, follows=("non-finite",) if index else ())
    if outside:
        yield Finding(
            f"{subject_of(outside, batch, 'has', 'have')} NaN or infinity outside the loss only",
            "That is harmless if the loss selects its tokens; multiplying by a mask keeps NaN.",
            column=outside[0].path,
            severity=Severity.NOTE,
        )


def _is_checked(column: Column) -> bool:
    if column.spans:
        return column.stacks[0].dtype.kind == "f"
    return column.indexed_by is AxisKind.SEQUENCES and column.role in _PER_RESPONSE


def _bad_rows(column: Column) -> np.ndarray:
    """The rows of a per-token column that hold a value which no loss survives."""
    found = [np.zeros(0, np.int64)]
    if not column.has_values:
        return found[0]
    for start, values in blocks(column.stacks[0], column.row_axes):
        if np.isfinite(values).all():
            continue
        is_bad = ~np.isfinite(values)
        if column.path in _MAY_HOLD_NAN:
            is_bad = np.isinf(values)
        elif column.role is Role.LOGITS:
            is_bad &= ~np.isneginf(values)
        found.append(start + np.flatnonzero(is_bad.reshape(len(values), -1).any(axis=1)))
    return np.concatenate(found)


def _in_tokens(column: Column, rows: np.ndarray) -> Finding:
    assert column.spans is not None
    owners, tokens = column.spans.locate(rows)
    where, firsts, counts = np.unique(owners, return_index=True, return_counts=True)
    tokens = tokens.clip(0)
    marks = Marks.between(where, tokens[firsts], tokens[firsts + counts - 1] + 1)
    values = np.ravel(column.cell(int(rows[0])))
    value = values[~np.isfinite(values)][0]
    return marks.finding(
        f"{code(column.path)} is {'NaN' if np.isnan(value) else 'infinite'} {marks.place}",
        f"That is {len(rows):,} tokens in all." if len(rows) > len(where) else "",
        _HINTS.get(column.role, _NETWORK_HINT),
        column,
        expected="a finite number",
        actual=value,
    )


def _in_responses(responses: Responses, column: Column) -> list[Finding]:
    """The finding on a column with a number for each response, if it has a bad one."""
    if not column.is_numeric:
        return []
    values = responses.numbers(column)
    where = np.flatnonzero(~np.isfinite(values))
    if not len(where):
        return []
    first = int(where[0])
    kind = "missing" if column.cell(first) is None else "NaN"
    status = responses.per_response(Role.STATUS)
    finding = on_responses(
        f"{code(column.path)} is {kind if np.isnan(values[first]) else 'infinite'} in "
        + located("response", where),
        f"The status of response {first:,} is {code(status.cell(first))}." if status else "",
        _HINTS.get(column.role, _NETWORK_HINT),
        column,
        where,
        expected="a finite number",
        actual=None if kind == "missing" else values[first],
    )
    return [finding]
