"""The engine and the trainer disagree about the tokens' probabilities throughout."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.evidence import MOST_POINTS, Evidence
from batchviz.checks.tokens.marks import Marks, compared_log_probs, responses_of
from batchviz.model.tokens.block import count_true
from batchviz.model.tokens.log_probs import Pair, differences, sampled_pairs, typical
from batchviz.model.tokens.responses import Responses
from batchviz.model.tokens.versions import lags_of
from batchviz.model.words import code

# Reports of healthy runs give 0.011 to 0.036. A temperature of 1 for 0.7 gives 0.17.
LARGEST_GAP = 0.05
# Under top-p the trainer is above the engine by rounding alone: a small share of the whole gap.
_ONE_SIDED = 0.1
# A top-p of 0.8 raises a log-prob by at most -log(0.8). More is some other fault.
_TOP_P_GAP = 0.22
_HINT = (
    "Check that the trainer divides by the sampling temperature, that the engine has the latest "
    "weights, and that both use one precision."
)


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding if the typical response of the newest version has too wide a gap."""
    responses = responses_of(context)
    (pair, gaps), lags = compared_log_probs(responses), lags_of(responses)
    has_lag = lags is not None and bool(np.nanmax(lags))
    gap = typical(gaps[lags == 0] if has_lag else gaps)
    if gap is None or gap <= LARGEST_GAP:
        return
    detail = f"They differ by {gap:.3f} a token, where rounding gives 0.01 to 0.04."
    severity = Severity.NOTE
    if _is_one_sided(responses, pair):
        detail += " The engine's are the higher throughout, as after top-p or top-k sampling."
    elif has_lag:
        detail += " The batch mixes versions of the policy, so the trainer's may be newer than all."
    else:
        severity = Severity.WARNING
    where = np.flatnonzero(gaps > LARGEST_GAP)
    engine, trainer = sampled_pairs(responses, pair, MOST_POINTS)
    yield Marks.between(where, np.array(0), responses.lengths[where]).finding(
        f"{code(pair.trainer.path)} and {code(pair.engine.path)} disagree in {len(where):,} of "
        f"{responses.count:,} responses",
        detail,
        _HINT if severity.is_fault else "",
        pair.trainer,
        expected=f"at most {LARGEST_GAP}",
        actual=gap,
        severity=severity,
        evidence=Evidence.of(
            "The trainer's log-prob against the engine's",
            "engine's log-prob",
            np.sort(engine),
            {code(pair.trainer.path): trainer[np.argsort(engine)], "equal": np.sort(engine)},
            "points",
        ),
    )


def _is_one_sided(responses: Responses, pair: Pair) -> bool:
    """Whether the engine's log-prob is at least the trainer's, but for rounding."""
    above = whole = tokens = 0.0
    for block in responses.blocks:
        gaps, known = differences(block, pair)
        above, whole = above + gaps.clip(0).sum(), whole + abs(gaps).sum()
        tokens += count_true(known).sum()
    return above <= _ONE_SIDED * whole and whole <= _TOP_P_GAP * tokens


CHECK = Check(
    "log-prob-gap",
    Severity.WARNING,
    fires="In the median response, the engine's and the trainer's log-probs differ by over 0.05 a "
    "token.",
    why="The samples are not from the policy that is trained, so the gradient is biased, and such "
    "runs often collapse late.",
    fix=_HINT,
    silent="Masked tokens. Top-p sampling and a known lag in versions make it a note. If one "
    "column is a copy of the other, the verdict says that nothing was compared.",
    follows=("misaligned-column", "log-prob-mismatch", "ids-disagree", "position-ids"),
    topic="log-probabilities",
    safe_titles=True,
    run=run,
)
