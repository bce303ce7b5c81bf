"""`batchviz [PATH...]`: the app."""

import os
import re
import socket
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click import BadParameter

from batchviz.cli import options
from batchviz.model import BatchvizError

if TYPE_CHECKING:
    from batchviz.diagnosis import Settings


def _base_path(_context: click.Context, _option: click.Parameter, text: str) -> str:
    """Returns a prefix with a slash at its start and none at its end; nothing for `/`."""
    prefix = f"/{text.strip('/')}".removesuffix("/")
    if not re.fullmatch(r"(/(?!\.+(/|$))[\w.~@+-]+)*", prefix, re.ASCII):
        raise BadParameter("give only a path, such as /user/ana/proxy/8501.")
    return prefix


@click.command("open")
@click.argument(
    "paths", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[PATH...]"
)
@click.option("--port", type=click.IntRange(0, 65535), help="By default the first free from 8501.")
@click.option(
    "--host",
    is_flag=False,
    flag_value="0.0.0.0",
    metavar="[ADDRESS]",
    help="Let colleagues in: listen on this address, or on all.",
)
@click.option(
    "--base-path",
    default="",
    callback=_base_path,
    metavar="/PREFIX",
    help="The path under which a proxy serves the app.",
)
@click.option(
    "--run", metavar="NAME", help="Open this run's first finding, or its Live page if it has none."
)
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@options.workspace
@click.option("--no-token", is_flag=True, help="Let anyone in who can connect.")
@click.option(
    "--new-token", is_flag=True, help="Replace the workspace's token, which ends earlier links."
)
@options.with_settings
def open_app(
    paths: tuple[Path, ...],
    port: int | None,
    host: str | None,
    base_path: str,
    run: str | None,
    no_browser: bool,
    workspace: Path | None,
    no_token: bool,
    new_token: bool,
    settings: "Settings",
) -> None:
    """Open the app on files, and follow folders. A workspace among them is the one served."""
    from batchviz.probe import default_workspace
    from batchviz.workspace import Workspace, is_workspace, make_current

    _check_address(host or "127.0.0.1", port or 0)
    workspaces = {path.resolve() for path in paths if is_workspace(path)}
    if workspace:
        workspaces.add(workspace.resolve())
    if len(workspaces) > 1:
        raise BadParameter("an app serves one workspace; start another app for the other.")
    with Workspace(workspaces.pop() if workspaces else Path(default_workspace())) as served:
        make_current(served)
        if tokenizer := options.given_tokenizer():
            served.tokenizers.add(tokenizer.text.encode())
        served.named_run = run or ""
        for path in paths:
            if path.resolve() != served.root:
                served.open(path, settings)
        # Imported last, so that the worker decodes the files meanwhile.
        from batchviz.server import serve
        from batchviz.server.stored_token import stored_token

        if new_token:
            stored_token(served.root, renew=True)
            if os.getenv("BATCHVIZ_TOKEN"):
                click.echo("The workspace has a new token, but BATCHVIZ_TOKEN is used.", err=True)
        serve(host, port, use_token=not no_token, browser=not no_browser, base_path=base_path)


def _check_address(host: str, port: int) -> None:
    """Raises a one-line error if the app could not listen there, before anything is created."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise BatchvizError(
            f"Cannot listen on {host}:{port}: {cause}. Change or leave out --port or --host."
        ) from error
