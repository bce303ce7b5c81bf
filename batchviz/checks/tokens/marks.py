"""What the checks on tokens share: getting at the responses, and pointing at tokens in them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchviz.checks.base import CheckContext, Finding, Needs, NotApplicable
from batchviz.checks.needs import OF_RESPONSES
from batchviz.model import Column, Role
from batchviz.model.tokens.block import NONE, Block, first_true, last_true
from batchviz.model.tokens.log_probs import Pair, gaps_of
from batchviz.model.tokens.responses import Responses
from batchviz.model.words import code, located


def responses_of(context: CheckContext) -> Responses:
    """The batch's responses. Raises `NotApplicable` if it is not from a language model."""
    if context.batch.responses is None:
        raise NotApplicable(OF_RESPONSES)
    return context.batch.responses


def per_token(responses: Responses, what: str, *roles: Role) -> Column:
    """The column that has one of these roles and a number for each token.

    Raises:
        NotApplicable: The batch has no such column; `what` says which.
        Needs: It has one, of the wrong length.
    """
    if column := responses.per_token(*roles):
        return column
    if misfit := next((c for c in responses.batch.columns_with(*roles) if c.mismatch), None):
        raise Needs(f"{code(misfit.path)} to have the right length")
    raise NotApplicable(what)


def ids_of(responses: Responses) -> Column:
    """The column of the responses' token ids. Raises as `per_token` does."""
    per_token(responses, "token ids", Role.ACTION, Role.OBSERVATION)
    if responses.ids is None:
        raise NotApplicable("token ids that are whole numbers")
    return responses.ids


def compared_log_probs(responses: Responses) -> tuple[Pair, np.ndarray]:
    """The trainer's and the engine's log-probs, and each response's gap between them.

    It raises as `per_token` does, and `Needs` if one column is a copy of the other.
    """
    lack = "log-probs from both the engine and the trainer"
    roles = (Role.LOG_PROB, Role.ROLLOUT_LOG_PROB)
    pair, gaps = Pair(*(per_token(responses, lack, role) for role in roles)), gaps_of(responses)
    if gaps is None or not np.nansum(gaps):
        raise Needs(f"log-probs that are no copy of {code(pair.engine.path)}")
    return pair, gaps


def subject(where: np.ndarray, singular: str, plural: str) -> str:
    """Such as "Response 3 has" or "Responses 1 and 4 have"."""
    return f"{located('response', where).capitalize()} {singular if len(where) == 1 else plural}"


@dataclass(frozen=True, eq=False)
class Marks:
    """The tokens at fault. It is false if there are none.

    Attributes:
        where: The responses that have any.
        tokens: (where, 2) the first in each, and the one after the last.
    """

    where: np.ndarray
    tokens: np.ndarray

    @classmethod
    def of(cls, responses: Responses, is_wrong: Callable[[Block], np.ndarray]) -> "Marks":
        """The marks where a function of a block gives a table that is on."""

        def extents(block: Block) -> np.ndarray:
            table = is_wrong(block)
            if not table.any():
                return np.full((len(table), 2), NONE)
            return np.stack([first_true(table), last_true(table) + 1], axis=1)

        found = responses.measure(extents)
        where = np.flatnonzero(found[:, 0] != NONE)
        return cls(where, found[where])

    @classmethod
    def between(cls, where: np.ndarray, first: np.ndarray, stop: np.ndarray) -> "Marks":
        """The marks from one token up to another in each of the responses `where`."""
        return cls(where, np.stack(np.broadcast_arrays(first, stop), axis=1))

    def __bool__(self) -> bool:
        return len(self.where) > 0

    def only(self, is_kept: np.ndarray) -> "Marks":
        """Those in the responses that a mask over the whole batch keeps."""
        return Marks(self.where[is_kept[self.where]], self.tokens[is_kept[self.where]])

    @property
    def first(self) -> tuple[int, int]:
        """The first response, and its first token at fault."""
        return int(self.where[0]), int(self.tokens[0, 0])

    @property
    def place(self) -> str:
        """ "at response 6, token 3", or "in 4 responses, first at response 6, token 3"."""
        first = "at response {:,}, token {:,}".format(*self.first)
        return first if len(self.where) == 1 else f"in {len(self.where):,} responses, first {first}"

    def finding(self, title: str, detail: str, hint: str, column: Column, **more: Any) -> Finding:
        """A finding on these tokens of a column."""
        return on_responses(title, detail, hint, column, self.where, tokens=self.tokens, **more)


def on_responses(
    title: str, detail: str, hint: str, column: Column | None, where: np.ndarray, **more: Any
) -> Finding:
    """A finding on whole responses."""
    path = column.path if column else None
    return Finding(title, detail, hint, path, unit="sequence", where=where, **more)
