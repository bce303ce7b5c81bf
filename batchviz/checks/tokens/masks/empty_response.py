"""A response with no tokens, and one whose tokens are all left out of the loss."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.tokens.marks import on_responses, responses_of, subject
from batchviz.model import Role
from batchviz.model.describe import sentences
from batchviz.model.tokens.groups import filler_of
from batchviz.model.tokens.responses import Responses
from batchviz.model.words import code

FIRES = "A response that has tokens but none in the loss is a note, and so is a filler row."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields an error for responses with no tokens, and notes for masked ones and for filler."""
    responses = responses_of(context)
    if not responses.has_tokens or context.batch.sequences is None:
        raise NotApplicable("tokens")
    source, is_filler = context.batch.sequences.source, filler_of(responses)
    is_untrained = (responses.trained_counts == 0) & ~is_filler
    if len(where := np.flatnonzero(is_untrained & (responses.lengths == 0))):
        yield on_responses(
            f"{subject(where, 'has', 'have')} no tokens in the loss",
            sentences(
                f"{code(source.path)} gives {'it' if len(where) == 1 else 'each'} a length of 0, "
                "and a mean over no tokens is NaN.",
                _on_reward(responses, int(where[0])),
            ),
            "Drop empty responses before training, with their rewards.",
            source,
            where,
            expected="at least 1",
            actual=0,
        )
    if len(where := np.flatnonzero(is_untrained & (responses.lengths > 0))):
        yield on_responses(
            f"{subject(where, 'has', 'have')} tokens, but none in the loss",
            "That is how overlong and rejected responses are left out.",
            "",
            source,
            where,
            severity=Severity.NOTE,
        )
    if len(where := np.flatnonzero(is_filler)):
        are_trained = responses.trained_counts[where].any()
        yield on_responses(
            f"{subject(where, 'is', 'are')} filler, added to make the batch's size divisible",
            "These are copies of the first responses, and count twice if they reach the loss."
            if are_trained
            else "No token of filler is in the loss.",
            "",
            source,
            where,
            severity=Severity.NOTE,
        )


def _on_reward(responses: Responses, response: int) -> str:
    """A sentence on the reward that an empty response has; empty if it has none."""
    reward = 0 if responses.rewards is None else responses.rewards[response]
    if not reward or np.isnan(reward):
        return ""
    landing = ', which the "last" token puts on padding' if responses.per_token(Role.REWARD) else ""
    return f"Yet response {response:,} has a reward of {reward:.4g}{landing}."
