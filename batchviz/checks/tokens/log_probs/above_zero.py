"""A token's log-probability above zero."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import CheckContext, Finding, NotApplicable
from batchviz.checks.tokens.marks import Marks, responses_of
from batchviz.model import Column, Role
from batchviz.model.tokens.responses import Responses
from batchviz.model.words import code

FIRES = "Among responses: a token in the loss has a log-prob above 0."
_ROLES = (Role.LOG_PROB, Role.ROLLOUT_LOG_PROB, Role.REFERENCE_LOG_PROB)
# A certain token's log-prob may round to just above zero.
_ROUNDING = 1e-3


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding for each column of log-probs that has one."""
    responses = responses_of(context)
    columns = [column for role in _ROLES if (column := responses.per_token(role))]
    if not columns:
        raise NotApplicable("log-probs")
    for column in columns:
        yield from _in_column(responses, column)


def _in_column(responses: Responses, column: Column) -> Iterator[Finding]:
    marks = Marks.of(responses, lambda block: (block.read(column) > _ROUNDING) & block.trained)
    if not marks:
        return
    response, token = marks.first
    block = responses.block_of(response)
    values = block.read(column)[0]
    trained = values[block.trained[0]]
    if np.isinf(values[token]):  # That is for `non-finite` to tell.
        return
    slip = "Logits may have been stored before the softmax."
    if trained.min() >= -_ROUNDING and trained.max() <= 1:
        slip = "All lie from 0 to 1, so they may be probabilities."
    elif trained.min() >= -_ROUNDING:
        slip = "None is negative, so they may be cross-entropies, which lack the minus sign."
    yield marks.finding(
        f"{code(column.path)} is above 0 {marks.place}",
        f"It is {values[token]:.4g} there, and no token is more than certain. {slip}",
        "Store `log_softmax(logits)` at the sampled token.",
        column,
        expected="at most 0",
        actual=values[token],
    )
