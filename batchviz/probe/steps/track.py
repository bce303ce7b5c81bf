"""The latest steps of one agent in one episode."""

from __future__ import annotations

import collections
from typing import Any

from ..shape_spec import ShapeSpec, fits, has_nan, size_in_bytes

# How much of an episode is kept: enough to show what led to a fault, and little beside a trainer.
MAX_STEPS = 1000
MAX_BYTES = 16 * 2**20
# However large the observations, it takes a few of them to show what is usual.
MIN_STEPS = 4
# Up to this length, Python's `sum` finds a NaN in a vector sooner than NumPy does.
SHORT_VECTOR = 64


class Track:
    """A bounded history that starts with an episode's first observation.

    Attributes:
        rows: Each is (observation, the action that led to it, reward, terminated, truncated).
        spec: The keys and shapes that every observation should have.
        vector_dtype: That of the observations, if they are short vectors of floats; else None.
        steps: How many steps the episode has had, including those no longer in `rows`.
    """

    def __init__(self, first: Any, spec: ShapeSpec, episode: int, max_bytes: int) -> None:
        affordable = max_bytes // max(1, size_in_bytes(first))
        length = max(MIN_STEPS, min(MAX_STEPS, affordable))
        self.rows: collections.deque[Any] = collections.deque(
            [(first, None, 0.0, False, False)], length + 1
        )
        self.spec = spec
        is_floats = getattr(first, "ndim", 0) == 1 and first.dtype.kind == "f"
        is_short_vector = is_floats and first.shape == spec and len(first) <= SHORT_VECTOR
        self.vector_dtype = first.dtype if is_short_vector else None
        self.episode = episode
        self.steps = 0

    def restarted(self, first: Any, episode: int) -> Track:
        """Return a new track for an episode whose first observation is of the same kind."""
        track = object.__new__(Track)
        track.rows = collections.deque([(first, None, 0.0, False, False)], self.rows.maxlen)
        track.spec, track.vector_dtype = self.spec, self.vector_dtype
        track.episode, track.steps = episode, 0
        return track

    def fault(self, checks_nan: bool = True) -> str:
        """Return what is bad in the latest row: "observation", "reward", or "" for nothing."""
        observation, _, reward, _, _ = self.rows[-1]
        if not fits(observation, self.spec) or (checks_nan and has_nan(observation)):
            return "observation"
        if checks_nan and has_nan(reward):
            return "reward"
        return ""

    def as_episode(self) -> dict[str, Any]:
        """Return the rows as the columns of an episode in a capture file."""
        observations, actions, rewards, terminateds, truncateds = map(list, zip(*self.rows))
        return {
            "observations": observations,
            "actions": actions[1:],
            "rewards": rewards[1:],
            "terminateds": terminateds[1:],
            "truncateds": truncateds[1:],
            "eps_id": self.episode,
            "t_started": self.steps - len(self.rows) + 1,
        }
