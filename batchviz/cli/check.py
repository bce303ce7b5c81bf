"""`batchviz check PATH...`: the verdict in the terminal."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from batchviz.cli.options import AsJson
from batchviz.cli.output import show, show_json

if TYPE_CHECKING:
    from batchviz.api import Settings

JSON_VERSION = 1


class FailOn(StrEnum):
    """The mildest finding that makes the exit status 1."""

    ERROR = "error"
    WARNING = "warning"


def check(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Files, datasets or folders.")],
    as_json: AsJson = False,
    fail_on: Annotated[FailOn, Option(help="The mildest finding that fails.")] = FailOn.ERROR,
    verbose: Annotated[bool, Option("--verbose", "-v", help="List every batch and check.")] = False,
    jobs: Annotated[int, Option(min=1, metavar="N", help="Check files in N processes.")] = 1,
    ray: Annotated[
        str | None, Option(metavar="[ADDRESS]", help="Check files as tasks on a Ray cluster.")
    ] = None,
    *,
    settings: "Settings",
) -> None:
    """Check batches and print the verdict."""
    from batchviz.cli import fanning, verdicts
    from batchviz.model.words import counted
    from batchviz.report.terminal import Line

    tasks = verdicts.tasks(paths, settings, verbose)
    statuses, entries = [], []
    for verdict in fanning.in_order(tasks, jobs, ray):
        failing = {FailOn.ERROR, fail_on} & verdict.severities
        statuses.append(2 if verdict.entry["error"] else int(bool(failing)))
        if as_json:
            entries.append(verdict.entry)
        else:
            show(verdict.lines)
    if as_json:
        show_json({"version": JSON_VERSION, "files": entries})
    elif len(statuses) > 1:
        tally = "{:,} fine, {:,} faulty, {:,} unreadable".format(*map(statuses.count, range(3)))
        show([Line(f"{counted(len(statuses), 'file')}: {tally}", style="1")])
    raise Exit(max(statuses, default=0))
