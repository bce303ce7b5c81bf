"""Naming a line of the script, and finding the line at which it fills a column."""

import linecache
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from batchviz.supervisor.matching.stored import Stored

_LONGEST_SOURCE = 160  # Characters: two lines of a terminal.


def spelled(place: Sequence[Any] | None, folder: str, with_source: bool = True) -> str:
    """Return "train.py:88: `the line`", with the file's path from the job's `folder`."""
    if not place:
        return ""
    path, line = Path(folder, place[0]), int(place[1])
    source = linecache.getline(str(path), line).strip().replace("`", "'")
    if len(source) > _LONGEST_SOURCE:
        source = source[:_LONGEST_SOURCE] + "…"
    shown = path.relative_to(folder) if path.is_relative_to(folder) else path
    return f"{shown}:{line}: `{source}`" if source and with_source else f"{shown}:{line}"


def place_of_writing(column: Stored, folder: str) -> tuple[str, int] | None:
    """Return the first line that puts something into a column, or else that names it."""
    variable = re.sub(r"\[[^\]]*\]", "", column.variable).rpartition(".")[2]
    name = rf"""\b{re.escape(variable)}\b(["']\])?"""
    patterns = (
        rf"{name}\[[^=]*\](\s*,[^=]*)?\s*=(?!=)|{name}(\[.*\])?\.(append|extend|copy_)\(",
        rf"{name}(\s*,[^=(]*)?\s*=(?!=)",
    )
    for pattern in patterns:
        for file in filter(None, column.files):
            for number, line in enumerate(linecache.getlines(str(Path(folder, file))), 1):
                if re.search(pattern, line.partition("#")[0]):
                    return file, number
    return None


def with_lines(facts: Any, folder: str) -> Any:
    """Return facts with each `place`, and `step_place`, spelled as its file, line and source."""
    if isinstance(facts, list):
        return [with_lines(each, folder) for each in facts]
    if not isinstance(facts, dict):
        return facts
    return {
        key: spelled(each, folder) if key in ("place", "step_place") else with_lines(each, folder)
        for key, each in facts.items()
    }
