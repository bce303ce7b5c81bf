"""Responses that a much older version of the policy sampled."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.evidence import Evidence
from batchviz.checks.tokens.marks import Marks, responses_of, subject
from batchviz.model import Role
from batchviz.model.tokens.versions import lags_of

# Asynchronous trainers allow a lag of 1 to 8 updates. AReaL's paper found harm beyond that.
_MOST_LAG = 8
_HINT = "Drop responses that are older than the allowed lag, and look for a stuck rollout worker."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields one finding for all responses that lag too far behind the batch's newest."""
    responses = responses_of(context)
    lags = lags_of(responses)
    if lags is None:
        raise NotApplicable("versions of the policy")
    where = np.flatnonzero(lags > _MOST_LAG)
    if not len(where):
        return
    values, counts = np.unique(lags[~np.isnan(lags)], return_counts=True)
    yield Marks.between(where, np.array(0), responses.lengths[where]).finding(
        f"{subject(where, 'comes', 'come')} from a policy over {_MOST_LAG} versions old",
        f"Response {where[0]:,} is {lags[where[0]]:,.0f} versions behind the newest in the batch.",
        _HINT,
        context.batch.columns_with(Role.VERSION)[0],
        expected=f"at most {_MOST_LAG}",
        actual=lags[where[0]],
        evidence=Evidence.of(
            "Responses by their lag",
            "versions behind",
            values,
            {"responses": counts},
            "bars",
            faults=values[values > _MOST_LAG],
        ),
    )


CHECK = Check(
    "stale-policy",
    Severity.WARNING,
    fires="A response's oldest token is more than 8 versions behind the newest in the batch.",
    why="Its ratios are far from 1, so it is clipped away or adds a large, noisy gradient.",
    fix=_HINT,
    silent="The -1 of prompts and tools, and a small lag. A batch that is stale throughout is not "
    "seen.",
    topic="policy versions",
    safe_titles=True,
    run=run,
)
