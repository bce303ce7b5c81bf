"""`batchviz check PATH...`: the verdict in the terminal."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from batchviz.cli import options
from batchviz.cli.output import show, show_json
from batchviz.cli.progress import progress_line
from batchviz.model.words import counted

if TYPE_CHECKING:
    from batchviz.diagnosis import Settings

JSON_VERSION = 1


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@options.as_json
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning"]),
    default="error",
    help="The mildest finding that makes the exit status 1.",
)
@click.option("--verbose", "-v", is_flag=True, help="List every batch and check.")
@click.option("--jobs", type=click.IntRange(1), default=1, metavar="N", help="Use N processes.")
@click.option("--ray", is_flag=False, flag_value="", metavar="[ADDRESS]", help="Use a Ray cluster.")
@options.with_settings
@progress_line()
def check(
    paths: tuple[str, ...],
    as_json: bool,
    fail_on: str,
    verbose: bool,
    jobs: int,
    ray: str | None,
    settings: "Settings",
) -> None:
    """Check files, datasets or folders, and print the verdict."""
    from batchviz.api import losses_in, skipped_in
    from batchviz.checks import Severity
    from batchviz.cli import parallel
    from batchviz.cli.verdicts import Task
    from batchviz.diagnosis.losses import Losses
    from batchviz.present.terminal import BOLD, Line, skipped_lines, without_minor

    if ray and Path(ray).exists():  # `--ray shards/`: the path was taken for an address.
        paths, ray = (*paths, ray), ""
    if not paths:
        raise click.UsageError("Give at least one PATH.")
    task = Task.of(paths, settings, Severity(fail_on), verbose)
    kinds, entries, status = [], [], 0
    for each, verdict in zip(task.inputs, parallel.in_order(task, jobs, ray), strict=True):
        if each.source.dataset or not each.source.path.is_dir():  # An empty folder is no file.
            kinds.append(verdict.kind)
        status = max(status, verdict.status)
        if as_json:
            entries.append(verdict.entry)
        else:
            show(without_minor(verdict.lines) if len(task.inputs) > 1 else verdict.lines)
    skipped = {name: reason for path in paths for name, reason in skipped_in(path).items()}
    losses = Losses.total(map(losses_in, paths))
    if losses.may_hide_fault and not status:
        status = 2
    if as_json:
        listed = [{"path": name, "reason": reason} for name, reason in skipped.items()]
        others = {"skipped_files": listed, "losses": losses._asdict()}
        show_json({"version": JSON_VERSION, "files": entries, **others})
        sys.exit(status)
    if skipped:
        show(skipped_lines(skipped, verbose))
    tally = _tally(kinds + ["skipped"] * len(skipped))
    if losses.text:
        show([Line(f"{tally}; {losses.text}", style=BOLD)])
    elif len(kinds) + len(skipped) > 1:
        show([Line(tally, style=BOLD)])
    sys.exit(status)


def _tally(kinds: list[str]) -> str:
    """Such as `5 files: 3 fine, 1 faulty, 0 unreadable, 1 skipped`."""
    counts = Counter({"fine": 0, "faulty": 0, "unreadable": 0})
    counts.update(kinds)
    return f"{counted(len(kinds), 'file')}: " + ", ".join(f"{n:,} {k}" for k, n in counts.items())
