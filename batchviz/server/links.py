"""The names that this server goes by, and the link that it prints."""

import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import psutil
import streamlit as st

LOOPBACK = ("127.0.0.1", "localhost", "::1")
# The addresses that mean "listen everywhere", each with the one to use on this machine.
EVERY_INTERFACE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def own_hosts() -> set[str]:
    """Returns the host names that a request without a token may be addressed to."""
    return {name.lower() for name in (*LOOPBACK, *_names(), *st.get_option("server.allowedHosts"))}


def announce(port: int, token: str | None, workspace: Path, base_path: str = "") -> str:
    """Prints how to reach the app, and returns the link for this machine."""
    query = "?" + urlencode({"token": token}) if token else ""
    own, *others = (f"http://{_bracketed(name)}:{port}{base_path}/{query}" for name in _names())
    lines = [("Open", own), *(("Share", link) for link in others), ("Workspace", str(workspace))]
    if not token and _address() not in LOOPBACK:
        lines.append(("Warning", "with no token, anyone who can reach this port has full access"))
    table = "".join(f"  {label:<11}{value}\n" for label, value in lines)
    with suppress(BrokenPipeError):
        print(f"batchviz is running. Ctrl-C stops it.\n\n{table}", flush=True)
    return own


def _bracketed(name: str) -> str:
    """Returns a host as it is written in a link, where an IPv6 address needs brackets."""
    return f"[{name}]" if ":" in name else name


def _address() -> str:
    return st.get_option("server.address") or "0.0.0.0"


def _names() -> list[str]:
    """Returns the server's addresses and host name, the local one first, with no DNS look-up."""
    if (address := _address()) not in EVERY_INTERFACE:
        return [address]
    # Colleagues cannot reach loopback, link-local or container addresses.
    addresses = [
        each.address
        for interface, found in psutil.net_if_addrs().items()
        for each in found
        if each.family == socket.AF_INET
        and not each.address.startswith(("127.", "169.254."))
        and not interface.startswith(("docker", "br-", "veth"))
    ]
    return [EVERY_INTERFACE[address], *addresses, socket.gethostname()]
