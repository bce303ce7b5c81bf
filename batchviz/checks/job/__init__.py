"""Checks on what `batchviz run` saw of an update, in the order in which their findings are told."""

from collections.abc import Iterable
from dataclasses import replace

from batchviz.checks.base import Check
from batchviz.checks.job import (
    differs_from_env,
    gradient_order,
    loss_broadcast,
    no_update,
    ratio_not_one,
    wrong_loss,
)

CHECKS = (
    differs_from_env.CHECK,
    loss_broadcast.CHECK,
    ratio_not_one.CHECK,
    wrong_loss.CHECK,
    no_update.CHECK,
    gradient_order.CHECK,
)


def as_consequences(checks: Iterable[Check]) -> tuple[Check, ...]:
    """Return the checks with their findings ranked under any difference from the env's steps."""
    cause = differs_from_env.CHECK.code
    return tuple(replace(check, follows=(cause, *check.follows)) for check in checks)
