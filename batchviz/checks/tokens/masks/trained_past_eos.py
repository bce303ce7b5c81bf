"""A loss mask that stays on through the padding after a response."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.tokens.marks import Marks, ids_of, responses_of
from batchviz.model import Column, Role
from batchviz.model.tokens.block import NONE, last_true
from batchviz.model.tokens.responses import Responses
from batchviz.model.tokens.stops import endings_of, stops_of
from batchviz.model.words import code, counted

_HINT = "Turn the mask off after each response's first EOS, by every id that can stop it."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields one finding for all responses whose loss ends in a run of EOS or padding ids."""
    responses = responses_of(context)
    ids = ids_of(responses)
    stops = stops_of(responses, context.settings.eos_id)
    fillers = [*stops.eos, *([] if stops.pad is None else [stops.pad])]
    if not fillers:
        raise NotApplicable("a known EOS id (--eos-id)")
    last = responses.last_trained
    # It takes three, since a turn may close with two stop tokens, as <|im_end|><|endoftext|>.
    ends = endings_of(responses).trained
    has_text = last >= len(ends)
    where = np.flatnonzero(np.isin(ends, fillers).all(axis=0) & has_text)
    if not len(where):
        return
    begins = np.array([_run_begins(responses, ids, int(r), fillers) for r in where], int)
    # The padding id may be an ordinary token too, such as "!". Then no EOS comes before it.
    is_past_eos = begins > 0
    if stops.eos and stops.pad not in stops.eos:
        tokens = np.full(responses.count, NONE)
        tokens[where] = begins
        is_past_eos &= np.isin(responses.take(ids, tokens)[where], stops.eos)
    where, begins = where[is_past_eos], begins[is_past_eos]
    if not len(where):
        return
    marks = Marks.between(where, begins, last[where] + 1)
    mask = responses.per_token(Role.MASK, Role.ATTENTION_MASK) or ids
    yield marks.finding(
        f"{code(mask.path)} stays on after the end of the text {marks.place}",
        f"The loss takes in {counted(int((last[where] - begins).sum()), 'token')} of padding, "
        "which the policy never sampled.",
        _HINT,
        mask,
        expected=begins[0] + 1,
        actual=last[where[0]] + 1,
    )


def _run_begins(responses: Responses, ids: Column, response: int, fillers: list[int]) -> int:
    """The first token of the run of `fillers` that ends a response's loss."""
    tokens = range(responses.last_trained[response] + 1)
    own = responses.block_of(response).read(ids, tokens)
    return int(last_true(~np.isin(own, fillers))[0]) + 1


CHECK = Check(
    "trained-past-eos",
    Severity.ERROR,
    fires="A response's loss ends with three or more EOS or padding ids in a row.",
    why="The padding is trained on as if it were sampled, and dilutes every mean over tokens.",
    fix=_HINT,
    silent="One EOS for each turn, and text that goes on after an EOS under `ignore_eos`.",
    follows=("mask-mismatch",),
    topic="stop tokens",
    safe_titles=True,
    run=run,
)
