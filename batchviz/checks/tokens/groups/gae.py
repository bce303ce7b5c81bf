"""Advantages that change from token to token, against GAE over the tokens in the loss.

GAE obeys `A[t] = r[t] - V[t] + γ V[t+1] + γλ A[t+1]`, where `t + 1` is the next token in the loss
and nothing follows the last. Whitening adds a scale and a shift. That is linear in what is stored,
so least squares finds γ and λ, and what is left over shows each token that breaks the rule.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from batchviz.checks.base import CheckContext, Finding, Needs, NotApplicable
from batchviz.checks.estimates import padding_leak
from batchviz.checks.tokens.marks import Marks, per_token, responses_of
from batchviz.model import Column, Role
from batchviz.model.tokens.block import Block
from batchviz.model.tokens.responses import Responses
from batchviz.model.words import code

FIRES = "Among responses it runs over the tokens in the loss; a group estimator needs no discounts."
# The share of the advantages' spread by which one may be off, which covers bfloat16 values.
_TOLERANCE = 0.02
# The fit has five unknowns, and any few tokens can be fitted.
_FEWEST_TOKENS = 12
_MOST_FITTED = 20_000


class _Terms(NamedTuple):
    """The parts of the rule at each trained token of a block, in stored order."""

    advantage: np.ndarray
    reward_less_value: np.ndarray
    next_value: np.ndarray
    next_advantage: np.ndarray
    has_next: np.ndarray


class _Columns(NamedTuple):
    advantage: Column
    reward: Column
    value: Column | None


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields a finding if the given discounts, or else any at all, leave tokens unexplained."""
    responses = responses_of(context)
    advantage = per_token(responses, "an advantage for each token", Role.ADVANTAGE)
    value = responses.per_token(Role.VALUE)
    if value is None and responses.advantages is not None:
        raise NotApplicable("an advantage for each token")
    reward = responses.per_token(Role.REWARD)
    if reward is None:
        raise Needs("a reward for each token")
    columns = _Columns(advantage, reward, value)
    given = (context.settings.gamma, context.settings.lambda_) if value else (None, None)
    terms = _sample(responses, columns)
    if len(terms.advantage) < _FEWEST_TOKENS or not np.isfinite(terms).all():
        raise Needs("more tokens, with finite numbers")
    weights = np.linalg.lstsq(*_equation(terms, *given), rcond=None)[0]
    limit = _TOLERANCE * terms.advantage.std()

    def is_off(block: Block) -> np.ndarray:
        regressors, target = _equation(_terms(block, columns), *given)
        table = np.zeros_like(block.trained)
        table[block.trained] = abs(regressors @ weights - target) > limit
        return table

    marks = Marks.of(responses, is_off)
    if not marks and weights[0] >= 0:
        return
    if marks and None in given:
        if value is None:
            raise Needs("a column of values (--role value=COLUMN)")
        raise Needs("--gamma and --lambda", settings=("gamma", "lambda_"))
    yield _finding(responses, advantage, marks, terms, given)


def _finding(
    responses: Responses,
    column: Column,
    marks: Marks,
    terms: _Terms,
    given: tuple[float | None, ...],
) -> Finding:
    hint = "Run GAE backwards over the tokens in the loss, with nothing after the last."
    if not marks:
        marks = Marks.of(responses, lambda block: block.trained)
        return marks.finding(f"{code(column.path)} is GAE with the sign flipped", "", hint, column)
    regressors, _ = _equation(terms, None, None)
    free = np.linalg.lstsq(regressors, terms.advantage, rcond=None)[0]
    detail = "No other gamma and lambda explain it either."
    if abs(regressors @ free - terms.advantage).max() <= _TOLERANCE * terms.advantage.std():
        gamma = free[1] / free[0]
        detail = f"It fits gamma {gamma:.4g} and lambda {free[2] / gamma:.4g}."
    title = f"{code(column.path)} differs from GAE (gamma {given[0]:g}, lambda {given[1]:g})"
    return marks.finding(f"{title} {marks.place}", detail, hint, column)


def _terms(block: Block, columns: _Columns) -> _Terms:
    trained = block.trained
    advantage, reward = (block.read(column)[trained] for column in columns[:2] if column)
    value = block.read(columns.value)[trained] if columns.value else np.zeros_like(reward)
    has_next = np.ones(len(advantage), np.float32)
    if len(advantage):
        has_next[np.cumsum(trained.sum(axis=1)) - 1] = 0
    next_value, next_advantage = (np.roll(each, -1) * has_next for each in (value, advantage))
    return _Terms(advantage, reward - value, next_value, next_advantage, has_next)


def _sample(responses: Responses, columns: _Columns) -> _Terms:
    """The terms of the first responses' tokens, with every last token among them."""
    block = next((block for block in responses.blocks if block.trained.any()), responses.blocks[0])
    terms = _terms(block, columns)
    is_taken = (np.arange(len(terms.advantage)) < _MOST_FITTED) | (terms.has_next == 0)
    return _Terms(*(each[is_taken].astype(float) for each in terms))


def _equation(
    terms: _Terms, gamma: float | None, lambda_: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """(tokens, unknowns) terms, and (tokens,) what their weighted sum should be.

    The first weight is the scale. With no discounts given, the next are the scale times γ, and γλ.
    """
    shifts = [np.ones_like(terms.has_next), terms.has_next]
    if gamma is None or lambda_ is None:
        free = [terms.reward_less_value, terms.next_value, terms.next_advantage]
        return np.stack([*free, *shifts], axis=1), terms.advantage
    errors = terms.reward_less_value + gamma * terms.next_value
    target = terms.advantage - gamma * lambda_ * terms.next_advantage
    return np.stack([errors, *shifts], axis=1), target


def run_padding_leak(context: CheckContext) -> Iterator[Finding]:
    """Runs `padding-leak`, if the tokens outside the loss have advantages at all."""
    responses = responses_of(context)
    column = per_token(responses, "an advantage for each token", Role.ADVANTAGE)
    block = responses.blocks[0]
    if block.read(column)[~block.trained].any():
        yield from padding_leak.run(context)
