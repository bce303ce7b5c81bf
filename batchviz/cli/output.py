"""Printing, for a terminal or a pipe."""

import json
import os
import shutil
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from batchviz.report.terminal import Line


def show(lines: Iterable["Line"]) -> None:
    """Wrapped and in colour on a terminal; one line each, plain, in a pipe."""
    from batchviz.report.terminal import rendered

    is_terminal = sys.stdout.isatty()
    width = min(shutil.get_terminal_size().columns, 120) - 2 if is_terminal else None
    print(rendered(lines, width, colour=is_terminal and not os.environ.get("NO_COLOR")), flush=True)


def show_json(data: Any) -> None:
    """As ASCII, so that no name from the data reaches a terminal unescaped."""
    print(json.dumps(data))
