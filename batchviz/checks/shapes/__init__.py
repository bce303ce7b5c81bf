"""Checks on shapes and lengths, in the order in which their findings are told."""

from batchviz.checks.shapes import (
    column_length,
    dtype_outlier,
    empty_batch,
    empty_sequence,
    mask_mismatch,
    seq_lens_mismatch,
    shape_drift,
    shape_outlier,
    state_count,
    structure_outlier,
)

CHECKS = (
    empty_batch.CHECK,
    structure_outlier.CHECK,
    shape_outlier.CHECK,
    shape_drift.CHECK,
    column_length.CHECK,
    seq_lens_mismatch.CHECK,
    state_count.CHECK,
    empty_sequence.CHECK,
    mask_mismatch.CHECK,
    dtype_outlier.CHECK,
)
