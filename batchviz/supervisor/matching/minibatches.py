"""Finding, by their values, which rows of the batch went into each loss.

So it makes no difference whether they were gathered with an index, in NumPy or in PyTorch, or
stacked from sampled tuples.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from batchviz.model import Role
from batchviz.model.roles import FLAGS
from batchviz.supervisor.matching.batches import MatchedBatch
from batchviz.supervisor.matching.fits import differing_rows, is_close, is_constant
from batchviz.supervisor.matching.placing import MIN_ROWS
from batchviz.supervisor.matching.stored import KeyIndex, as_rows, is_varied, row_keys
from batchviz.supervisor.matching.truth import NONE

Data = Mapping[str, Any]
"""A tensor that a loss was made of: its `values` and `place`."""

# Standard deviations by which a draw's mean may differ from that of its column.
_MOST_DEVIATIONS = 4
# The name of the env's own flags, which are no column of the batch.
_ENV_FLAG = ""


@dataclass(frozen=True, eq=False)
class _Column:
    """A column of the batch by step, as (steps, numbers)."""

    name: str
    role: Role | None
    rows: np.ndarray

    @property
    def width(self) -> int:
        """How many numbers a step has."""
        return self.rows.shape[1]

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(row_keys(self.rows))

    @cached_property
    def is_varied(self) -> bool:
        """Whether a value mostly tells its step."""
        return is_varied(row_keys(self.rows))

    def rows_of(self, data: Data) -> np.ndarray | None:
        """Return a tensor as rows of this column's width, if its last axes have that width."""
        values, width = data["values"], self.rows.shape[1]
        if not values.size or values.size // width not in (1, *accumulate(values.shape, mul)):
            return None
        return None if values.size % width else as_rows(values.reshape(-1, width))

    def steps_of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first step that has each row or `NONE`, and whether it is the only one."""
        steps, counts = self._index.look_up(row_keys(rows))
        return np.where(counts > 0, steps, NONE), counts == 1


class _Draw(NamedTuple):
    """A tensor whose values tell from which steps of a column it was taken."""

    data: int
    column: _Column
    rows: np.ndarray
    steps: np.ndarray
    is_sure: np.ndarray

    def size(self) -> int:
        """Return of how many rows the step is sure."""
        return int(self.is_sure.sum())


class _Served(NamedTuple):
    """Tensors that hold the same steps, with the roles and the names of their columns."""

    data: dict[int, set[Role | None]]
    names: set[str]


@dataclass
class Minibatch:
    """The steps of one loss.

    Attributes:
        is_whole: Whether they are known to be all of its steps, and each is known for sure.
        is_known: For each row of the loss's tensors, whether it is among `steps`.
        roles: By its number, the roles of the columns that each tensor of the loss equals.
        strays: By name, the steps of each column that was gathered with other ones.
        places: By name, where the columns were gathered.
    """

    steps: np.ndarray
    is_whole: bool
    is_finite: bool
    update: int
    is_known: np.ndarray
    roles: dict[int, set[Role | None]]
    strays: dict[str, np.ndarray] = field(default_factory=dict)
    places: dict[str, Any] = field(default_factory=dict)


def minibatches_of(
    batch: MatchedBatch, losses: Sequence[Mapping[str, Any]]
) -> list[Minibatch | None]:
    """Return each loss's minibatch, or None where its rows cannot be told."""
    roles = {each: each.column.hint for each in batch.others}
    roles |= {match.candidate: match.role for match in batch.matches}
    columns = [_Column(name, roles.get(each), each.rows) for each, name in batch.names.items()]
    for original, copy in batch.copies:
        if copy is not original:
            columns.append(_Column(batch.names[original], roles.get(original), copy.rows))
    # A trainer may combine its flags as it samples, as Stable-Baselines3 does.
    truth, steps = batch.placement.truth, batch.placement.steps
    for flag in (truth.terminated, truth.is_end, truth.done):
        columns.append(_Column(_ENV_FLAG, Role.DONE, as_rows(flag[steps])))
    found = [_Loss(loss, columns, batch.is_replay).minibatch() for loss in losses]
    # A column of few values can differ by chance of a misreading, but not in most minibatches.
    known = [each for each in found if each]
    for column in columns:
        strayed = [each for each in known if column.name in each.strays]
        if not column.is_varied and len(strayed) < max(2, len(known) / 4):
            for each in strayed:
                del each.strays[column.name]
    return found


class _Loss:
    """The tensors of data that one loss was made of, beside the batch's columns."""

    def __init__(
        self, loss: Mapping[str, Any], columns: Sequence[_Column], is_replay: bool
    ) -> None:
        self._is_replay = is_replay
        self._loss = loss
        self._data: Sequence[Data] = loss["data"]
        self._columns = columns
        # By width, each tensor that can be read as rows of that width, with its index.
        self._tensors: dict[int, list[tuple[int, np.ndarray]]] = {}
        for column in columns:
            if column.width not in self._tensors:
                readings = enumerate(map(column.rows_of, self._data))
                self._tensors[column.width] = [
                    (n, rows) for n, rows in readings if rows is not None
                ]
        self._draws = list(self._find_draws())
        self._served_at: dict[bytes, _Served] = {}

    def minibatch(self) -> Minibatch | None:
        """Return the steps on which most columns agree, and the columns that have others."""
        if not self._draws:
            return None
        # A loop over time gives a tensor for each step, so only each column's largest is tried.
        largest = {draw.column: draw for draw in sorted(self._draws, key=_Draw.size)}
        main = max(largest.values(), key=lambda draw: len(self._served(draw).names) * draw.size())
        explained, is_known = self._served(main), main.steps != NONE
        is_whole, loss = self._is_whole(main), self._loss
        roles = {self._data[index]["number"]: own for index, own in explained.data.items()}
        steps = main.steps[is_known]
        found = Minibatch(steps, is_whole, loss["is_finite"], loss["update"], is_known, roles)
        found.places[main.column.name] = self._data[main.data]["place"]
        for column in self._columns:
            is_flag_served = column.role in FLAGS and _ENV_FLAG in explained.names
            is_served = column.name in {*explained.names, _ENV_FLAG} or is_flag_served
            if not is_served and main.size() >= MIN_ROWS:
                self._add_stray(found, column, main)
        return found

    def _find_draws(self) -> Iterator[_Draw]:
        for column in self._columns:
            if column.is_varied:
                for index, rows in self._tensors[column.width]:
                    steps, is_sure = column.steps_of(rows)
                    if is_sure.sum() >= min(MIN_ROWS, len(rows)):
                        yield _Draw(index, column, rows, steps, is_sure)

    def _is_whole(self, main: _Draw) -> bool:
        """Return whether a draw's rows are sure steps or padding, and the loss has no others."""
        explained = self._served(main).data
        others = (d for d in self._draws if d.column is main.column and d.data not in explained)
        is_sure = not main.rows[~main.is_sure].any()
        return is_sure and all(np.isin(draw.steps, main.steps).all() for draw in others)

    def _served(self, draw: _Draw) -> _Served:
        """Return the tensors that are some column at the draw's steps, and those columns."""
        key = np.where(draw.is_sure, draw.steps, NONE).tobytes()
        if key in self._served_at:
            return self._served_at[key]
        served = self._served_at[key] = _Served({}, set())
        for order in self._orders(len(draw.steps)):
            is_sure = draw.is_sure[order]
            for column in self._columns:
                expected = column.rows[draw.steps[order][is_sure]]
                for index, rows in self._tensors[column.width]:
                    if len(rows) == len(order) and _is_alike(rows[is_sure], expected):
                        served.data.setdefault(index, set()).add(column.role)
                        served.names.add(column.name)
        return served

    def _orders(self, count: int) -> list[np.ndarray]:
        """Return so many rows as they are and, if they are sequences, transposed."""
        shapes = (data["values"].shape[:2] for data in self._data)
        lengths = {n for shape in shapes if prod(shape) == count for n in shape} - {1, count}
        rows = np.arange(count)
        return [rows, *(rows.reshape(length, -1).T.ravel() for length in lengths)]

    def _add_stray(self, found: Minibatch, column: _Column, main: _Draw) -> None:
        """Note a column's own steps, if a tensor that nothing explains was taken from it."""
        for index, rows in self._tensors[column.width]:
            if index in self._served(main).data or len(rows) != len(main.steps):
                continue
            steps, _ = column.steps_of(rows)
            if column.is_varied:
                ours, theirs = np.unique(steps[steps != NONE]), np.unique(main.steps[main.is_sure])
                is_drawn = 2 * len(ours) >= len(theirs) and not self._is_own_pass(index)
            else:
                is_drawn = (steps != NONE).all() and self._is_typical(column, rows)
            if is_drawn and _agrees_by_chance(rows, column.rows[main.steps]):
                # A row from beyond the audited steps is another row too, if not a known one.
                steps = np.where(steps == NONE, (main.steps + 1) % len(column.rows), steps)
                own = np.where(differing_rows(rows, column.rows[main.steps]), steps, main.steps)
                found.strays[column.name] = own[main.steps != NONE]
                found.places[column.name] = self._data[index]["place"]
                return

    def _is_own_pass(self, data: int) -> bool:
        """Return whether a tensor goes with other observations, as in a critic's own minibatch."""
        return any(
            data in self._served(draw).data
            for draw in self._draws
            if draw.column.role is Role.OBSERVATION and draw.data != data
        )

    def _is_typical(self, column: _Column, rows: np.ndarray) -> bool:
        """Return whether rows look drawn from a column of few values, which a loss should use."""
        is_used = column.role in (Role.ACTION, Role.REWARD) or (
            column.role in FLAGS and self._is_replay
        )
        spread = _MOST_DEVIATIONS * column.rows.std() / np.sqrt(len(rows))
        return is_used and abs(rows.mean() - column.rows.mean()) <= spread and not is_constant(rows)


def _agrees_by_chance(rows: np.ndarray, expected: np.ndarray) -> bool:
    """Return whether rows differ from the expected ones about as often as any other rows would.

    A few may differ in a sound minibatch, such as those that RLlib adds after each episode's piece.
    """
    by_chance = differing_rows(rows, np.roll(expected, len(rows) // 2, axis=0)).sum()
    return bool(2 * differing_rows(rows, expected).sum() >= by_chance)


def _is_alike(rows: np.ndarray, expected: np.ndarray) -> bool:
    """Return whether rows are the expected ones; single numbers may be scaled or inverted."""
    if is_close(rows, expected).all():
        return True
    if rows.shape[1] > 1 or len(rows) < MIN_ROWS:
        return False
    ours, theirs = rows[:, 0] - rows[0, 0], expected[:, 0] - expected[0, 0]
    if not theirs.any():
        return bool((rows + expected == 1).all())
    return bool((ours @ theirs) ** 2 > (1 - 1e-6) * (ours @ ours) * (theirs @ theirs))


def unfilled_rows(
    batch: MatchedBatch, losses: Sequence[Mapping[str, Any]]
) -> dict[str, Any] | None:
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
        for (data, first), (_, second) in pairwise(blanks):
            if len(first) == len(second) and (count := int((first & second).sum())):
                return {"rows": count, "size": len(first), "place": data["place"]}
    return None
