"""What a trainer makes of the steps at which a time limit ended an episode."""

from typing import Any

import numpy as np

from batchviz.checks.job.relations import Relation
from batchviz.model import Role
from batchviz.model.roles import FLAGS
from batchviz.supervisor.matching.batches import FoundBatch
from batchviz.supervisor.matching.flags import is_on


def are_unmarked(batch: FoundBatch) -> bool:
    """Return whether episodes end where no stored flag says so. Checks then need the env's flag."""
    reward = batch.match(Role.REWARD)
    if reward and reward.relation is Relation.BOOTSTRAPPED:
        return False
    return bool(_limits(batch).any()) and not any(_marks(batch).values())


def facts(batch: FoundBatch) -> dict[str, Any]:
    """Return the `steps` at which a time limit is stored as a termination, and in which `column`.

    There are none if a second flag tells the two apart, or if a value was added to the reward, or
    may have been, or is kept in a column of its own.
    """
    limits, marks = _limits(batch), _marks(batch)
    merged = [name for name, is_marked in marks.items() if is_marked]
    reward = batch.match(Role.REWARD)
    is_plain = reward is not None and reward.relation in (Relation.EQUAL, Relation.RESCALED)
    is_inside = ~batch.placement.truth.is_last[batch.placement.steps]
    has_final_values = any(
        each.rows[limits].any() and not each.rows[is_inside].any() for each in batch.others
    )
    is_bootstrapped = has_final_values or not (is_plain or batch.is_replay)
    if len(marks) != 1 or not merged or batch.match(Role.TRUNCATED) or is_bootstrapped:
        return {"steps": []}
    return {"steps": np.flatnonzero(limits).tolist(), "column": merged[0]}


def _limits(batch: FoundBatch) -> np.ndarray:
    """Return (steps,) where the env or the trainer cut an episode short."""
    truth, steps = batch.placement.truth, batch.placement.steps
    limits = ((truth.truncated | truth.is_cut) & ~truth.terminated)[steps]
    if batch.match(Role.EPISODE_START):  # The flag of an env's last step is in the next batch.
        return limits & np.isin(truth.after[steps], steps)
    return limits


def _marks(batch: FoundBatch) -> dict[str, bool]:
    """Return, by the name of each stored flag, whether it is on at the time limits."""
    limits, steps = _limits(batch), batch.placement.steps
    follows_limit = np.isin(batch.placement.truth.before[steps], steps[limits])
    marks = {}
    for match in batch.matches:
        if match.role in FLAGS:
            on = is_on(match.candidate)[
                follows_limit if match.role is Role.EPISODE_START else limits
            ]
            marks[batch.names[match.candidate]] = bool(on.size and on.mean() > 0.5)
    return marks
