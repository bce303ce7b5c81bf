"""An array that the trainer keeps, and the ways in which it can be laid over a batch's rows."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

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
        is_live: Whether it is a tensor with a gradient, and so more likely of the loss than stored.
    """

    name: str
    variable: str
    owner: int
    files: tuple[str, ...]
    values: np.ndarray
    is_live: bool = False

    @cached_property
    def key(self) -> str:
        """The last part of its name; of a tuple's field, with the part before, as `buffer[2]`."""
        return self.name.rpartition(".")[2]

    @property
    def is_tuple_field(self) -> bool:
        """Whether it is one position of a list's tuples, and so has no name of its own."""
        return self.name != self.variable and self.name.endswith("]")

    @cached_property
    def hint(self) -> Role | None:
        """The role that its name suggests, or else that of the dict that holds it."""
        if self.is_tuple_field:
            return None
        parts = [re.sub(r"\[.*", "", part).lstrip("_") for part in self.name.split(".")]
        outer = hinted_role(parts[-2]) if len(parts) > 1 else None
        if outer in (Role.OBSERVATION, Role.NEXT_OBSERVATION):
            return outer
        return hinted_role(parts[-1])


class Reading(NamedTuple):
    """One way in which an array can hold a batch's (time, env) rows.

    Attributes:
        is_flat: Whether the two axes are one.
        is_by_env: Whether env is the slower axis.
        first_step: 1 if it has one step more and its first is left out; else 0.
    """

    is_flat: bool
    is_by_env: bool
    first_step: int = 0


FLAT = Reading(is_flat=True, is_by_env=False)


def readings(values: np.ndarray, steps: int, envs: int) -> dict[Reading, np.ndarray]:
    """Return each way to read an array as (steps * envs, ...), with time as the slower axis."""
    found = {}
    for reading, grid in _grids(values, steps, envs).items():
        for first in range(len(grid) - steps + 1):
            rows = grid[first : first + steps].reshape(steps * envs, *grid.shape[2:])
            found[reading._replace(first_step=first)] = rows
    return found


def _grids(values: np.ndarray, steps: int, envs: int) -> dict[Reading, np.ndarray]:
    """Return each way to read an array as (steps, envs, ...), or with one step more."""
    shape, grids = values.shape, {}
    for length in (steps + 1, steps):
        if shape[0] == length * envs:
            grids[FLAT] = values.reshape(length, envs, *shape[1:])
            if envs > 1:
                by_env = values.reshape(envs, length, *shape[1:])
                grids[Reading(is_flat=True, is_by_env=True)] = by_env.swapaxes(0, 1)
        for axes in (2, 3):  # Envs may be spread over two axes, as (envs, agents) are.
            if envs > 1 and shape[0] == length and np.prod(shape[1:axes]) == envs:
                grid = values.reshape(length, envs, *shape[axes:])
                grids.setdefault(Reading(is_flat=False, is_by_env=False), grid)
        if shape[:2] == (envs, length):
            grids[Reading(is_flat=False, is_by_env=True)] = values.swapaxes(0, 1)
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


def is_varied(keys: np.ndarray) -> bool:
    """Return whether most keys differ, so that a row's values mostly tell which row it is."""
    return 2 * len(np.unique(keys)) > len(keys)


class KeyIndex:
    """Tells where in a table of keys, and how often, other keys occur."""

    def __init__(self, table: np.ndarray) -> None:
        unique = np.unique(table, return_index=True, return_counts=True)
        self.distinct, self._firsts, self._counts = unique

    def look_up(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each key's first index in the table, and its count, which is 0 if it is absent."""
        slots = np.minimum(np.searchsorted(self.distinct, keys), len(self.distinct) - 1)
        return self._firsts[slots], np.where(self.distinct[slots] == keys, self._counts[slots], 0)
