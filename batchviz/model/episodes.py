"""How a batch's steps follow one another, in one convention: flags mark an episode's last step."""

from functools import cached_property
from typing import Any

import numpy as np

from batchviz.model.hashing import hash_ids, mix
from batchviz.model.laws import Links
from batchviz.model.roles import FLAGS, Role
from batchviz.model.schema import FlagsMark
from batchviz.model.step_table import StepTable
from batchviz.model.traits import Trait

SCHEMA_READ = {"envs": 1, "flags": FlagsMark.LAST}
"""The decisions that `Episodes` depends on, with their defaults."""


class Episodes:
    """Everything is worked out on first use. Arrays have one entry per step unless they say so."""

    def __init__(self, batch: StepTable) -> None:
        self.batch = batch

    @cached_property
    def has_flags(self) -> bool:
        """Whether any column says where episodes end."""
        return any(self.batch.series(role) is not None for role in FLAGS)

    @cached_property
    def ended(self) -> np.ndarray:
        """Whether the step is flagged as its episode's last."""
        ended = np.zeros(self.batch.steps, bool)
        for role in FLAGS:
            ended |= self.ends_by(role)
        return ended

    @cached_property
    def truncated(self) -> np.ndarray:
        """Whether the episode was cut off here, though it could have gone on."""
        others = (Role.DONE, Role.NOT_DONE, Role.TRUNCATED)
        if self.batch.step_column(Role.TERMINATED) and any(map(self.batch.step_column, others)):
            return self.ended & ~self.ends_by(Role.TERMINATED)
        return self.ends_by(Role.TRUNCATED)

    @cached_property
    def agents(self) -> np.ndarray | None:
        """A hash of the step's agent, if the batch has several."""
        return self._varying(Role.AGENT_ID)

    @cached_property
    def ids(self) -> np.ndarray | None:
        """A hash of the step's episode, agent and env, if the batch has episode ids."""
        ids = self.hashed(Role.EPISODE_ID)
        if ids is None:
            return None
        segments = [self.segment_of] if Trait.PARALLEL in self.batch.traits else []
        return mix([ids, *self._streams, *segments])

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The step's number, if the batch has them."""
        numbers = self.batch.series(Role.STEP_NUMBER)
        if numbers is None or numbers.dtype.kind != "f":
            return None if numbers is None else numbers.astype(np.int64, copy=False)
        whole = (np.abs(numbers.astype(float)) < 2**53).all() and (
            numbers == np.floor(numbers)
        ).all()
        return numbers.astype(np.int64) if whole else None

    @property
    def segment_of(self) -> np.ndarray:
        """The step's segment."""
        segments = self.batch.segment_starts
        lengths = np.diff(segments, append=self.batch.steps)
        return np.arange(len(segments), dtype=np.int32).repeat(lengths)

    @property
    def stream_of(self) -> np.ndarray:
        """A hash of the step's segment, env and agent. Steps that share one are in time order."""
        return mix([self.segment_of, *self._streams])

    @cached_property
    def neighbours(self) -> Links:
        """Pairs `(earlier, later)` stored one after the other for the same env and agent."""
        if not self._streams:
            later = np.ones(self.batch.steps, bool)
            later[self.batch.segment_starts[self.batch.segment_starts < self.batch.steps]] = False
            steps = np.arange(self.batch.steps, dtype=np.int32)[later]
            return steps - 1, steps
        order = self.by_stream
        stream = self.stream_of[order]
        same = stream[1:] == stream[:-1]
        return order[:-1][same], order[1:][same]

    @cached_property
    def by_stream(self) -> np.ndarray:
        """All steps, with those of each env and agent together and in stored order."""
        if not self._streams:
            return np.arange(self.batch.steps, dtype=np.int32)
        return np.argsort(self.stream_of, kind="stable")

    @cached_property
    def is_numbered(self) -> bool:
        """Whether `links` are certain, since the source says which step follows which."""
        if Trait.EPISODIC in self.batch.traits:
            return True
        return self.ids is not None and self.numbers is not None

    @cached_property
    def links(self) -> Links:
        """Pairs `(step, its successor)` by ids, step numbers and stored order, ignoring flags."""
        earlier, later = self.neighbours
        ids, numbers = self.ids, self.numbers
        if ids is None or Trait.EPISODIC in self.batch.traits:
            return earlier, later

        def follows(before: Any, after: Any) -> np.ndarray:
            same = ids[before] == ids[after]
            return same if numbers is None else same & (numbers[before] + 1 == numbers[after])

        if self._streams:
            linked = follows(earlier, later)
        else:  # Neighbours lie side by side, and comparing in place is several times as fast.
            linked = follows(np.s_[:-1], np.s_[1:])[earlier]
        links = earlier[linked], later[linked]
        if numbers is None:
            return links
        is_whole = len(links[0]) + (self.count or 0) == self.batch.steps
        return links if is_whole else _bridged(links, ids, numbers)

    @cached_property
    def starts(self) -> np.ndarray:
        """(stretches,) the first step of each stretch of one episode, in stored order."""
        first = np.zeros(self.batch.steps, bool)
        first[:1] = True
        if self.batch.traits & (Trait.EPISODIC | Trait.PARALLEL | Trait.TOKENS):
            first[self.batch.segment_starts[self.batch.segment_starts < self.batch.steps]] = True
        if self.ids is not None:
            first[1:] |= self.ids[1:] != self.ids[:-1]
        elif Trait.EPISODIC not in self.batch.traits:
            first[1:] |= self.ended[:-1]
        return np.flatnonzero(first)

    @cached_property
    def count(self) -> int | None:
        """How many episodes the batch touches; `None` if nothing says."""
        if self.ids is not None:
            ids = np.sort(self.ids[self.starts])
            return int(np.count_nonzero(ids[1:] != ids[:-1])) + (len(ids) > 0)
        if (envs := self.batch.schema.value("envs", 1)) > 1 and self.has_flags:
            return int(np.count_nonzero(self.ended[:-envs])) + min(envs, self.batch.steps)
        known = self.has_flags or self.batch.traits & (Trait.EPISODIC | Trait.TOKENS)
        return len(self.starts) if known else None

    def is_reset(self, steps: np.ndarray) -> np.ndarray | None:
        """Whether each of `steps` opens an episode; `None` if nothing says."""
        if self.count is None:
            return None
        opens = np.isin(steps, self.starts)
        if (envs := self.batch.schema.value("envs", 1)) > 1:
            opens = (steps < envs) | self.ended[(steps - envs).clip(0, self.batch.steps - 1)]
        if self.numbers is None:
            return opens
        return opens & (self.numbers[np.minimum(steps, self.batch.steps - 1)] <= 0)

    def label(self, role: Role, step: int) -> str | None:
        """A step's episode id, agent id or step number, as the source spells it."""
        column = self.batch.step_column(role)
        value = column.cell(int(column.rows(np.array([step]))[0])) if column else None
        return None if value is None else str(np.ravel(value)[0] if np.size(value) == 1 else value)

    def hashed(self, role: Role) -> np.ndarray | None:
        """A column of ids as hashes that mean the same in every batch."""
        column = self.batch.step_column(role)
        if column is None:
            return None
        if not column.is_numeric and column.cell_type.shape == ():
            per_row = hash_ids(column.take(np.arange(column.row_count)))
        elif column.is_numeric and column.cell_type.shape in ((), (1,)):
            per_row = hash_ids(column.scalars)
        else:
            per_row = column.fingerprints
        return self.batch.per_step(column, per_row)

    @cached_property
    def _streams(self) -> list[np.ndarray]:
        """The ids that tell apart the envs and agents whose steps lie among each other."""
        streams = [ids for ids in (self.agents, self._varying(Role.ENV_ID)) if ids is not None]
        if (envs := self.batch.schema.value("envs", 1)) > 1:
            streams.append(np.arange(self.batch.steps) % envs)
        return streams

    def _varying(self, role: Role) -> np.ndarray | None:
        ids = self.hashed(role)
        return ids if ids is not None and (ids != ids[:1]).any() else None

    def flagged(self, role: Role) -> np.ndarray:
        """Whether a flag is on in the step's own row. A `not_done` is on where it is zero."""
        values = self.batch.series(role)
        if values is None:
            return np.zeros(self.batch.steps, bool)
        if role is Role.NOT_DONE:
            return values == 0
        # A row with one flag per agent ends when all of them do.
        return values >= max(self.batch.columns_with(role)[0].width, 1)

    def ends_by(self, role: Role) -> np.ndarray:
        """Whether one flag says that the step is its episode's last, whichever row it is in."""
        flagged = self.flagged(role)
        marks_first = (
            role is Role.EPISODE_START or self.batch.schema.value("flags") == FlagsMark.FIRST
        )
        if not marks_first or not flagged.any():
            return flagged
        earlier, later = self.neighbours
        ends = np.zeros(self.batch.steps, bool)
        ends[earlier] = flagged[later]
        return ends


def _bridged(links: Links, ids: np.ndarray, numbers: np.ndarray) -> Links:
    """Adds the links between steps t and t + 1 of an episode that are stored apart."""
    loose = []
    for linked in links:
        unlinked = np.ones(len(ids), bool)
        unlinked[linked] = False
        loose.append(np.flatnonzero(unlinked))
    tails, heads = loose
    wanted, offered = mix([ids[tails], numbers[tails] + 1]), mix([ids[heads], numbers[heads]])
    _, tail, head = np.intersect1d(wanted, offered, return_indices=True)
    if not len(tail):
        return links
    # A step that is stored twice may belong to either of two episodes that share an id.
    keys = np.sort(mix([ids, numbers]))
    twice = keys[1:][keys[1:] == keys[:-1]]
    tails, heads = tails[tail], heads[head]
    sure = ~np.isin(offered[head], twice) & ~np.isin(mix([ids[tails], numbers[tails]]), twice)
    return np.concatenate([links[0], tails[sure]]), np.concatenate([links[1], heads[sure]])
