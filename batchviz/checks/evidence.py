"""The few numbers that prove a finding, as plain data that any interface can draw."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

MOST_POINTS = 200
MOST_CURVES = 4

Style = Literal["lines", "points", "bars"]


@dataclass(frozen=True)
class Curve:
    """One number for each `x`; `None` leaves a gap. The name is a message, with backticks."""

    name: str
    values: tuple[float | None, ...]


@dataclass(frozen=True)
class Evidence:
    """A small picture. Its numbers are the user's data.

    Attributes:
        title: What the picture shows, as a message with names between backticks.
        curves: What is stored comes first, and then what it is compared with.
        ends: The `x` of each step that ends an episode.
        faults: The `x` of each point that is wrong.
    """

    title: str
    x_label: str
    x: tuple[float, ...]
    curves: tuple[Curve, ...]
    style: Style = "lines"
    ends: tuple[float, ...] = ()
    faults: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if len(self.curves) > MOST_CURVES or max(map(len, self._lists)) > MOST_POINTS:
            raise ValueError(f"evidence holds {MOST_CURVES} curves of {MOST_POINTS} points at most")
        if any(len(curve.values) != len(self.x) for curve in self.curves):
            raise ValueError("each curve of evidence needs one value for each `x`")

    @property
    def _lists(self) -> tuple[tuple[float, ...], ...]:
        return self.x, self.ends, self.faults

    @classmethod
    def of(
        cls,
        title: str,
        x_label: str,
        x: ArrayLike,
        curves: Mapping[str, ArrayLike],
        style: Style = "lines",
        ends: ArrayLike = (),
        faults: ArrayLike = (),
    ) -> "Evidence":
        """Evidence from arrays, cut to `MOST_POINTS`. NaN and infinity become gaps."""
        drawn = tuple(
            Curve(name, tuple(y if math.isfinite(y) else None for y in _floats(values)))
            for name, values in curves.items()
        )
        return cls(title, x_label, _floats(x), drawn, style, _floats(ends), _floats(faults))


def _floats(values: ArrayLike) -> tuple[float, ...]:
    return tuple(np.asarray(values, float)[:MOST_POINTS].tolist())
