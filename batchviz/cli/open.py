"""`batchviz [PATH...]`: the app."""

import socket
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

if TYPE_CHECKING:
    from batchviz.api import Settings


def open_app(
    paths: Annotated[
        list[Path] | None,
        Argument(exists=True, metavar="[PATH...]", help="Files to open and folders to follow."),
    ] = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="By default the first free one from 8501.")
    ] = None,
    host: Annotated[
        str | None, Option(help="The address to listen on: 0.0.0.0 lets colleagues in.")
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the link.")] = False,
    workspace: Annotated[
        Path | None, Option(metavar="DIR", help="Where batches and notes are kept.")
    ] = None,
    no_token: Annotated[bool, Option("--no-token", help="Let anyone in who can connect.")] = False,
    settings: "Settings | None" = None,
) -> None:
    """Open the app in a browser."""
    launch(
        paths or [],
        settings,
        workspace=workspace,
        host=host,
        port=port,
        use_token=not no_token,
        browser=not no_browser,
    )


def launch(
    paths: list[Path],
    settings: "Settings | None" = None,
    *,
    workspace: Path | None = None,
    host: str | None = None,
    port: int | None = None,
    use_token: bool = True,
    browser: bool = True,
) -> None:
    """Serves a workspace until Ctrl-C. A path that is itself a workspace is the one served."""
    from batchviz.probe import default_workspace
    from batchviz.workspace import Workspace, is_workspace, make_current

    _check_address(host or "127.0.0.1", port or 0)
    homes = {path.resolve() for path in [*filter(is_workspace, paths), workspace] if path}
    if len(homes) > 1:
        raise BadParameter("an app serves one workspace; start another app for the other.")
    with Workspace(homes.pop() if homes else Path(default_workspace())) as served:
        make_current(served)
        for path in paths:
            if path.resolve() != served.root:
                served.open(path, settings)
        # Imported last, so that the worker decodes the files meanwhile.
        from batchviz.server import serve

        serve(host, port, use_token=use_token, browser=browser)


def _check_address(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise BadParameter(
            f"cannot listen on {host}:{port}: {cause}. Change or leave out --port or --host."
        ) from error
