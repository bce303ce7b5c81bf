"""How wide a table stores its responses, and their prompts with them."""

from dataclasses import dataclass, replace

import numpy as np

from batchviz.layouts.libraries.tokens.storage import Cells
from batchviz.model import Column, Role
from batchviz.model.tokens.block import NONE, block_slices, first_true, read_tokens
from batchviz.model.tokens.spans import Spans

OF_WHOLE_TEXT = (Role.OBSERVATION, Role.ATTENTION_MASK)
"""The roles of the columns that cover the prompt and the response."""


@dataclass(frozen=True, eq=False)
class Widths:
    """How many tokens each response is stored with, padding included.

    Attributes:
        text: With its prompt; `None` if no column holds both.
        is_declared: False if the response is taken to begin at its first token in the loss.
    """

    response: np.ndarray
    text: np.ndarray | None
    is_declared: bool = True


def widths_of(cells: dict[Role | None, Cells], declared: Column | None) -> Widths:
    """How wide the responses and the whole texts are stored.

    A response is as wide as its own ids, or as `response_length` says of a text with no padding.
    Otherwise the mask tells: by its width, or by where it comes on if it covers the prompt too.
    """
    response, mask = cells.get(Role.ACTION), cells.get(Role.MASK)
    whole = next((cells[role] for role in OF_WHOLE_TEXT if role in cells), None)
    text = whole.lengths.clip(0) if whole else None
    if response:
        own = response.lengths.clip(0)
        if text is None and Role.PROMPT in cells:
            text = own + cells[Role.PROMPT].lengths.clip(0)
        return Widths(own, text)
    if text is None:
        return Widths(cells[Role.MASK].lengths.clip(0), None)
    is_mask_whole = mask is not None and np.median(text - mask.lengths) <= 1
    if declared and declared.is_numeric and declared.shape == text.shape:
        is_unpadded = whole and not whole.is_padded
        is_mask_alike = mask is None or (mask.lengths[0] == declared.scalars).all()
        if is_unpadded or (is_mask_alike and Role.ATTENTION_MASK not in cells):
            return Widths(np.nan_to_num(declared.scalars).astype(np.int64).clip(0, text), text)
    if mask is None:
        return Widths(text, text, is_declared=False)
    if not is_mask_whole:
        return Widths(mask.lengths.clip(0), text)
    return Widths(np.minimum(_from_first_trained(mask), text), text, is_declared=False)


def _from_first_trained(mask: Cells) -> np.ndarray:
    """(responses,) how many of a mask's rows lie from its first 1 on; all, if it has none."""
    lengths = mask.lengths.clip(0)
    column = replace(mask.column, spans=Spans(mask.start, mask.start, mask.start + lengths))
    firsts = []
    for responses in block_slices(lengths):
        tokens = range(max(int(lengths[responses].max()), 1))
        firsts.append(first_true(read_tokens(column, responses, tokens) != 0))
    starts = np.concatenate(firsts)
    return lengths - np.where(starts == NONE, 0, starts)
