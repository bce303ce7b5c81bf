"""Finding, by their values, which rows of the batch went into each loss.

So it makes no difference whether they were gathered with an index, in NumPy or in PyTorch, or
stacked from sampled tuples.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from batchviz.model import Role
from batchviz.model.roles import FLAGS
from batchviz.supervisor.matching.batches import FoundBatch
from batchviz.supervisor.matching.fits import is_close, is_constant
from batchviz.supervisor.matching.placing import MIN_ROWS
from batchviz.supervisor.matching.stored import as_rows, look_up, row_keys
from batchviz.supervisor.matching.truth import NONE

Data = Mapping[str, Any]
"""A tensor that a loss was made of: its `values` and `place`."""

# Standard deviations by which a draw's mean may differ from that of its column.
_MOST_DEVIATIONS = 4


@dataclass(frozen=True, eq=False)
class _Column:
    """A column of the batch by step, as (steps, numbers)."""

    name: str
    role: Role | None
    rows: np.ndarray

    @cached_property
    def _keys(self) -> np.ndarray:
        return row_keys(self.rows)

    @cached_property
    def is_varied(self) -> bool:
        """Whether a value mostly tells its step."""
        return 2 * len(np.unique(self._keys)) > len(self.rows)

    def rows_of(self, data: Data) -> np.ndarray | None:
        """Return a tensor as rows of this column's width, if its last axes have that width."""
        values, width = data["values"], self.rows.shape[1]
        if not values.size or values.size // width not in (1, *np.cumprod(values.shape)):
            return None
        return None if values.size % width else as_rows(values.reshape(-1, width))

    def steps_of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first step that has each row or `NONE`, and whether it is the only one."""
        steps, counts = look_up(row_keys(rows), self._keys)
        return np.where(counts > 0, steps, NONE), counts == 1


class _Draw(NamedTuple):
    """A tensor whose values tell from which steps of a column it was taken."""

    data: int
    column: _Column
    steps: np.ndarray
    is_sure: np.ndarray


class _Served(NamedTuple):
    """Tensors that hold the same steps, and the names of their columns."""

    data: set[int]
    names: set[str]


@dataclass
class Minibatch:
    """The steps of one loss.

    Attributes:
        is_whole: Whether they are known to be all of its steps, and each is known for sure.
        strays: By name, the steps of each column that was gathered with other ones.
        places: By name, where the columns were gathered.
    """

    steps: np.ndarray
    is_whole: bool
    is_finite: bool
    update: int
    strays: dict[str, np.ndarray] = field(default_factory=dict)
    places: dict[str, Any] = field(default_factory=dict)


def minibatches_of(
    batch: FoundBatch, losses: Sequence[Mapping[str, Any]]
) -> list[Minibatch | None]:
    """Return each loss's minibatch, or None where its rows cannot be told."""
    roles = {match.candidate: match.role for match in batch.matches}
    columns = [_Column(name, roles.get(each), each.rows) for each, name in batch.names.items()]
    for original, copy in batch.copies:
        if copy is not original:
            columns.append(_Column(batch.names[original], roles.get(original), copy.rows))
    found = [_Loss(loss, columns).minibatch() for loss in losses]
    # A column of few values can differ by chance of a misreading, but not in most minibatches.
    known = [each for each in found if each]
    for column in columns:
        strayed = [each for each in known if column.name in each.strays]
        if not column.is_varied and len(strayed) < max(2, len(known) / 4):
            for each in strayed:
                del each.strays[column.name]
    return found


class _Loss:
    def __init__(self, loss: Mapping[str, Any], columns: Sequence[_Column]) -> None:
        self._loss = loss
        self._data: Sequence[Data] = loss["data"]
        self._columns = columns
        self._draws = list(self._find_draws())

    def minibatch(self) -> Minibatch | None:
        """Return the steps on which most columns agree, and the columns that have others."""
        if not self._draws:
            return None
        firsts = {draw.column: draw for draw in reversed(self._draws)}
        largest = sorted(self._draws, key=lambda draw: -len(draw.steps))[: len(self._columns)]
        served = {id(draw): self._served(draw) for draw in (*firsts.values(), *largest)}
        main = max(
            (draw for draw in self._draws if id(draw) in served),
            key=lambda draw: (len(served[id(draw)].names), draw.is_sure.sum()),
        )
        explained = served[id(main)]
        is_known = main.steps != NONE
        others = [
            d for d in self._draws if d.column is main.column and d.data not in explained.data
        ]
        is_whole = bool((main.is_sure == is_known).all()) and all(
            np.isin(draw.steps, main.steps).all() for draw in others
        )
        found = Minibatch(
            main.steps[is_known], is_whole, self._loss["is_finite"], self._loss["update"]
        )
        found.places[main.column.name] = self._data[main.data]["place"]
        for column in self._columns:
            if column.name not in explained.names and is_known.sum() >= MIN_ROWS:
                self._add_stray(found, column, main, explained)
        return found

    def _find_draws(self) -> Iterator[_Draw]:
        for column in self._columns:
            for index, data in enumerate(self._data if column.is_varied else ()):
                rows = column.rows_of(data)
                if rows is not None:
                    steps, is_sure = column.steps_of(rows)
                    if is_sure.sum() >= min(MIN_ROWS, len(rows)):
                        yield _Draw(index, column, steps, is_sure)

    def _served(self, draw: _Draw) -> _Served:
        """Return the tensors that are some column at the draw's steps, and those columns."""
        served = _Served(set(), set())
        for column in self._columns:
            for index, data in enumerate(self._data):
                rows = column.rows_of(data)
                if rows is None or len(rows) != len(draw.steps):
                    continue
                for order in self._orders(draw):
                    expected = column.rows[draw.steps[order]][draw.is_sure[order]]
                    if _is_alike(rows[draw.is_sure[order]], expected):
                        served.data.add(index)
                        served.names.add(column.name)
        return served

    def _orders(self, draw: _Draw) -> list[np.ndarray]:
        """Return the draw's rows as they are and, if it is of sequences, transposed."""
        rows = np.arange(len(draw.steps))
        lengths = {
            data["values"].shape[axis]
            for data in self._data
            if data["values"].ndim > 1 and np.prod(data["values"].shape[:2]) == len(rows)
            for axis in (0, 1)
        }
        return [rows, *(rows.reshape(n, -1).T.ravel() for n in lengths - {1, len(rows)})]

    def _add_stray(
        self, found: Minibatch, column: _Column, main: _Draw, explained: _Served
    ) -> None:
        """Note a column's own steps, if a tensor that nothing explains was taken from it."""
        for index, data in enumerate(self._data):
            rows = column.rows_of(data)
            if index in explained.data or rows is None or len(rows) != len(main.steps):
                continue
            steps, _ = column.steps_of(rows)
            if self._is_drawn_from(column, index, rows, steps):
                is_same = is_close(rows, column.rows[main.steps]).all(axis=1)
                # A row from beyond the audited steps is another row too, if not a known one.
                beyond = (main.steps + 1) % len(column.rows)
                own = np.where(is_same, main.steps, np.where(steps == NONE, beyond, steps))
                found.strays[column.name] = own[main.steps != NONE]
                found.places[column.name] = data["place"]
                return

    def _is_drawn_from(
        self, column: _Column, data: int, rows: np.ndarray, steps: np.ndarray
    ) -> bool:
        if column.is_varied:
            # An actor and a critic may each have a minibatch of their own within one loss.
            passes = (
                d for d in self._draws if d.column.role is Role.OBSERVATION and d.data != data
            )
            is_drawn = any(draw.data == data and draw.column is column for draw in self._draws)
            return is_drawn and not any(data in self._served(draw).data for draw in passes)
        has_next = any(each.role is Role.NEXT_OBSERVATION for each in self._columns)
        if column.role not in (Role.ACTION, Role.REWARD) and not (
            column.role in FLAGS and has_next
        ):
            return False
        spread = _MOST_DEVIATIONS * column.rows.std() / np.sqrt(len(rows))
        is_typical = abs(rows.mean() - column.rows.mean()) <= spread
        return bool((steps != NONE).all() and is_typical and not is_constant(rows))


def _is_alike(rows: np.ndarray, expected: np.ndarray) -> bool:
    """Return whether rows are the expected ones; single numbers may be scaled or inverted."""
    if is_close(rows, expected).all():
        return True
    if rows.shape[1] > 1 or len(rows) < MIN_ROWS:
        return False
    if is_constant(expected):
        return bool(is_constant(rows) and (rows + expected == 1).all())
    return bool(abs(np.corrcoef(rows[:, 0], expected[:, 0])[0, 1]) > 1 - 1e-6)


def unfilled_rows(batch: FoundBatch, losses: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
    """Return the first sample in which `obs` and `next_obs` are zeros, as unfilled slots are."""
    obs = batch.match(Role.OBSERVATION)
    if obs is None or not batch.is_replay or not obs.candidate.rows.any(axis=1).all():
        return None
    if as_rows(obs.candidate.by_slot).any(axis=1).all():
        return None
    column = _Column("", None, obs.candidate.rows)
    for loss in losses:
        samples = [(data, column.rows_of(data)) for data in loss["data"]]
        blanks: list[tuple[Data, Any]] = [
            (data, ~rows.any(axis=1))
            for data, rows in samples
            if rows is not None and rows.shape[1] > 1 and len(rows) == len(data["values"])
        ]
        for (data, first), (_, second) in itertools.pairwise(blanks):
            if len(first) == len(second) and (count := int((first & second).sum())):
                return {"rows": count, "size": len(first), "place": data["place"]}
    return None
