"""Checks on single values, in the order in which their findings are told."""

from batchviz.checks.values import (
    collapsed_policy,
    illegal_action,
    non_finite,
    odd_scale,
    out_of_space,
)

CHECKS = (
    non_finite.CHECK,
    illegal_action.CHECK,
    out_of_space.CHECK,
    odd_scale.CHECK,
    collapsed_policy.CHECK,
)
