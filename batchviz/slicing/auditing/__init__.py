"""Find what is wrong with a plan: empty and misaligned slices, dropped and repeated steps."""

from batchviz.slicing.auditing.base import Audit, Cause, Outcome
from batchviz.slicing.auditing.gathered import GatheredAudit
from batchviz.slicing.auditing.ranges import RangeAudit
from batchviz.slicing.gathering.gathered import Gathered
from batchviz.slicing.rule import Plan

__all__ = ["Audit", "Cause", "GatheredAudit", "Outcome", "RangeAudit", "audit"]


def audit(plan: Plan) -> Audit:
    """Return the faults of a plan."""
    if isinstance(plan.cuts, Gathered):
        return GatheredAudit(plan, plan.cuts)
    return RangeAudit(plan, plan.cuts)
