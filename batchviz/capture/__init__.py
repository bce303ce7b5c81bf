"""Getting batches out of trainers: one-line hooks, and the supervisor behind `batchviz run`.

This file imports nothing, so that the hooks work where only their own library is installed.
"""
