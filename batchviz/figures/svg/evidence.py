"""A finding's evidence as an image, with the numbers of its axes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeGuard

import numpy as np

from batchviz.checks.evidence import Curve, Evidence
from batchviz.figures.style import IMAGE_CURVES, IMAGE_GREY, IMAGE_RED
from batchviz.figures.svg.image import image_address
from batchviz.model.digits import rounded_up, spelled_apart

# In pixels: a dash, and the room that it takes with its gap.
_DASH, _DASH_ROOM = 5, 10
# Two curves that are closer than this share of the picture's height look like one.
_VISIBLE_GAP = 0.08
# Where most points are at fault, their bands shrink to this percentage of the height.
_UNDERLINE = 3
# The share of an axis that is left free at either end.
_MARGIN = 0.04
_MOST_X_TICKS, _MOST_Y_TICKS = 8, 4
# A lone bar stands among so many empty places, or it would fill the picture.
_PLACES_OF_LONE_BAR = 8


class Tick(NamedTuple):
    """A number on an axis, `percent` of the way from its left or lower end."""

    percent: float
    text: str


class Sketch(NamedTuple):
    """The `data:` address of a picture, with the colour of each curve and the axes' numbers."""

    image: str
    colours: Sequence[str]
    x_ticks: list[Tick]
    y_ticks: list[Tick]


class _Scale(NamedTuple):
    least: float
    most: float

    @classmethod
    def around(cls, values: Sequence[float], room: float = 0) -> "_Scale":
        """Return the scale that holds the values, with this much more at either end."""
        least, most = min(values, default=0) - room, max(values, default=0) + room
        if least == most:
            return cls(least - (abs(least) or 1), most + (abs(most) or 1))
        return cls(least, most)

    def percent(self, value: float) -> float:
        share = (value / 2 - self.least / 2) / (self.most / 2 - self.least / 2)  # Cannot overflow.
        return round(100 * (_MARGIN + share * (1 - 2 * _MARGIN)), 2)

    def ticks(self, most: int, are_whole: bool = False) -> list[Tick]:
        """Return up to `most` numbers, 1, 2 or 5 times a power of ten apart."""
        gap = rounded_up(self.most / most - self.least / most)
        gap = max(gap, 1) if are_whole else gap
        multiples = range(math.ceil(self.least / gap), math.floor(self.most / gap) + 1)
        values = [multiple * gap for multiple in multiples]
        return list(map(Tick, map(self.percent, values), spelled_apart(values)))


def legible(evidence: Evidence) -> Evidence:
    """Return the evidence or, if its two lines differ too little to see, the gap between them."""
    if evidence.style != "lines" or len(evidence.curves) != 2 or not evidence.faults:
        return evidence
    stored, other = evidence.curves
    both = np.array([stored.values, other.values], float)
    with np.errstate(all="ignore"):
        gap = both[0] - both[1]
        is_known = np.isfinite(gap)
        widest = abs(gap[is_known]).max(initial=0)
        if not widest or widest > _VISIBLE_GAP * np.ptp(both[:, is_known]):
            return evidence
    values = tuple(y if math.isfinite(y) else None for y in gap.tolist())
    curve = Curve(f"{stored.name} minus {other.name}", values)
    return replace(evidence, title=f"{evidence.title}: the gap", curves=(curve,))


def evidence_sketch(evidence: Evidence) -> Sketch:
    """Return the picture of a finding's evidence."""
    xs = sorted({x for x in evidence.x if _is_drawn(x)})
    ys = [y for curve in evidence.curves for y in curve.values if _is_drawn(y)]
    gap = float(np.diff(xs).min()) if len(xs) > 1 else 1.0
    is_bars = evidence.style == "bars"
    room = 0.0
    if is_bars:
        room = gap / 2 if len(xs) > 1 else gap * _PLACES_OF_LONE_BAR / 2
    across = _Scale.around(xs, room)
    up = _Scale.around([0, *ys] if is_bars else ys)
    y_ticks = up.ticks(_MOST_Y_TICKS)
    grid = "".join(f"M0 {tick.percent}H100" for tick in y_ticks)
    parts = [_path(grid, IMAGE_GREY, 'opacity=".25"'), *_landmarks(evidence, across, gap)]
    for number in range(len(evidence.curves)):
        parts.append(_curve(evidence, number, across, up, gap))
    upright = f'<g transform="matrix(1 0 0 -1 0 100)" fill="none">{"".join(parts)}</g>'
    x_ticks = across.ticks(_MOST_X_TICKS, are_whole=all(x % 1 == 0 for x in xs))
    return Sketch(image_address(upright, 100, 100), IMAGE_CURVES, x_ticks, y_ticks)


def _is_drawn(value: float | None) -> TypeGuard[float]:
    """Return whether a number is finite, and of a size that scales can be worked out for."""
    return value is not None and (value == 0 or 1e-290 < abs(value) < 1e300)


def _landmarks(evidence: Evidence, across: _Scale, gap: float) -> Iterator[str]:
    """Yield a line after each episode's last step, and a band behind each fault."""
    top = _UNDERLINE if 2 * len(evidence.faults) > len(evidence.x) else 100
    opacity = 0.7 if top == _UNDERLINE else 0.16
    for x in filter(_is_drawn, evidence.faults):
        left, right = across.percent(x - gap / 2), across.percent(x + gap / 2)
        band = f"M{left} 0H{right}V{top}H{left}"
        yield f'<path d="{band}" fill="{IMAGE_RED}" opacity="{opacity}"/>'
    ends = "".join(f"M{across.percent(x + gap / 2)} 0V100" for x in evidence.ends if _is_drawn(x))
    yield _path(ends, IMAGE_GREY, 'stroke-width="1.5"')


def _curve(evidence: Evidence, number: int, across: _Scale, up: _Scale, gap: float) -> str:
    """Return one of the curves as a line, as dots or as bars. Bars of one `x` share its room."""
    colour, path, is_joined = IMAGE_CURVES[number], "", False
    width = 0.8 * gap / len(evidence.curves)
    for x, y in zip(evidence.x, evidence.curves[number].values, strict=True):
        if not _is_drawn(x) or not _is_drawn(y):
            is_joined = False
        elif evidence.style == "bars":
            left = x - 0.4 * gap + number * width
            sides = across.percent(left), across.percent(left + width)
            path += f"M{sides[0]} {up.percent(0)}V{up.percent(y)}H{sides[1]}V{up.percent(0)}"
        else:
            point = f"{across.percent(x)} {up.percent(y)}"
            path += f"L{point}" if is_joined else f"M{point}h0"  # A lone point shows as a dot.
            is_joined = evidence.style == "lines"
    if evidence.style == "bars":
        return _path(path, colour, f'fill="{colour}"')
    stroke = _stroke(evidence, number)
    return _path(path, colour, f'{stroke} stroke-linecap="round" stroke-linejoin="round"')


def _stroke(evidence: Evidence, number: int) -> str:
    """Return a curve's attributes, such that all curves show where they coincide.

    The first line is wide and pale. The others lie on it, and take turns with their dashes.
    """
    if evidence.style == "points":
        return f'stroke-width="{5 if number else 6}" opacity=".75"'
    dashed = len(evidence.curves) - 1
    if number == 0:
        return 'stroke-width="6" opacity=".55"' if dashed else 'stroke-width="3"'
    dashes = f'stroke-dasharray="{_DASH} {dashed * _DASH_ROOM - _DASH}"'
    return f'stroke-width="2.2" {dashes} stroke-dashoffset="{number * _DASH_ROOM}"'


def _path(path: str, colour: str, attributes: str) -> str:
    return f'<path d="{path}" stroke="{colour}" {attributes} vector-effect="non-scaling-stroke"/>'
