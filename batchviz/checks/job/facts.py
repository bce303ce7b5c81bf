"""Reading the facts of an audit, which `batchviz.supervisor.matching` puts in a capture.

They are plain data under `context["audit"]`. A `place` is a line of the script, as text. The last
five are missing where no batch was found or no update was seen.

| Key | Holds | Made by |
|---|---|---|
| `update`, `env` | The update's number and the env's class, or None | `capture` |
| `losses`, `minibatches` | How many were traced, and of how many the rows were found | `losses` |
| `broadcasts` | Each one's `place`, `rows`, and signs that it is on purpose | `losses` |
| `ratio` | The first one's `place`, `new` and `old` log-probabilities, or None | `losses` |
| `objectives` | By `slip` and `place`, how many `looks`, and how often it `showed` | `objectives` |
| `wrappers` | Each one's `name`, `place`, `steps` and `differences` | `wrappers` |
| `training` | `updates`, `losses`, `optimizers`, `networks` and `clipping` so far | `networks` |
| `columns` | Each matched one's `role` and `relation`, and any wrong `steps` | `capture` |
| `lines` | By column, the place that writes it | `capture` |
| `time_limits` | That they `are_handled`, or the `steps` that stop bootstrapping | `time_limits` |
| `unfilled` | A sample's `place`, `size` and `rows` of zeros, or None | `minibatches` |
"""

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
