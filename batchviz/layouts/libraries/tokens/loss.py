"""Finds the tokens in the loss, from a table's masks."""

from collections.abc import Sequence

import numpy as np

from batchviz.layouts.frames.evidence import first, given_sequences
from batchviz.model import Column, Role, RowMap
from batchviz.model.tokens.block import block_slices, read_tokens

Runs = tuple[np.ndarray, np.ndarray, np.ndarray]
"""For each run of tokens in the loss: its response, its first token, and its length."""


def trained_runs(columns: Sequence[Column], widths: np.ndarray, prompts: np.ndarray) -> Runs:
    """The tokens in the loss: those that every mask has on. A mask that is `None` is all on."""
    masks = [first(columns, Role.MASK) or first(columns, Role.ATTENTION_MASK)]
    masks.append(first(columns, Role.TOOL_MASK))
    lengths = widths * _is_kept(columns, len(widths))
    given = given_sequences(columns)
    if masks[0] is None and given and len(given) == len(widths):
        lengths = np.minimum(lengths, given.lengths - prompts)
    found = []
    for responses in block_slices(widths):
        tokens = range(max(int(widths[responses].max()), 1))
        trained = np.arange(len(tokens), dtype=np.int32) < lengths[responses, None].astype(np.int32)
        for mask in masks:
            if mask and mask.spans and mask.is_numeric and mask.cell_type.shape in ((), (1,)):
                is_absent = (mask.spans.start == mask.spans.stop)[responses, None]
                trained &= (read_tokens(mask, responses, tokens) != 0) | is_absent
        runs = RowMap.of_mask(trained)
        lines, firsts = np.divmod(runs.row, len(tokens))
        found.append((lines + responses.start, firsts, runs.length))
    lines, firsts, lengths = map(np.concatenate, zip(*found, strict=True))
    return lines, firsts, lengths


def _is_kept(columns: Sequence[Column], count: int) -> np.ndarray:
    """(responses,) whether no flag takes the whole response out of the loss."""
    is_kept = np.ones(count, bool)
    for column in columns:
        if column.shape == (count,) and column.is_numeric:
            if column.role is Role.RESPONSE_MASK:
                is_kept &= column.scalars != 0
            elif column.role is Role.REMOVED:
                is_kept &= column.scalars == 0
    return is_kept
