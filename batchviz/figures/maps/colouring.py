"""What a map is coloured by, and the colour scale that suits it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchviz.checks import Finding
from batchviz.diagnosis import Result
from batchviz.figures import style
from batchviz.model import Batch, Column, Role
from batchviz.model.digits import spelled_apart
from batchviz.model.dimensions import Dimension, dimension_count
from batchviz.model.roles import STRUCTURE
from batchviz.model.words import spans

# What an engineer looks at first. A column whose values are all alike is passed over.
_TELLING_ROLES = (Role.ADVANTAGE, Role.REWARD, Role.VALUE, Role.OBSERVATION, Role.ACTION)
# So many evenly spaced steps tell whether a column varies, and so many columns are tried.
_STEPS_TRIED, _COLUMNS_TRIED = 1000, 8
# A dimension of a larger column takes over a second to read, so it waits until it is asked for.
_MOST_NUMBERS_READ = 1 << 26
# The scale leaves out this percentage at either end, or one outlier would bleach all the rest.
_OUTLYING_PERCENT = 1
# More categories than this get no names on the colour bar, where they would overlap.
_MOST_NAMED = 12


@dataclass(frozen=True)
class Colouring:
    """A number for each step.

    Attributes:
        name: What the number is. It may be the user's text.
        at: From an array of steps to their numbers; NaN leaves a step blank. It is asked only for
            the steps that are drawn.
        categories: The names of the numbers 0, 1, 2 ..., if they are categories.
    """

    name: str
    at: Callable[[np.ndarray], np.ndarray]
    categories: Sequence[str] = ()

    @classmethod
    def of_dimension(cls, dimension: Dimension) -> "Colouring":
        """Return the colouring by one dimension of a column."""
        return cls(dimension.label, dimension.at)


def usual_dimension(result: Result) -> Dimension | None:
    """Return the dimension to colour by at first; `None` if no column has numbers to show.

    It is one that the first fault names, or else the most telling one that varies.
    """
    batch = result.batch
    blamed = _blamed_dimension(batch, result.findings[0]) if result.is_faulty else None
    if blamed and _is_worth_reading(blamed.column):
        return blamed
    columns = dict.fromkeys([*batch.columns_with(*_TELLING_ROLES), *batch.columns.values()])
    dimensions = [Dimension(column) for column in columns if _is_worth_reading(column)]
    steps = np.linspace(0, batch.steps - 1, min(batch.steps, _STEPS_TRIED)).astype(np.int64)
    for dimension in dimensions[:_COLUMNS_TRIED]:
        if len(np.unique(dimension.at(steps))) > 1:
            return dimension
    return dimensions[0] if dimensions else None


def dimension_named(result: Result, name: str) -> Dimension | None:
    """Return the dimension of this name, or else the usual one, if there is any."""
    return Dimension.named(result.batch, name) or usual_dimension(result)


def colouring_named(result: Result, name: str = "") -> Colouring | None:
    """Return the colouring by what `dimension_named` gives."""
    dimension = dimension_named(result, name)
    return Colouring.of_dimension(dimension) if dimension else None


def _blamed_dimension(batch: Batch, finding: Finding) -> Dimension | None:
    """Return the dimension of its column that a finding names, or that its evidence draws."""
    if finding.entry:
        return Dimension.named(batch, f"{finding.column}{list(finding.entry)}")
    legends = [curve.name for curve in finding.evidence.curves] if finding.evidence else []
    names = [text for legend in legends for text, is_name in spans(legend) if is_name]
    for name in [*names, finding.column or ""]:
        dimension = Dimension.named(batch, name)
        if dimension and dimension.column.path == finding.column:
            return dimension
    return None


def _is_worth_reading(column: Column) -> bool:
    if not column.map or column.role in STRUCTURE or not dimension_count(column):
        return False
    return column.row_count * math.prod(column.cell_type.shape or ()) <= _MOST_NUMBERS_READ


def colour_scale(colouring: Colouring, cells: np.ndarray) -> dict[str, Any]:
    """Return a heat map's scale for these cells, with the ticks of its colour bar."""
    if names := colouring.categories:
        return _category_scale(names)
    finite = cells[np.isfinite(cells)].astype(float)
    if not finite.size:
        return {"showscale": False}
    least, most = float(finite.min()), float(finite.max())
    if least == most:
        ticks = {"tickvals": [least], "ticktext": spelled_apart([least])}
        flat = [[0, style.MID_BLUE], [1, style.MID_BLUE]]
        room = abs(least) or 1
        return {"colorscale": flat, "zmin": least - room, "zmax": least + room, "colorbar": ticks}
    percents = [_OUTLYING_PERCENT, 100 - _OUTLYING_PERCENT]
    low, high = np.percentile(finite, percents, method="nearest").tolist()
    if low == high:
        low, high = least, most
    ends, colours = [low, high], [[0, style.PALE_BLUE], [1, style.BLUE]]
    if low < 0 < high:  # Numbers of equal size get equally strong colours, whatever their sign.
        high = max(high, -low)
        low = -high
        ends, colours = [low, 0, high], [[0, style.VIOLET], [0.5, style.FAINT], [1, style.BLUE]]
    texts = spelled_apart(ends, least=3)
    if low > least:
        texts[0] = f"≤ {texts[0]}"
    if high < most:
        texts[-1] = f"≥ {texts[-1]}"
    ticks = {"tickvals": ends, "ticktext": texts}
    return {"colorscale": colours, "zmin": low, "zmax": high, "colorbar": ticks}


def _category_scale(names: Sequence[str]) -> dict[str, Any]:
    """Return a scale with one flat band for each category. Colours repeat if they run out."""
    count, palette = len(names), style.CATEGORY_COLOURS
    colours = [
        [(number + edge) / count, palette[number % len(palette)]]
        for number in range(count)
        for edge in (0, 1)
    ]
    named = list(range(count)) if count <= _MOST_NAMED else [0, count - 1]
    ticks = {"tickvals": named, "ticktext": [style.literal(names[number], 14) for number in named]}
    return {"colorscale": colours, "zmin": -0.5, "zmax": count - 0.5, "colorbar": ticks}
