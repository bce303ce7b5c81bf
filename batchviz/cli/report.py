"""`batchviz report PATH -o F.html`: one file to share."""

import hashlib
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click import BadParameter

from batchviz.cli import options
from batchviz.cli.output import complain, show
from batchviz.cli.progress import progress_line

if TYPE_CHECKING:
    from batchviz.settings import Settings

# How every report begins, down to the end of its title.
_PAGE_START = re.compile(
    rb'<!doctype html>\n<html lang="en">\n<head>\n(.*\n){4}<title>.* batchviz<'
)
# A summary ends with the hash of the rest, so a copy that someone has added to is told from it.
_SEAL_START = "<!-- batchviz summary "
_LONGEST_SUMMARY = 1 << 20  # Bytes. A longer file is never taken for a summary.


@click.command()
@click.argument("path")
@click.option(
    "--output",
    "-o",
    type=Path,
    metavar="F.html",
    help="Or F.md, for a summary. By default NAME-report.html.",
)
@click.option("--with-data", is_flag=True, help="Embed the values. It is then not safe to post.")
@click.option("--run", metavar="NAME", help="Which run of a workspace; by default the latest.")
@options.with_settings
@progress_line()
def report(
    path: str, output: Path | None, with_data: bool, run: str | None, settings: "Settings"
) -> None:
    """Write one HTML file that opens offline and reproduces its findings."""
    from batchviz.api import inputs_in, losses_in, skipped_in
    from batchviz.diagnosis.inputs import InputDiagnoses
    from batchviz.present.terminal import BOLD, DIM, Line, mark, skipped_lines
    from batchviz.probe.paths import write_whole
    from batchviz.report import levels
    from batchviz.report.markdown import summary_of
    from batchviz.report.page import page_of
    from batchviz.report.sharing import Draft
    from batchviz.workspace import stored_losses, stored_run

    stored = stored_run(Path(path), run)
    name, inputs = stored or (path, inputs_in(path))
    suffix = "-report-with-data.html" if with_data else "-report.html"
    output = output or Path(Path(name).resolve().stem + suffix)
    is_summary = output.suffix.lower() == ".md"
    if is_summary and with_data:
        raise BadParameter("a Markdown summary holds no data.", param_hint="--with-data")
    roots = [each.source.path for each in inputs] if stored else [Path(path)]
    files = [file for root in roots for file in _files(root)]
    _check_output(output, files)

    diagnoses = InputDiagnoses(name, inputs, settings)
    tokenizer = options.given_tokenizer() if with_data else None
    draft = Draft.of(diagnoses, levels.wanted(with_data), tokenizer=tokenizer)
    for error in diagnoses.errors:
        complain(error)
    source_hash = None if is_summary else _hash(files)
    losses = stored_losses(Path(path), name) if stored else losses_in(path)
    copy = draft.finish(
        name, source_hash=source_hash, unreadable_files=len(diagnoses.errors), losses=losses
    )
    if is_summary:
        text, level = _sealed(summary_of(copy.diagnosis)), draft.level
    else:
        text, level = page_of(copy)
    write_whole(output, text.encode())

    lines = [
        Line(f"{mark(copy.diagnosis)} {name}: {copy.diagnosis.verdict}", style=BOLD),
        Line(f"Wrote {output} ({len(text) / 1e3:,.0f} kB).", 2),
        *(Line(sentence, 2, DIM) for sentence in levels.sentences(level)),
    ]
    show([*lines, *skipped_lines({} if stored else skipped_in(path))])
    sys.exit(copy.diagnosis.exit_status())


def _files(path: Path) -> list[Path]:
    """The file itself, or all that are in the folder, in the order of their names."""
    from batchviz.formats.discovery.folders import Directory

    inside = [path / name for name in sorted(Directory(path).names)] if path.is_dir() else [path]
    return [file for file in inside if file.is_file()]


def _check_output(output: Path, inputs: list[Path]) -> None:
    """Raises `BadParameter` unless `output` can be written with nothing lost."""
    if not output.parent.is_dir() or (output.exists() and not output.is_file()):
        raise BadParameter("name a file in a folder that exists.", param_hint="-o")
    if not os.access(output.parent, os.W_OK):
        raise BadParameter("that folder is read-only.", param_hint="-o")
    if output.exists() and any(map(output.samefile, inputs)):
        raise BadParameter("that would overwrite the input.", param_hint="-o")
    if output.exists() and not _may_overwrite(output):
        raise BadParameter("that would overwrite a file that is no report.", param_hint="-o")


def _may_overwrite(file: Path) -> bool:
    """Whether a file is empty, one of our pages, or a summary just as we wrote it."""
    with file.open("rb") as stream:
        start = stream.read(_LONGEST_SUMMARY)
    text = start.decode(errors="replace")
    summary = text.rpartition(_SEAL_START)[0]
    return not start or text == _sealed(summary) or bool(_PAGE_START.match(start))


def _sealed(summary: str) -> str:
    """The summary with its own hash as a last line."""
    return f"{summary}{_SEAL_START}{hashlib.sha256(summary.encode()).hexdigest()[:16]} -->\n"


def _hash(files: list[Path]) -> str:
    """The SHA-256 of a file, or of a folder's files end to end, in the order of their names."""
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()
