"""Reading a frame's variables without keeping them alive.

Up to Python 3.12, `frame.f_locals` copies the variables into a dict that the frame keeps. A
variable that the function later deletes or rebinds would live on in there, with its memory and
its unflushed files. So the dict is emptied again, unless somebody else relies on it.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

_CO_OPTIMIZED = 1  # The flag of a function's code. In a module, `f_locals` is the variables.
# The frame, our own variable, and the argument of `sys.getrefcount`.
_REFERENCES_IF_UNSHARED = 3

_is_traced = False


def note_tracer() -> None:
    """Leave every frame's dict filled from now on, because a Python tracer or profiler runs.

    Each time that one returns, Python copies the dict back to the variables, and would delete
    those that we had meanwhile taken out.
    """
    global _is_traced
    _is_traced = True


def is_tracer(frame: FrameType) -> bool:
    """Return whether a frame looks like that of a function given to `settrace` or `setprofile`."""
    names = argument_names(frame)
    return "frame" in names and "event" in names


def argument_names(frame: FrameType) -> tuple[str, ...]:
    """Return the names of the parameters of a frame's function."""
    code = frame.f_code
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def may_hold_locals(frame: FrameType) -> bool:
    """Return whether reading a frame's variables could change a dict that it got from `locals`."""
    code = frame.f_code
    is_function = bool(code.co_flags & _CO_OPTIMIZED)
    return sys.version_info < (3, 13) and is_function and "locals" in code.co_names


def read_variables(frame: FrameType) -> dict[str, Any]:
    """Return a new dict of a frame's variables."""
    kept = frame.f_locals
    variables = dict(kept)
    code = frame.f_code
    is_copy = sys.version_info < (3, 13) and code.co_flags & _CO_OPTIMIZED
    if is_copy and not _is_traced and sys.getrefcount(kept) <= _REFERENCES_IF_UNSHARED:
        # Not `clear()`, since `exec` keeps variables of its own there.
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            kept.pop(name, None)
    return variables
