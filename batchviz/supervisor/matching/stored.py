"""An array that the trainer keeps, and the ways in which it can be laid over a batch's rows."""

import re
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from batchviz.layouts.inference import hinted_role
from batchviz.model import Role


@dataclass(frozen=True, eq=False)
class Stored:
    """A column as `probe.audit.search` found it.

    Attributes:
        name: How the script would spell it, as in `agent.memory.state` or `buffer[2]`.
        variable: The array or list that holds it, as in `agent.memory`.
        owner: A number that it shares with the other variables of its frame or object.
        files: Where the code that fills it is likely to be.
    """

    name: str
    variable: str
    owner: int
    files: tuple[str, ...]
    values: np.ndarray

    @cached_property
    def key(self) -> str:
        """The last part of its name; of a tuple's field, with the part before, as `buffer[2]`."""
        return self.name.rpartition(".")[2]

    @cached_property
    def hint(self) -> Role | None:
        """The role that its name suggests, or else that of the dict that holds it."""
        if self.name != self.variable and self.name.endswith("]"):
            return None
        parts = [re.sub(r"\[.*", "", part).lstrip("_") for part in self.name.split(".")]
        outer = hinted_role(parts[-2]) if len(parts) > 1 else None
        if outer in (Role.OBSERVATION, Role.NEXT_OBSERVATION):
            return outer
        return hinted_role(parts[-1])


def layouts(values: np.ndarray, steps: int, envs: int) -> dict[str, np.ndarray]:
    """Return each way to read an array as (steps * envs, ...), with time as the slower axis.

    An array with one step more gives its first `steps`, and under a name with "+1" its last.
    """
    found = {}
    for name, grid in _grids(values, steps, envs).items():
        for suffix, start in (("", 0), ("+1", 1))[: len(grid) - steps + 1]:
            part = grid[start : start + steps]
            found[name + suffix] = part.reshape(steps * envs, *grid.shape[2:])
    return found


def _grids(values: np.ndarray, steps: int, envs: int) -> dict[str, np.ndarray]:
    """Return each way to read an array as (steps, envs, ...), or with one step more."""
    shape, grids = values.shape, {}
    for length in (steps + 1, steps):
        if shape[0] == length * envs:
            grids["flat"] = values.reshape(length, envs, *shape[1:])
            if envs > 1:
                grids["flat by env"] = values.reshape(envs, length, *shape[1:]).swapaxes(0, 1)
        for axes in (2, 3):  # Envs may be spread over two axes, as (envs, agents) are.
            if envs > 1 and shape[0] == length and np.prod(shape[1:axes]) == envs:
                grids.setdefault("grid", values.reshape(length, envs, *shape[axes:]))
        if shape[:2] == (envs, length):
            grids["grid by env"] = values.swapaxes(0, 1)
    return grids


def as_rows(values: np.ndarray) -> np.ndarray:
    """Return (rows, numbers) as floats."""
    return values.reshape(len(values), -1).astype(float)


def row_keys(rows: np.ndarray) -> np.ndarray:
    """Return (rows,) a hash of each row of (rows, numbers), which float32 does not change."""
    bits = (rows.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)
    return (bits + np.uint64(1)) @ hash_weights(rows.shape[1])


@cache
def hash_weights(count: int) -> np.ndarray:
    """Return so many odd 64-bit numbers, the same each time."""
    return np.random.default_rng(0).integers(2**63, size=count, dtype=np.uint64) | np.uint64(1)


class KeyIndex:
    """Tells where in a table of keys, and how often, other keys occur."""

    def __init__(self, table: np.ndarray) -> None:
        unique = np.unique(table, return_index=True, return_counts=True)
        self.distinct, self._firsts, self._counts = unique

    def look_up(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each key's first index in the table, and its count, which is 0 if it is absent."""
        slots = np.minimum(np.searchsorted(self.distinct, keys), len(self.distinct) - 1)
        return self._firsts[slots], np.where(self.distinct[slots] == keys, self._counts[slots], 0)
