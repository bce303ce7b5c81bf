"""`batchviz run SCRIPT [ARG...]`: capture, with no edit to the script."""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option


def run(
    script: Annotated[str, Argument(metavar="SCRIPT", help="The Python script to run.")],
    arguments: Annotated[
        list[str] | None, Argument(metavar="[ARG...]", help="The script's own arguments.")
    ] = None,
    python: Annotated[
        str | None,
        Option(metavar="PATH", help="Another interpreter, 3.7 or later. It needs no batchviz."),
    ] = None,
    hang_after: Annotated[
        float,
        Option(metavar="SECONDS", min=0.1, help="Save a batch that one call has held this long."),
    ] = 5.0,
    workspace: Annotated[
        Path | None, Option(metavar="DIR", file_okay=False, help="Where captures are kept.")
    ] = None,
) -> None:
    """Run a training script, and name the fault if it crashes, hangs or fails silently."""
    if os.name != "posix":
        raise BadParameter("`batchviz run` needs Linux or macOS. Here, use the callbacks.")
    if not Path(script).exists():
        raise BadParameter(f"there is no file {script!r}.", param_hint="SCRIPT")
    interpreter = shutil.which(python or sys.executable)
    if interpreter is None:
        raise BadParameter(f"there is no program {python!r}.", param_hint="--python")
    from batchviz.capture.supervisor import supervise

    raise Exit(supervise(interpreter, [script, *(arguments or [])], workspace, hang_after))
