"""Predict how a trainer cuts a batch, faults included, from its lengths alone.

A `Geometry` and a `Rule` give a `Plan`; `audit` says what is wrong with the plan; `survey` and
`nearest_working` say which other sizes would do. `register` adds a rule. A plan's slices are
ranges of rows (`cuts`), or any lists of rows (`gathering`).
"""

from batchviz.slicing.auditing import Audit, Cause, Outcome, audit
from batchviz.slicing.cuts import Failure, Pieces
from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.geometry import Geometry, SlicingError
from batchviz.slicing.parameters import SIZE, Integer, Lengths, Ranges, Switch
from batchviz.slicing.registry import RULES, plan, register
from batchviz.slicing.rule import Mismatch, Plan, Rule
from batchviz.slicing.sizes import nearest_working, survey

__all__ = [
    "RULES",
    "SIZE",
    "Audit",
    "Cause",
    "Failure",
    "Gathered",
    "Geometry",
    "Integer",
    "Lengths",
    "Mismatch",
    "Outcome",
    "Pieces",
    "Plan",
    "Ranges",
    "Rule",
    "SlicingError",
    "Switch",
    "audit",
    "nearest_working",
    "plan",
    "register",
    "survey",
]
