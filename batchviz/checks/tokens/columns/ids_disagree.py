"""The whole text and the responses, or the prompts, hold different tokens."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.tokens.marks import Marks, on_responses, per_token, responses_of
from batchviz.model import Column, Role
from batchviz.model.tokens.block import Block, count_true
from batchviz.model.tokens.groups import SHORTEST_PROMPT
from batchviz.model.tokens.responses import Responses
from batchviz.model.words import code, located

_LACK = "token ids in two columns"
# Any two texts share a few tokens by chance. With no more than this, the columns are unrelated.
_CHANCE = 0.3
_HINT = "Build the whole text by joining the prompt's ids and the engine's, after the last change."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding on the responses' tokens, and one on the prompts'."""
    responses = responses_of(context)
    text, own = (per_token(responses, _LACK, role) for role in (Role.OBSERVATION, Role.ACTION))
    if text.spans is None or (text.spans.origin - text.spans.start).max() < SHORTEST_PROMPT:
        raise NotApplicable(_LACK)
    marks = Marks.of(responses, lambda b: (b.read(text) != b.read(own)) & b.attended)
    if marks:
        yield _in_responses(responses, text, own, marks)
    prompts = responses.per_token(Role.PROMPT)
    if prompts and not marks and len(where := _other_prompts(responses, text, prompts)):
        yield on_responses(
            f"{code(text.path)} and {code(prompts.path)} hold different prompts for "
            + located("response", where),
            "The trainer scores the response after another prompt than the one that it answers.",
            _HINT,
            text,
            where,
        )


def _in_responses(responses: Responses, text: Column, own: Column, marks: Marks) -> Finding:
    response, token = marks.first
    block = responses.block_of(response)
    ids = [block.read(column)[0, token].item() for column in (own, text)]
    title = f"{code(text.path)} and {code(own.path)} hold different tokens {marks.place}"
    detail = f"They have the ids {ids[1]} and {ids[0]} there."
    severity = Severity.ERROR
    if _agreement(responses, text, own, 0) <= _CHANCE:
        if shift := next((s for s in (-1, 1) if _agreement(responses, text, own, s) > _CHANCE), 0):
            detail = (
                f"The whole text has each token one place {'later' if shift > 0 else 'earlier'}."
            )
        elif _is_reordered(responses, text, own):
            detail = "They hold the same responses in another order."
        else:
            title = f"{code(text.path)} does not end with {code(own.path)}"
            detail, severity = "It may hold only the prompts.", Severity.NOTE
    hint = _HINT if severity.is_fault else ""
    return marks.finding(
        title, detail, hint, text, expected=ids[0], actual=ids[1], severity=severity
    )


def _agreement(responses: Responses, text: Column, own: Column, shift: int) -> float:
    """The share of the responses' tokens that the whole text has, so many places later."""

    def agreeing(block: Block) -> np.ndarray:
        later = block.read(text, range(shift, len(block.tokens) + shift))
        return count_true((later == block.read(own)) & block.attended)

    return float(responses.measure(agreeing).sum() / max(responses.lengths.sum(), 1))


def _is_reordered(responses: Responses, text: Column, own: Column) -> bool:
    """Whether the responses begin with the same tokens in both columns, in any order."""
    one, other = (responses.take(each, np.zeros(responses.count, int)) for each in (text, own))
    return np.array_equal(np.sort(one), np.sort(other))


def _other_prompts(responses: Responses, text: Column, prompts: Column) -> np.ndarray:
    """The responses whose prompt differs between two columns that store it at one width."""
    assert text.spans is not None and prompts.spans is not None
    widths = [spans.origin - spans.start for spans in (text.spans, prompts.spans)]

    def differs(block: Block) -> np.ndarray:
        attended = responses.prompt_attended(block.responses)
        tokens = range(-attended.shape[1], 0)
        return ((block.read(text, tokens) != block.read(prompts, tokens)) & attended).any(axis=1)

    return np.flatnonzero(responses.measure(differs) & (widths[0] == widths[1]))


CHECK = Check(
    "ids-disagree",
    Severity.ERROR,
    fires="The whole text (`input_ids`) holds other tokens than the responses or the prompts.",
    why="The model reads one text and is scored on another, so the log-probs belong to neither.",
    fix=_HINT,
    silent="Padding. A column that has nothing to do with the responses is a note.",
    topic="token ids",
    safe_titles=True,
    run=run,
)
