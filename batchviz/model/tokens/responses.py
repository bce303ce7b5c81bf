"""A batch's responses: which of their tokens are trained, and the numbers that each one has."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from batchviz.model.column import AxisKind, Column
from batchviz.model.ragged import Ragged
from batchviz.model.roles import Role
from batchviz.model.step_table import StepTable
from batchviz.model.tokens.block import (
    NONE,
    Block,
    at,
    block_slices,
    count_true,
    first_true,
    last_true,
    read_tokens,
)
from batchviz.model.tokens.spans import Spans
from batchviz.model.traits import Trait

# Trainers spread one advantage over a response by multiplying, so it differs by rounding at most.
_SAME_ADVANTAGE = 1e-5


class Responses:
    """Everything is worked out on first use. Arrays have one entry for each response.

    Attributes:
        spans: Where each response lies among the batch's rows.
        is_padded: Whether the responses are stored at one width, so that some rows are padding.
        has_tokens: False for a log of text, in which each response is one step.
    """

    def __init__(self, batch: StepTable, spans: Spans, is_padded: bool) -> None:
        self.batch, self.spans, self.is_padded = batch, spans, is_padded
        self.count = len(spans.start)
        self.has_tokens = Trait.TEXT_ONLY not in batch.traits

    def per_token(self, *roles: Role) -> Column | None:
        """The first column with one of these roles that fits, and has a number for each token."""
        for column in self.batch.columns_with(*roles):
            is_scalar = column.width == 1
            if column.spans and not column.mismatch and column.is_numeric and is_scalar:
                return column
        return None

    def per_response(self, *roles: Role) -> Column | None:
        """The first column with one of these roles that has a known value for each response."""
        for column in self.batch.columns_with(*roles):
            is_per_response = column.indexed_by is AxisKind.SEQUENCES and not column.spans
            if is_per_response and column.row_count == self.count and column.has_values:
                return column
        return None

    @property
    def ids(self) -> Column | None:
        """The column that holds the responses' token ids."""
        return self._with_ids(Role.ACTION) or self._with_ids(Role.OBSERVATION)

    def _with_ids(self, role: Role) -> Column | None:
        column = self.per_token(role)
        return column if column and column.stacks[0].dtype.kind in "iu" else None

    @cached_property
    def blocks(self) -> list[Block]:
        """All responses, a few at a time."""
        rows = self.batch.rows
        edges = np.stack([rows.row, rows.row + rows.length], axis=1).ravel()
        stretches = np.diff(edges, prepend=0, append=self.batch.row_count).clip(0)
        is_trained = (np.arange(len(stretches)) % 2 == 1).repeat(stretches)
        blocks = []
        for responses in block_slices(self.widths):
            tokens = range(max(int(self.widths[responses].max()), 1))
            trained = self.spans.read(is_trained, 1, responses, tokens)
            blocks.append(Block(responses, trained, self._attended(responses, trained)))
        return blocks

    def block_of(self, response: int) -> Block:
        """The block that holds this one response."""
        block = next(block for block in self.blocks if response < block.responses.stop)
        line = slice(response - block.responses.start, response - block.responses.start + 1)
        return Block(slice(response, response + 1), block.trained[line], block.attended[line])

    def measure(self, of_block: Callable[[Block], np.ndarray]) -> np.ndarray:
        """What a function makes of each response of a block, for all responses."""
        with np.errstate(all="ignore"):
            return np.concatenate([of_block(block) for block in self.blocks])

    def take(self, column: Column, tokens: np.ndarray, fill: float = NONE) -> np.ndarray:
        """A column's values at (..., responses) tokens, with `fill` where it has none."""
        assert column.spans is not None
        rows = column.spans.origin + tokens
        is_there = (tokens >= 0) & (rows >= column.spans.start) & (rows < column.spans.stop)
        values = column.take(np.where(is_there, rows, -1).ravel()).reshape(rows.shape)
        return np.where(is_there, values, fill)

    @cached_property
    def widths(self) -> np.ndarray:
        """How many tokens are stored from token 0 on, with padding."""
        return self.spans.stop - self.spans.origin

    @cached_property
    def lengths(self) -> np.ndarray:
        """How many tokens it has, with tool replies and without padding."""
        return self.measure(lambda block: last_true(block.attended)) + 1

    @cached_property
    def trained_counts(self) -> np.ndarray:
        """How many of its tokens are in the loss."""
        rows = self.batch.rows
        return rows.steps_before(self.spans.stop) - rows.steps_before(self.spans.start)

    @cached_property
    def last_trained(self) -> np.ndarray:
        """Its last token in the loss, or `NONE`."""
        return self.measure(lambda block: last_true(block.trained))

    def token_of(self, step: int) -> tuple[int, int]:
        """The response that holds a step, and the step's token there."""
        responses, tokens = self.spans.locate(self.batch.rows.rows(np.array([step])))
        return int(responses[0]), int(tokens[0])

    @cached_property
    def prompt_ids(self) -> Column | None:
        """The column that holds the prompts' token ids, alone or before the responses."""
        for role in (Role.PROMPT, Role.OBSERVATION):
            column = self._with_ids(role)
            if column and column.spans and (column.spans.origin > column.spans.start).any():
                return column
        return None

    def prompt_attended(self, responses: slice) -> np.ndarray:
        """(responses, tokens) whether each of the last tokens before token 0 is the prompt's."""
        columns = self.batch.columns_with(Role.PROMPT, Role.OBSERVATION)
        spans = next((c.spans for c in columns if c.spans and not c.mismatch), self.spans)
        stored = (spans.origin - spans.start)[responses]
        tokens = range(-max(int(stored.max()), 1), 0)
        mask = self.per_token(Role.PROMPT_MASK, Role.ATTENTION_MASK)
        if mask and mask.spans and (mask.spans.origin > mask.spans.start).any():
            return read_tokens(mask, responses, tokens) != 0
        return np.array(tokens) >= -stored[:, None]

    @cached_property
    def prompt_lengths(self) -> np.ndarray:
        """How many tokens its prompt has; 0 if the prompt is not stored."""
        return self.measure(lambda block: count_true(self.prompt_attended(block.responses)))

    def numbers(self, column: Column) -> np.ndarray:
        """A column as one float for each response: the sum over all its tokens, or NaN for None."""
        if column.spans:
            return self.measure(lambda block: block.read(column).sum(axis=1)).astype(float)
        values = column.scalars.astype(float)
        if isinstance(column.data, Ragged):
            is_missing = np.array([kind.shape is None for kind in column.data.cell_types])
            values[is_missing[column.data.type_of]] = np.nan
        return values

    def total(self, role: Role) -> np.ndarray | None:
        """The `numbers` of the column with a role, if there is one."""
        column = self.per_token(role) or self.per_response(role)
        return self.numbers(column) if column and column.is_numeric else None

    @cached_property
    def rewards(self) -> np.ndarray | None:
        """Its reward, wherever in the response that is stored."""
        return self.total(Role.REWARD)

    @cached_property
    def reward_parts(self) -> dict[str, np.ndarray]:
        """What each reward function gave it, by column; NaN where that one does not apply."""
        parts = self.batch.columns_with(Role.REWARD_PART)
        fitting = (c for c in parts if c.is_numeric and not c.spans and c.row_count == self.count)
        return {column.path: self.numbers(column) for column in fitting}

    @cached_property
    def totals(self) -> np.ndarray | None:
        """Its reward or, where only the parts are stored, their sum with equal weights."""
        if self.rewards is None and self.reward_parts:
            return np.nansum(list(self.reward_parts.values()), axis=0)
        return self.rewards

    @property
    def reward_sum(self) -> float | None:
        """The reward of all responses; `None` if there is none or it is not finite."""
        if self.rewards is None or not np.isfinite(self.rewards).all():
            return None
        return float(self.rewards.sum())

    @cached_property
    def advantages(self) -> np.ndarray | None:
        """Its advantage; `None` unless each response has just one.

        It is NaN for a response that has one for each token, and no token in the loss.
        """
        column = self.per_token(Role.ADVANTAGE)
        if column is None:
            return self.total(Role.ADVANTAGE)
        found = []
        for block in self.blocks:
            table, first = block.read(column), first_true(block.trained)
            own = at(table, first)
            differs = (table != own[:, None]) & block.trained
            if differs.any() and (abs(table - own[:, None])[differs] > _SAME_ADVANTAGE).any():
                return None
            found.append(np.where(first == NONE, np.nan, own))
        return np.concatenate(found).astype(float)

    def _attended(self, responses: slice, trained: np.ndarray) -> np.ndarray:
        """(responses, tokens) which of a block's tokens are no padding.

        Without an attention mask, a padded response ends with the last token that any mask has on.
        """
        tokens = range(trained.shape[1])
        if attention := self.per_token(Role.ATTENTION_MASK):
            return read_tokens(attention, responses, tokens) != 0
        lengths = self.widths[responses]
        if given := self.given_lengths:
            prompts = (self.spans.origin - self.spans.start)[responses]
            lengths = given.scalars[responses] - prompts
        elif self.is_padded:
            mask = self.per_token(Role.MASK) if self.per_token(Role.TOOL_MASK) else None
            is_on = read_tokens(mask, responses, tokens) != 0 if mask else trained
            lengths = last_true(is_on) + 1
            for line in np.flatnonzero(lengths == 0).tolist():
                lengths[line] = self._length_by_ids(responses.start + line)
        return np.arange(len(tokens), dtype=np.int32) < lengths.astype(np.int32)[:, None]

    @cached_property
    def given_lengths(self) -> Column | None:
        """The `seq_lens` of padded responses, which stand in for an attention mask."""
        column = self.per_response(Role.SEQ_LENS)
        return column if self.is_padded and column and column.is_numeric else None

    def _length_by_ids(self, response: int) -> int:
        """The length of a wholly masked response: up to the run of one id that pads it."""
        width = int(self.widths[response])
        if self.ids is None or width < 2:
            return width
        ids = read_tokens(self.ids, slice(response, response + 1), range(width))
        length = int(last_true(ids != ids[0, -1])[0]) + 1
        return width if length == width - 1 else length
