"""Groups whose responses are all the same text."""

import math
from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.tokens.marks import on_responses, responses_of
from batchviz.model import Role
from batchviz.model.tokens.groups import Groups, filler_of, groups_of, response_hashes
from batchviz.model.tokens.responses import Responses

# Independent samples agree this seldom, or less, before it is called a fault.
_MOST_LOG_CHANCE = math.log(1e-6)
# Where no log-probs are stored: a low guess at the surprise of a token, and of a character.
_NATS_A_TOKEN = 0.1
_NATS_A_CHARACTER = 0.025
# One group may be a prompt that the model knows by heart.
_FEWEST_GROUPS = 2
# A shared seed hits every group. Without log-probs, a few could be answers known by heart.
_LEAST_SHARE_OF_GROUPS = 0.75
_HINT = "Give each sample of a prompt its own seed, and check that the temperature is above 0."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields one finding for all groups whose responses are equal beyond chance."""
    responses = responses_of(context)
    groups = groups_of(responses)
    column = responses.ids or responses.per_response(Role.RESPONSE_TEXT)
    if groups is None or column is None or context.batch.context.get("greedy"):
        raise NotApplicable("several sampled responses to one prompt")
    sizes = groups.sums(~filler_of(responses))
    may_be_equal = groups.are_alike(responses.lengths) & (sizes > 1)
    if responses.ids and may_be_equal.any():  # One token tells most groups apart.
        may_be_equal &= groups.are_alike(responses.take(responses.ids, responses.lengths // 2))
    chosen = np.flatnonzero(may_be_equal[groups.of])
    hashes = np.zeros(responses.count, np.uint64)
    if (own := response_hashes(responses, chosen)) is not None:
        hashes[chosen] = own
    equal = [
        group
        for group in np.flatnonzero(may_be_equal & groups.are_alike(hashes)).tolist()
        if (sizes[group] - 1) * _log_prob(responses, groups, group) < _MOST_LOG_CHANCE
    ]
    is_guessed = responses.per_token(Role.ROLLOUT_LOG_PROB, Role.LOG_PROB) is None
    fewest = _LEAST_SHARE_OF_GROUPS * np.count_nonzero(sizes > 1) if is_guessed else 0
    if len(equal) >= max(_FEWEST_GROUPS, fewest):
        yield on_responses(
            f"In {len(equal):,} of {groups.count:,} groups, all responses are the same",
            "Independent samples would agree so with a chance below one in a million. Equal "
            "responses get equal rewards, and so no gradient.",
            _HINT,
            column,
            np.flatnonzero(np.isin(groups.of, equal)),
            count=len(equal),
        )


def _log_prob(responses: Responses, groups: Groups, group: int) -> float:
    """The log-probability of a group's first response, or a cautious guess at it."""
    response = int(groups.firsts[group])
    if column := responses.per_token(Role.ROLLOUT_LOG_PROB, Role.LOG_PROB):
        block = responses.block_of(response)
        return float(np.nansum(block.read(column)[block.trained]))
    if responses.has_tokens:
        return -_NATS_A_TOKEN * responses.trained_counts[response]
    text = responses.per_response(Role.RESPONSE_TEXT)
    return -_NATS_A_CHARACTER * len(str(text.cell(response))) if text else 0


CHECK = Check(
    "duplicate-responses",
    Severity.WARNING,
    fires="In two or more groups all responses are equal, although their log-probs give that a "
    "chance below one in a million. With no log-probs, three groups in four must be so.",
    why="The samples share a seed or are greedy, so a group holds one response many times.",
    fix=_HINT,
    silent="Short or likely answers, rows copied to fill a divisor, and greedy evaluation.",
    topic="reward groups",
    safe_titles=True,
    run=run,
)
