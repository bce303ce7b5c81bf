"""Starting the app, the same way for `batchviz` and for `streamlit run app.py`."""

import os
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, nullcontext, suppress
from threading import Thread
from typing import Any

import streamlit as st
from starlette.middleware import Middleware

from batchviz.app_files import APP_ROOT
from batchviz.probe.folder_target import folder_spool_name
from batchviz.probe.paths import INBOX
from batchviz.probe.upload import link_spool_name, token_fingerprint
from batchviz.server import links
from batchviz.server.browser import Ticket, opened_in_browser
from batchviz.server.host_config import HostConfig
from batchviz.server.loading import load_pages
from batchviz.server.prefix import StripPrefix
from batchviz.server.routes import packed_plotly, routes
from batchviz.server.sign_in import SignIn
from batchviz.server.spools import emptying_spools
from batchviz.server.stored_token import stored_token
from batchviz.workspace import Workspace, WorkspaceError, current

# The time that a browser needs for the first page, with which warming up should not compete.
FIRST_PAINT_S = 2


def show() -> None:
    """The app's entry point: `batchviz.ui.main`, which is imported only once the port is open."""
    load_pages()()


def options(
    *, use_token: bool = True, browser: bool | None = None, base_path: str = ""
) -> dict[str, Any]:
    """Returns the arguments that make `st.App` serve the current workspace.

    Args:
        use_token: Whether visitors need the token: `BATCHVIZ_TOKEN`, or else the workspace's.
        browser: Whether to open one. By default yes, unless Streamlit got `--server.headless`.
        base_path: The prefix under which a proxy serves the app, such as `/viz`.
    """
    try:
        workspace = current()
        token = None
        if use_token:
            token = os.getenv("BATCHVIZ_TOKEN") or stored_token(workspace.root)
    except (WorkspaceError, OSError) as error:
        sys.exit(f"batchviz: {error}")
    if browser is None:
        # Our config.toml sets it to keep Streamlit quiet. Anywhere else, the user has set it.
        browser = st.config.get_where_defined("server.headless").endswith(".toml")

    ticket = Ticket()
    middleware = [
        Middleware(SignIn, token=token, hosts=links.own_hosts, ticket=ticket),
        Middleware(HostConfig),
    ]
    if base_path:
        middleware.insert(0, Middleware(StripPrefix, prefix=base_path))

    @asynccontextmanager
    async def lifespan(_app: st.App) -> AsyncIterator[None]:
        port = st.get_option("server.port")
        link = links.announce(port, token, workspace.root, base_path)
        Thread(target=_warm_up, args=(workspace,), daemon=True).start()
        with (
            closing(workspace),
            emptying_spools(link, _own_spools(workspace, port, token)),
            opened_in_browser(link, ticket) if browser else nullcontext(),
        ):
            yield

    return {"routes": routes(workspace), "middleware": middleware, "lifespan": lifespan}


def serve(
    host: str | None, port: int | None, *, use_token: bool, browser: bool, base_path: str
) -> None:
    """Runs the app on the current workspace until it is interrupted."""
    # Streamlit looks for .streamlit/config.toml beside the program that it takes itself to be.
    sys.argv = [str(APP_ROOT / "app.py")]
    flags = {"server.address": host, "server.port": port}
    with suppress(KeyboardInterrupt):
        app = st.App(show, **options(use_token=use_token, browser=browser, base_path=base_path))
        app.run(config={name: value for name, value in flags.items() if value is not None})


def _own_spools(workspace: Workspace, port: int, token: str | None) -> list[str]:
    """Returns glob patterns for the names of the spools whose captures are meant for this app."""
    inbox = folder_spool_name(workspace.root / INBOX)
    if token and not os.getenv("BATCHVIZ_TOKEN"):
        # Only this workspace has this token, so it is the same app even on another port.
        return [inbox, f"*-{token_fingerprint(token)}"]
    return [inbox, *(link_spool_name(host, port, token or "") for host in links.own_hosts())]


def _warm_up(workspace: Workspace) -> None:
    """Loads what the first page and file need, while the browser fetches its scripts."""
    load_pages()
    time.sleep(FIRST_PAINT_S)
    packed_plotly()
    workspace.warm_up()
