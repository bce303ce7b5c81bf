"""From a batch and its settings to a slicing plan, predicted by a rule or observed."""

from batchviz.planning.observed import (
    has_observed,
    observation_problem,
    observed_plan,
    stored_minibatches,
)
from batchviz.planning.predicted import (
    geometry_of,
    plan_for,
    rule_name,
    size_setting,
    usual_bounds,
    usual_size,
    usual_slicing,
)

__all__ = [
    "geometry_of",
    "has_observed",
    "observation_problem",
    "observed_plan",
    "plan_for",
    "rule_name",
    "size_setting",
    "stored_minibatches",
    "usual_bounds",
    "usual_size",
    "usual_slicing",
]
