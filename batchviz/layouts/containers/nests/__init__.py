"""Reads any nest of lists, dicts, tuples, objects and arrays, wherever its step axes lie.

`walking` takes it apart into leaves, `fields` names them, `axes` guesses which axes number the
steps, `segments` cuts the leaves along those, and `reading` makes the batches.
"""

from batchviz.layouts.containers.nests.reading import readings_of

__all__ = ["readings_of"]
