"""When a result gets a script that reproduces its fault."""

from batchviz.diagnosis import Result
from batchviz.report.script import reproduction_script


def has_script(result: Result) -> bool:
    """Whether a rule that has a script cuts the batch badly."""
    faults = (finding for finding in result.findings if finding.severity.is_fault)
    is_at_fault = any("rule" in result.checks[finding.code].settings_read for finding in faults)
    plan = result.plan
    return bool(is_at_fault and plan and plan.rule.script and plan.origin == "predicted")


def script_for(result: Result) -> str | None:
    """The script that shows a slicing fault on real RLlib, if there is such a fault."""
    return reproduction_script(result.plan) if result.plan and has_script(result) else None
