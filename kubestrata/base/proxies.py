"""The proxy of each HTTP request. httpx takes no range in NO_PROXY, so this follows Go, and with it kubectl."""

import os
import urllib.request
from ipaddress import ip_address, ip_network
from typing import Any

import httpx

from kubestrata.base.errors import KubestrataError


def proxy_for(url: httpx.URL) -> str | None:
    proxies = urllib.request.getproxies()
    direct = os.environ.get("NO_PROXY") or proxies.get("no", "")
    port = str(url.port or (443 if url.scheme == "https" else 80))
    entries = ("127.0.0.0/8", "::1", *filter(None, map(str.strip, direct.lower().split(","))))
    if url.host == "localhost" or any(_covers(entry, url.raw_host.decode(), port) for entry in entries):
        return None
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: str) -> bool:
    if entry == "*":
        return True
    name, colon, only = entry.rpartition(":")
    if colon and (name.endswith("]") or ":" not in name):
        if only not in ("", port):
            return False
        entry = name.strip("[]")
    try:
        address = ip_address(host)
    except ValueError:
        domain = entry.removeprefix("*") if entry.startswith("*.") else entry
        return bool(domain) and (host == domain or host.endswith(f".{domain.removeprefix('.')}"))
    try:
        return address in ip_network(entry, strict=False)
    except ValueError:
        return False


class Transport(httpx.BaseTransport):
    """Picks the proxy for each request, since a redirect may lead to another host. `proxy` is for all of them."""

    def __init__(self, proxy: str | None = None, **options: Any) -> None:
        self._proxy, self._options = proxy, options
        self._routes: dict[str | None, httpx.HTTPTransport] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        proxy = self._proxy or proxy_for(request.url)
        if proxy not in self._routes:
            self._routes.setdefault(proxy, self._through(proxy))
        return self._routes[proxy].handle_request(request)

    def _through(self, proxy: str | None) -> httpx.HTTPTransport:
        try:
            return httpx.HTTPTransport(proxy=proxy, **self._options)
        except ImportError:
            raise KubestrataError("a SOCKS proxy needs one more package. Run `pip install socksio`.") from None
        except (ValueError, httpx.InvalidURL):  # the URL may hold a password
            where = "proxy-url in the kubeconfig" if self._proxy else "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY"
            raise KubestrataError(f"the proxy's URL cannot be used. Correct {where}.") from None

    def close(self) -> None:
        for route in self._routes.values():
            route.close()
