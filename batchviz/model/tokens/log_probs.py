"""The law that the engine and the trainer give a token the same log-probability."""

from typing import NamedTuple

import numpy as np

from batchviz.model.caching import weak_cache
from batchviz.model.column import Column
from batchviz.model.roles import Role
from batchviz.model.tokens.block import Block, count_true
from batchviz.model.tokens.responses import Responses

SHIFTS = (-2, -1, 0, 1, 2)
"""How many tokens apart two columns are tried, to see if they fit better than as they lie."""
FAR = 1.0
"""A gap that rounding never gives: one side finds the token e times as likely as the other."""


class Pair(NamedTuple):
    """Two columns of log-probs for the same tokens."""

    trainer: Column
    engine: Column


def pair_of(responses: Responses) -> Pair | None:
    """The trainer's and the engine's log-probs, if the batch has both."""
    trainer = responses.per_token(Role.LOG_PROB)
    engine = responses.per_token(Role.ROLLOUT_LOG_PROB)
    return Pair(trainer, engine) if trainer and engine else None


def differences(block: Block, pair: Pair, shift: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """(responses, tokens) the trainer's log-prob less the engine's, and where that is known.

    It is known at trained tokens where both are finite, and is 0 elsewhere. An engine's 0 counts as
    agreement: it stands for a certain token, or for one that the engine did not sample.

    Args:
        shift: The trainer's token `t` is compared with the engine's `t + shift`.
    """
    engine, known = block.read_floats(pair.engine), block.trained
    if shift:
        engine = _shifted(engine, shift)
        known = known & _shifted(known, shift)
    with np.errstate(all="ignore"):
        gaps = np.subtract(block.read_floats(pair.trainer), engine, dtype=np.float32)
    known = known & np.isfinite(gaps)
    np.copyto(gaps, 0, where=~known | (engine == 0))
    return gaps, known


def mean_gaps(responses: Responses, pair: Pair, shift: int = 0) -> np.ndarray:
    """(responses,) the mean size of the `differences`; NaN where none is known."""

    def of_block(block: Block) -> np.ndarray:
        gaps, known = differences(block, pair, shift)
        return np.abs(gaps, out=gaps).sum(axis=1) / count_true(known)

    return responses.measure(of_block)


def gaps_of(responses: Responses) -> np.ndarray | None:
    """(responses,) the mean gap between the trainer and the engine, if the batch has both."""
    return _gaps_and_far_counts(responses)[:, 0] if pair_of(responses) else None


def far_counts(responses: Responses) -> np.ndarray:
    """(responses,) at how many tokens the two are further apart than `FAR`."""
    return _gaps_and_far_counts(responses)[:, 1]


@weak_cache
def _gaps_and_far_counts(responses: Responses) -> np.ndarray:
    pair = pair_of(responses)
    assert pair is not None

    def of_block(block: Block) -> np.ndarray:
        gaps, known = differences(block, pair)
        np.abs(gaps, out=gaps)
        return np.stack([gaps.sum(axis=1) / count_true(known), count_true(gaps > FAR)], axis=1)

    return responses.measure(of_block)


def sampled_pairs(responses: Responses, pair: Pair, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The engine's and the trainer's log-probs at up to `most` trained tokens, evenly spread."""
    steps = np.arange(0, responses.batch.steps, max(-(-responses.batch.steps // most), 1))
    engine, trainer = (column.take(column.rows(steps)).ravel() for column in pair[::-1])
    is_known = np.isfinite(engine) & np.isfinite(trainer)
    return engine[is_known], trainer[is_known]


def typical(gaps: np.ndarray | None) -> float | None:
    """The median of the responses' gaps, which a few odd responses do not move."""
    if gaps is None or np.isnan(gaps).all():
        return None
    return float(np.nanmedian(gaps))


def _shifted(table: np.ndarray, shift: int) -> np.ndarray:
    """The table with token `t + shift` in the place of token `t`, and zeros where there is none."""
    moved = np.zeros_like(table)
    if shift > 0:
        moved[:, :-shift] = table[:, shift:]
    else:
        moved[:, -shift:] = table[:, :shift]
    return moved
