"""Each response has a group id of its own, although the prompts repeat."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.tokens.marks import on_responses, responses_of
from batchviz.model import Role
from batchviz.model.tokens.estimators import scored_of
from batchviz.model.tokens.groups import Groups, groups_by_id, groups_by_prompt
from batchviz.model.tokens.responses import Responses
from batchviz.model.words import code

_HINT = "Draw the ids before the prompts are repeated."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding if no two responses share an id, and the advantages show that it matters."""
    responses = responses_of(context)
    by_id = groups_by_id(responses)
    if by_id is None or by_id.source is None or context.batch.columns_with(Role.VALUE):
        raise NotApplicable("group ids and no critic")
    by_prompt = groups_by_prompt(responses) if by_id.count == responses.count else None
    if by_prompt is None or 2 * by_prompt.count > responses.count:
        return
    has_advantages = bool(context.batch.columns_with(Role.ADVANTAGE))
    if has_advantages and not _are_from_groups_of_one(responses):
        return
    if not has_advantages and not responses.has_tokens:  # A log may number its lines so.
        return
    harm = "No response is compared with another, so the advantages have no baseline."
    yield on_responses(
        f"{code(by_id.source.path)} puts each response in a group of its own",
        f"The {responses.count:,} responses answer only {by_prompt.count:,} prompts. {harm}",
        _HINT,
        by_id.source,
        np.arange(responses.count),
        expected=by_prompt.count,
        actual=by_id.count,
        severity=Severity.ERROR if has_advantages else Severity.WARNING,
    )


def _are_from_groups_of_one(responses: Responses) -> bool:
    """Whether the advantages are the rewards themselves, as verl gives them, or all zero."""
    scored = scored_of(responses)
    if scored is None or not scored.rewards or scored.estimator(scored.groups):
        return False
    alone = Groups(np.arange(len(scored.responses)))
    return scored.estimator(alone) is not None or not np.nan_to_num(scored.advantages).any()


CHECK = Check(
    "singleton-groups",
    Severity.ERROR,
    fires="Every response has its own group id, there are at most half as many prompts, and the "
    "advantages are those of groups of one. Before there are advantages, it is a warning.",
    why="GRPO has nothing to compare a response with: the advantage is the bare reward, or zero.",
    fix=_HINT,
    silent="PPO, which needs no groups, and advantages that were computed by prompt all the same.",
    topic="reward groups",
    safe_titles=True,
    run=run,
)
