"""When a kubeconfig's client certificate runs out."""

import base64
import datetime

from cryptography import x509

from kubestrata.kube import active_entries

_MARGIN = datetime.timedelta(days=90)


def client_certificate(kubeconfig: str) -> x509.Certificate | None:
    data = active_entries(kubeconfig)[1].get("client-certificate-data")
    return x509.load_pem_x509_certificate(base64.b64decode(data)) if data else None


def needs_renewal(kubeconfig: str) -> bool:
    """In its last 90 days, or the last third of a shorter life."""
    certificate = client_certificate(kubeconfig)
    if certificate is None:
        return False
    end = certificate.not_valid_after_utc
    return datetime.datetime.now(datetime.UTC) > end - min(_MARGIN, (end - certificate.not_valid_before_utc) / 3)
