"""Opening the app in the user's browser, without showing its token to other users.

Any user can read a command line. So the browser gets a private file that leads on to the link or,
on Linux, a ticket: snap and Flatpak browsers, and Windows' under WSL, cannot read such a file.
"""

import html
import os
import platform
import secrets
import subprocess
import sys
import tempfile
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

# Long enough for a browser to start on a busy machine.
_TICKET_SECONDS = 120


class Ticket:
    """A code that signs one browser in, once, soon after it is issued, and only for this user."""

    def __init__(self) -> None:
        self._code, self._expiry = "", 0.0

    def issue(self) -> str:
        """Return a new code, which replaces any earlier one."""
        self._code, self._expiry = secrets.token_hex(24), time.monotonic() + _TICKET_SECONDS
        return self._code

    def redeem(self, code: str, client_port: int, server_port: int) -> bool:
        """Return whether a connection between these ports may sign in. The code is then spent."""
        is_right = secrets.compare_digest(code.encode(errors="replace"), self._code.encode())
        if not is_right or time.monotonic() >= self._expiry:
            return False
        # Windows' browser reaches WSL through a relay of root's.
        if not _is_wsl() and _owners(client_port, server_port) != {os.getuid()}:
            return False
        self._expiry = 0.0
        return True


@contextmanager
def opened_in_browser(link: str, ticket: Ticket) -> Iterator[None]:
    """Open the app's link, for as long as the block runs."""
    if sys.platform != "linux":
        with tempfile.TemporaryDirectory(prefix="batchviz-") as private:
            page, target = Path(private, "open.html"), html.escape(link)
            page.touch(0o600)
            refresh = f'<meta http-equiv="refresh" content="0;url={target}">'
            page.write_text(f'{refresh}<a href="{target}">batchviz</a>')
            Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
            yield
        return
    address, has_token, _ = link.partition("?")
    if has_token:
        address += f"?ticket={ticket.issue()}"
    if _is_wsl() and not os.getenv("BROWSER"):
        Thread(target=_open_in_windows, args=(address,), daemon=True).start()
    # With none of these, Python would start a text browser in the terminal.
    elif any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    yield


def _is_wsl() -> bool:
    return "microsoft" in platform.release().lower()


def _open_in_windows(address: str) -> None:
    with suppress(OSError):  # Windows' programs are switched off; the link is printed anyway.
        command = ["rundll32.exe", "url.dll,FileProtocolHandler", address]
        subprocess.run(command, capture_output=True, check=False)


def _owners(client_port: int, server_port: int) -> set[int]:
    """Return the users who have a socket from one port to the other. See proc_net(5)."""
    owners = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(FileNotFoundError):  # There is no second one without IPv6.
            for line in Path(table).read_text().splitlines()[1:]:
                _, local, remote, _, _, _, _, user, *_ = line.split()
                if local.endswith(f":{client_port:04X}") and remote.endswith(f":{server_port:04X}"):
                    owners.add(int(user))
    return owners
