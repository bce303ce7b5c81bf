"""Checks on what the trainer computed, in the order in which their findings are told."""

from batchviz.checks.estimates import advantage_mismatch, padding_leak

CHECKS = (
    advantage_mismatch.CHECK,
    padding_leak.CHECK,
)
