"""Log-probs that are a token off, and group ids or rewards in another order than the responses."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import CheckContext, Finding, NotApplicable
from batchviz.checks.evidence import Evidence
from batchviz.checks.tokens.marks import Marks, on_responses, responses_of
from batchviz.model import Column, Role
from batchviz.model.tokens.groups import Groups, filler_of, groups_by_id, groups_by_prompt
from batchviz.model.tokens.log_probs import SHIFTS, Pair, gaps_of, mean_gaps, pair_of, typical
from batchviz.model.tokens.responses import Responses
from batchviz.model.words import code, counted, located

FIRES = (
    "Among responses: two columns of log-probs agree only once shifted by a token or two; most "
    "groups hold several prompts; or the token rewards are the stored scores in another order."
)
# Engines and trainers differ by a few hundredths, and neighbouring tokens by about 1.
_LEAST_GAP = 0.1
# A shift between columns that only differ in noise gains nothing; the right one gains 50 times.
_LEAST_GAIN = 4
# A shift leaves a shorter response too little to compare.
_FEWEST_TOKENS = 3
# Only its name tells a copy of the whole reward from a part, which may be a permutation by chance.
_WHOLE_REWARDS = ("score", "scores", "reward", "rewards")
_ROUNDING = 1e-4


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding for each of the three slips that the batch shows."""
    responses = responses_of(context)
    pair, by_id = _log_probs(responses), groups_by_id(responses)
    by_prompt = groups_by_prompt(responses) if by_id else None
    totals = [c for c in context.batch.columns_with(Role.REWARD_PART) if c.path in _WHOLE_REWARDS]
    scores = responses.per_token(Role.SCORE, Role.REWARD)
    if not (pair or by_prompt or (scores and totals)):
        raise NotApplicable("two columns that tell the same")
    if pair:
        yield from _shifted(responses, pair)
    if by_id and by_prompt and (found := list(_ids_out_of_step(responses, by_id, by_prompt))):
        yield from found  # The scores are stored beside the ids, and so share their fault.
    elif scores and totals and totals[0].path in responses.reward_parts:
        yield from _rewards_out_of_step(responses, scores, totals[0])


def _log_probs(responses: Responses) -> Pair | None:
    """The trainer's log-probs with the engine's, or else with the reference model's."""
    trainer = responses.per_token(Role.LOG_PROB)
    reference = responses.per_token(Role.REFERENCE_LOG_PROB)
    return pair_of(responses) or (Pair(trainer, reference) if trainer and reference else None)


def _shifted(responses: Responses, pair: Pair) -> Iterator[Finding]:
    is_long = responses.trained_counts >= _FEWEST_TOKENS
    gaps = gaps_of(responses)
    unshifted = typical((mean_gaps(responses, pair) if gaps is None else gaps)[is_long])
    if unshifted is None or unshifted <= _LEAST_GAP:
        return
    found = (typical(mean_gaps(responses, pair, shift)[is_long]) for shift in SHIFTS)
    by_shift = [np.inf if gap is None else gap for gap in found]
    best = min(by_shift)
    if best * _LEAST_GAIN > unshifted:
        return
    shift, (blamed, other) = SHIFTS[by_shift.index(best)], pair
    if _reference_sides_with_trainer(responses, pair, unshifted):
        shift, blamed, other = -shift, other, blamed
    where = np.flatnonzero(is_long)
    yield Marks.between(where, np.array(0), responses.lengths[where]).finding(
        f"{code(blamed.path)} is {counted(abs(shift), 'token')} "
        f"{'early' if shift > 0 else 'late'} against {code(other.path)}",
        f"They differ by {unshifted:.3f} a token as they lie, and by {best:.3f} once shifted. Each "
        "token's ratio is taken with its neighbour's log-prob.",
        "The logits at position t predict token t + 1: take `logits[:, -R - 1 : -1]` for the "
        "last R tokens, and shift only once.",
        blamed,
        evidence=Evidence.of(
            f"The gap to {code(pair.engine.path)} at each shift",
            "shift in tokens",
            SHIFTS,
            {"gap": by_shift},
            "bars",
            faults=[0],
        ),
    )


def _reference_sides_with_trainer(responses: Responses, pair: Pair, gap: float) -> bool:
    """Whether a third column agrees with the trainer's, so that the engine's is the odd one."""
    reference = responses.per_token(Role.REFERENCE_LOG_PROB)
    if reference is None or reference is pair.engine:
        return False
    to_trainer = typical(mean_gaps(responses, Pair(pair.trainer, reference)))
    to_engine = typical(mean_gaps(responses, Pair(reference, pair.engine)))
    return (to_trainer or 0) < min(to_engine or 0, gap) / 2


def _ids_out_of_step(responses: Responses, by_id: Groups, by_prompt: Groups) -> Iterator[Finding]:
    """Rows of one session have prompts that grow, but then there are more prompts than groups."""
    is_real = ~filler_of(responses)
    by_id, by_prompt = (Groups.by(g.of[is_real], g.source) for g in (by_id, by_prompt))
    is_mixed = ~by_id.are_alike(by_prompt.of)
    if 2 * is_mixed.sum() <= by_id.count or by_prompt.count > by_id.count or not by_id.source:
        return
    yield on_responses(
        f"{code(by_id.source.path)} is in another order than the responses",
        f"{is_mixed.sum():,} of its {by_id.count:,} groups hold several prompts, though the batch "
        f"has only {by_prompt.count:,}. Responses are compared with those to other prompts.",
        "Reorder the columns that are no tensors together with the tensors.",
        by_id.source,
        np.flatnonzero(is_real)[is_mixed[by_id.of]],
    )


def _rewards_out_of_step(responses: Responses, scores: Column, totals: Column) -> Iterator[Finding]:
    """Shaping and penalties change the values. A wrong order changes only where they are."""
    own = responses.total(Role.SCORE) if scores.role is Role.SCORE else responses.rewards
    given = responses.reward_parts[totals.path]
    assert own is not None
    where = np.flatnonzero(~np.isclose(own, given, _ROUNDING, _ROUNDING))
    if len(where) and np.allclose(np.sort(own), np.sort(given), _ROUNDING, _ROUNDING):
        yield on_responses(
            f"{code(scores.path)} has the rewards of {code(totals.path)} in another order, in "
            + located("response", where),
            f"Response {where[0]:,} is trained on {own[where[0]]:.4g}, but scored "
            f"{given[where[0]]:.4g}.",
            "Attach the rewards before the batch is balanced or shuffled, or reorder them with it.",
            scores,
            where,
            expected=given[where[0]],
            actual=own[where[0]],
        )
