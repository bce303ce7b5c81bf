"""The entropy of the policy that collected a batch."""

import math
from typing import NamedTuple

import numpy as np

from batchviz.model import Batch, Column, Role, Trait
from batchviz.model.name_hints import holds_entropy, holds_negated_log_probs

# The mean over this many steps is right to about 1%, however wide their logits are.
_SAMPLED_STEPS = 4096
# The actions of this many steps show whether actions are whole numbers.
_SAMPLED_ACTIONS = 64
# Probabilities in half precision sum to 1 within this.
_SUM_TOLERANCE = 0.01


class Entropy(NamedTuple):
    """A policy's mean entropy over a batch.

    Attributes:
        nats: For continuous actions it is the differential entropy, which can be negative.
        steps: How many steps it is the mean of.
        continuous_dimensions: How many numbers a continuous action has; 0 for discrete actions.
        column: The path of the column that it comes from.
    """

    nats: float
    steps: int
    continuous_dimensions: int
    column: str


def entropy_of(batch: Batch) -> Entropy | None:
    """Return the policy's entropy, or `None` if no column shows it.

    It is the mean of a column named `entropy`, else minus the mean log-probability of the actions
    taken, else that of the logits of discrete actions. Log-probabilities come before logits since
    they hold for any distribution, and since DQN stores its Q-values as logits.
    """
    if not batch.steps:
        return None
    stored, log_probs = _entropy_column(batch), _surprise_column(batch)
    logits = batch.step_column(Role.LOGITS)
    if not (stored or log_probs or logits):
        return None
    dimensions = _continuous_dimensions(batch)
    with np.errstate(all="ignore"):
        if stored:
            column, per_step = stored, batch.per_step(stored)
        elif log_probs:
            column, per_step = log_probs, _surprise(batch, log_probs)
        elif logits and logits.is_numeric and dimensions == 0 and _is_vector(logits):
            column, per_step = (
                logits,
                _categorical_entropies(_sample(batch, logits, _SAMPLED_STEPS)),
            )
        else:
            return None
        nats = float(per_step.mean(dtype=float))
    return Entropy(nats, len(per_step), dimensions, column.path)


def _entropy_column(batch: Batch) -> Column | None:
    for column in batch.columns_without_role:
        if holds_entropy(column) and column.is_numeric and not column.mismatch:
            return column
    return None


def _surprise_column(batch: Batch) -> Column | None:
    """Return the column of log-probabilities or, as OpenAI Baselines keeps, of their negatives."""
    negated = (each for each in batch.columns_without_role if holds_negated_log_probs(each))
    column = batch.step_column(Role.LOG_PROB) or next(negated, None)
    return column if column and column.is_numeric and not column.mismatch else None


def _surprise(batch: Batch, column: Column) -> np.ndarray:
    """Return minus each step's log-probability."""
    values = batch.per_step(column).astype(float)
    return values if holds_negated_log_probs(column) else -values


def _continuous_dimensions(batch: Batch) -> int:
    """Return how many numbers of an action are continuous. Whole floats count as discrete."""
    if Trait.TOKENS in batch.traits:
        return 0
    dimensions = 0
    for column in batch.columns_with(Role.ACTION):
        if column.map and column.is_numeric:
            actions = _sample(batch, column, _SAMPLED_ACTIONS)
            if actions.dtype.kind == "f" and (actions != np.round(actions)).any():
                dimensions += math.prod(actions.shape[1:])
    return dimensions


def _is_vector(column: Column) -> bool:
    shape = column.cell_type.shape or ()
    return len(shape) == 1 and shape[0] > 1


def _sample(batch: Batch, column: Column, most: int) -> np.ndarray:
    """Return a column's values at up to `most` evenly spaced steps."""
    stride = math.ceil(batch.steps / most)
    return column.take(column.rows(np.arange(0, batch.steps, stride)))


def _categorical_entropies(logits: np.ndarray) -> np.ndarray:
    """Return the entropy of each row of (steps, actions) logits or probabilities."""
    values = logits.astype(float)
    are_probabilities = (values >= 0).all() and (abs(values.sum(1) - 1) < _SUM_TOLERANCE).all()
    weights = values if are_probabilities else np.exp(values - values.max(1, keepdims=True))
    probabilities = weights / weights.sum(1, keepdims=True)
    return -(probabilities * np.log(np.where(probabilities > 0, probabilities, 1))).sum(1)
