"""Serving the app under a path prefix, as behind JupyterHub or VS Code.

Some proxies take the prefix off and some pass it on, so a request is answered with it or without.
Every link and redirect of the app is relative, and so fits both.
"""

from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send


class StripPrefix:
    """ASGI middleware that takes a prefix, such as `/viz`, off the paths that have it."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app, self._prefix = app, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, app = scope.get("path", ""), self._app
        if path.startswith(f"{self._prefix}/"):
            scope = {**scope, "path": path.removeprefix(self._prefix), "raw_path": None}
        elif path == self._prefix and scope["type"] == "http":
            # Without the slash, the page's relative links would lead out of the prefix.
            query = scope["query_string"].decode("latin-1")
            app = RedirectResponse(f"./{path.rpartition('/')[2]}/?{query}".removesuffix("?"))
        await app(scope, receive, send)
