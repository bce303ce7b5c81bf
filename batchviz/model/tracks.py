"""A batch's steps as tracks by time. A track is an env, an agent, a sequence or an episode."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from batchviz.model.batch import Batch
from batchviz.model.caching import weak_cache, weak_cache_by_key
from batchviz.model.digits import rounded_up
from batchviz.model.hashing import mix
from batchviz.model.places import owners_and_time
from batchviz.model.roles import Role
from batchviz.model.rowmap import RowMap
from batchviz.model.schema import Axis, Order
from batchviz.model.traits import Trait

# In stored order, steps are wrapped into about so many tracks, each long enough to fill a screen.
_WRAPPED_TRACKS, _SHORTEST_WRAPPED = 32, 100


class TrackKind(StrEnum):
    """What one track is. The last kind only wraps the stored steps, as lines wrap a text."""

    ENV = "env"
    AGENT = "agent"
    SEQUENCE = "sequence"
    EPISODE = "episode"
    RESPONSE = "response"
    STORED_ORDER = "stored order"

    @property
    def is_stream(self) -> bool:
        """Whether such tracks ran side by side."""
        return self in (TrackKind.ENV, TrackKind.AGENT)

    @property
    def plural(self) -> str:
        """What several are called."""
        return self.value if self is TrackKind.STORED_ORDER else f"{self.value}s"

    @property
    def time_label(self) -> str:
        """What the place along a track is called."""
        return "offset" if self is TrackKind.STORED_ORDER else "t"


_IDS = {TrackKind.ENV: Role.ENV_ID, TrackKind.AGENT: Role.AGENT_ID}


@dataclass(frozen=True, eq=False)
class Tracks:
    """Tracks of equal `width`. The slot at time `t` of a track is numbered `track * width + t`.

    Attributes:
        slots: The slot of each position. Positions count the steps track by track.
        order: The step at each position; `None` if positions and steps are the same.
        is_padded: Whether the slots that hold no step are stored, as padding.
    """

    count: int
    width: int
    slots: RowMap
    order: np.ndarray | None = None
    is_padded: bool = False
    kind: TrackKind = TrackKind.STORED_ORDER

    @classmethod
    def of_starts(cls, starts: np.ndarray, steps: int, order: np.ndarray | None = None) -> "Tracks":
        """Return the tracks that begin at these positions, and hold so many steps in all."""
        lengths = np.diff(starts, append=steps)
        width = int(lengths.max(initial=1))
        slots = RowMap.of_runs(np.arange(len(starts)) * width, lengths)
        return cls(len(starts), width, slots, order)

    def steps_in(self, slots: np.ndarray) -> np.ndarray:
        """Return the step in each slot, or -1. `slots` may have any shape."""
        before = self.slots.steps_before(slots.ravel())
        is_held = self.slots.steps_before(slots.ravel() + 1) > before
        steps = before if self.order is None else self.order[np.where(is_held, before, 0)]
        return np.where(is_held, steps, -1).reshape(slots.shape)

    def slots_of(self, steps: np.ndarray) -> np.ndarray:
        """Return the slot of each step. A final observation has that of the batch's last step."""
        steps = np.clip(steps, 0, self.slots.count - 1)
        return self.slots.rows(steps if self.order is None else self._positions[steps])

    def place(self, step: int) -> tuple[int, int]:
        """Return the track of a step, and its time in that track."""
        return divmod(int(self.slots_of(np.array([step]))[0]), self.width)

    @cached_property
    def starts(self) -> np.ndarray:
        """(count,) the position at which each track begins."""
        return self.slots.steps_before(np.arange(self.count) * self.width)

    @cached_property
    def _positions(self) -> np.ndarray:
        positions = np.empty(self.slots.count, np.int64)
        positions[self.order] = np.arange(self.slots.count)
        return positions


def track_kinds(batch: Batch) -> list[TrackKind]:
    """Return what this batch's tracks can be, the most telling first. It is never empty."""
    if Trait.TOKENS in batch.traits:
        return [TrackKind.RESPONSE if batch.sequences else TrackKind.STORED_ORDER]
    kinds = []
    if stream := _stream_kind(batch):
        kinds.append(stream)
    if batch.sequences and batch.sequences.width:
        kinds.append(TrackKind.SEQUENCE)
    if has_episodes(batch):
        kinds.append(TrackKind.EPISODE)
    if batch.sequences and not batch.sequences.width:
        kinds.append(TrackKind.SEQUENCE)
    return kinds if stream else [*kinds, TrackKind.STORED_ORDER]


def has_episodes(batch: Batch) -> bool:
    """Return whether the steps can be put together into episodes."""
    if not batch.steps or batch.episodes.count is None or Trait.TOKENS in batch.traits:
        return False
    return batch.schema.order is not Order.SHUFFLED or batch.episodes.ids is not None


def tracks_of(batch: Batch, kind: str = "") -> Tracks:
    """Return the batch's tracks of this kind or, if it has none such, of the most telling kind."""
    kinds = track_kinds(batch)
    return _made(batch, TrackKind(kind) if kind in kinds else kinds[0])


def track_name(batch: Batch, tracks: Tracks, track: int) -> str:
    """Return "env 2", "env 2, agent 1" or the like, as findings name the place."""
    if tracks.kind is TrackKind.STORED_ORDER:
        return f"from step {track * tracks.width:,}"
    names = []
    if tracks.kind.is_stream:
        step = int(tracks.steps_in(np.array([track * tracks.width]))[0])
        if Trait.PARALLEL in batch.traits:
            names = [f"{noun} {index:,}" for noun, index in owners_and_time(batch, step)[0]]
        else:
            labels = {noun: batch.episodes.label(role, step) for noun, role in _IDS.items()}
            if labels[tracks.kind] is not None:
                names = [f"{noun} {text}" for noun, text in labels.items() if text is not None]
    return ", ".join(names) or f"{tracks.kind} {track:,}"


@weak_cache_by_key(keep=len(TrackKind))
def _made(batch: Batch, kind: TrackKind) -> Tracks:
    if kind.is_stream:
        tracks = _streams(batch)
    elif kind is TrackKind.EPISODE:
        tracks = _episodes(batch)
    elif kind is TrackKind.STORED_ORDER:
        tracks = _wrapped(batch)
    else:
        tracks = _sequences(batch)
    return replace(tracks, kind=kind)


@weak_cache
def _stream_kind(batch: Batch) -> TrackKind | None:
    """Return whether envs or agents ran side by side, if several did."""
    if Trait.PARALLEL in batch.traits and len(batch.segment_starts) > 1:
        return TrackKind.AGENT if Axis.AGENT in batch.schema.axes else TrackKind.ENV
    if batch.sequences or batch.schema.order is Order.SHUFFLED:
        return None
    if batch.episodes.agents is not None:
        return TrackKind.AGENT
    if batch.schema.value("envs", 1) > 1:
        return TrackKind.ENV
    env_ids = batch.episodes.hashed(Role.ENV_ID)
    return TrackKind.ENV if env_ids is not None and (env_ids != env_ids[:1]).any() else None


def _streams(batch: Batch) -> Tracks:
    """Return a track for each env and agent, whether they are stored apart or among each other."""
    if Trait.PARALLEL in batch.traits and len(batch.segment_starts) > 1:
        return Tracks.of_starts(batch.segment_starts, batch.steps)
    hashed = (batch.episodes.hashed(role) for role in _IDS.values())
    if ids := [each for each in hashed if each is not None and (each != each[:1]).any()]:
        return _grouped(mix(ids))
    envs = min(batch.schema.value("envs", 1), batch.steps)
    rounds = math.ceil(batch.steps / envs)
    order = (np.arange(envs)[:, None] + np.arange(rounds) * envs).ravel()
    order = order[order < batch.steps]
    return Tracks.of_starts(np.flatnonzero(order < envs), batch.steps, order)


def _sequences(batch: Batch) -> Tracks:
    sequences = batch.sequences
    assert sequences
    if sequences.width:
        count = math.ceil(batch.row_count / sequences.width)
        return Tracks(count, sequences.width, batch.rows, is_padded=True)
    return Tracks.of_starts(sequences.first_rows.clip(max=batch.steps), batch.steps)


def _episodes(batch: Batch) -> Tracks:
    episodes = batch.episodes
    if episodes.ids is not None and Trait.EPISODIC not in batch.traits:
        is_in_one_piece = episodes.count == len(episodes.starts)
        if not is_in_one_piece:
            return _grouped(episodes.ids, episodes.numbers)
    elif (kind := _stream_kind(batch)) and (streams := _made(batch, kind)).order is not None:
        is_first = np.roll(episodes.ended[streams.order], 1)
        is_first[streams.starts] = True
        if Trait.EPISODIC in batch.traits:
            is_first |= np.diff(episodes.segment_of[streams.order], prepend=-1) != 0
        return Tracks.of_starts(np.flatnonzero(is_first), batch.steps, streams.order)
    return Tracks.of_starts(episodes.starts, batch.steps)


def _wrapped(batch: Batch) -> Tracks:
    """Return the stored steps, wrapped at a round length."""
    length = int(rounded_up(max(batch.steps / _WRAPPED_TRACKS, _SHORTEST_WRAPPED)))
    return Tracks.of_starts(np.arange(0, batch.steps, length), batch.steps)


def _grouped(ids: np.ndarray, numbers: np.ndarray | None = None) -> Tracks:
    """Return a track for each id, in order of appearance; within it, by step number if known."""
    _, first_step, which = np.unique(ids, return_index=True, return_inverse=True)
    first_step = first_step[which]
    order = np.lexsort((first_step,) if numbers is None else (numbers, first_step))
    starts = np.flatnonzero(np.diff(first_step[order], prepend=-1))
    return Tracks.of_starts(starts, len(ids), order)
