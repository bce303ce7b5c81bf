"""Responses that the length limit cuts off."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.tokens.marks import Marks, responses_of
from batchviz.model import Role
from batchviz.model.tokens.groups import filler_of
from batchviz.model.tokens.responses import Responses
from batchviz.model.tokens.stops import flagged_as_truncated, stops_of, truncated
from batchviz.model.words import counted

# Healthy runs with a tight limit cut off up to four in five. From here on hardly any can finish.
_NEARLY_ALL = 0.9
# Where four in five are cut off, a smaller batch often has nine in ten by chance.
_FEWEST = 20
_HINT = "Raise the length limit, or check that the engine stops at the id that the model ends with."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a note on the share with no stop token, which is a warning if that is nearly all."""
    responses = responses_of(context)
    is_cut = truncated(responses, stops_of(responses, context.settings.eos_id))
    column = responses.ids or responses.per_response(Role.STATUS, Role.TRUNCATED)
    if is_cut is None or column is None:
        raise NotApplicable("a known EOS id (--eos-id)")
    is_real = ~filler_of(responses)
    where, count = np.flatnonzero(is_cut & is_real), int(is_real.sum())
    if not len(where):
        return
    is_alarming = count >= _FEWEST and len(where) >= _NEARLY_ALL * count
    is_alarming = is_alarming and _have_hit_a_limit(responses, where)
    ends = responses.lengths[where]
    yield Marks.between(where, (ends - 1).clip(0), ends).finding(
        f"{len(where):,} of {counted(count, 'response')} ({len(where) / count:.0%}) "
        f"{'ends' if len(where) == 1 else 'end'} with no stop token",
        f"{'It stops' if len(where) == 1 else 'They stop'} after {_span_of(ends)}."
        + (" A response that is cut off seldom reaches its answer." if is_alarming else ""),
        _HINT if is_alarming else "",
        column,
        severity=Severity.WARNING if is_alarming else Severity.NOTE,
    )


def _span_of(lengths: np.ndarray) -> str:
    """Such as "20 tokens" or "12 to 20 tokens"."""
    least, most = int(lengths.min()), int(lengths.max())
    return (f"{least:,} to " if least < most else "") + counted(most, "token")


def _have_hit_a_limit(responses: Responses, where: np.ndarray) -> bool:
    """Whether they were cut off, and not ended by a stop string: most share the greatest length."""
    if flagged_as_truncated(responses) is not None:
        return True
    lengths = responses.lengths[where]
    whole = lengths + responses.prompt_lengths[where]
    return any(2 * np.count_nonzero(each == each.max()) > len(each) for each in (lengths, whole))


CHECK = Check(
    "truncated-responses",
    Severity.WARNING,
    fires="Of 20 or more responses, 90% reach the length limit with no stop token.",
    why="They are scored without their answer, so the reward says little but how long they are.",
    fix=_HINT,
    silent="A smaller share is a note, and so are responses that end at stop strings.",
    follows=("trained-past-eos", "eos-masked"),
    topic="stop tokens",
    safe_titles=True,
    run=run,
)
