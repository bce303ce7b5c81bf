"""The HTML report: one file that opens offline, and that batchviz reads back."""

import gzip
import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from markupsafe import Markup
from pybase64 import b64encode_as_string

from batchviz import figures
from batchviz.bundle.schema import DataLevel, ReportMeta
from batchviz.checks import Finding
from batchviz.diagnosis import Diagnosis, Result
from batchviz.figures import Focus
from batchviz.figures.maps import batch_map, colouring_named
from batchviz.formats.report import element
from batchviz.model.notes import Note, Pin
from batchviz.model.tracks import tracks_of
from batchviz.present.batch_table import batches_to_show
from batchviz.present.column_table import column_table
from batchviz.present.distributions import distributions
from batchviz.present.pictures import first_picture
from batchviz.present.pins import note_markers
from batchviz.present.slice_table import notable_slices, slice_table
from batchviz.present.steps_table import StepsTable, steps_table
from batchviz.present.view_params import parse_number
from batchviz.report import levels, reproduction, templating
from batchviz.report.responses import pictures_of
from batchviz.report.sharing import Draft, SharedCopy
from batchviz.report.stills import still_map, still_timeline
from batchviz.report.zoom_levels import ZoomLevels, senders_focus

# Each batch brings its own figures, and each row of a table some 200 bytes; these keep a report
# small enough to attach to an issue.
_MOST_BATCHES, _MOST_SLICES, _MOST_COLUMNS = 6, 120, 500


def html_report(
    diagnosis: Diagnosis,
    *,
    with_data: bool = False,
    notes: Sequence[Note] = (),
    view: Mapping[str, str] | None = None,
    source_hash: str | None = None,
) -> str:
    """Return the report. By default it is safe to post; `contents` says what it holds.

    Args:
        with_data: Embed the values and the capture's context too.
        notes: The workspace's notes. Those that came with a received report are kept too.
        view: The parameters of the sender's link. The page opens on its `batch`, `rows`, and
            `step` or `slice`; with the data, its map follows `dimension` and `tracks` too.
        source_hash: The SHA-256 of what was diagnosed.
    """
    received = diagnosis.report.notes if diagnosis.report else ()
    pins = [*_selection(diagnosis, view or {}), *(note.pin for note in (*notes, *received))]
    draft = Draft.of([diagnosis], levels.wanted(with_data), pins)
    return page_of(draft.finish(diagnosis.name, notes, view, source_hash))[0]


def _selection(diagnosis: Diagnosis, view: Mapping[str, str]) -> list[Pin]:
    """Return a pin on the step that the sender has selected, if there is one."""
    step, position = parse_number(view.get("step")), parse_number(view.get("batch"))
    if step is None:
        return []
    is_named = position is not None and position < len(diagnosis.results)
    batch = diagnosis.batches[position or 0] if is_named else diagnosis.worst.batch
    return [Pin("steps", batch.index, batch.policy, start=step)]


def page_of(copy: SharedCopy) -> tuple[str, DataLevel]:
    """Return the page of a copy, and its level, which is lower if ids would make it too large."""
    payload = element(copy.tree)
    is_structure = copy.meta.origin.level is DataLevel.STRUCTURE
    if is_structure and len(payload) > levels.MOST_STRUCTURE_BYTES:
        return page_of(Draft.of([copy.diagnosis], DataLevel.LENGTHS).finish(copy.diagnosis.name))
    return _rendered(copy.diagnosis, copy.meta, payload), copy.meta.origin.level


def _rendered(copy: Diagnosis, meta: ReportMeta, payload: str) -> str:
    sections = [
        _section(result, focus, meta) for result, focus in _focuses(copy, meta.view).items()
    ]
    drawn = [
        {"timeline": None if section["responses"] else section["timeline"], "map": section["map"]}
        for section in sections
    ]
    script = figures.script() + templating.source("page.js")
    plotly_hash, plotly = _plotly()
    return templating.render(
        "page.html",
        diagnosis=copy,
        sections=sections,
        meta=meta,
        level=meta.origin.level,
        contents=levels.sentences(meta.origin.level),
        payload=Markup(payload),
        figures=Markup(_compressed(json.dumps(drawn, separators=(",", ":")).encode())),
        plotly=Markup(plotly),
        script=Markup(script),
        hashes=[plotly_hash, _hash(script.encode())],
    )


def _focuses(copy: Diagnosis, view: Mapping[str, str]) -> dict[Result, Focus]:
    """Return the batches to draw, the one that the sender saw first, and where each opens."""
    position = parse_number(view.get("batch"))
    seen = copy.worst
    if position is not None and position < len(copy.results):
        seen = copy.results[position]
    focuses = {seen: senders_focus(seen, view)}
    for result in batches_to_show(copy, _MOST_BATCHES):
        if result is not seen:
            focuses[result] = figures.opening(result)
    return focuses


def _section(result: Result, focus: Focus, meta: ReportMeta) -> dict[str, Any]:
    """Return what `page.html` needs to show one batch."""
    zoom = ZoomLevels.of(result, focus)
    timeline = zoom.drawn(meta.notes)
    its_map = _map(result, focus, meta)
    slices = []
    if result.plan:
        selectable = {each.slice for each in zoom.focuses if each.slice is not None}
        slices = slice_table(result, sorted({*notable_slices(result, _MOST_SLICES), *selectable}))

    def link(finding: Finding) -> Markup | None:
        if finding not in zoom.level_of or result.batch.responses:
            return None
        return Markup('data-level="{}"').format(zoom.level_of[finding])

    return {
        "result": result,
        "focus": focus,
        "link": link,
        "timeline": timeline,
        "timeline_image": still_timeline(timeline["levels"][0]["figure"]),
        "map": its_map,
        "responses": pictures_of(result),
        "map_image": still_map(its_map) if its_map else "",
        "first_picture": first_picture(result) if focus.slice is None else "timeline",
        "distributions": distributions(result) if meta.origin.level is DataLevel.DATA else None,
        "steps": _steps_around_fault(result),
        "slices": slices,
        "columns": column_table(result, _MOST_COLUMNS),
        "script": reproduction.script_for(result),
    }


def _map(result: Result, focus: Focus, meta: ReportMeta) -> figures.Figure | None:
    """Return the whole map. Where the report withholds the values, it has no colours."""
    if not result.batch.steps or result.batch.responses:
        return None
    colouring = colouring_named(result, meta.view.get("dimension", ""))
    tracks = tracks_of(result.batch, meta.view.get("tracks", ""))
    notes = note_markers(result, meta.notes)
    return batch_map(result, colouring, tracks, step=focus.step, notes=notes, static=True)


def _steps_around_fault(result: Result) -> StepsTable | None:
    """Return the table around the first cause that shows in the values of a step, if any does."""
    if result.batch.responses:
        return None
    for cause, _ in result.finding_groups:
        steps = cause.spot[1]
        if cause.is_in_steps and cause.severity.is_fault and len(steps):
            return steps_table(result, int(steps[0]))
    return None


@cache
def _plotly() -> tuple[str, str]:
    """Return the hash and the compressed text of plotly.js, a third of its size."""
    code = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    return _hash(code), _compressed(code)


def _compressed(data: bytes) -> str:
    return b64encode_as_string(gzip.compress(data, 6, mtime=0))


def _hash(script: bytes) -> str:
    """Return the name by which the page's content security policy lets a script run."""
    return "sha256-" + b64encode_as_string(hashlib.sha256(script).digest())
