"""When a kubeconfig's certificates run out."""

import base64
import datetime
import ssl
from urllib.parse import urlsplit

from cryptography import x509
from httpx import URL

from kubestrata.base.errors import Unreachable
from kubestrata.base.proxies import proxy_for
from kubestrata.kube.client import active_entries

_MARGIN = datetime.timedelta(days=90)


def client_certificate(kubeconfig: str) -> x509.Certificate | None:
    data = active_entries(kubeconfig)[1].get("client-certificate-data")
    return x509.load_pem_x509_certificate(base64.b64decode(data)) if data else None


def certificates_of(kubeconfig: str) -> dict[str, x509.Certificate]:
    """Returns, by name, the client's certificate, the authority's, and the one that the server presents."""
    cluster, _ = active_entries(kubeconfig)
    found = {"kubeconfig": client_certificate(kubeconfig)}
    if authority := cluster.get("certificate-authority-data"):
        found["authority"] = x509.load_pem_x509_certificate(base64.b64decode(authority))
    server = urlsplit(cluster["server"])
    if (
        server.scheme == "https"
        and server.hostname
        and "proxy-url" not in cluster
        and not proxy_for(URL(cluster["server"]))
    ):
        try:
            served = ssl.get_server_certificate((server.hostname, server.port or 443), timeout=20)
        except OSError as error:
            raise Unreachable(f"the API server at {cluster['server']} cannot be reached: {error}") from None
        found["API server"] = x509.load_pem_x509_certificate(served.encode())
    return {name: certificate for name, certificate in found.items() if certificate}


def needs_renewal(kubeconfig: str) -> bool:
    """Whether the client certificate is in its last 90 days, or in the last third of its life if that is shorter."""
    certificate = client_certificate(kubeconfig)
    if certificate is None:
        return False
    end = certificate.not_valid_after_utc
    return datetime.datetime.now(datetime.UTC) > end - min(_MARGIN, (end - certificate.not_valid_before_utc) / 3)
