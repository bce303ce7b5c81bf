"""A batch's steps as tracks by time. A track is an env, an agent, a sequence or an episode."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from batchviz.model.batch import Batch
from batchviz.model.caching import weak_cache
from batchviz.model.hashing import mix
from batchviz.model.places import place_of
from batchviz.model.roles import Role
from batchviz.model.rowmap import RowMap
from batchviz.model.schema import Axis, Order
from batchviz.model.traits import Trait

STRETCH = "stretch"
"""The noun of tracks that only wrap the stored steps, as lines wrap a text."""
# Stretches are as long as leaves about so many, but no shorter than fills a screen's width.
_STRETCHES, _SHORTEST_STRETCH = 32, 100


@dataclass(frozen=True, eq=False)
class Tracks:
    """Tracks of equal `width`. The slot at time `t` of a track is numbered `track * width + t`.

    Attributes:
        noun: What one track is, such as "env".
        slots: The slot of each position. Positions count the steps track by track.
        order: The step at each position; `None` if positions and steps are the same.
        is_padded: Whether the slots that hold no step are stored, as padding.
    """

    noun: str
    count: int
    width: int
    slots: RowMap
    order: np.ndarray | None = None
    is_padded: bool = False

    @classmethod
    def of_starts(
        cls, noun: str, starts: np.ndarray, steps: int, order: np.ndarray | None = None
    ) -> "Tracks":
        """Return the tracks that begin at these positions, and hold so many steps in all."""
        lengths = np.diff(starts, append=steps)
        width = int(lengths.max(initial=1))
        slots = RowMap.of_runs(np.arange(len(starts)) * width, lengths)
        return cls(noun, len(starts), width, slots, order)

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


def track_nouns(batch: Batch) -> list[str]:
    """Return what this batch's tracks can be, the most telling first. It is never empty."""
    nouns = []
    if Trait.TOKENS in batch.traits:
        return ["response" if batch.sequences else STRETCH]
    if stream := _stream_noun(batch):
        nouns.append(stream)
    if batch.sequences and batch.sequences.width:
        nouns.append(str(Axis.SEQUENCE))
    if has_episodes(batch):
        nouns.append(str(Axis.EPISODE))
    if batch.sequences and not batch.sequences.width:
        nouns.append(str(Axis.SEQUENCE))
    return nouns if stream else [*nouns, STRETCH]


def has_episodes(batch: Batch) -> bool:
    """Return whether the steps can be put together into episodes."""
    if not batch.steps or batch.episodes.count is None or Trait.TOKENS in batch.traits:
        return False
    return batch.schema.order is not Order.SHUFFLED or batch.episodes.ids is not None


def tracks_of(batch: Batch, noun: str = "") -> Tracks:
    """Return the batch's tracks of this kind or, if it has none such, of the most telling kind."""
    nouns, made = track_nouns(batch), _made_tracks(batch)
    noun = noun if noun in nouns else nouns[0]
    if noun not in made:
        made[noun] = replace(_MAKERS[noun](batch), noun=noun)
    return made[noun]


def track_name(batch: Batch, tracks: Tracks, track: int) -> str:
    """Return "env 2", "env 2, agent 1" or the like, as findings name the place."""
    if tracks.noun == STRETCH:
        return f"from step {track * tracks.width:,}"
    if tracks.noun in (Axis.ENV, Axis.AGENT):
        step = int(tracks.steps_in(np.array([track * tracks.width]))[0])
        if Trait.PARALLEL in batch.traits and (place := place_of(batch, step)):
            return place.rpartition(", ")[0] or f"{tracks.noun} {track:,}"
        ids = {Axis.ENV: Role.ENV_ID, Axis.AGENT: Role.AGENT_ID}
        labels = {noun: batch.episodes.label(role, step) for noun, role in ids.items()}
        if labels[Axis(tracks.noun)] is not None:
            return ", ".join(f"{noun} {text}" for noun, text in labels.items() if text is not None)
    return f"{tracks.noun} {track:,}"


@weak_cache
def _made_tracks(batch: Batch) -> dict[str, Tracks]:
    return {}


@weak_cache
def _stream_noun(batch: Batch) -> str:
    """Return "env" or "agent" if several of them ran side by side; else nothing."""
    if Trait.PARALLEL in batch.traits and len(batch.segment_starts) > 1:
        return str(Axis.AGENT if Axis.AGENT in batch.schema.axes else Axis.ENV)
    if batch.sequences or batch.schema.order is Order.SHUFFLED:
        return ""
    if batch.episodes.agents is not None:
        return str(Axis.AGENT)
    if batch.schema.value("envs", 1) > 1:
        return str(Axis.ENV)
    env_ids = batch.episodes.hashed(Role.ENV_ID)
    return str(Axis.ENV) if env_ids is not None and (env_ids != env_ids[:1]).any() else ""


def _streams(batch: Batch) -> Tracks:
    """Return a track for each env and agent, whether they are stored apart or among each other."""
    if Trait.PARALLEL in batch.traits and len(batch.segment_starts) > 1:
        return Tracks.of_starts("", batch.segment_starts, batch.steps)
    hashed = (batch.episodes.hashed(role) for role in (Role.ENV_ID, Role.AGENT_ID))
    if ids := [each for each in hashed if each is not None and (each != each[:1]).any()]:
        return _grouped(mix(ids))
    envs = min(batch.schema.value("envs", 1), batch.steps)
    rounds = math.ceil(batch.steps / envs)
    order = (np.arange(envs)[:, None] + np.arange(rounds) * envs).ravel()
    order = order[order < batch.steps]
    return Tracks.of_starts("", np.flatnonzero(order < envs), batch.steps, order)


def _sequences(batch: Batch) -> Tracks:
    sequences = batch.sequences
    assert sequences
    if sequences.width:
        count = math.ceil(batch.row_count / sequences.width)
        return Tracks("", count, sequences.width, batch.rows, is_padded=True)
    return Tracks.of_starts("", sequences.first_rows.clip(max=batch.steps), batch.steps)


def _episodes(batch: Batch) -> Tracks:
    episodes = batch.episodes
    if episodes.ids is not None and Trait.EPISODIC not in batch.traits:
        is_in_one_piece = episodes.count == len(episodes.starts)
        if not is_in_one_piece:
            return _grouped(episodes.ids, episodes.numbers)
    elif (noun := _stream_noun(batch)) and (streams := tracks_of(batch, noun)).order is not None:
        is_first = np.roll(episodes.ended[streams.order], 1)
        is_first[streams.starts] = True
        if Trait.EPISODIC in batch.traits:
            is_first |= np.diff(episodes.segment_of[streams.order], prepend=-1) != 0
        return Tracks.of_starts("", np.flatnonzero(is_first), batch.steps, streams.order)
    return Tracks.of_starts("", episodes.starts, batch.steps)


def _stretches(batch: Batch) -> Tracks:
    """Return the stored steps, wrapped at 1, 2 or 5 times a power of ten."""
    lengths = (digit * _SHORTEST_STRETCH * 10**power for power in range(15) for digit in (1, 2, 5))
    length = next(length for length in lengths if length * _STRETCHES >= batch.steps)
    return Tracks.of_starts("", np.arange(0, batch.steps, length), batch.steps)


def _grouped(ids: np.ndarray, numbers: np.ndarray | None = None) -> Tracks:
    """Return a track for each id, in order of appearance; within it, by step number if known."""
    _, first_step, which = np.unique(ids, return_index=True, return_inverse=True)
    first_step = first_step[which]
    order = np.lexsort((first_step,) if numbers is None else (numbers, first_step))
    starts = np.flatnonzero(np.diff(first_step[order], prepend=-1))
    return Tracks.of_starts("", starts, len(ids), order)


_MAKERS: dict[str, Callable[[Batch], Tracks]] = {
    Axis.ENV: _streams,
    Axis.AGENT: _streams,
    Axis.SEQUENCE: _sequences,
    "response": _sequences,
    Axis.EPISODE: _episodes,
    STRETCH: _stretches,
}
