"""NO_PROXY means to each of our clients what it means to kubectl."""

import contextlib
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from kubestrata.base.errors import KubestrataError
from kubestrata.base.layout import PACKAGE
from kubestrata.base.proxies import proxy_for
from kubestrata.kube.client import Kube, write_kubeconfig

# Whether the request goes past the proxy. Go's golang.org/x/net/http/httpproxy gives the same answers.
CASES = [
    ("192.0.2.0/24", "192.0.2.10:6443", True),
    ("192.0.2.7/24", "192.0.2.10", True),
    ("192.0.2.0/25", "192.0.2.200", False),
    ("fd00::/8, 192.0.2.0/24", "192.0.2.10", True),
    ("2001:db8::/32", "[2001:db8::1]:6443", True),
    ("2001:db8::/32", "[2001:db9::1]", False),
    ("2001:db8::1", "[2001:db8:0::1]:6443", True),
    ("[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
    ("[2001:db8::1]:6443", "[2001:db8::1]", False),
    ("192.0.2.1", "192.0.2.10", False),
    ("192.0.2.1:443", "192.0.2.1", True),
    ("192.0.2.0/24", "example.net", False),
    ("Example.net", "api.example.net", True),
    ("example.net", "example.net", True),
    ("example.net", "myexample.net", False),
    (".example.net", "example.net", False),
    ("*.example.net", "api.example.net", True),
    ("example.net:8006", "example.net:6443", False),
    ("a, *", "example.net", True),
    (",:443,/", "example.net", False),
    ("", "127.0.0.2", True),
    ("", "localhost", True),
]


@pytest.fixture(autouse=True)
def no_outer_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize("variable", ["NO_PROXY", "no_proxy"])
def test_each_entry_covers_what_it_does_in_go(monkeypatch, variable):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    for entries, host, direct in CASES:
        monkeypatch.setenv(variable, entries)
        assert proxy_for(httpx.URL(f"https://{host}")) == (None if direct else "http://127.0.0.1:3128"), entries


class Answering(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.path.encode())


@contextlib.contextmanager
def server():
    with HTTPServer(("127.0.0.1", 0), Answering) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running.server_port
        running.shutdown()


@pytest.mark.parametrize(("entries", "proxied"), [("fd00::/8,192.0.2.0/24", False), ("fd00::/8", True)])
def test_the_api_server_is_asked_directly_if_a_range_has_it(monkeypatch, entries, proxied):
    """Every connection ends at the one server on loopback. A proxy is sent the whole URL, and a server the path."""
    connect = socket.create_connection
    with server() as port:
        monkeypatch.setattr(socket, "create_connection", lambda *_, **__: connect(("127.0.0.1", port)))
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("NO_PROXY", entries)
        with Kube(write_kubeconfig("x", {"server": "http://192.0.2.10"}, {})) as kube:
            assert kube.request("GET", "/readyz")["message"] == "http://192.0.2.10" * proxied + "/readyz"


def test_a_bad_proxy_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "ftp://me:marker@127.0.0.1:1")
    with pytest.raises(KubestrataError, match=r"^the proxy's URL cannot be used\. Correct HTTPS_PROXY[^@]*$"):
        Kube(write_kubeconfig("x", {"server": "http://192.0.2.10"}, {})).get("/")


def test_no_client_leaves_the_proxy_to_httpx():
    for file in PACKAGE.rglob("*.py"):
        text = file.read_text()
        clients = sum(text.count(f"httpx.{call}(") for call in ("Client", "get", "post", "request", "stream"))
        assert clients == text.count("transport=Transport("), file
