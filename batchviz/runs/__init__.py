"""Batches that follow each other: which form a run, what is kept of them, and their trends."""

from batchviz.runs.file_names import run_key
from batchviz.runs.records import MOST_BATCHES, MOST_STEPS, BatchRecord, Run, stream_of

__all__ = ["MOST_BATCHES", "MOST_STEPS", "BatchRecord", "Run", "run_key", "stream_of"]
