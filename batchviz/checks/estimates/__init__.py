"""Checks on what the trainer computed, in the order in which their findings are told."""

from batchviz.checks.estimates import (
    advantage_mismatch,
    broadcast_risk,
    log_prob_mismatch,
    padding_leak,
    target_mismatch,
)

CHECKS = (
    advantage_mismatch.CHECK,
    target_mismatch.CHECK,
    log_prob_mismatch.CHECK,
    padding_leak.CHECK,
    broadcast_risk.CHECK,
)
