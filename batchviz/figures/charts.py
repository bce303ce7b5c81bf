"""The histogram of sequence lengths."""

from collections.abc import Mapping

import numpy as np

from batchviz.figures import style
from batchviz.figures.style import Figure, axis
from batchviz.model import Sequences
from batchviz.model.caching import weak_cache

# As many bars as a small chart keeps apart.
_MOST_BARS = 60


@weak_cache
def _tally(sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
    return np.unique(sequences.lengths, return_counts=True)


def length_histogram(named: Mapping[str, Sequences], height: int = 190) -> Figure:
    """Return a histogram of sequence lengths, for one batch or for two side by side."""
    longest = max(int(_tally(each)[0].max(initial=0)) for each in named.values())
    width = longest // _MOST_BARS + 1
    traces = []
    colours = [style.BLUE] if len(named) == 1 else [style.DEEP_GREY, style.BLUE]
    for (name, sequences), colour in zip(named.items(), colours, strict=True):
        lengths, counts = _tally(sequences)
        totals = np.bincount(lengths // width, counts)
        which = "%{x}" if width == 1 else f"%{{x}} (+{width - 1})"
        traces.append(
            {
                "type": "bar",
                "name": name,
                "x0": 0,
                "dx": width,
                "y": totals.tolist(),
                "marker": {"color": colour},
                "hovertemplate": f"%{{y:,}} of length {which}<extra></extra>",
            }
        )
    return style.figure(
        traces,
        height,
        "Histogram of seq_lens",
        showlegend=len(named) > 1,
        margin={"l": 46, "r": 4, "t": 22 if len(named) > 1 else 6, "b": 40},
        xaxis=axis(
            title={"text": "steps in the sequence", "standoff": 4, "font": {"size": 12}},
            tickformat=",~f",
        ),
        yaxis=axis(showgrid=True, tickformat="~s" if totals.max(initial=0) > 999 else "", nticks=4),
    )
