"""What the checks on a series remember of earlier batches."""

from collections import deque
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from batchviz.model import Batch, Counts, Ragged, Role, Trait
from batchviz.model.hashing import mix

# An episode that runs through many batches is compared with its latest few.
_REMEMBERED_CHUNKS = 8
_CARRIED_BATCHES = 32
_FREE_WIDTH = (Role.INFO, Role.METADATA, Role.PROMPT)


@dataclass(frozen=True, eq=False)
class Trace:
    """A batch, as later batches are compared with it."""

    batch: Batch

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of one step, or of one initial state, by column."""
        return {
            column.path: column.form.shape
            for column in self.batch.columns.values()
            if column.form.shape is not None
            and column.row_count
            and column.role not in _FREE_WIDTH
            and (column.map or _is_state(self.batch, column.path))
            and not column.misfit
            and (column.role or not isinstance(column.data, Ragged))
        }

    @cached_property
    def episode_ids(self) -> list[int]:
        """The episodes that it holds steps of; none for a replay sample, which may repeat any."""
        episodes = self.batch.episodes
        if Trait.REPLAY in self.batch.traits or not self.batch.stepwise(Role.EPISODE_ID):
            return []
        ids = episodes.hashed(Role.EPISODE_ID)
        if ids is None or _is_shuffled(self.batch):
            return []
        return list(set(ids[episodes.starts].tolist()))

    @cached_property
    def keys(self) -> np.ndarray | None:
        """(steps,) a hash of the step's episode, agent, number and observation."""
        batch, roles = self.batch, (Role.EPISODE_ID, Role.AGENT_ID, Role.STEP_NUMBER)
        observations = batch.fingerprints(Role.OBSERVATION)
        ids = [ids for role in roles if (ids := batch.episodes.hashed(role)) is not None]
        return None if observations is None else mix([*ids, observations])


@dataclass
class History:
    """The earlier batches of one policy. Only the first and the recent ones need be kept.

    Attributes:
        shapes: Each column's shape when it was first seen.
    """

    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    traces: list[Trace] = field(default_factory=list)
    _holding: dict[int, deque[Trace]] = field(default_factory=dict)

    def add(self, trace: Trace) -> None:
        """Remembers one more batch."""
        self.traces.append(trace)
        self.shapes = trace.shapes | self.shapes
        for episode in trace.episode_ids:
            self._holding.setdefault(episode, deque(maxlen=_REMEMBERED_CHUNKS)).append(trace)

    def sharing_episodes(self, trace: Trace) -> list[Trace]:
        """The earlier batches that hold steps of one of this batch's episodes."""
        held = (self._holding.get(episode, ()) for episode in trace.episode_ids)
        return list(dict.fromkeys(earlier for traces in held for earlier in traces))

    def carried_over(self) -> "History":
        """A copy of bounded size, for the next file of a run."""
        history = History(dict(self.shapes))
        for trace in self.traces[-_CARRIED_BATCHES:]:
            history.add(trace)
        return history


def _is_state(batch: Batch, path: str) -> bool:
    column = batch.columns[path]
    by_sequence = column.counts is Counts.SEQUENCES and column.shape[0] == len(
        batch.sequences or ()
    )
    return column.role is Role.STATE_IN and by_sequence


def _is_shuffled(batch: Batch) -> bool:
    """In a rollout, nearly every step's successor is in the batch too, and comes later."""
    episodes = batch.episodes
    earlier, later = episodes.links
    if not episodes.is_numbered:
        return False
    possible = batch.steps - (episodes.count or 0)
    return bool(np.count_nonzero(later > earlier) < 0.75 * possible)
