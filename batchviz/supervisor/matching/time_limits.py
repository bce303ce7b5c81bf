"""What a trainer makes of the steps at which a time limit ended an episode."""

from typing import Any

import numpy as np

from batchviz.checks.job.relations import Relation
from batchviz.model import Role
from batchviz.model.roles import FLAGS
from batchviz.supervisor.matching.batches import MatchedBatch
from batchviz.supervisor.matching.matches import Candidate
from batchviz.supervisor.matching.source_lines import place_of_writing
from batchviz.supervisor.matching.truth import NONE, EnvSteps

# A number that correlates this well with the step number is a clock, normalised or not.
_AS_A_CLOCK = 0.99


def are_unmarked(batch: MatchedBatch) -> bool:
    """Return whether episodes end where no stored flag says so. Checks then need the env's flag."""
    reward = batch.match(Role.REWARD)
    if reward and reward.relation is Relation.BOOTSTRAPPED:
        return False
    return bool(_limits(batch).any()) and not any(_marks(batch).values())


def facts(batch: MatchedBatch, folder: str) -> dict[str, Any]:
    """Return what is sure of the time limits: that they `are_handled`, or else the `steps` at
    which they stop bootstrapping, with the flag's `column` and `place`. It may be neither.
    """
    limits, marks, placement = _limits(batch), _marks(batch), batch.placement
    if not limits.any():
        return {}
    merged = [flag for flag, is_marked in marks.items() if is_marked]
    obs, reward = batch.match(Role.OBSERVATION), batch.match(Role.REWARD)
    is_told_apart = len(marks) != 1 or not merged or batch.match(Role.TRUNCATED)
    is_in_reward = reward and reward.relation is Relation.BOOTSTRAPPED
    is_task = obs and shows_time(obs.candidate.rows, placement.truth, placement.steps)
    if is_told_apart or is_in_reward or is_task:
        return {"are_handled": True}
    if not (batch.is_replay or _are_targets_bare(batch, limits)):
        return {}
    return {
        "steps": np.flatnonzero(limits).tolist(),
        "is_replay": batch.is_replay,
        "column": batch.names[merged[0]],
        "place": place_of_writing(merged[0].column, folder),
    }


def _are_targets_bare(batch: MatchedBatch, limits: np.ndarray) -> bool:
    """Return whether a rollout's value targets at these steps are just the env's rewards."""
    reward = batch.match(Role.REWARD)
    estimates = {each.column.hint: each.rows[limits, 0] for each in reversed(batch.others)}
    is_plain = reward is not None and reward.relation in (Relation.EQUAL, Relation.RESCALED)
    if reward is None or not is_plain or Role.VALUE not in estimates:
        return False
    targets = estimates.get(Role.VALUE_TARGET)
    if targets is None:
        targets = estimates[Role.VALUE] + estimates.get(Role.ADVANTAGE, np.nan)
    return bool(np.allclose(targets, reward.candidate.rows[limits, 0], rtol=1e-4, atol=1e-5))


def shows_time(observations: np.ndarray, truth: EnvSteps, steps: np.ndarray) -> bool:
    """Return whether one of the numbers of these steps' observations counts an episode's steps."""
    numbers = np.argsort(truth.by_env)
    times = (numbers - numbers[truth.episode_start])[steps]
    # The log may begin in the middle of an episode.
    is_known = truth.before[truth.episode_start[steps]] != NONE
    is_known |= not is_known.any()
    with np.errstate(all="ignore"):
        likeness = [np.corrcoef(times[is_known], each)[0, 1] for each in observations[is_known].T]
    return bool((np.abs(likeness) > _AS_A_CLOCK).any())


def _limits(batch: MatchedBatch) -> np.ndarray:
    """Return (steps,) where the env or the trainer cut an episode short."""
    truth, steps = batch.placement.truth, batch.placement.steps
    limits = (truth.is_limit & ~truth.terminated)[steps]
    if batch.match(Role.EPISODE_START):  # The flag of an env's last step is in the next batch.
        return limits & np.isin(truth.after[steps], steps)
    return limits


def _marks(batch: MatchedBatch) -> dict[Candidate, bool]:
    """Return, for each stored flag, whether it is on at the time limits."""
    limits, steps = _limits(batch), batch.placement.steps
    follows_limit = np.isin(batch.placement.truth.before[steps], steps[limits])
    marks = {}
    for match in batch.matches:
        if match.role in FLAGS:
            on = match.candidate.is_on[
                follows_limit if match.role is Role.EPISODE_START else limits
            ]
            marks[match.candidate] = bool(on.size and on.mean() > 0.5)
    return marks
