"""A view as the parameters of a link, which a report stores too."""

import json
import re
from collections.abc import Mapping

from batchviz.figures import Focus
from batchviz.figures.maps import Area

Params = dict[str, str]

# Any such number fits in 64 bits, and in a JavaScript number.
_NUMBER = "[0-9]{1,15}"


def parse_number(text: str | None) -> int | None:
    """Return the whole number that a parameter holds; `None` if it holds anything else."""
    if text and re.fullmatch(_NUMBER, text):
        return int(text)
    return None


def parse_focus(params: Mapping[str, str]) -> Focus | None:
    """Return the focus that `rows`, `step` and `slice` give; `None` if none of them is valid."""
    rows = re.fullmatch(f"({_NUMBER})-({_NUMBER})", params.get("rows", ""))
    window = (int(rows[1]), int(rows[2])) if rows else None
    focus = Focus(window, parse_number(params.get("step")), parse_number(params.get("slice")))
    return None if focus == Focus() else focus


def focus_params(focus: Focus) -> Params:
    """Return the parameters for a focus. Those that it leaves open are empty."""
    return {
        "rows": "{}-{}".format(*focus.window) if focus.window else "",
        "step": "" if focus.step is None else str(focus.step),
        "slice": "" if focus.slice is None else str(focus.slice),
    }


def parse_area(params: Mapping[str, str]) -> Area | None:
    """Return the part of the map that `area` gives; `None` if it is not valid."""
    ends = re.fullmatch(f"({_NUMBER})-({_NUMBER})x({_NUMBER})-({_NUMBER})", params.get("area", ""))
    return Area((int(ends[1]), int(ends[2])), (int(ends[3]), int(ends[4]))) if ends else None


def area_params(area: Area | None) -> Params:
    """Return the parameter for a part of the map: its times by its tracks."""
    return {"area": "{}-{}x{}-{}".format(*area.times, *area.tracks) if area else ""}


def settings_param(settings: Mapping[str, object]) -> str:
    """Return the settings that have a value, as compact JSON."""
    given = {name: value for name, value in settings.items() if value not in (None, {}, (), [])}
    return json.dumps(given, separators=(",", ":"))
