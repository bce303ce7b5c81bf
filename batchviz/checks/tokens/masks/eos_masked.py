"""The token that ends a response is left out of the loss."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.tokens.marks import Marks, ids_of, per_token, responses_of
from batchviz.model import Role
from batchviz.model.tokens.block import NONE
from batchviz.model.tokens.stops import endings_of, stops_of
from batchviz.model.words import code

# One or two responses may have had their EOS added by the template, after a stop string.
_FEWEST = 3
_HINT = "Build the mask from the lengths, not from `ids != pad_id`, and keep the first EOS in it."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding if responses end in an EOS, and none is trained on it."""
    responses = responses_of(context)
    ids = ids_of(responses)
    mask = per_token(responses, "a loss mask", Role.MASK)
    stops = stops_of(responses, context.settings.eos_id)
    if not stops.eos:
        raise NotApplicable("a known EOS id (--eos-id)")
    last, endings = responses.last_trained, endings_of(responses)
    if np.isin(endings.trained[0], stops.eos).any():
        return
    following = np.where(last == NONE, NONE, last + 1)
    is_masked = np.isin(endings.following, stops.eos)
    is_attended = following < responses.lengths
    engine = responses.per_token(Role.ROLLOUT_LOG_PROB)
    if engine:  # It has a log-prob for an EOS that it sampled, and none for the template's.
        is_masked &= responses.take(engine, following, fill=0) != 0
    elif not is_attended[is_masked].all():
        # Where the EOS also pads, it follows responses that the limit cut off in mid-sentence.
        is_masked &= responses.lengths < responses.lengths.max()
    where = np.flatnonzero(is_masked)
    if len(where) < _FEWEST:
        return
    # The marks go on the first such EOS, which may end an earlier turn.
    marks = Marks.of(
        responses,
        lambda b: np.isin(b.read(ids), stops.eos) & (np.roll(b.trained, 1, axis=1) > b.trained),
    ).only(is_masked)
    marks = Marks.between(where, marks.tokens[:, 0], marks.tokens[:, 0] + 1)
    is_sure = engine is not None or is_attended[where].all()
    yield marks.finding(
        f"{code(mask.path)} leaves the EOS out of the loss {marks.place}",
        "No response is trained on its EOS, so the model is never taught to stop."
        + (" The EOS is also the padding id." if stops.pad in stops.eos else ""),
        _HINT,
        mask,
        expected=1,
        actual=0,
        severity=Severity.ERROR if is_sure else Severity.WARNING,
    )


CHECK = Check(
    "eos-masked",
    Severity.ERROR,
    fires="At least three responses end in an EOS that is left out of the loss, and none is "
    "trained on its own.",
    why="Stopping is never rewarded or punished, so responses drift towards the length limit.",
    fix=_HINT,
    silent="An EOS that also pads, under a right mask; wholly masked responses; and an EOS that "
    "the template added, for which the engine has no log-prob.",
    topic="stop tokens",
    safe_titles=True,
    run=run,
)
