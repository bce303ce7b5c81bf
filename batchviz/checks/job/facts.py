"""Reading the facts of an audit, which `batchviz.supervisor.matching` puts in a capture."""

from collections.abc import Mapping
from typing import Any

from batchviz.checks.base import CheckContext, NotApplicable
from batchviz.model.tree import members

Facts = Mapping[str, Any]
TOPIC = "watched updates"


def audit_of(context: CheckContext) -> Facts:
    """Return the facts of the batch's audit, or raise `NotApplicable` if it has none."""
    audit = members(context.batch.context.get("audit"))
    if not audit:
        raise NotApplicable("an update that `batchviz run` has watched")
    return audit


def fact(context: CheckContext, name: str) -> Facts:
    """Return one part of the batch's audit; empty if it has none, as most batches have."""
    return members(members(context.batch.context.get("audit")).get(name))


def at(place: str | None, lead: str = "It is at") -> str:
    """Return a sentence that names a line of the script; empty if the line is not known.

    It belongs in a finding's detail, which a default report leaves out.
    """
    return f"{lead} {place}" if place else ""
