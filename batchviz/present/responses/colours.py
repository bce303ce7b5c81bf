"""What tokens can be coloured by. A colour is the name of a class in `responses.css`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from batchviz.model import Role
from batchviz.model.tokens.block import Block
from batchviz.model.tokens.log_probs import differences, pair_of
from batchviz.model.tokens.responses import Responses
from batchviz.model.tokens.versions import version_ranges

# A token's colour is an index into this. Within a scale, the stronger colours come later.
CLASSES = (
    *("pad", "tool", "trained"),
    *(f"blue{level}" for level in range(5)),
    *(f"amber{level}" for level in range(5)),
)
PAD, TOOL, TRAINED, BLUE, AMBER = 0, 1, 2, 3, 8
# Where one level gives way to the next. The first level of a gap is what rounding gives.
_SURPRISES = (0.1, 0.7, 2.3, 4.6)
_GAPS = (0.05, 0.2, 0.5, 1)
_SIZES = (0.01, 0.5, 1, 2)
_LAGS = (0.5, 2.5, 4.5, 8.5)


@dataclass(frozen=True)
class Colouring:
    """A way to colour the tokens in the loss. Tool replies and padding always look the same.

    Attributes:
        legend: Each colour that it explains, with its words.
        of: Gives (responses, tokens) colours, which count only at trained tokens.
    """

    name: str
    legend: tuple[tuple[str, str], ...]
    of: Callable[[Block], np.ndarray]

    def colours(self, block: Block) -> np.ndarray:
        """Return (tokens,) the colours of a block's one response."""
        others = np.where(block.attended, TOOL, PAD)
        with np.errstate(all="ignore"):
            return np.where(block.trained, self.of(block), others)[0]


MASK = Colouring("mask", (("trained", "in the loss"),), lambda block: np.array(TRAINED))


def colourings(responses: Responses) -> dict[str, Colouring]:
    """Return the colourings that a batch has the columns for, by name."""
    found = [MASK]
    if log_probs := responses.per_token(Role.LOG_PROB, Role.ROLLOUT_LOG_PROB):
        legend = _scale("blue", "over 90% likely", "50%", "10%", "1%", "under 1%")
        found.append(
            Colouring("log-prob", legend, lambda b: BLUE + _level(-b.read(log_probs), _SURPRISES))
        )
    if pair := pair_of(responses):
        legend = _scale("amber", "gap under 0.05", "0.2", "0.5", "1", "over 1")
        found.append(
            Colouring("gap", legend, lambda b: AMBER + _level(abs(differences(b, pair)[0]), _GAPS))
        )
    if responses.per_token(Role.ADVANTAGE) or responses.advantages is not None:
        legend = (
            ("amber4", "−2"),
            ("amber2", "−1"),
            ("blue0", "0"),
            ("blue2", "+1"),
            ("blue4", "+2"),
        )
        found.append(Colouring("advantage", legend, lambda b: _of_advantages(responses, b)))
    if version_ranges(responses) is not None:
        legend = _scale("amber", "newest", "up to 2 behind", "4", "8", "more")
        found.append(Colouring("version", legend, lambda b: _of_versions(responses, b)))
    return {colouring.name: colouring for colouring in found}


def _scale(hue: str, *words: str) -> tuple[tuple[str, str], ...]:
    return tuple((f"{hue}{level}", each) for level, each in enumerate(words))


def _level(values: np.ndarray, edges: tuple[float, ...]) -> np.ndarray:
    """Return how many of the edges each value has reached. NaN has reached them all."""
    return np.searchsorted(edges, values, "right")


def _of_advantages(responses: Responses, block: Block) -> np.ndarray:
    if column := responses.per_token(Role.ADVANTAGE):
        values = block.read(column)
    else:
        assert responses.advantages is not None
        values = responses.advantages[block.responses, None]
    levels = _level(abs(values), _SIZES)
    return np.where((values < 0) & (levels > 0), AMBER, BLUE) + levels


def _of_versions(responses: Responses, block: Block) -> np.ndarray:
    ranges = version_ranges(responses)
    assert ranges is not None
    column = responses.per_token(Role.VERSION)
    versions = block.read(column) if column else ranges[block.responses, :1]
    return AMBER + _level(np.nan_to_num(np.nanmax(ranges) - versions), _LAGS)
