"""What a batch is, whichever file or library it came from."""

from batchviz.model.arrays import Dense, LazyArray, Withheld
from batchviz.model.cells import stack, stack_nested
from batchviz.model.errors import BatchvizError, SettingsError, UnreadableError
from batchviz.model.ragged import Array, Form, Ragged
from batchviz.model.tree import Instance, Tree
