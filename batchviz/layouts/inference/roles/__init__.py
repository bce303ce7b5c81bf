"""Gives roles to the columns that neither the user, a library nor a usual name has settled."""

from collections.abc import Mapping
from typing import Any

from batchviz.layouts.inference.order import find_order
from batchviz.layouts.inference.roles import by_name, observations, outcomes, variables
from batchviz.layouts.inference.roles.assignment import Assignment
from batchviz.layouts.inference.sample import Sample
from batchviz.model import Role
from batchviz.model.schema import Order

__all__ = ["Assignment", "find_roles"]


def find_roles(
    sample: Sample, chosen: Mapping[Role, str], assumed: Mapping[str, Any]
) -> Assignment:
    """Works through hints, laws and habits. Each step sees the roles that those before it gave.

    Args:
        chosen: The user's roles, which are left alone.
        assumed: The user's other decisions.
    """
    roles = Assignment(sample, chosen)
    if not len(sample):
        return roles
    by_name.give_hinted(roles)
    by_name.give_bandit_names(roles)
    by_name.give_pair(roles)
    by_name.settle_tie(roles)
    by_name.give_named_pairs(roles)
    observations.give_next(roles)
    by_name.keep_lone_observation(roles)
    if not roles.unknown():
        return roles
    order = find_order(roles.sample, assumed)
    if order["order"].value == Order.INTERLEAVED:  # The laws below need each env's own steps.
        roles.sample = roles.sample.on(roles.sample.batch.decided(order))
    observations.give_vector(roles)
    flags = outcomes.find_flags(roles)
    outcomes.give_estimates(roles, flags)
    variables.give_smooth(roles)
    if roles.has(Role.OBSERVATION):  # Without one, nothing says that this is RL data at all.
        outcomes.give_action_and_reward(roles, flags)
        outcomes.give_action_parts(roles)
        outcomes.give_flags(roles, flags)
        variables.give_neighbours(roles)
        observations.keep_usual_order(roles)
        by_name.give_nested_truncation(roles)
    return roles
