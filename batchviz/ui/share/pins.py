"""What a new note can be pinned to, and the link from a note back to its place."""

from dataclasses import replace
from functools import partial

import numpy as np

from batchviz.diagnosis import Result, Settings
from batchviz.figures import Focus
from batchviz.figures.positions import positions_of
from batchviz.model import SettingsError
from batchviz.present.pins import (
    describe_pin,
    finding_focus,
    is_pinned_to,
    pin_range,
    pinned_finding,
    pinned_response,
    pinned_settings,
    slicing_param,
)
from batchviz.present.responses.faults import first_place
from batchviz.present.view_params import Params, settings_param
from batchviz.ui.state.scene import Scene
from batchviz.ui.tokens.response_links import place_params
from batchviz.ui.tokens.responses import Selection
from batchviz.workspace import Pin

# Pinned steps are shown with a tenth as many on either side, and with at least a sequence's worth.
_MARGIN_SHARE, _LEAST_MARGIN = 0.1, 20


def choices(scene: Scene) -> dict[str, Pin]:
    """Return what a note could be about, by name, starting with what is selected."""
    result, focus = scene.result, scene.focus
    given = settings_param(scene.diagnosis.settings.to_dict())
    pin = partial(
        Pin, batch=result.batch.index, policy=result.batch.policy, given=given, rows=focus.window
    )
    pins = []
    if focus.slice is not None:
        slicing = slicing_param(result)
        pins.append(pin("slice", start=focus.slice, stop=focus.slice + 1, settings=slicing))
    if result.batch.responses:
        if place := Selection(scene).place:
            spans = result.batch.responses.spans
            rows = int(spans.start[place[0]]), int(spans.stop[place[0]])
            first, stop = _steps_in(result, rows)
            pins.append(pin("steps", start=first, stop=stop, rows=rows))
        pins.append(pin("batch"))
    else:
        if focus.step is not None:
            pins.append(pin("steps", start=focus.step, stop=focus.step + 1))
        pins.append(pin("batch"))
        first, stop = _steps_in(result, focus.rows)
        if first < stop:
            pins.append(pin("steps", start=first, stop=stop))
    pins += [pin("finding", code=each.code, column=each.column) for each in result.findings]
    return {describe_pin(each, scene.diagnosis).replace("`", ""): each for each in pins}


def link(scene: Scene, pin: Pin) -> Params | None:
    """Return the patch to the view that a note was written about; `None` if there is none."""
    results = scene.diagnosis.results
    position = next((i for i, result in enumerate(results) if is_pinned_to(pin, result)), None)
    if position is None:
        return None
    result = results[position]
    if pin.kind == "steps":
        focus = _steps_focus(pin, result)
    elif pin.kind == "slice":
        focus = Focus(slice=pin.start)
    else:
        focus = finding_focus(pin, result)
    patch = scene.link(replace(focus, window=pin.rows or focus.window), batch=str(position))
    if (response := _response_of(pin, scene, result)) is not None:
        patch = place_params(scene, response, None) | patch
    if (settings := pinned_settings(pin)) is None:
        return patch
    try:
        Settings.from_dict(settings)
    except SettingsError:  # A report's note may name a rule that this process lacks.
        return None
    return patch | {"settings": settings_param(settings)}


def _steps_in(result: Result, rows: tuple[int, int]) -> list[int]:
    return positions_of(result).rows.map.steps_before(np.array(rows)).tolist()


def _response_of(pin: Pin, scene: Scene, result: Result) -> int | None:
    """Return the response that a note is on, or the first that its finding names."""
    finding = pinned_finding(pin, result)
    if finding and result.batch.responses and (place := first_place(result, finding)):
        return place[0]
    return pinned_response(pin, scene.diagnosis)


def _steps_focus(pin: Pin, result: Result) -> Focus:
    start, stop = pin_range(pin)
    first, last = positions_of(result).rows.of_steps(np.array([start, stop - 1])).tolist()
    margin = max(int(_MARGIN_SHARE * (last - first)), _LEAST_MARGIN)
    return Focus((max(first - margin, 0), last + margin), start)
