"""The types of parameter that a slicing rule can take."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from batchviz.slicing.geometry import MAX_NUMBER, Ints, SlicingError, as_lengths

# The settings `--size`, `--num-shards` and `--bounds`, and the lengths of the batch's episodes. A
# rule with a parameter for "envs" gets a geometry that has the batch's envs and episode ends.
Source = Literal["size", "num_shards", "bounds", "episode_lens", "envs"]


@dataclass(frozen=True)
class Parameter(ABC):
    """One keyword argument of a rule's `cut` function.

    Attributes:
        name: The keyword, which `--param NAME=VALUE` also uses.
        default: What `cut` gets if no value is given.
        source: The setting, or the fact about the batch, that fills it in.
    """

    name: str
    default: Any = None
    source: Source | None = None

    # Whether `cut` gets it.
    is_for_cut = True

    @abstractmethod
    def read(self, value: Any) -> Any:
        """Return a given value as `cut` gets it, or raise `SlicingError` if it is wrong."""


class Integer(Parameter):
    """A whole number, 0 or more."""

    def read(self, value: Any) -> int:
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not is_number or not 0 <= value <= MAX_NUMBER or value != int(value):
            raise SlicingError(
                f"`{self.name}` must be a whole number from 0 to {MAX_NUMBER:,}, not {value!r}."
            )
        return int(value)


class SignedInteger(Integer):
    """A whole number, for a library that gives a negative one a meaning."""

    def read(self, value: Any) -> int:
        if isinstance(value, Real) and value < 0:
            return -super().read(-value)
        return super().read(value)


class Text(Parameter):
    """A name."""

    def read(self, value: Any) -> str:
        return str(value)


class Indices(Parameter):
    """A list of whole numbers from 0, as an array of shape (n,)."""

    def read(self, value: Any) -> Ints:
        problem = f"`{self.name}` must be a list of whole numbers from 0."
        try:
            indices = np.ravel(value)
        except ValueError:
            raise SlicingError(problem) from None
        if len(indices) and (indices.dtype.kind not in "iu" or indices.min() < 0):
            raise SlicingError(problem)
        return indices.astype(np.int64, copy=False)


class Switch(Parameter):
    """True or false."""

    def read(self, value: Any) -> bool:
        if not np.isscalar(value) or value not in (True, False):
            raise SlicingError(f"`{self.name}` must be true or false, not {value!r}.")
        return bool(value)


class SingleRowOk(Switch):
    """Whether the trainer leaves a lone row's advantage unnormalised. Only the audit reads it."""

    is_for_cut = False

    def __init__(self, default: bool) -> None:
        super().__init__("single_row_ok", default)


class Ranges(Parameter):
    """`(start, stop)` pairs, as an array of shape (n, 2). An end of None becomes 0, as in RLlib."""

    def read(self, value: Any) -> Ints:
        problem = f"`{self.name}` must be pairs of whole numbers, such as [(0, 4), (4, 8)]."
        try:
            pairs = np.array(value, dtype=float).reshape(len(value), 2)
        except (TypeError, ValueError, OverflowError):
            raise SlicingError(problem) from None
        pairs[np.isnan(pairs)] = 0
        if (np.abs(pairs) > MAX_NUMBER).any() or (pairs != pairs.round()).any():
            raise SlicingError(problem)
        return pairs.astype(np.int64)


class Lengths(Parameter):
    """A list of lengths, as an array of shape (n,)."""

    def read(self, value: Any) -> Ints:
        return as_lengths(value, self.name)


SIZE = Integer("size", source="size")
# How many envs share the rows. By default, as many as the batch says.
ENVS = Integer("envs", source="envs")
# The trainer's random choice. Without it, a rule makes up an example.
DRAW = Indices("draw")
