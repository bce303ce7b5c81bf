"""Finding out which rows RLlib takes from a `SampleBatch`, by letting it cut their numbers too.

It follows `SampleBatch.shuffle`, `_slice` and `slice` in `policy/sample_batch.py` of Ray 2.61.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

# The name of the column of row numbers. The batch has it only while one of `_METHODS` runs.
_NUMBERS = "batchviz_rows"
_METHODS = ("shuffle", "_slice", "slice")
_PADDING = -1


class RowTracker:
    """Follows one batch's rows through its shuffles and slices, until `close` is called.

    Args:
        batch: The batch, as it is about to be cut.
        by_sequence: Whether a row is a whole sequence if there are any, as in a Learner.
        was_padded: Whether RLlib has padded it since it was recorded, which moved its rows.
    """

    def __init__(self, batch: Any, by_sequence: bool = False, was_padded: bool = False) -> None:
        self._batch = batch
        self._numbers = _row_numbers(batch, by_sequence, was_padded)
        self._taken: list[np.ndarray] = []
        self._seq_lens: list[int] | None = [] if was_padded else None
        for method in _METHODS:
            vars(batch)[method] = functools.partial(self._call, getattr(batch, method))

    def close(self) -> None:
        """Leave the batch as it was found."""
        for method in _METHODS:
            vars(self._batch).pop(method, None)

    def pop_minibatch(self) -> dict[str, Any] | None:
        """Return the `rows` and `seq_lens` of the slices since the last call; None if none."""
        if not self._taken:
            return None
        rows, seq_lens = np.concatenate(self._taken), self._seq_lens
        self._taken = []
        self._seq_lens = None if seq_lens is None else []
        return {"rows": rows[rows != _PADDING], "seq_lens": seq_lens}

    def _call(self, method: Any, *args: Any, **kwargs: Any) -> Any:
        # Through dict itself, since a SampleBatch notes every access.
        dict.__setitem__(self._batch, _NUMBERS, self._numbers)
        try:
            result = method(*args, **kwargs)
        finally:
            self._numbers = dict.pop(self._batch, _NUMBERS)
        if result is not self._batch and dict.__contains__(result, _NUMBERS):
            self._taken.append(dict.pop(result, _NUMBERS))
            if self._seq_lens is not None:
                self._seq_lens += _listed(dict.get(result, "seq_lens", ()))
        return result


def _row_numbers(batch: Any, by_sequence: bool, was_padded: bool) -> np.ndarray:
    """Return, for each row of the batch, its number in the batch that was recorded."""
    seq_lens = np.array(_listed(dict.get(batch, "seq_lens", ())), int)
    if by_sequence and len(seq_lens):
        return np.arange(len(seq_lens))
    if not batch.zero_padded or not len(seq_lens):
        return np.arange(len(batch))
    is_step = (np.arange(batch.max_seq_len or seq_lens.max()) < seq_lens[:, None]).ravel()
    if not was_padded:
        return np.arange(len(is_step))
    return np.where(is_step, np.cumsum(is_step) - 1, _PADDING)


def _listed(seq_lens: Any) -> list[int]:
    """Return lengths, which may be a tensor on any device, as a list."""
    return seq_lens.tolist() if hasattr(seq_lens, "tolist") else list(seq_lens)
