"""Positions that jump, or that run on from one packed sequence into the next."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.evidence import Evidence
from batchviz.checks.tokens.marks import Marks, per_token, responses_of
from batchviz.model import Column, Role
from batchviz.model.tokens.block import NONE, Block, first_true
from batchviz.model.tokens.responses import Responses
from batchviz.model.words import code

_TOKENS_SHOWN = 12  # On each side of a jump.


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding on packed sequences that do not restart, and one on jumps."""
    responses = responses_of(context)
    column = per_token(responses, "position ids", Role.POSITION)
    if not responses.is_padded and (marks := _running_on(responses, column)):
        yield marks.finding(
            f"{code(column.path)} does not restart in {len(marks.where):,} of "
            f"{responses.count:,} packed sequences",
            f"Response {marks.where[0]:,} counts on from the one before. Attention kernels that "
            "find the boundaries by the positions let it attend to that one.",
            "Count each sequence's positions from 0 before packing them.",
            column,
        )
    jumps = responses.measure(lambda block: _first_jumps(responses, block, column))
    if len(where := np.flatnonzero(jumps[:, 0])):
        yield _on_jumps(responses, column, where, jumps[where, 1])


def _running_on(responses: Responses, column: Column) -> Marks:
    """The sequences whose first position is the one after the last of the sequence before."""
    spans = column.spans
    assert spans is not None
    has_prompt = spans.origin > spans.start
    ends = np.where(spans.stop > spans.start, [spans.start, spans.stop - 1], -1)
    firsts, lasts = column.take(ends.ravel()).reshape(2, -1)
    where = 1 + np.flatnonzero((firsts[1:] == lasts[:-1] + 1) & has_prompt[1:])
    where = where[responses.trained_counts[where] > 0]
    return Marks.between(where, np.array(0), responses.lengths[where])


def _first_jumps(responses: Responses, block: Block, column: Column) -> np.ndarray:
    """(responses, 2) whether the positions fail to rise by one, and the first token where.

    Only attended tokens count, up to the last in the loss, and a prompt's are negative.
    """
    assert column.spans is not None
    prompt = responses.prompt_attended(block.responses)
    stored = (column.spans.origin - column.spans.start)[block.responses]
    prompt = prompt & (np.arange(-prompt.shape[1], 0) >= -stored[:, None])
    attended = np.hstack([prompt, block.attended])
    positions = block.read(column, range(-prompt.shape[1], len(block.tokens)))
    is_jump = (np.diff(positions, axis=1) != 1) & attended[:, 1:] & attended[:, :-1]
    first = first_true(is_jump)
    tokens = first + 1 - prompt.shape[1]
    last_trained = responses.last_trained[block.responses]
    matters = (first != NONE) & (tokens <= last_trained) & (last_trained != NONE)
    matters &= (column.spans.stop > column.spans.start)[block.responses]
    return np.stack([matters, tokens], axis=1)


def _on_jumps(
    responses: Responses, column: Column, where: np.ndarray, tokens: np.ndarray
) -> Finding:
    marks = Marks.between(where, tokens.clip(0), tokens.clip(0) + 1)
    response, token = int(where[0]), int(tokens[0])
    shown = range(
        max(token - _TOKENS_SHOWN, -int(responses.prompt_lengths[response])),
        min(token + _TOKENS_SHOWN, int(responses.lengths[response])),
    )
    positions = responses.block_of(response).read(column, shown)[0]
    before, after = (positions[shown.index(each)].item() for each in (token - 1, token))
    place = marks.place if token >= 0 else f"in the prompt of response {response:,}"
    cause = " The prompt's left padding may have been counted." if token == 0 else ""
    return marks.finding(
        f"{code(column.path)} jumps {place}",
        f"It goes from {before:,} to {after:,}, so the trainer sees the text at other distances "
        f"than the engine did.{cause}",
        "Compute the positions from the attention mask: `(mask.cumsum(-1) - 1).clamp(min=0)`.",
        column,
        expected=before + 1,
        actual=after,
        evidence=Evidence.of(
            f"Positions in response {response:,}",
            "token",
            shown,
            {code(column.path): positions},
            faults=[token],
        ),
    )


CHECK = Check(
    "position-ids",
    Severity.ERROR,
    fires="Positions do not rise by 1 from one attended token to the next, or do not start again "
    "with each sequence of a packed row.",
    why="The trainer scores the text at other distances than it was sampled at, or lets one "
    "sequence attend to another.",
    fix="Compute positions from the attention mask, and for each sequence before packing.",
    silent="Padding, tokens after the last in the loss, and the axes of an image.",
    follows=("mask-mismatch", "trained-past-eos"),
    topic="positions",
    safe_titles=True,
    run=run,
)
