"""Lending the env's own steps to a script that keeps only rewards and what has a gradient.

A plain REINFORCE or A2C stores no observation or action by which its rows could be placed. But its
lists have one entry for each of the latest steps.
"""

from collections.abc import Sequence

import numpy as np

from batchviz.model import Role
from batchviz.model.roles import FLAGS
from batchviz.supervisor.matching.matches import ESTIMATES
from batchviz.supervisor.matching.placing import MIN_ROWS
from batchviz.supervisor.matching.stored import Stored
from batchviz.supervisor.matching.truth import EnvSteps

LENT = ""
"""The `variable` of a column that is the env's."""


def with_env_steps(columns: Sequence[Stored], truth: EnvSteps, fresh_from: int) -> list[Stored]:
    """Return the columns of the latest rollout and the env's own beside them, or else none."""
    fresh = int((truth.tick >= fresh_from).sum())
    for first in (column for column in columns if column.hint in (Role.REWARD, Role.LOG_PROB)):
        count = first.values.size
        own = [each for each in columns if each.values.size == count]
        hints = {each.hint for each in own}
        if not MIN_ROWS <= count <= fresh or hints.isdisjoint({*ESTIMATES} - {first.hint}):
            continue
        steps = np.arange(len(truth))[-count:]
        if count != fresh and truth.episode_start[steps[0]] != steps[0]:
            continue
        lent = {"env_obs": truth.obs, "env_actions": truth.action}
        if Role.REWARD not in hints:
            lent["env_rewards"] = truth.reward[:, 0]
        if hints.isdisjoint((*FLAGS, Role.MASK)):
            lent["env_dones"] = truth.is_last
        return own + [
            Stored(name, LENT, first.owner, (), values[steps]) for name, values in lent.items()
        ]
    return []
