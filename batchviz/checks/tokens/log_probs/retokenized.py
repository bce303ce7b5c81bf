"""One response whose tokens are not those that the engine sampled."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.evidence import Evidence
from batchviz.checks.tokens.log_probs.log_prob_gap import LARGEST_GAP
from batchviz.checks.tokens.marks import Marks, compared_log_probs, responses_of, subject
from batchviz.model.tokens.block import Block
from batchviz.model.tokens.log_probs import Pair, differences, far_counts, typical
from batchviz.model.tokens.responses import Responses
from batchviz.model.tokens.versions import lags_of
from batchviz.model.words import code, counted

# Above this the whole batch disagrees, with more than top-p sampling to explain it as a rule.
_WIDEST_USUAL_GAP = 2 * LARGEST_GAP
# A response stands out if its gap is above this, and so many times that of the typical one.
_LEAST_GAP = 0.25
_TIMES_TYPICAL = 10
# Fewer tokens that are far apart are spikes, which rare tokens and MoE routing give.
_FEWEST_FAR = 3
# A token has left the agreement if its gap is above this.
_APART = 0.5
# So many tokens after the break are compared. Later ones may have shifted again.
_WINDOW = 32
# The model reads the changed word in another spelling, so the right shift leaves some gap too.
_LEAST_GAIN = 3
_HINT = "Pass the engine's token ids to the trainer, not its text."


class _Break(NamedTuple):
    """Where a response's two columns part, and the shift that mends them; 0 if none does."""

    response: int
    token: int
    shift: int


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields one finding for the responses that disagree in a batch that otherwise agrees."""
    responses = responses_of(context)
    (pair, gaps), lags = compared_log_probs(responses), lags_of(responses)
    usual = typical(gaps)
    if usual is None or usual > _WIDEST_USUAL_GAP:
        return
    stands_out = gaps > max(_LEAST_GAP, _TIMES_TYPICAL * usual)
    if lags is not None:
        stands_out &= ~(lags > 0)
    breaks = []
    for response in np.flatnonzero(far_counts(responses) >= _FEWEST_FAR).tolist():
        found = _break_in(responses.block_of(response), pair)
        if found.shift or stands_out[response]:
            breaks.append(found)
    if breaks:
        yield _finding(responses, pair, sorted(breaks, key=lambda each: not each.shift), usual)


def _break_in(block: Block, pair: Pair) -> _Break:
    """The start of the stretch of one response that disagrees most."""
    gaps = abs(differences(block, pair)[0][0])
    is_apart = gaps > _APART
    ahead = np.convolve(is_apart, np.ones(_WINDOW, int))[_WINDOW - 1 :]
    is_dense = is_apart & (2 * ahead >= ahead.max())
    token = int(is_dense.argmax())
    window = slice(token + 1, token + _WINDOW)
    if is_apart[window].sum() >= _FEWEST_FAR:
        for shift in (1, -1, 2, -2):
            shifted, known = (table[0, window] for table in differences(block, pair, shift))
            if _is_mended(gaps[window][known], abs(shifted[known])):
                return _Break(block.responses.start, token, shift)
    return _Break(block.responses.start, token, 0)


def _is_mended(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether a shift closes the wide gaps, without opening as much at the other tokens.

    Most log-probs are near 0, so any shift closes the gap at a spike, by moving the spike.
    """
    is_apart = before > _APART
    if is_apart.sum() < _FEWEST_FAR:
        return False
    # The words just after the changed one fit under no shift, so the median judges.
    left = np.median(after[is_apart])
    is_closed = left < _APART and left * _LEAST_GAIN < np.median(before[is_apart])
    return bool(is_closed and 2 * after.sum() < before.sum())


def _finding(responses: Responses, pair: Pair, breaks: list[_Break], usual: float) -> Finding:
    where, tokens, _ = np.array(breaks).T
    response, token, shift = breaks[0]
    if shift:
        after = f", and agree again once shifted by {counted(abs(shift), 'token')}: its text was "
        after += "tokenized a second time."
    else:
        after = f", while other responses differ by {usual:.3f} a token."
    shown = range(max(token - _WINDOW // 4, 0), min(token + _WINDOW, responses.lengths[response]))
    block = responses.block_of(response)
    curves = {code(column.path): block.read(column, shown)[0] for column in pair}
    return Marks.between(where, tokens, responses.lengths[where]).finding(
        f"{subject(where, 'is', 'are')} trained on other tokens than the engine sampled",
        f"In response {response:,}, engine and trainer part at token {token:,}{after}",
        _HINT,
        pair.engine,
        severity=Severity.ERROR if shift else Severity.WARNING,
        evidence=Evidence.of(
            f"Log-probs in response {response:,}", "token", shown, curves, faults=[token]
        ),
    )


CHECK = Check(
    "retokenized",
    Severity.ERROR,
    fires="The engine and the trainer agree on the batch, but in one response they part at some "
    "token, and fit again once shifted by one or two. If no shift fits, a gap above 0.25 and ten "
    "times the typical one is a warning.",
    why="Decoding and encoding again can split a word differently. The trainer then learns from "
    "tokens that were never sampled, with ratios that belong to their neighbours.",
    fix=_HINT,
    silent="Single spikes, and responses from an older version of the policy.",
    follows=("ids-disagree", "misaligned-column", "log-prob-mismatch", "position-ids"),
    topic="log-probabilities",
    safe_titles=True,
    run=run,
)
