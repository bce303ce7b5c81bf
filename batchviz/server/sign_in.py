"""Sign-in for every route and the websocket. A browser gives the token once, for a cookie."""

import hashlib
import hmac
from collections.abc import Callable
from pathlib import Path
from string import Template
from urllib.parse import parse_qs, quote, unquote_plus

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from batchviz.formats.tokenizer import is_tokenizer
from batchviz.probe.upload import upload_token
from batchviz.server.browser import Ticket

FORM = Template(Path(__file__).with_name("sign_in.html").read_text(encoding="utf-8"))
WRONG_TOKEN = "That is not this server's token. Ask whoever started batchviz for its current link."
# The form is read before anyone has signed in, so it may hold a pasted link and little more.
MAX_FORM_BYTES = 4096
# About the length of a project's training runs. `--new-token` ends every sign-in at once.
COOKIE_DAYS = 30
_SECRETS = ("token", "ticket")
HEADERS = {
    # Should a user's text ever be taken for Markdown, it still cannot fetch an outside image.
    "content-security-policy": "frame-ancestors 'self'; img-src 'self' data: blob:",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class SignIn:
    """ASGI middleware that lets through only this site's pages, and only with the token.

    Args:
        token: `None` to ask for none.
        hosts: Gives the names that requests must be addressed to when there is no token.
            Otherwise any site could point a name of its own at this machine.
        ticket: Signs in the browser that the app opens.
    """

    def __init__(
        self, app: ASGIApp, token: str | None, hosts: Callable[[], set[str]], ticket: Ticket
    ) -> None:
        self._app = app
        self._token = token
        self._hosts = hosts()
        self._ticket = ticket
        # Other servers on this host receive the cookie too, so it is not the token itself.
        self._cookie = hmac.new((token or "").encode(), b"cookie", "sha256").hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        answer: ASGIApp | None = None
        if scope["type"] == "http":
            answer = await self._intercept(Request(scope, receive))
        elif scope["type"] == "websocket":
            socket = HTTPConnection(scope)
            if self._foreign_site_error(socket) or not self._signed_in(socket):
                answer = WebSocketClose(1008)
            else:  # Streamlit compares the Origin with the Host too, and knows of no proxy.
                del MutableHeaders(scope=scope)["origin"]
        await (answer or self._app)(scope, receive, send_with_headers)

    async def _intercept(self, request: Request) -> Response | None:
        """Returns a refusal, the form or a redirect, or `None` if the app is to answer."""
        if error := self._foreign_site_error(request):
            return JSONResponse({"error": error}, 403)
        if self._token is None:
            return None
        if (request.method, request.scope["path"]) == ("POST", "/api/upload"):
            uploader = f"Bearer {upload_token(self._token)}"
            is_batch = not is_tokenizer(request.query_params.get("name", ""))
            if is_batch and _same(request.headers.get("authorization", ""), uploader):
                return None
        from_browser = "text/html" in request.headers.get("accept", "")
        if request.method == "POST" and from_browser and _is_small_form(request):
            typed = parse_qs((await request.body()).decode(errors="replace")).get("token", [""])[0]
            # The whole link, pasted, is as good as its token.
            pasted = unquote_plus(typed.partition("token=")[2])
            right = any(_same(each.strip(), self._token) for each in (typed, pasted))
            return self._redirect_with_cookie(request) if right else _form(wrong=True)
        if self._redeems_ticket(request):
            return self._redirect_with_cookie(request)
        linked = "token" in request.query_params
        if self._signed_in(request):
            is_page = from_browser or not request.scope["path"].startswith("/api/")
            return self._redirect_with_cookie(request) if linked and is_page else None
        if from_browser or not request.scope["path"].startswith("/api/"):
            return _form(wrong=linked)
        error = "Send the token from the app's link as `Authorization: Bearer TOKEN`."
        return JSONResponse({"error": error}, 401, {"www-authenticate": "Bearer"})

    def _foreign_site_error(self, request: HTTPConnection) -> str | None:
        """Returns why a request seems to come from another site's page, or `None`."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        # Some proxies put their own name in Host. No other site's page can set this header.
        public = request.headers.get("x-forwarded-host", host).partition(",")[0].strip()
        own = [f"{scheme}://{name}" for scheme in ("http", "https") for name in (host, public)]
        if origin is not None and origin not in own:
            return "This request comes from another site: its Origin does not match its Host."
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if self._token is None and name.lower() not in self._hosts:
            return "Without a token, batchviz answers only to this machine's own names."
        return None

    def _redeems_ticket(self, request: Request) -> bool:
        code, server = request.query_params.get("ticket"), request.scope.get("server")
        if not (code and request.client and server):
            return False
        return self._ticket.redeem(code, request.client.port, server[1])

    def _signed_in(self, request: HTTPConnection) -> bool:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        return (
            self._token is None
            or _same(request.cookies.get(_cookie_name(request), ""), self._cookie)
            or _same(request.query_params.get("token", ""), self._token)
            or (scheme.lower() == "bearer" and _same(bearer, self._token))
        )

    def _redirect_with_cookie(self, request: Request) -> Response:
        """Sets the cookie, and goes on to the address that was asked for, less the token."""
        pairs = request.scope["query_string"].decode("latin-1").split("&")
        query = "&".join(pair for pair in pairs if pair and pair.partition("=")[0] not in _SECRETS)
        # Relative, so that it stays on this host, and under any prefix that a proxy has taken off.
        path = "./" + quote(request.scope["path"].rpartition("/")[2])
        response = RedirectResponse(f"{path}?{query}" if query else path, 303)
        response.set_cookie(
            _cookie_name(request),
            self._cookie,
            max_age=COOKIE_DAYS * 86400,
            path=None,  # The browser then takes the app's own, prefix included.
            httponly=True,
            samesite="lax",
            secure="https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto")),
        )
        return response


def _same(given: str, expected: str) -> bool:
    """Compares two secrets in a time that does not reveal where they differ."""
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))


def _cookie_name(request: HTTPConnection) -> str:
    """Returns a name for this host and port, as browsers share a host's cookies among ports."""
    return "batchviz-" + hashlib.sha256(request.headers.get("host", "").encode()).hexdigest()[:8]


def _is_small_form(request: Request) -> bool:
    size = request.headers.get("content-length", "")
    is_form = request.headers.get("content-type") == "application/x-www-form-urlencoded"
    return is_form and size.isdecimal() and int(size) <= MAX_FORM_BYTES


def _form(*, wrong: bool) -> Response:
    """Returns the sign-in page, which says so if a wrong token was given."""
    problem = WRONG_TOKEN if wrong else ""
    headers = {"cache-control": "no-store", "www-authenticate": "Bearer"}
    return HTMLResponse(FORM.substitute(problem=problem), 401, headers)
