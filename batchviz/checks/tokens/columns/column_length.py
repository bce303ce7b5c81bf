"""A column that has too few or too many responses, or tokens in a response."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import CheckContext, Finding
from batchviz.checks.tokens.marks import on_responses, responses_of
from batchviz.model import Column, LengthMismatch
from batchviz.model.describe import subject_of
from batchviz.model.tokens.responses import Responses
from batchviz.model.words import counted, located

FIRES = "Among responses: an array is not as long as its own response, or lacks some responses."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields one finding for each set of columns that are wrong in the same way."""
    responses = responses_of(context)
    alike: dict[object, tuple[LengthMismatch, list[Column]]] = {}
    for column in context.batch.columns.values():
        if mismatch := column.mismatch:
            odd = None if mismatch.episodes is None else mismatch.episodes.tobytes()
            key = (mismatch.expected, mismatch.actual, odd)
            alike.setdefault(key, (mismatch, []))[1].append(column)
    for mismatch, columns in alike.values():
        fault, detail, hint, where = _described(mismatch, responses)
        yield on_responses(
            f"{subject_of(columns, context.batch, 'is', 'are')} {fault}",
            detail,
            hint,
            columns[0],
            where,
            columns=tuple(column.path for column in columns),
            expected=mismatch.expected,
            actual=mismatch.actual,
        )


def _described(mismatch: LengthMismatch, responses: Responses) -> tuple[str, str, str, np.ndarray]:
    """The end of a mismatch's title, its detail and hint, and the responses that have it."""
    count, odd = responses.count, mismatch.episodes
    if odd is None and (rows := mismatch.actual[0]) != count:
        return (
            _amount(rows - count, "response"),
            f"The batch has {counted(count, 'response')}, not {rows:,}.",
            "Repeat, filter and reorder all columns together, with those that are no tensors.",
            np.arange(min(rows, count - 1), count),
        )
    expected, actual = mismatch.expected[-1], mismatch.actual[-1]
    fault = _amount(actual - expected, "token")
    if odd is None:
        return (
            fault,
            f"It is stored {actual:,} wide, where the tokens that it belongs to are {expected:,}.",
            "Pad and cut all of the responses' arrays to one width.",
            np.arange(count),
        )
    return (
        f"{fault} in {located('response', odd)}",
        f"Response {odd[0]:,} has {counted(expected, 'token')}, but {counted(actual, 'value')}.",
        "Cut or extend all of a response's lists together, as when an end token is added.",
        odd,
    )


def _amount(surplus: int, noun: str) -> str:
    """Such as "3 tokens short" or "1 response too long"."""
    return f"{counted(abs(surplus), noun)} {'short' if surplus < 0 else 'too long'}"
