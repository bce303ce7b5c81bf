"""A batch of responses in a few numbers, for its heading and for following a run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from batchviz.model.tokens.groups import filler_of, flatness_of
from batchviz.model.tokens.log_probs import gaps_of, typical
from batchviz.model.tokens.responses import Responses
from batchviz.model.tokens.stops import stops_of, truncated
from batchviz.model.tokens.versions import lags_of
from batchviz.model.words import counted

# An EOS, and the line break that a chat template puts after it.
_LONGEST_STOP = 2


@dataclass(frozen=True)
class Summary:
    """Filler is left out. A number is `None` where the batch does not tell it.

    Attributes:
        reward, length: The means over responses.
        truncated, flat_groups, tool_tokens: Shares of the responses, groups and tokens.
        gap: The typical response's mean gap between the engine's and the trainer's log-probs.
        lag: How many versions the oldest response is behind the newest.
    """

    reward: float | None
    length: float | None
    truncated: float | None
    flat_groups: float | None
    tool_tokens: float | None
    gap: float | None
    lag: float | None

    @classmethod
    def of(cls, responses: Responses, eos_ids: Sequence[int] = ()) -> "Summary":
        """The summary of a batch whose responses end in `eos_ids`, if those are known."""
        is_real, lags = ~filler_of(responses), lags_of(responses)
        tokens = responses.lengths[responses.trained_counts > 0].sum()
        of_tools, flatness = tool_counts(responses).sum(), flatness_of(responses)
        return cls(
            reward=_mean(responses.totals, is_real),
            length=_mean(responses.lengths if responses.has_tokens else None, is_real),
            truncated=_mean(truncated(responses, stops_of(responses, eos_ids)), is_real),
            flat_groups=_mean(flatness.is_flat, flatness.is_compared) if flatness else None,
            tool_tokens=float(of_tools / tokens) if responses.has_tokens and tokens else None,
            gap=typical(gaps_of(responses)),
            lag=None if lags is None else float(np.nanmax(lags)),
        )


def tool_counts(responses: Responses) -> np.ndarray:
    """(responses,) how many tokens a trained response leaves out of the loss, but for its stop."""
    tail = responses.lengths - 1 - responses.last_trained
    left_out = responses.lengths - responses.trained_counts - tail * (tail <= _LONGEST_STOP)
    return left_out.clip(0) * (responses.trained_counts > 0)


def facts_of(responses: Responses, groups: int | None) -> list[str]:
    """Such as "24 responses in 6 groups" and "439 tokens in the loss"."""
    size = counted(responses.count, "response")
    if groups:
        size += f" in {counted(groups, 'group')}"
    if not responses.has_tokens:
        return [size, "text only"]
    return [size, f"{counted(responses.batch.steps, 'token')} in the loss"]


def _mean(values: np.ndarray | None, is_real: np.ndarray) -> float | None:
    if values is None or not (is_known := is_real & np.isfinite(values)).any():
        return None
    return float(values[is_known].mean())
