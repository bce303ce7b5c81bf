"""How responses end: the ids that stop and pad them, and which were cut off by the length limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from batchviz.model.caching import weak_cache
from batchviz.model.column import Column
from batchviz.model.roles import Role
from batchviz.model.tokens.block import NONE, Block, count_true
from batchviz.model.tokens.responses import Responses

# Two short responses may end alike by chance, and so may a minority of many.
_FEWEST_ENDINGS = 3
_LEAST_SHARE_OF_ENDINGS = 0.5
# A full stop ends responses too, but it also stands amid trained tokens. An EOS all but never does.
_MOST_INNER_PER_ENDING = 0.2
_CUT_OFF_STATUSES = ("truncated", "length")


@dataclass(frozen=True)
class Stops:
    """The ids that end a turn, and the one that pads.

    `eos` is empty if they are not known.
    """

    eos: tuple[int, ...]
    pad: int | None


class Endings(NamedTuple):
    """The ids at the ends of the responses, with `NONE` where there is no such token.

    Attributes:
        last: (responses,) the last that is attended.
        trained: (3, responses) the last in the loss, and the two tokens before it.
        following: (responses,) the one after the last in the loss.
        stored: (responses,) the last that is stored, which may be padding.
    """

    last: np.ndarray
    trained: np.ndarray
    following: np.ndarray
    stored: np.ndarray


@weak_cache
def endings_of(responses: Responses) -> Endings:
    """The endings of a batch that has ids. They are read together, as each reading takes a pass."""
    assert responses.ids is not None
    trained = responses.last_trained
    following = np.where(trained == NONE, NONE, trained + 1)
    tokens = [responses.lengths - 1, following, responses.widths - 1]
    ids = responses.take(responses.ids, np.array([*tokens, trained, trained - 1, trained - 2]))
    return Endings(last=ids[0], following=ids[1], stored=ids[2], trained=ids[3:])


def stops_of(responses: Responses, given: Sequence[int]) -> Stops:
    """The batch's stops: the `given` EOS ids, or else the one that its responses show."""
    eos = tuple(given) or _eos_by_endings(responses)
    return Stops(eos, _pad_id(responses))


def truncated(responses: Responses, stops: Stops) -> np.ndarray | None:
    """(responses,) whether each ends with no stop token; `None` if nothing tells."""
    if (flagged := flagged_as_truncated(responses)) is not None:
        return flagged
    if responses.ids is None or not stops.eos:
        return None
    # A chat template may put a line break after the EOS that the model wrote.
    endings = endings_of(responses)
    has_eos = np.isin([endings.last, endings.trained[0], endings.following], stops.eos)
    has_eos[2] &= responses.last_trained + 1 < responses.lengths
    return ~has_eos.any(axis=0) & (responses.lengths > 0)


@weak_cache
def flagged_as_truncated(responses: Responses) -> np.ndarray | None:
    """(responses,) whether the source itself says that each was cut off."""
    column = responses.per_response(Role.TRUNCATED)
    if column and column.is_numeric:
        return column.scalars != 0
    if column := responses.per_response(Role.STATUS):
        words = (str(column.cell(row)).lower() for row in range(responses.count))
        return np.array([word.endswith(_CUT_OFF_STATUSES) for word in words])
    return None


@weak_cache
def _eos_by_endings(responses: Responses) -> tuple[int, ...]:
    """The id that ends the responses which stopped short of the longest, and little else.

    The last token in the loss is tried first, since a template may put a line break after the EOS.
    The very last token is the EOS where the mask leaves that out.
    """
    ids, lengths = responses.ids, responses.lengths
    if ids is None:
        return ()
    flagged, endings = flagged_as_truncated(responses), endings_of(responses)
    has_stopped = lengths < lengths.max() if flagged is None else ~flagged
    for last in (endings.trained[0], endings.last):
        values, counts = np.unique(last[has_stopped & (last != NONE)], return_counts=True)
        if counts.max(initial=0) < _FEWEST_ENDINGS:
            continue
        eos, count = int(values[counts.argmax()]), int(counts.max())
        inner = responses.measure(partial(_inner_counts, ids, eos))
        # The rest may have been cut off in their last turn, each at a length of its own.
        is_common = count >= _LEAST_SHARE_OF_ENDINGS * counts.sum() or not inner.any()
        if is_common and inner[last == eos].sum() <= _MOST_INNER_PER_ENDING * count:
            return (eos,)
    return ()


def _inner_counts(ids: Column, token_id: int, block: Block) -> np.ndarray:
    """(responses,) how often an id is followed by a token in the loss, and so ends no turn."""
    is_there = (block.read(ids)[:, :-1] == token_id) & block.trained[:, :-1]
    return count_true(is_there & block.trained[:, 1:])


@weak_cache
def _pad_id(responses: Responses) -> int | None:
    """The one id that fills the padding after the responses, or else before the prompts."""
    if not responses.is_padded or responses.ids is None:
        return None
    is_short = responses.lengths < responses.widths
    fillers = endings_of(responses).stored[is_short]
    prompts = responses.prompt_ids
    if not len(fillers) and prompts and prompts.spans:
        is_short = responses.prompt_lengths < prompts.spans.origin - prompts.spans.start
        fillers = prompts.take(prompts.spans.start[is_short]).ravel()
    return int(fillers[0]) if len(np.unique(fillers)) == 1 else None
