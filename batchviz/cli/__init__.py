"""The `batchviz` command. Each subcommand is one module, which imports late what only it needs."""

import re
import sys
from collections.abc import Iterator

import typer

from batchviz import __version__
from batchviz.cli import check, explain, report, run, slices
from batchviz.cli import open as open_
from batchviz.cli.options import with_settings
from batchviz.model import BatchvizError
from batchviz.model.words import printable

HELP = """The debugger for reinforcement-learning batches.

With no command, `batchviz [PATH...]` opens the app; `batchviz open --help` has its options.
"""
COMMANDS = {
    "open": with_settings(open_.open_app),
    "check": with_settings(check.check),
    "slices": with_settings(slices.slices),
    "report": with_settings(report.report),
    "explain": explain.explain,
}

app = typer.Typer(
    help=HELP,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name, _command in COMMANDS.items():
    app.command(_name)(_command)
app.command("run", context_settings={"allow_interspersed_args": False})(run.run)


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 if all is clean, 1 on a finding, and 2 on unreadable input or a wrong call."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments[:1] == ["--version"]:
        print(f"batchviz {__version__}")
        return
    if not arguments or arguments[0] not in (*COMMANDS, "run", "-h", "--help"):
        arguments = ["open", *arguments]
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(list(_with_ray_address(arguments)), prog_name="batchviz")
    except (BatchvizError, OSError) as error:
        print(f"batchviz: {printable(error)}", file=sys.stderr)
        sys.exit(2)


def _with_ray_address(arguments: list[str]) -> Iterator[str]:
    """`--ray` may come without its address, which the option parser cannot express."""
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=True):
        has_address = re.fullmatch(r"auto|local|ray://.+|[\w.\[\]:-]+:\d+", following)
        is_bare = arguments[0] == "check" and argument == "--ray" and not has_address
        yield "--ray=" if is_bare else argument
