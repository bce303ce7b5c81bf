"""Checks on what `batchviz run` saw of an update, in the order in which their findings are told."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import wraps

from batchviz.checks.base import Check, CheckContext, Finding
from batchviz.checks.job import (
    differs_from_env,
    gradient_order,
    loss_broadcast,
    no_update,
    ratio_not_one,
    state_not_reset,
    target_network,
    wrong_loss,
)
from batchviz.checks.job.facts import at, fact
from batchviz.checks.job.relations import Relation
from batchviz.model.describe import sentences
from batchviz.model.tree import members

CHECKS = (
    differs_from_env.CHECK,
    loss_broadcast.CHECK,
    ratio_not_one.CHECK,
    wrong_loss.CHECK,
    no_update.CHECK,
    gradient_order.CHECK,
    target_network.CHECK,
    state_not_reset.CHECK,
)


def in_a_job(checks: Iterable[Check]) -> tuple[Check, ...]:
    """Return checks on a batch, extended for the batches of a watched job.

    Their findings rank under any difference from the env's steps, and name the line of the script
    that writes their column.
    """
    cause = differs_from_env.CHECK.code
    return tuple(
        replace(check, run=_with_lines(check), follows=(cause, *check.follows)) for check in checks
    )


def _with_lines(check: Check) -> Callable[[CheckContext], Iterator[Finding]]:
    @wraps(check.run)
    def run(context: CheckContext) -> Iterator[Finding]:
        for finding in check.run(context):
            if check.code == "misaligned-column" and _has_bootstrap(context, finding.column):
                continue
            place = fact(context, "lines").get(finding.column or "")
            if place and place not in finding.detail:
                detail = sentences(finding.detail, at(place, "It is written at"))
                finding = replace(finding, detail=detail)
            yield finding

    return run


def _has_bootstrap(context: CheckContext, column: str | None) -> bool:
    """Return whether a column is the env's own reward at each step, plus a value at time limits.

    That makes it jump a step before each new episode, as a column that is early does.
    """
    matched = members(context.batch.context.get("audit")).get("columns", ())
    return any(
        each["column"] == column and each["relation"] == Relation.BOOTSTRAPPED for each in matched
    )
