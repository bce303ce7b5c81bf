"""Where in the script something happens: a file and a line."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Tuple

Place = Tuple[str, int]

_PROBE = __name__.partition(".")[0]


def is_library(file: str) -> bool:
    """Return whether a file belongs to Python or to an installed package."""
    return "-packages" in file or file.startswith((sys.base_prefix + "/lib/python", "<"))


def is_ours(frame: FrameType) -> bool:
    """Return whether a frame is one of the probe's."""
    return _package(frame) == _PROBE


def caller() -> Place:
    """Return the line that is running, in the innermost code that is not PyTorch's or ours."""
    frame = sys._getframe(1)
    while frame.f_back and _package(frame) in ("torch", _PROBE):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno or 0


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
