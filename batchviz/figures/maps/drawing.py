"""The map as a figure. A step at time `t` of the track in row `r` is drawn around `(t, r)`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from batchviz.diagnosis import Result
from batchviz.figures import style
from batchviz.figures.maps import marks
from batchviz.figures.maps.area import Area, fitted, shown_tracks
from batchviz.figures.maps.cells import Cells
from batchviz.figures.maps.colouring import Colouring, colour_scale
from batchviz.figures.style import Figure, Trace, axis, literal
from batchviz.figures.timeline import NoteMarker
from batchviz.model.digits import digits_to_tell_apart
from batchviz.model.tracks import Tracks, track_name, tracks_of

# In pixels. Rows share the usual height, within these limits.
_USUAL_HEIGHT, _LOWEST_ROW, _HIGHEST_ROW = 240, 5, 28
_CURVE_HEIGHT, _ABOVE_CURVE, _LABEL_HEIGHT = 56, 24, 16
_ROW_HEIGHT_PER_GAP = 7
_MARGIN = {"l": 120, "r": 76, "t": 28, "b": 40, "autoexpand": False}
_STATIC_DETAIL = 4
# Over this few times, plotly would put ticks between whole numbers.
_FEW_TIMES = 20
_PLAIN = Colouring("", lambda steps: np.zeros(len(steps)))


def batch_map(
    result: Result,
    colouring: Colouring | None = None,
    tracks: Tracks | None = None,
    area: Area | None = None,
    step: int | None = None,
    notes: Sequence[NoteMarker] = (),
    *,
    static: bool = False,
) -> Figure:
    """Return the map of a batch that has steps, at a cost that does not grow with the batch.

    Args:
        colouring: Without one, the map shows only padding, ends and findings. A colouring by
            numbers is also drawn as a curve under the map, for one track.
        tracks: By default the batch's most telling kind.
        area: What is in view; by default everything.
        step: The selected step. Its track has a row, and the curve.
        static: Whether it is for a page with no server, which cannot bin again after a zoom.
    """
    batch = result.batch
    tracks = tracks or tracks_of(batch)
    area, landmarks = fitted(area, tracks), marks.landmarks(result, tracks)
    selected = tracks.slots_of(np.array([] if step is None else [step], np.int64))
    shown = shown_tracks(area, tracks.width, [selected, *landmarks.findings.values()])
    cells = Cells(tracks, shown, area.times, _STATIC_DETAIL if static else 1)
    names = [literal(track_name(batch, tracks, track), 20) for track in shown.tolist()]
    row_height = min(max(_USUAL_HEIGHT // len(shown), _LOWEST_ROW), _HIGHEST_ROW)
    rows_height = height = row_height * len(shown)

    ends = marks.ends(cells, landmarks)
    traces = [_heatmap(cells, colouring, row_height), *marks.padding(cells), *(ends or [])]
    traces += marks.findings(cells, landmarks, marker_size=min(max(row_height, 8), 11))
    traces += marks.notes(cells, notes)
    layout: dict[str, Any] = {"annotations": []}
    if colouring and not colouring.categories:
        height += _ABOVE_CURVE + _CURVE_HEIGHT
        row = _row_of_curve(cells, selected)
        one_row = replace(cells, shown=shown[row : row + 1])  # It has more bins than many rows do.
        times, along = one_row.extremes(colouring)
        traces.append(style.line(times, along) | {"yaxis": "y2", "hoverinfo": "skip"})
        layout = _curve_layout(along, f"{literal(colouring.name, 40)} · {names[row]}", height)
    layout["annotations"] += _footnotes(cells, area, colouring, has_ends=ends is not None)
    meta = {"area": area, "size": [tracks.width, tracks.count], "shown": shown.tolist()}
    return style.figure(
        style.with_legend(traces),
        height + _MARGIN["t"] + _MARGIN["b"],
        f"Map of {tracks.kind.plural} by time: {result.verdict}",
        margin=_MARGIN,
        showlegend=True,
        dragmode="pan",
        xaxis=_time_axis(cells),
        yaxis=_row_axis(names, row_height, rows_height / height) | _row_limits(cells, area),
        shapes=marks.selection(cells, step),
        meta={"map": meta},
        **layout,
    )


def _heatmap(cells: Cells, colouring: Colouring | None, row_height: int) -> Trace:
    is_categories = colouring and colouring.categories
    numbers = (cells.firsts if is_categories else cells.means)(colouring or _PLAIN)
    time = cells.tracks.kind.time_label + " = %{x:,.0f}"
    where = f"%{{y}}, {time}" if cells.bin_width == 1 else f"%{{y}}, around {time}"
    trace: Trace = {
        "type": "heatmap",
        "z": style.packed(numbers),
        # With equal bins and no gaps, plotly draws many rows as one bitmap, several times as fast.
        "x0": cells.times[0] + (cells.bin_width - 1) / 2,
        "dx": cells.bin_width,
        "ygap": min(row_height // _ROW_HEIGHT_PER_GAP, 2),
        "hoverongaps": False,
    }
    if not colouring:
        plain = {"colorscale": [[0, style.GREY], [1, style.GREY]], "showscale": False}
        return trace | plain | {"hovertemplate": f"{where}<extra></extra>"}
    trace |= colour_scale(colouring, numbers)
    bar = {"thickness": 8, "outlinewidth": 0, "tickfont": {"size": 11}, "x": 1, "ypad": 6}
    bar |= {
        "y": 1,
        "yanchor": "top",
        "lenmode": "pixels",
        "len": max(row_height * len(numbers), 48),
    }
    digits = digits_to_tell_apart([trace.get("zmin", 0), trace.get("zmax", 0)], least=3) + 2
    trace["meta"] = literal(colouring.name, 40)
    value = f"{trace['meta']}: %{{z:.{digits}~g}}"
    if colouring.categories:
        value = "%{text}"
        names = np.array(["", *(literal(name, 40) for name in colouring.categories)], object)
        trace["text"] = names[np.nan_to_num(numbers + 1).astype(int)].tolist()
    tip = f"{where}<br>{value}<extra></extra>"
    return trace | {"colorbar": bar | trace.get("colorbar", {}), "hovertemplate": tip}


def _row_of_curve(cells: Cells, selected: np.ndarray) -> int:
    """Return the row of the selected slot, if it is shown, or else the first with most steps."""
    is_selected = np.isin(cells.shown, selected // cells.tracks.width)
    if is_selected.any():
        return int(np.argmax(is_selected))
    return int(np.argmax(cells.counts.sum(axis=1)))


def _curve_layout(values: np.ndarray, title: str, height: int) -> dict[str, Any]:
    top = _CURVE_HEIGHT / height
    place = {"x": 0, "y": top, "xanchor": "left", "yanchor": "bottom", "bgcolor": style.PAPER}
    return {
        "yaxis2": style.value_axis(values, domain=[0, top]),
        "annotations": [style.paper_text(title, **place)],
    }


def _time_axis(cells: Cells) -> dict[str, Any]:
    start, stop = cells.times
    return axis(
        fixedrange=False,
        range=[start - 0.5, stop - 0.5],
        minallowed=-0.5,
        maxallowed=cells.tracks.width - 0.5,
        anchor="free",
        position=0,
        dtick=style.round_gap(stop - start) if stop - start < _FEW_TIMES else None,
        tickformat=",~f",
        ticks="",
        tickfont={"size": 12},
    )


def _row_axis(names: list[str], row_height: int, share: float) -> dict[str, Any]:
    """Return the axis of rows, which takes `share` of the height, with as many names as fit."""
    return axis(
        domain=[1 - share, 1],
        range=[len(names) - 0.5, -0.5],
        tick0=0,
        dtick=math.ceil(_LABEL_HEIGHT / row_height),
        labelalias={str(row): name for row, name in enumerate(names)},
        ticks="",
        tickfont={"color": style.INK, "size": 12},
        ticklabelstandoff=8,
    )


def _row_limits(cells: Cells, area: Area) -> dict[str, Any]:
    """Return how far a drag may move the rows: to the first track and to the last."""
    (first, stop), count, rows = area.tracks, cells.tracks.count, len(cells.shown)
    top, bottom = ((track - first) * rows / (stop - first) - 0.5 for track in (0, count))
    return {"fixedrange": stop - first == count, "minallowed": top, "maxallowed": bottom}


def _footnotes(
    cells: Cells, area: Area, colouring: Colouring | None, has_ends: bool
) -> list[dict[str, Any]]:
    """Return the name of the time axis, and a line on what was left out or sampled."""
    notes, in_view = [], area.tracks[1] - area.tracks[0]
    if len(cells.shown) < in_view:
        notes.append(f"a sample of {len(cells.shown)} of {in_view:,} {cells.tracks.kind.plural}")
    if colouring and cells.bin_width > 1:
        steps = f"{cells.bin_width:,} steps"
        if colouring.categories:
            notes.append(f"a cell shows the first of {steps}")
        elif cells.steps_read < cells.bin_width:
            notes.append(f"a cell is the mean of a sample of {cells.steps_read:,} of its {steps}")
        else:
            notes.append(f"a cell is the mean of {steps}")
    if not has_ends:
        notes.append("too many episode ends to mark")
    unit = cells.tracks.kind.time_label
    below = {"y": 0, "yanchor": "top", "xanchor": "right"}
    texts = [style.paper_text(unit, x=0, xshift=-14, **below)]
    if notes:
        advice = "The app shows more" if cells.detail > 1 else "Zoom in for more"
        sentence = f"{advice}: {'; '.join(notes)}"
        texts.append(style.paper_text(sentence, x=1, yshift=-20, **below))
    return texts
