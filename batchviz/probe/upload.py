"""Sending a file to the app over HTTP."""

from __future__ import annotations

import contextlib
import hashlib
import hmac
import json
import re
from urllib.parse import parse_qs, urlencode, urlsplit

from .outgoing import OutgoingFile

# A connection on which nothing has moved for this long is taken to be dead.
STALL_SECONDS = 15.0
# Sockets and tunnels buffer up to about this much, and its progress cannot be seen from here.
BUFFERED_BYTES = 10_000_000
# So the time that those bytes need on a very slow link is added to the wait for the answer.
SLOWEST_BYTES_PER_SECOND = 100_000
# A socket's timeout covers one whole write, so a file is written in pieces.
PIECE_BYTES = 256 * 1024
# The app's answers are one line. More than this comes from some other server.
MAX_ANSWER_BYTES = 64 * 1024

_UPLOAD_ONLY = "upload-only-"


class UnavailableError(OSError):
    """The app gave no whole answer. It stores equal bytes once, so sending again is safe."""


class TooLargeError(OSError):
    """The app will not take this file, but may take others."""


class AppLink:
    """The app, as a target.

    Attributes:
        spool_name: The same for a link and its `upload_only` form. It reveals no token.
    """

    def __init__(self, link: str) -> None:
        self._url = urlsplit(link)
        self._token = parse_qs(self._url.query).get("token", [""])[0]
        self.spool_name = link_spool_name(self._url.hostname or "", self._url.port, self._token)

    def upload_only(self) -> str:
        """Return the link with a token that can only upload."""
        query = f"token={upload_token(self._token)}" if self._token else ""
        return self._url._replace(query=query).geturl()

    def send(self, outgoing: OutgoingFile) -> None:
        """Upload a file, and return once the app has said that it is stored.

        Raises:
            UnavailableError: There was no answer, half of one, or a server error.
            TooLargeError: The file is larger than the app or a proxy allows.
            OSError: The app refuses for now, as for a wrong token or a full workspace.
        """
        status, answer = self._post(outgoing)
        if status == 200 and _is_acknowledgement(answer):
            return
        problem = f"{self._url.netloc} answered {status} {answer[:200]!r}"
        if status == 413:
            raise TooLargeError(problem)
        if status == 200 or 500 <= status <= 504:
            raise UnavailableError(problem)
        raise OSError(problem)

    def _post(self, outgoing: OutgoingFile) -> tuple[int, str]:
        """Return the status and the text of the answer."""
        # http.client follows no redirect and uses no proxy, so the token goes to this host alone.
        # It is slow to import, which only those who stream to a link should pay for.
        from http.client import HTTPConnection, HTTPException, HTTPSConnection

        prefix = self._url.path.rpartition("/")[0]  # Behind a proxy; the rest may name a page.
        path = f"{prefix}/api/upload?" + urlencode({"name": outgoing.name, "run": outgoing.run})
        size = len(outgoing.data)
        headers = {"Content-Length": str(size)}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        pieces = (
            outgoing.data[start : start + PIECE_BYTES] for start in range(0, size, PIECE_BYTES)
        )
        buffered_seconds = min(size, BUFFERED_BYTES) / SLOWEST_BYTES_PER_SECOND
        connect = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        with contextlib.closing(connect(self._url.netloc, timeout=STALL_SECONDS)) as connection:
            try:
                connection.connect()
                # A refusal can arrive, and close the connection, before the whole file is sent.
                with contextlib.suppress(ConnectionError):
                    connection.request("POST", path, pieces, headers)
                connection.sock.settimeout(STALL_SECONDS + buffered_seconds)
                response = connection.getresponse()
                return response.status, response.read(MAX_ANSWER_BYTES).decode(errors="replace")
            except (OSError, HTTPException) as error:
                raise UnavailableError(f"no answer from {self._url.netloc}: {error}") from error


def upload_token(token: str) -> str:
    """Return the token that the app takes for uploads alone. The full one cannot be had from it."""
    if token.startswith(_UPLOAD_ONLY):
        return token
    return _UPLOAD_ONLY + hmac.new(token.encode(), b"upload", "sha256").hexdigest()


def token_fingerprint(token: str) -> str:
    """Return a short hash that tells tokens apart, and gives no access."""
    return hashlib.sha256(upload_token(token).encode()).hexdigest()[:12]


def link_spool_name(host: str, port: int | None, token: str) -> str:
    """Return the name of the spool for an app. Another app at the same address has another."""
    address = re.sub(r"[^\w.-]", "_", host.lower())[:100]
    return f"{address}-{port or 'default'}-{token_fingerprint(token)}"


def _is_acknowledgement(answer: str) -> bool:
    try:
        parsed = json.loads(answer)
    except ValueError:
        return False
    return isinstance(parsed, dict) and "stored" in parsed
