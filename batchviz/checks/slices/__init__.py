"""Checks on the slicing plan, in the order in which their findings are told."""

from batchviz.checks.slices import (
    dropped_rows,
    empty_slice,
    endless_slicing,
    misaligned_slice,
    repeated_rows,
    single_row_slice,
    slicing_error,
    uneven_ranks,
    unexpected_slices,
)

CHECKS = (
    endless_slicing.CHECK,
    uneven_ranks.CHECK,
    slicing_error.CHECK,
    empty_slice.CHECK,
    misaligned_slice.CHECK,
    dropped_rows.CHECK,
    repeated_rows.CHECK,
    single_row_slice.CHECK,
    unexpected_slices.CHECK,
)
