"""Each episode's length, return and ending, and the episodes in order of any of those."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from batchviz.model.batch import Batch
from batchviz.model.caching import weak_cache
from batchviz.model.roles import FLAGS, Role
from batchviz.model.schema import FlagsMark
from batchviz.model.tracks import TrackKind, Tracks, tracks_of
from batchviz.model.traits import Trait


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
        has_start: Whether the episode is known to begin in the batch.
    """

    tracks: Tracks
    lengths: np.ndarray
    returns: np.ndarray | None
    endings: np.ndarray
    has_start: np.ndarray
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
    tracks = tracks_of(batch, TrackKind.EPISODE)
    lengths = np.diff(tracks.starts, append=batch.steps)
    first_steps, last_steps = tracks.starts, tracks.starts + lengths - 1
    if tracks.order is not None:
        first_steps, last_steps = tracks.order[first_steps], tracks.order[last_steps]
    endings = _endings(batch, last_steps)
    has_start = _has_start(batch, first_steps, endings)
    return Outcomes(tracks, lengths, _returns(batch, tracks), endings, has_start)


def _returns(batch: Batch, tracks: Tracks) -> np.ndarray | None:
    if (rewards := batch.step_rewards()) is None:
        return None
    with np.errstate(all="ignore"):
        in_order = rewards if tracks.order is None else rewards[tracks.order]
        return np.add.reduceat(in_order, tracks.starts, dtype=float)


def _has_start(batch: Batch, first_steps: np.ndarray, endings: np.ndarray) -> np.ndarray:
    """Return whether each episode is known to begin at its first step in the batch.

    An env's first episode may have begun in the batch before, unless a step number or a flag says
    otherwise, or the batch was collected in whole episodes.
    """
    episodes = batch.episodes
    if episodes.ids is not None and episodes.numbers is not None:
        return episodes.numbers[first_steps] <= 1  # Some libraries count from 1.
    if Trait.EPISODIC in batch.traits or Ending.UNFINISHED not in endings:
        return np.ones(len(first_steps), bool)
    envs_first = np.zeros(1, np.int64)
    if (streams := tracks_of(batch)).kind.is_stream:
        envs_first = streams.steps_in(np.arange(streams.count) * streams.width)
    marks_first = batch.schema.value("flags") == FlagsMark.FIRST
    roles = FLAGS if marks_first else (Role.EPISODE_START,)
    is_flagged = np.any([episodes.flagged(role)[first_steps] for role in roles], axis=0)
    return is_flagged | ~np.isin(first_steps, envs_first)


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
