import socket
from pathlib import Path
from types import SimpleNamespace

from batchviz.server import links


def test_listening_everywhere_prints_links_that_colleagues_can_use(monkeypatch, capsys):
    options = {"server.address": "0.0.0.0", "server.allowedHosts": ["Viz.test"]}
    interfaces = {
        name: [SimpleNamespace(family=socket.AF_INET, address=address)]
        for name, address in [("lo", "127.0.0.1"), ("eth0", "192.0.2.7"), ("docker0", "192.0.2.9")]
    }
    monkeypatch.setattr(links.st, "get_option", options.get)
    monkeypatch.setattr(links.psutil, "net_if_addrs", lambda: interfaces)
    monkeypatch.setattr(links.socket, "gethostname", lambda: "trainer")
    assert links.announce(80, "a b", Path()) == "http://127.0.0.1:80/?token=a+b"
    shared = [line.split()[1] for line in capsys.readouterr().out.splitlines() if "Share" in line]
    assert shared == ["http://192.0.2.7:80/?token=a+b", "http://trainer:80/?token=a+b"]
    assert links.own_hosts() == {*links.LOOPBACK, "192.0.2.7", "trainer", "viz.test"}
    links.announce(80, None, Path())
    assert "anyone who can reach this port" in capsys.readouterr().out
