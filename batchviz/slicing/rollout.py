"""The envs and episodes of a batch, for the rules that look at them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


def distinct(*arrays: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the numbers in some arrays, ascending and each once.

    It is `np.unique`, which from NumPy 2.3 on takes ten times as long.
    """
    numbers = np.sort(np.concatenate(arrays))
    is_first = np.ones(len(numbers), bool)
    is_first[1:] = numbers[1:] != numbers[:-1]
    return numbers[is_first]


@dataclass(frozen=True, eq=False)
class Rollout:
    """Envs that each took the same number of steps.

    Attributes:
        steps: The steps of one env.
        envs: How many envs there are.
        ends: The rows of the steps that end an episode, ascending.
        is_interleaved: Whether rows lie in time order, `t * envs + env`, and not env by env,
            `env * steps + t`.
    """

    steps: int
    envs: int
    ends: NDArray[np.int64]
    is_interleaved: bool = False

    @property
    def interleave_by_env(self) -> int:
        """The `interleave` of `Passes` for a trainer that counts env by env."""
        return max(self.steps, 1) if self.is_interleaved else 1

    @property
    def interleave_in_time(self) -> int:
        """The `interleave` of `Passes` for a trainer that counts in time order."""
        return 1 if self.is_interleaved else self.envs

    @cached_property
    def sequence_starts(self) -> NDArray[np.int64]:
        """Counting env by env, the index of each env's first step and of each step after an end."""
        ends = self.ends
        if self.is_interleaved:
            ends = ends % self.envs * self.steps + ends // self.envs
        starts = distinct(np.arange(self.envs) * self.steps, ends + 1)
        return starts[starts < self.steps * self.envs]
