"""Printing, for a terminal or a pipe."""

import json
import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from batchviz.cli.progress import clear_progress
from batchviz.model.words import printable

if TYPE_CHECKING:
    from batchviz.present.terminal import Line

_KILLED_BY_SIGPIPE = 141


def show(lines: Iterable["Line"]) -> None:
    """Wrapped and in colour on a terminal; one line each, plain, in a pipe."""
    from batchviz.present.terminal import rendered

    is_terminal = sys.stdout.isatty()
    width = min(shutil.get_terminal_size().columns, 120) - 2 if is_terminal else None
    _print(rendered(lines, width, colour=is_terminal and not os.environ.get("NO_COLOR")))


def complain(error: Exception) -> None:
    """One line on standard error."""
    clear_progress()
    print(f"batchviz: {printable(error)}", file=sys.stderr)


def reserve_stdout_for_json(context: click.Context) -> bool:
    """Sends all but `show_json`, such as a plug-in's prints, to standard error. Returns true."""
    context.meta["stdout"] = sys.stdout
    context.with_resource(redirect_stdout(sys.stderr))
    return True


def show_json(data: Any) -> None:
    """As ASCII, so that no name from the data reaches a terminal unescaped."""
    with redirect_stdout(click.get_current_context().meta["stdout"]):
        _print(json.dumps(data))


def _print(text: str) -> None:
    clear_progress()
    try:
        print(text, flush=True)
    except BrokenPipeError:  # As in `| head`. Status 1 would tell of a fault.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_KILLED_BY_SIGPIPE)
