"""The slicing rules by name: ours, and those that users add."""

import re
from typing import Any

from batchviz.slicing.geometry import Geometry, SlicingError
from batchviz.slicing.rule import Plan, Rule
from batchviz.slicing.rules import BUILT_IN

RULES: dict[str, Rule] = {rule.name: rule for rule in BUILT_IN}


def register(rule: Rule) -> Rule:
    """Make a rule known to `plan`, the command line, the checks and the app. Return the rule.

    Raises:
        SlicingError: It is not a `Rule`, or its name is taken or cannot be typed as one word.
    """
    if not isinstance(rule, Rule):
        raise SlicingError(f"A slicing rule must be a `Rule`, not a `{type(rule).__name__}`.")
    if not re.fullmatch(r"\w[\w.-]*", rule.name):
        raise SlicingError(
            f"{rule.name!r} cannot name a slicing rule; use letters, digits, `_`, `.` and `-`."
        )
    if rule.name in RULES:
        raise SlicingError(f"There is already a slicing rule `{rule.name}`; choose another name.")
    RULES[rule.name] = rule
    return rule


def plan(geometry: Geometry, rule: str, /, version: str | None = None, **params: Any) -> Plan:
    """Predict what a rule does with a batch.

    Args:
        geometry: The batch's lengths.
        rule: A name in `RULES`.
        version: The library's version; by default the newest recorded for the rule.
        **params: The rule's parameters.

    Raises:
        SlicingError: The rule or a parameter is wrong, or the job is past the limits. What the
            library itself would raise is not raised, but told in the plan.
    """
    if rule not in RULES:
        raise SlicingError(f"There is no slicing rule {rule!r}; choose from {', '.join(RULES)}.")
    return RULES[rule].apply(geometry, params, version)
