"""How some numbers are spread, small enough for a row of a table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from batchviz.figures import style
from batchviz.figures.svg.image import image_address
from batchviz.model.column_stats import BINS, ColumnStats
from batchviz.model.digits import spelled_apart

# A histogram's height, in units of which a bar and its gap take four.
_BAR_HEIGHT = 20
# Fewer bars than this stand in the middle, and grow no wider.
_LEAST_BARS = 8


class Spread(NamedTuple):
    """The address of a histogram, and the least, mean and most; none if no number is finite."""

    histogram: str
    numbers: list[str]


def spread_of(stats: ColumnStats, index: int = 0) -> Spread:
    """Return the spread of one dimension. A few whole numbers get a bar each."""
    least, mean, most = stats.least[index], stats.mean[index], stats.most[index]
    numbers = [] if np.isnan(least) else spelled_apart([least, mean, most], least=3)
    bars = stats.histogram[index].tolist()
    if least == most:
        bars = [1]
    elif index in stats.counts and most - least < BINS:
        bars = [stats.counts[index].get(value, 0) for value in range(int(least), int(most) + 1)]
    return Spread(histogram_image(bars), numbers)


def histogram_image(counts: Sequence[int]) -> str:
    """Return the `data:` address of a row of bars. A bar that counts anything can be seen."""
    most, slots = max([*counts, 1]), max(len(counts), _LEAST_BARS)
    left = 2 * (slots - len(counts)) + 2
    bars = "".join(
        f"M{left + 4 * number} {_BAR_HEIGHT}v-{max(round(_BAR_HEIGHT * count / most), 1)}"
        for number, count in enumerate(counts)
        if count
    )
    path = f'<path d="{bars}" stroke="{style.MID_BLUE}" stroke-width="3"/>'
    return image_address(path, 4 * slots, _BAR_HEIGHT)
