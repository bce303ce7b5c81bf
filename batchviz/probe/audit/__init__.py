"""Collecting the evidence on an update: the env's log, the trainer's arrays, and the loss.

Nothing here judges. `batchviz.supervisor.matching` makes a capture of the evidence.
"""
