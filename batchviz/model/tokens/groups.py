"""Groups: the responses to one prompt, whose rewards are compared with each other."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from batchviz.model.caching import weak_cache
from batchviz.model.column import Column
from batchviz.model.hashing import hash_ids, hash_rows, mix
from batchviz.model.roles import Role
from batchviz.model.tokens.block import Block
from batchviz.model.tokens.responses import Responses

# Inputs that are one token wider than the responses are shifted for next-token prediction.
SHORTEST_PROMPT = 2
# Values this close differ only by the rounding of a float32 sum.
_RELATIVE_ROUNDING = 1e-6
_ABSOLUTE_ROUNDING = 1e-8


@dataclass(frozen=True, eq=False)
class Groups:
    """A division of responses into groups, which are numbered in order of appearance.

    Attributes:
        of: (responses,) each one's group.
        source: The column that they are read from, if any.
    """

    of: np.ndarray
    source: Column | None = None

    @classmethod
    def by(cls, keys: np.ndarray, source: Column | None = None) -> "Groups":
        """The groups of responses with equal keys."""
        _, firsts, labels = np.unique(keys, return_index=True, return_inverse=True)
        return cls(np.argsort(np.argsort(firsts))[labels], source)

    @cached_property
    def sizes(self) -> np.ndarray:
        """(groups,) how many responses each has."""
        return np.bincount(self.of)

    @property
    def count(self) -> int:
        """How many groups there are."""
        return len(self.sizes)

    @cached_property
    def firsts(self) -> np.ndarray:
        """(groups,) the first response of each."""
        return np.unique(self.of, return_index=True)[1]

    def members(self, group: int) -> np.ndarray:
        """The responses of one group."""
        return np.flatnonzero(self.of == group)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(groups,) the sum over each of a value that every response has."""
        return np.bincount(self.of, values, self.count)

    def means(self, values: np.ndarray) -> np.ndarray:
        """(responses,) the mean of a value over each one's group."""
        return (self.sums(values) / self.sizes)[self.of]

    def are_alike(self, keys: np.ndarray) -> np.ndarray:
        """(groups,) whether all responses of each have the same key."""
        return self.sums(keys != keys[self.firsts][self.of]) == 0

    def are_flat(self, values: np.ndarray) -> np.ndarray:
        """(groups,) whether each has several responses with a value, and all values are equal."""
        is_known = ~np.isnan(values)
        highest = np.full(self.count, -np.inf)
        np.fmax.at(highest, self.of, values)
        is_equal = np.isclose(values, highest[self.of], _RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING)
        return (self.sums(is_known & ~is_equal) == 0) & (self.sums(is_known) > 1)


@weak_cache
def groups_of(responses: Responses) -> Groups | None:
    """The groups by their ids, or by prompt if there are no ids or each response has its own."""
    by_id = groups_by_id(responses)
    if by_id and by_id.count < responses.count:
        return by_id
    return groups_by_prompt(responses) or by_id


@weak_cache
def groups_by_id(responses: Responses) -> Groups | None:
    """The groups that a column such as `uid` gives."""
    column = responses.per_response(Role.GROUP_ID)
    return Groups.by(cell_hashes(column), column) if column else None


@weak_cache
def groups_by_prompt(responses: Responses) -> Groups | None:
    """The groups of responses whose prompts have the same tokens, or else the same text."""
    column = responses.prompt_ids
    if column is None or responses.prompt_lengths.max() < SHORTEST_PROMPT:
        text = responses.per_response(Role.PROMPT_TEXT, Role.PROMPT)
        return Groups.by(cell_hashes(text), text) if text else None

    def prompt_hashes(block: Block) -> np.ndarray:
        attended = responses.prompt_attended(block.responses)
        ids = block.read(column, range(-attended.shape[1], 0))
        return _token_hashes(ids[:, ::-1], attended[:, ::-1])

    return Groups.by(mix([responses.measure(prompt_hashes), responses.prompt_lengths]), column)


def response_hashes(responses: Responses, chosen: np.ndarray) -> np.ndarray | None:
    """A hash of the tokens, or else the text, of each of the `chosen` responses."""
    ids = responses.ids
    if ids is None:
        text = responses.per_response(Role.RESPONSE_TEXT)
        return cell_hashes(text)[chosen] if text else None
    blocks = map(responses.block_of, chosen.tolist())
    return np.array([_token_hashes(b.read(ids), b.attended)[0] for b in blocks], np.uint32)


@weak_cache
def filler_of(responses: Responses) -> np.ndarray:
    """(responses,) whether each was only added to make the batch's size divisible.

    verl 0.10 appends masked rows whose `uid` starts with `pad`, and its
    `pad_dataproto_to_divisor` appends copies of the first rows.
    """
    is_filler = np.zeros(responses.count, bool)
    column = responses.per_response(Role.GROUP_ID)
    if column and column.cell_type.kind in ("text", "object"):
        for masked in np.flatnonzero(responses.trained_counts == 0).tolist():
            is_filler[masked] = str(column.cell(masked)).startswith("pad")
    is_filler[responses.count - _copies_at_the_end(responses) :] = True
    return is_filler


class Flatness(NamedTuple):
    """Which groups give no gradient, as all their responses have one value in `column`.

    Attributes:
        values: (responses,) NaN for those that do not count.
        is_compared: (groups,) whether each has several responses that count.
        is_flat: (groups,) whether their values are equal.
    """

    groups: Groups
    column: Column
    values: np.ndarray
    is_compared: np.ndarray
    is_flat: np.ndarray

    @classmethod
    def of(cls, groups: Groups, column: Column, values: np.ndarray) -> "Flatness":
        """That of a column of rewards or advantages, with these values."""
        is_flat = groups.are_flat(values)
        if column.role is Role.ADVANTAGE:  # Equal ones other than 0 are the luck of a part of one.
            is_flat &= groups.sums(abs(np.nan_to_num(values))) == 0
        return cls(groups, column, values, groups.sums(~np.isnan(values)) > 1, is_flat)


@weak_cache
def flatness_of(responses: Responses) -> Flatness | None:
    """By the rewards before any KL penalty, or else by the advantages. Filler does not count."""
    groups = groups_of(responses)
    role, values = Role.REWARD, responses.rewards
    scores = responses.total(Role.SCORE)
    if scores is not None and values is not None and not np.array_equal(scores, values):
        role, values = Role.SCORE, scores
    if values is None:
        role, values = Role.ADVANTAGE, responses.advantages
    if groups is None or values is None:
        return None
    column = responses.batch.columns_with(role)[0]
    return Flatness.of(groups, column, np.where(filler_of(responses), np.nan, values))


def _copies_at_the_end(responses: Responses) -> int:
    """How many of the last responses repeat the first ones, group and all."""
    groups, lengths = groups_of(responses), responses.lengths
    if groups is None or responses.ids is None or groups.count == 1:
        return 0
    # Where a group's responses take turns with those of others, a copy proves nothing.
    if len(np.unique(groups.sizes)) == 1:
        return 0
    for start in groups.members(0)[::-1].tolist():
        copies = responses.count - start
        is_alike = (lengths[start:] == lengths[:copies]) & (groups.of[start:] == groups.of[:copies])
        if copies <= start and is_alike.all():
            hashes = response_hashes(responses, np.r_[:copies, start : responses.count])
            if hashes is not None and (hashes[:copies] == hashes[copies:]).all():
                return copies
    return 0


def _token_hashes(ids: np.ndarray, attended: np.ndarray) -> np.ndarray:
    """(responses,) a hash of the attended tokens, which any padding after them leaves the same."""
    return hash_rows((ids.astype(np.int64) + 1) * attended)


def cell_hashes(column: Column) -> np.ndarray:
    """(rows,) a hash of each of a column's cells."""
    if column.cell_type.shape == ():
        return hash_ids(column.take(np.arange(column.row_count)))
    return column.fingerprints
