"""The distributions that a batch's stored parameters may describe."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from batchviz.checks.derived.timeline import Timeline
from batchviz.model import Column, Role
from batchviz.model.name_hints import holds_action_mask, policy_parameter

_LARGEST_ACTION = 1e9
_HALF_LOG_TWO_PI = 0.5 * np.log(2 * np.pi)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Categorical:
    """One or more independent choices.

    Attributes:
        logits: (positions, parts, choices).
        actions: (positions, parts) indices.
        is_sure: Whether the parameters can mean nothing else.
    """

    column: Column
    logits: np.ndarray
    actions: np.ndarray
    is_sure: bool = True

    @cached_property
    def table(self) -> np.ndarray:
        """(positions, parts, choices) the log-probability of every choice."""
        return log_softmax(self.logits)

    def of_actions(self, table: np.ndarray) -> np.ndarray:
        """(positions, parts) the entries of such a table for the stored actions."""
        return np.take_along_axis(table, self.actions[..., None], axis=-1)[..., 0]

    def log_probs(self) -> np.ndarray:
        """(positions, parts)."""
        return self.of_actions(self.table)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """(positions, parts) the mean and the variance of a sampled action's log-probability."""
        probs, table = np.exp(self.table), np.maximum(self.table, -1e4)
        mean = (probs * table).sum(axis=-1)
        return mean, (probs * table**2).sum(axis=-1) - mean**2


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Independent normal actions. Arrays are (positions, parts).

    Attributes:
        actions: As they were drawn, before any squashing.
        is_squashed: Whether the stored actions are the tanh of those, times `bound`.
    """

    column: Column
    mean: np.ndarray
    std: np.ndarray
    actions: np.ndarray
    is_sure: bool = False
    is_squashed: bool = False
    bound: float = 1.0

    def log_probs(self) -> np.ndarray:
        """The log-density, with no correction for squashing."""
        return (
            -0.5 * ((self.actions - self.mean) / self.std) ** 2
            - np.log(self.std)
            - _HALF_LOG_TWO_PI
        )

    def tanh_correction(self) -> np.ndarray:
        """What squashing subtracts from the log-density."""
        return np.log(1 - np.tanh(self.actions) ** 2 + 1e-6)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of a sampled action's log-density."""
        mean = np.broadcast_to(-0.5 - np.log(self.std) - _HALF_LOG_TWO_PI, self.actions.shape)
        return mean, np.full(self.actions.shape, 0.5)


Policy = Categorical | Gaussian


def policies(sample: Timeline, actions: np.ndarray) -> list[Policy]:
    """The readings of the stored parameters, likeliest first. `actions` is (positions, parts)."""
    if not actions.size or np.abs(actions).max() > _LARGEST_ACTION:
        return []
    named = {
        policy_parameter(c): c for c in reversed([*sample.batch.columns.values()]) if c.is_numeric
    }
    logits = sample.batch.step_column(Role.LOGITS)
    logits = logits if logits and logits.is_numeric else None
    if not (actions % 1).any() and actions.min() >= 0 and (column := logits or named.get("probs")):
        return list(_categoricals(sample, column, actions.astype(np.int64))) if column.map else []
    gaussians = list(_gaussians(sample, actions, logits, named))
    return [*gaussians, *(each for gaussian in gaussians for each in _squashed(gaussian))]


def _categoricals(sample: Timeline, column: Column, actions: np.ndarray) -> Iterator[Categorical]:
    cells = sample.cells(column).astype(float)
    if actions.shape == cells.shape and actions.max() == 1:
        if not (actions.sum(axis=1) == 1).all():  # Independent switches.
            yield Categorical(column, np.stack([0 * cells, cells], axis=-1), actions, is_sure=False)
            return
        actions = actions.argmax(axis=1)[:, None]
    parts = actions.shape[1]
    if cells.shape[1] % parts or actions.max() >= cells.shape[1] // parts:
        return
    cells = cells.reshape(len(cells), parts, -1)
    are_probs = cells.min() >= 0 and np.allclose(cells.sum(axis=-1), 1, atol=1e-2)
    if column.role is not Role.LOGITS and not are_probs:
        return
    plain = Categorical(column, np.log(cells) if are_probs else cells, actions, is_sure=parts == 1)
    for mask in filter(holds_action_mask, sample.batch.columns.values()):
        if mask.map and mask.is_numeric and mask.width == column.width:
            allowed = sample.cells(mask).reshape(cells.shape) != 0
            yield replace(plain, logits=np.where(allowed, plain.logits, -np.inf))
    yield plain


def _gaussians(
    sample: Timeline, actions: np.ndarray, logits: Column | None, named: dict[str | None, Column]
) -> Iterator[Gaussian]:
    parts = actions.shape[1]
    if logits and logits.width == 2 * parts:
        mean, second = np.split(sample.cells(logits).astype(float), 2, axis=1)
        yield Gaussian(logits, mean, np.exp(second), actions)
        yield Gaussian(logits, mean, np.logaddexp(0, second), actions)
        if second.min() > 0:
            yield Gaussian(logits, mean, second, actions)
        return
    column = named.get("mean") or logits
    if column is None or not column.map or column.width != parts:
        return
    for kind, to_std in (("log_std", np.exp), ("std", np.abs)):
        if kind in named and (spread := _per_action(sample, named[kind], parts)) is not None:
            mean = sample.cells(column).astype(float)
            yield Gaussian(column, mean, to_std(spread), actions, is_sure=True)


def _per_action(sample: Timeline, column: Column, parts: int) -> np.ndarray | None:
    """A parameter that is stored for each step or once, shaped to broadcast to the actions."""
    if column.map:
        return sample.cells(column).astype(float) if column.width in (1, parts) else None
    if column.row_count * column.width not in (1, parts):
        return None
    return column.take(np.arange(column.row_count)).astype(float).reshape(1, -1)


def _squashed(gaussian: Gaussian) -> Iterator[Gaussian]:
    """The readings in which the stored action is the drawn one through tanh, scaled to a bound."""
    largest = float(np.abs(gaussian.actions).max())
    for bound in dict.fromkeys(np.ceil(largest * np.array([1, 10]) - 1e-6) / [1, 10]):
        drawn = np.arctanh((gaussian.actions / bound).clip(-1, 1))
        yield replace(gaussian, actions=drawn, is_squashed=True, bound=bound, is_sure=False)
