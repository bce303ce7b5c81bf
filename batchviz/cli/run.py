"""`batchviz run SCRIPT [ARG...]`: audit a training job, with no edit to the script."""

import os
import shutil
import sys
from pathlib import Path

import click
from click import BadParameter

from batchviz.cli import options


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARG...]")
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module, as for `python -m`.")
@click.option("--python", metavar="PATH", help="Another interpreter, 3.7 or later, as it is.")
@click.option(
    "--hang-after",
    type=click.FloatRange(0.1),
    default=5.0,
    metavar="SECONDS",
    help="Save a batch that one call has held this long.",
)
@options.workspace
@click.option(
    "--plugin",
    "plugin_names",
    multiple=True,
    metavar="FILE_OR_MODULE",
    help="Load your own checks, layouts and rules.",
)
def run(
    script: str,
    arguments: tuple[str, ...],
    is_module: bool,
    python: str | None,
    hang_after: float,
    workspace: Path | None,
    plugin_names: tuple[str, ...],
) -> None:
    """Run a training script, audit its updates, and name the fault if it learns the wrong thing,
    crashes or hangs.

    SCRIPT is a file, or a command such as `torchrun` or another console script.
    """
    if os.name != "posix":
        raise BadParameter("`batchviz run` needs Linux or macOS. Here, use the callbacks.")
    interpreter = shutil.which(python or sys.executable)
    if interpreter is None:
        raise BadParameter(f"there is no program {python!r}.", param_hint="--python")
    start = [interpreter, "-m", script] if is_module else _start_of(script, interpreter, python)
    if plugin_names:  # A mistake in one is to be told before the job starts.
        from batchviz import plugins

        plugins.load(plugin_names)
    from batchviz.supervisor.launch import supervise

    # Of `torchrun train.py`, it is `train` that names the run.
    file = next((word for word in (script, *arguments) if word.endswith(".py")), None)
    title = script.replace(".", "-") if is_module else Path(file or script).stem
    sys.exit(supervise([*start, *arguments], title, workspace, hang_after))


def _start_of(script: str, interpreter: str, python: str | None) -> list[str]:
    """Return the words that start a Python file, or else a command of that name."""
    if Path(script).exists() and not _is_other_program(Path(script)):
        return [interpreter, script]
    # An environment's commands lie beside its interpreter. Yours come first, unless one is named.
    folders = [os.environ.get("PATH", os.defpath), str(Path(interpreter).parent)]
    path = os.pathsep.join(reversed(folders) if python else folders)
    program = shutil.which(
        str(Path(script).absolute()) if Path(script).exists() else script, path=path
    )
    if program is None:
        raise BadParameter(f"there is no file or command {script!r}.", param_hint="SCRIPT")
    return [program]


def _is_other_program(file: Path) -> bool:
    """Return whether a file is an executable that says how it is run, as a shell script does."""
    if file.suffix == ".py" or not file.is_file() or not os.access(file, os.X_OK):
        return False
    with file.open("rb") as opened:
        first_line = opened.readline(200)
    return first_line.startswith((b"#!", b"\x7fELF"))
