"""Whether the columns' rows belong together: a broken relation is tried on each rearrangement."""

from batchviz.checks.alignment import misaligned_column

CHECKS = (misaligned_column.CHECK,)
