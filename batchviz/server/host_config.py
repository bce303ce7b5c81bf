"""Keeping Streamlit's connection dialog from taking the keyboard while the app restarts."""

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# As `create_host_config_routes` of Streamlit 1.69 answers, but for the last key. No page of
# another site may embed the app, so none is allowed to send it messages.
_HOST_CONFIG = {
    "allowedOrigins": [],
    "useExternalAuthToken": False,
    "enableCustomParentMessages": False,
    "metricsUrl": "",
    "blockErrorDialogs": True,
}


class HostConfig:
    """ASGI middleware that answers the page's request for its host's configuration."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["path"] == "/_stcore/host-config":
            app = JSONResponse(_HOST_CONFIG, headers={"cache-control": "no-cache"})
        await app(scope, receive, send)
