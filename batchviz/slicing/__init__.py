"""Predict how a trainer cuts a batch, faults included, from its lengths alone.

A `Geometry` and a `Rule` give a `Plan`; `audit` says what is wrong with the plan; `survey` and
`nearest_working` say which other sizes would do.
"""

from batchviz.slicing.auditing import Audit, Cause, Outcome, audit
from batchviz.slicing.cuts import Pieces
from batchviz.slicing.geometry import Geometry, SlicingError
from batchviz.slicing.planning import Plan, plan
from batchviz.slicing.rule import Rule
from batchviz.slicing.rules import RULES
from batchviz.slicing.sizes import nearest_working, survey

__all__ = [
    "RULES",
    "Audit",
    "Cause",
    "Geometry",
    "Outcome",
    "Pieces",
    "Plan",
    "Rule",
    "SlicingError",
    "audit",
    "nearest_working",
    "plan",
    "survey",
]
