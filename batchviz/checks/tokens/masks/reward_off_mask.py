"""A reward on a token that the estimator skips."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, Severity
from batchviz.checks.tokens.marks import Marks, per_token, responses_of
from batchviz.model import Column, Role
from batchviz.model.tokens.block import Block
from batchviz.model.tokens.responses import Responses
from batchviz.model.words import code

_HINT = (
    "Put the reward on the last token in the loss. With gaps in the mask, that is not "
    "`mask.sum() - 1`."
)


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding on rewards in the padding and, with a critic, one on tool replies."""
    responses = responses_of(context)
    reward = per_token(responses, "a reward for each token", Role.REWARD)
    critic = responses.per_token(Role.VALUE)
    is_trained = responses.trained_counts > 0
    outside = Marks.of(responses, lambda b: (b.read(reward) != 0) > b.trained).only(is_trained)
    if not outside:
        return
    is_summed = critic is None and responses.advantages is not None

    def on_padding(block: Block) -> np.ndarray:
        return (block.read(reward) != 0) > (block.attended | block.trained)

    marks = Marks.of(responses, on_padding).only(is_trained)
    if marks and not _has_value_after_the_end(responses, critic):
        yield marks.finding(
            f"{code(reward.path)} has a reward on padding {marks.place}",
            "This estimator sums all of a response's tokens, so nothing is lost."
            if is_summed
            else f"{_amount(responses, reward, marks)} An estimator that runs over the tokens in "
            "the loss never sees it.",
            "" if is_summed else _HINT,
            reward,
            severity=Severity.NOTE if is_summed else Severity.ERROR,
        )
    if critic is None:
        return
    marks = Marks.of(responses, lambda b: (b.read(reward) != 0) & (b.attended > b.trained))
    if marks := marks.only(is_trained):
        yield marks.finding(
            f"{code(reward.path)} has a reward on a token outside the loss {marks.place}",
            f"{_amount(responses, reward, marks)} GAE skips masked tokens, such as a tool's reply, "
            "and their rewards with them.",
            _HINT,
            reward,
        )


def _amount(responses: Responses, reward: Column, marks: Marks) -> str:
    response, token = marks.first
    return f"It is {responses.block_of(response).read(reward)[0, token]:.4g} there."


def _has_value_after_the_end(responses: Responses, critic: Column | None) -> bool:
    """Whether the first pad is a step with a value of its own, as in TRL's `PPOTrainer`."""
    has_room = responses.lengths + 1 < responses.widths
    if critic is None or not has_room.any():
        return False
    first, second = (responses.take(critic, responses.lengths + k)[has_room] for k in (0, 1))
    return bool(first.all() and not second.any())


CHECK = Check(
    "reward-off-mask",
    Severity.ERROR,
    fires="A reward lies on padding or, in a batch with a critic, on any token outside the loss.",
    why="GAE runs over the tokens in the loss, so that response is trained as if it had no reward.",
    fix=_HINT,
    silent="Group estimators, which sum all tokens (on padding, a note); wholly masked responses; "
    "and TRL's PPO, which rewards the first pad.",
    follows=("eos-masked", "misaligned-column"),
    topic="rewards",
    safe_titles=True,
    run=run,
)
