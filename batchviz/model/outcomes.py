"""Each episode's length, return and ending, and the episodes in order of any of those."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from batchviz.model.batch import Batch
from batchviz.model.caching import weak_cache
from batchviz.model.roles import Role
from batchviz.model.schema import Axis
from batchviz.model.tracks import Tracks, tracks_of


class Ending(IntEnum):
    """What the flags say at an episode's last step in the batch."""

    TERMINATED = 0
    TRUNCATED = 1
    ENDED = 2
    """The batch has one flag for both reasons."""
    UNFINISHED = 3
    UNKNOWN = 4
    """The batch has no flags."""


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Arrays have one entry for each episode. They cover the part of it that is in the batch.

    Attributes:
        tracks: The episodes' steps.
        returns: The sums of the rewards, undiscounted; `None` if the batch has no rewards.
    """

    tracks: Tracks
    lengths: np.ndarray
    returns: np.ndarray | None
    endings: np.ndarray
    _orders: dict[str, np.ndarray] = field(default_factory=dict)

    def ordered(self, sort: str) -> np.ndarray:
        """Return the episodes' numbers by "episode", "length", "return" or "ending".

        With "-" before the key they descend. Ties keep their stored order, and so do all episodes
        if there is no such key.
        """
        keys = {"length": self.lengths, "return": self.returns, "ending": self.endings}
        if (values := keys.get(sort.removeprefix("-"))) is None:
            numbers = np.arange(self.tracks.count)
            return numbers[::-1] if sort == "-episode" else numbers
        if sort not in self._orders:
            self._orders[sort] = np.argsort(-values if sort[0] == "-" else values, kind="stable")
        return self._orders[sort]


@weak_cache
def outcomes_of(batch: Batch) -> Outcomes:
    """Return the outcomes of a batch that `has_episodes`."""
    tracks = tracks_of(batch, Axis.EPISODE)
    lengths = np.diff(tracks.starts, append=batch.steps)
    last_steps = tracks.starts + lengths - 1
    if tracks.order is not None:
        last_steps = tracks.order[last_steps]
    return Outcomes(tracks, lengths, _returns(batch, tracks), _endings(batch, last_steps))


def _returns(batch: Batch, tracks: Tracks) -> np.ndarray | None:
    """Return each episode's sum over all reward columns, as `Batch.reward_sum` adds them."""
    columns = [c for c in batch.columns_with(Role.REWARD) if c.map and c.is_numeric]
    if not columns:
        return None
    returns = np.zeros(tracks.count)
    for column in columns:
        rewards = batch.per_step(column)
        if tracks.order is not None:
            rewards = rewards[tracks.order]
        with np.errstate(all="ignore"):
            returns += np.add.reduceat(rewards, tracks.starts, dtype=float)
    return returns


def _endings(batch: Batch, last_steps: np.ndarray) -> np.ndarray:
    episodes = batch.episodes
    if not episodes.has_flags:
        return np.full(len(last_steps), Ending.UNKNOWN, np.int8)
    flagged = Ending.TERMINATED if tells_endings_apart(batch) else Ending.ENDED
    endings = np.where(episodes.ended[last_steps], flagged, Ending.UNFINISHED).astype(np.int8)
    endings[episodes.truncated[last_steps]] = Ending.TRUNCATED
    return endings


def tells_endings_apart(batch: Batch) -> bool:
    """Return whether the batch's flags say which episodes terminated and which were truncated."""
    return bool(batch.columns_with(Role.TERMINATED, Role.TRUNCATED))
