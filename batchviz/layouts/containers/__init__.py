"""Trees that no library claims: tables, lists of steps, episodes or batches, and any other nest."""

from batchviz.layouts.containers.choosing import read

__all__ = ["read"]
