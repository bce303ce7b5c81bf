"""A batch's steps laid out env by env, so that what follows position `i` is at `i + 1`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchviz.checks.derived.continuity import MOST_BREAKS, is_n_step, observation_hashes
from batchviz.model import Batch, Column, Role, Trait
from batchviz.model.rowmap import starts_of
from batchviz.model.schema import Axis, Basis
from batchviz.model.words import located

# Statistics rest on so many steps at most, unless their observations would pass the bytes.
_MOST_SAMPLED = 16_384
_MOST_SAMPLED_BYTES = 8 << 20
_FEWEST_SAMPLED = 64
# A stream's share of the sample is long enough to pass the usual time limits.
_SHORTEST_STRETCH = 1024


def previous(values: np.ndarray, first: object = False) -> np.ndarray:
    """At each position, the value one position earlier."""
    moved = np.empty_like(values)
    moved[1:], moved[:1] = values[:-1], first
    return moved


def following(values: np.ndarray) -> np.ndarray:
    """At each position, the value one position later. The last keeps its own."""
    return np.concatenate([values[1:], values[-1:]])


def series(batch: Batch, role: Role) -> np.ndarray | None:
    """(steps,) a role's column as floats; `None` unless it is one finite number a step."""
    column, values = batch.step_column(role), batch.series(role)
    if column is None or values is None or column.width != 1:
        return None
    return values.astype(float) if len(values) and np.isfinite(values).all() else None


def most_sampled(batch: Batch) -> int:
    """How many of a batch's steps its statistics may rest on."""
    columns = batch.columns_with(Role.OBSERVATION)
    size = sum(column.width * column.stacks[0].dtype.itemsize for column in columns)
    return min(max(_MOST_SAMPLED_BYTES // max(size, 1), _FEWEST_SAMPLED), _MOST_SAMPLED)


@dataclass(frozen=True, eq=False)
class Timeline:
    """Arrays have one entry per position, and are worked out on first use.

    A *stream* is the steps of one env and agent. A *piece* is as much of an episode as is stored
    in one stretch.

    Attributes:
        steps: The step at each position.
        origins: In a shortened sample, each position's place in the whole timeline.
    """

    batch: Batch
    steps: np.ndarray
    origins: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def sample(self) -> "Timeline":
        """The beginnings of its streams, few enough to hold their observations in memory."""
        return self._shortened or self

    @cached_property
    def _shortened(self) -> "Timeline | None":
        if len(self) <= (most := most_sampled(self.batch)):
            return None
        lengths = np.diff(self.heads, append=len(self))
        lengths = lengths.clip(max=min(most, max(most // len(lengths), _SHORTEST_STRETCH)))
        some = np.s_[:: -(-int(lengths.sum()) // most)]  # Of many streams, every so-manyth.
        heads, lengths = self.heads[some], lengths[some]
        origins = (np.arange(lengths.sum()) + (heads - starts_of(lengths)).repeat(lengths))[:most]
        return Timeline(self.batch, self.steps[origins], origins)

    @property
    def sampled(self) -> np.ndarray:
        """The positions that its `sample` holds."""
        origins = self.sample.origins
        return np.arange(len(self)) if origins is None else origins

    def among(self, positions: np.ndarray) -> np.ndarray:
        """In a sample, the places of those positions of the whole timeline that it holds."""
        if self.origins is None:
            return positions
        places = np.searchsorted(self.origins, positions).clip(max=len(self) - 1)
        return places[self.origins[places] == positions]

    def located(self, steps: np.ndarray) -> str:
        """Words for the steps at fault. A shortened sample has not seen all of them."""
        return located("step", steps) + ("" if self.origins is None else ", and maybe more")

    def of(self, per_step: np.ndarray) -> np.ndarray:
        """An array with one entry per step, by position."""
        return per_step[: len(self)] if self._is_stored_order else per_step[self.steps]

    @cached_property
    def _is_stored_order(self) -> bool:
        return bool((self.steps[1:] > self.steps[:-1]).all()) and self.steps[-1] == len(self) - 1

    def where(self, positions: np.ndarray) -> np.ndarray:
        """The steps at some positions, or under a mask, ascending."""
        return np.sort(self.steps[positions])

    def rows(self, column: Column) -> np.ndarray:
        """A column's row at each position. Most columns share a map, which is looked up once."""
        key = column.map, column.row_count
        if key not in self._rows:
            self._rows[key] = column.rows(self.steps)
        return self._rows[key]

    @cached_property
    def _rows(self) -> dict[object, np.ndarray]:
        return {}

    def cells(self, column: Column) -> np.ndarray:
        """(positions, width) a numeric column's values. Only for a `sample`."""
        return column.take(self.rows(column)).reshape(len(self), column.width)

    def numbers(self, role: Role) -> np.ndarray | None:
        """A role's column as floats; `None` unless it is one finite number a step."""
        if role not in self._numbers:
            column = self.batch.step_column(role)
            self._numbers[role] = self.numbers_of(column) if column else None
        return self._numbers[role]

    def numbers_of(self, column: Column) -> np.ndarray | None:
        """Like `numbers`, for any column."""
        if not column.map or column.mismatch or not column.is_numeric or column.width != 1:
            return None
        values = column.scalars[self.rows(column)].astype(float)
        return values if np.isfinite(values).all() and self.rows(column).min() >= 0 else None

    @cached_property
    def _numbers(self) -> dict[Role, np.ndarray | None]:
        return {}

    def other_numbers(self) -> Iterator[tuple[Column, np.ndarray]]:
        """Each column with no role that is one finite number a step, with those numbers."""
        for column in self.batch.columns_without_role:
            if (numbers := self.numbers_of(column)) is not None:
                yield column, numbers

    def other_switches(self) -> Iterator[np.ndarray]:
        """Where each of those columns is on, if it holds only 0 and 1, as masks and flags do."""
        return (each != 0 for _, each in self.other_numbers() if np.isin(each, (0, 1)).all())

    def hashes(self, role: Role) -> np.ndarray | None:
        """A hash of all of a role's columns, if they can be read."""
        if role not in self._hashes:
            hashes = self.batch.fingerprints(role)
            self._hashes[role] = None if hashes is None else self.of(hashes)
        return self._hashes[role]

    @cached_property
    def _hashes(self) -> dict[Role, np.ndarray | None]:
        return {}

    @cached_property
    def pair_hashes(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The hashes of the observation and of the next one, if the two can be compared."""
        hashes = observation_hashes(self.batch)
        return hashes and (self.of(hashes.obs), self.of(hashes.next_obs))

    @cached_property
    def ended(self) -> np.ndarray:
        """Whether the step is flagged as its episode's last."""
        ended = self.of(self.batch.episodes.ended)
        if is_n_step(self.batch):  # Each of the last n steps reaches the end, and is flagged.
            return ended & ~(self.adjacent & following(ended))
        return ended

    @property
    def flags_may_mark_starts(self) -> bool:
        """Whether it is only habit that takes the flags to mark an episode's last step."""
        flags, episodes = self.batch.schema.decisions.get("flags"), self.batch.episodes
        is_shown = self.runs_on is not None or episodes.ids is not None or episodes.is_numbered
        return bool(flags and flags.basis is Basis.HABIT and not is_shown)

    @cached_property
    def truncated(self) -> np.ndarray:
        """Whether a flag says that a time limit ended it, whatever the other flags say."""
        episodes = self.batch.episodes
        return self.of(episodes.truncated | episodes.ends_by(Role.TRUNCATED))

    @property
    def terminated(self) -> np.ndarray:
        """Whether it ends its episode for good."""
        return self.ended & ~self.truncated

    @cached_property
    def starts_episode(self) -> np.ndarray:
        """Whether it follows a flagged end in its stream."""
        return previous(self.ended & self.adjacent)

    @property
    def is_on_policy(self) -> bool:
        """Whether the batch holds a critic's estimates, as a policy gradient's rollout does."""
        return bool(self.batch.columns_with(Role.ADVANTAGE, Role.VALUE, Role.VALUE_TARGET))

    def first_two_streams(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first two streams' values at the moments that both have; empty if there is one."""
        length = int(np.diff(self.heads, append=len(self))[:2].min()) if len(self.heads) > 1 else 0
        return values[:length], values[self.heads[min(1, len(self.heads) - 1)] :][:length]

    @cached_property
    def adjacent(self) -> np.ndarray:
        """Whether the next position holds the next stored step of the same stream."""
        batch = self.batch
        has_neighbour = np.zeros(batch.steps, bool)
        has_neighbour[batch.episodes.neighbours[0]] = True
        if batch.sequences and batch.episodes.ids is None:  # They may be in any order.
            has_neighbour[batch.rows.steps_before(batch.sequences.first_rows) - 1] = False
        adjacent = self.of(has_neighbour)
        if self.origins is not None:
            adjacent[:-1] &= np.diff(self.origins) == 1
        adjacent[-1] = False
        return adjacent

    @cached_property
    def runs_on(self) -> np.ndarray | None:
        """Whether `next_obs` is the next position's observation; `None` without the two."""
        if self.pair_hashes is None:
            return None
        now, then = self.pair_hashes
        return self.adjacent & (then == following(now))

    @cached_property
    def cut(self) -> np.ndarray:
        """Whether ids, step numbers or `next_obs` show a break after a step with no flag."""
        episodes, unflagged = self.batch.episodes, self.adjacent & ~self.ended
        cut = np.zeros(len(self), bool)
        if self.runs_on is not None and not is_n_step(self.batch):
            broken = unflagged & ~self.runs_on
            if np.count_nonzero(broken) <= MOST_BREAKS * np.count_nonzero(unflagged):
                cut = broken
        if episodes.ids is not None and Trait.EPISODIC not in self.batch.traits:
            ids = self.of(episodes.ids)
            cut |= unflagged & (ids != following(ids))
        if episodes.is_numbered and episodes.numbers is not None:
            numbers = self.of(episodes.numbers)
            cut |= unflagged & (numbers + 1 != following(numbers))
        return cut

    @cached_property
    def inside(self) -> np.ndarray:
        """Whether the next position is the next step of the same episode, as far as is stored."""
        return self.adjacent & ~self.ended & ~self.cut

    @cached_property
    def interior(self) -> np.ndarray:
        """Whether the step and both its neighbours are `inside`, so that no flag is near."""
        return self.inside & ~previous(self.ended) & ~following(self.ended)

    @cached_property
    def heads(self) -> np.ndarray:
        """(streams,) the first position of each stream."""
        return np.flatnonzero(~previous(self.adjacent))

    @cached_property
    def firsts(self) -> np.ndarray:
        """(pieces,) the first position of each piece."""
        return np.flatnonzero(~previous(self.inside))

    @cached_property
    def lasts(self) -> np.ndarray:
        """(pieces,) the last position of each piece."""
        return np.flatnonzero(~self.inside)

    @cached_property
    def lengths(self) -> np.ndarray:
        """(pieces,) how many steps each piece has."""
        return self.lasts - self.firsts + 1

    @cached_property
    def agents(self) -> np.ndarray | None:
        """A number for the step's agent, if the batch has several."""
        batch, axes = self.batch, self.batch.schema.axes
        column = next(
            (c for c in batch.columns.values() if c.map and c.row_axes == len(axes)), None
        )
        if Axis.AGENT in axes and column:
            indices = np.unravel_index(self.rows(column).clip(0), column.shape[: len(axes)])
            return indices[axes.index(Axis.AGENT)]
        return None if batch.episodes.agents is None else self.of(batch.episodes.agents)

    @property
    def agents_per_env(self) -> int:
        """How many different agents there are."""
        return 1 if self.agents is None else len(np.unique(self.agents[self.heads]))

    def stream_of(self, positions: np.ndarray | int) -> np.ndarray:
        """The number of the stream that holds each position."""
        return np.searchsorted(self.heads, positions, "right") - 1

    def time_of(self, positions: np.ndarray) -> np.ndarray:
        """How far into its stream each position lies."""
        return positions - self.heads[self.stream_of(positions)]

    def goes_on(self, positions: np.ndarray, by: int) -> np.ndarray:
        """Those of the positions whose stream also holds the position `by` further on."""
        moved = positions + by
        held = (moved >= 0) & (moved < len(self))
        return positions[held & (self.stream_of(moved) == self.stream_of(positions))]
