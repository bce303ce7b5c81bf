"""What is drawn over a map: padding, episode ends, findings, notes and the selected step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from batchviz.checks import Finding
from batchviz.diagnosis import Result
from batchviz.figures import style
from batchviz.figures.maps.area import Area, fitted
from batchviz.figures.maps.cells import Cells
from batchviz.figures.positions import positions_of
from batchviz.figures.spans import bin_edges
from batchviz.figures.style import FOLLOWS, MARKS, NOTE, Trace, literal
from batchviz.figures.timeline import MOST_NOTES, NoteMarker
from batchviz.model import Trait
from batchviz.model.caching import weak_cache_by_key
from batchviz.model.outcomes import tells_endings_apart
from batchviz.model.tracks import TrackKind, Tracks

# The findings that are marked. The worst come first.
_MOST_FINDINGS = 8
# More markers than this, in all or in an average row, hide the colours, and become an underline.
_MOST_MARKERS, _MOST_MARKERS_IN_ROW = 200, 30
# A few markers are drawn large, or they would be lost among thousands of cells.
_FEW_MARKERS, _LARGE_MARKER = 8, 16
# The rows share so many bins of an underline.
_UNDERLINE_BINS = 4096
# More ends than this, in all or in an average row, would blacken the map.
_MOST_ENDS, _MOST_ENDS_IN_ROW = 1000, 160
# A click this share of the time in view away from a marker still hits it.
_CLICK_SLACK = 0.006


class Landmarks(NamedTuple):
    """Ascending slots: those of each finding, and of each kind of episode end, by its name."""

    findings: dict[Finding, np.ndarray]
    ends: dict[str, np.ndarray]


@weak_cache_by_key(keep=len(TrackKind))
def landmarks(result: Result, tracks: Tracks) -> Landmarks:
    """Return where findings and episode ends lie."""

    def slots(steps: np.ndarray) -> np.ndarray:
        return np.sort(tracks.slots_of(steps), kind="stable")

    placed = [f for f in result.findings if _has_steps(result, f)]
    return Landmarks(
        {finding: slots(_steps_of(result, finding)) for finding in placed[:_MOST_FINDINGS]},
        {name: slots(steps) for name, steps in _last_steps(result).items()},
    )


def _has_steps(result: Result, finding: Finding) -> bool:
    """Return whether a finding has a place on the map. A slice has one if it is a single step."""
    unit, where = finding.spot
    if unit != "slice" or not len(where):
        return len(where) > 0
    plan = result.plan
    if not plan or plan.is_example or where.max() >= len(plan):
        return False
    return bool((plan.count[where] == 1).all())


def _steps_of(result: Result, finding: Finding) -> np.ndarray:
    """Return a finding's steps or, if it has none, the first of its sequences or episodes."""
    unit, where = finding.spot
    if unit == "step":
        return where
    positions = positions_of(result)
    return positions.rows.map.steps_before(positions.spans(unit, where).all.start)


def _last_steps(result: Result) -> dict[str, np.ndarray]:
    batch = result.batch
    if not batch.episodes.has_flags or Trait.TOKENS in batch.traits:
        return {}
    last = np.flatnonzero(batch.episodes.ended)
    is_truncated = batch.episodes.truncated[last]
    name = "terminated" if tells_endings_apart(batch) else "episode end"
    return {name: last[~is_truncated], "truncated": last[is_truncated]}


def picked_step(result: Result, tracks: Tracks, area: Area | None, track: int, time: float) -> int:
    """Return the step that a click selects: a finding's, if one is near, else the closest."""
    start, stop = fitted(area, tracks).times
    origin = min(max(track, 0), tracks.count - 1) * tracks.width
    slot = origin + min(max(int(time), 0), tracks.width - 1)
    slack = int(_CLICK_SLACK * (stop - start))
    around = [max(slot - slack, origin), min(slot + slack + 1, origin + tracks.width)]
    for slots in landmarks(result, tracks).findings.values():
        first, last = np.searchsorted(slots, around)
        if len(near := slots[first:last]):
            slot = int(near[np.argmin(abs(near - slot))])
            break
    own_first, before = tracks.slots.steps_before(np.array([origin, slot + 1])).tolist()
    position = min(max(before - 1, own_first), result.batch.steps - 1)
    return position if tracks.order is None else int(tracks.order[position])


def padding(cells: Cells) -> list[Trace]:
    """Return hatching over the cells that hold only padding."""
    is_empty = cells.counts == 0
    if not cells.tracks.is_padded or not is_empty.any():
        return []
    hatch = {"shape": "/", "fgcolor": style.DEEP_GREY, "size": 5, "solidity": 0.15}
    paint = {"fillcolor": style.PAPER, "fillpattern": hatch | {"bgcolor": style.PAPER}}
    return [_bands(is_empty, cells.edges, -0.5, 0.5) | paint | {"name": "padding"}]


def ends(cells: Cells, marks: Landmarks) -> list[Trace] | None:
    """Return a line after each episode's last step; `None` if there are too many to tell apart."""
    most = min(_MOST_ENDS, _MOST_ENDS_IN_ROW * len(cells.shown))
    traces = []
    for name, slots in marks.ends.items():
        if (found := cells.places(slots, most)) is None:
            return None
        rows, times = (each.tolist() for each in found)
        if rows:
            colour = style.GREEN if name == "truncated" else style.INK
            traces.append(
                {
                    "type": "scatter",
                    "mode": "lines",
                    "name": name,
                    "x": [x for time in times for x in (time + 0.5, time + 0.5, None)],
                    "y": [y for row in rows for y in (row - 0.5, row + 0.5, None)],
                    "line": {"color": colour, "width": 2},
                    "hoverinfo": "skip",
                }
            )
    return traces


def findings(cells: Cells, marks: Landmarks, marker_size: int) -> list[Trace]:
    """Return a marker on each place of each finding or, where they crowd, a line under them."""
    most = min(_MOST_MARKERS, _MOST_MARKERS_IN_ROW * len(cells.shown))
    traces = []
    for finding, slots in reversed(marks.findings.items()):  # The worst is drawn last, on top.
        mark = FOLLOWS if finding.cause else MARKS[finding.severity]
        if (found := cells.places(slots, most)) is None:
            edges = bin_edges(
                cells.times, min(_UNDERLINE_BINS // len(cells.shown), len(cells.edges))
            )
            underline = _bands(cells.holding(slots, edges), edges, 0.28, 0.46)
            traces.append(underline | {"fillcolor": mark.colour, "name": mark.name})
        elif len(found[0]):
            rows, times = (each.tolist() for each in found)
            tip = {"hovertext": literal(finding.title.replace("`", "")), "hoverinfo": "text"}
            size = _LARGE_MARKER if len(rows) <= _FEW_MARKERS else marker_size
            trace = style.markers(mark, times, rows, size=size, **tip)
            trace["marker"]["line"] = {"color": style.PAPER, "width": 1}
            traces.append(trace)
    return traces


def notes(cells: Cells, markers: Sequence[NoteMarker]) -> list[Trace]:
    """Return a star on the first step of each note on steps, if its track is shown."""
    on_steps = [marker for marker in markers if marker.unit == "step"][-MOST_NOTES:]
    rows = {track: row for row, track in enumerate(cells.shown.tolist())}
    stars = []
    for marker in on_steps:
        track, time = cells.tracks.place(marker.start)
        if track in rows:
            stars.append((time, rows[track], literal(marker.text, 120)))
    if not stars:
        return []
    times, in_rows, tips = map(list, zip(*stars, strict=True))
    trace = style.markers(NOTE, times, in_rows, size=13, hovertext=tips, hoverinfo="text")
    trace["marker"]["line"] = {"color": style.PAPER, "width": 1}
    return [trace]


def selection(cells: Cells, step: int | None) -> list[dict[str, Any]]:
    """Return a line through the selected step, and the outline of its row, if that is shown."""
    if step is None:
        return []
    track, time = cells.tracks.place(step)
    if track not in cells.shown:
        return []
    row = cells.shown.tolist().index(track)
    line = {"color": style.INK, "width": 1}
    down = {"type": "line", "x0": time, "x1": time, "yref": "paper", "y0": 0, "y1": 1}
    across = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "y0": row - 0.5, "y1": row + 0.5}
    return [down | {"line": line | {"dash": "dot"}}, across | {"line": line}]


def _bands(flags: np.ndarray, edges: np.ndarray, top: float, bottom: float) -> Trace:
    """Return one path that fills the true cells, from `top` to `bottom` of their rows' middles."""
    rows, turns = np.nonzero(np.diff(flags, axis=1, prepend=False, append=False))
    times = (edges[turns] - 0.5).tolist()
    x: list[float | None] = []
    y: list[float | None] = []
    for row, start, stop in zip(rows[::2].tolist(), times[::2], times[1::2], strict=True):
        x += [start, start, stop, stop, start, None]
        y += [row + bottom, row + top, row + top, row + bottom, row + bottom, None]
    path = {"type": "scatter", "mode": "lines", "x": x, "y": y, "fill": "toself"}
    return path | {"line": {"width": 0}, "hoverinfo": "skip"}
