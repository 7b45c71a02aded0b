"""A small client of the Kubernetes API, made from a kubeconfig's text and nothing else."""

import base64
import hashlib
import ssl
import tempfile
from pathlib import Path
from typing import Any, Self

import httpx
import yaml

from kubestrata.errors import KubestrataError, Unreachable

Object = dict[str, Any]


class ApiError(KubestrataError):
    """The API server answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def active_entries(kubeconfig: str) -> tuple[Object, Object]:
    """The cluster and the user of the current context."""
    config = yaml.safe_load(kubeconfig)

    def named(kind: str, name: str) -> Object:
        return dict(next(entry[kind] for entry in config[f"{kind}s"] if entry["name"] == name))

    context = named("context", config["current-context"])
    return named("cluster", context["cluster"]), named("user", context["user"])


def write_kubeconfig(name: str, cluster: Object, user: Object, user_name: str = "admin") -> str:
    account = f"{user_name}@{name}"
    return yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": account, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": account}}],
            "current-context": name,
        }
    )


def authority_fingerprint(kubeconfig: str) -> str:
    """Changes when one of our clusters is rebuilt, and at no other time."""
    cluster, _ = active_entries(kubeconfig)
    return hashlib.sha256(base64.b64decode(cluster["certificate-authority-data"])).hexdigest()[:32]


class Kube:
    def __init__(self, kubeconfig: str, timeout: float = 20) -> None:
        cluster, user = active_entries(kubeconfig)
        self.server: str = cluster["server"]
        headers = {"Authorization": f"Bearer {user['token']}"} if "token" in user else {}
        self._client = httpx.Client(base_url=self.server, verify=_tls(cluster, user), headers=headers, timeout=timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        content_type: str = "application/json",
        accept: str = "application/json, */*",
        **query: str,
    ) -> Object:
        headers = {"Content-Type": content_type, "Accept": accept}
        try:
            response = self._client.request(method, path, json=body, params=query or None, headers=headers)
        except httpx.TransportError as error:
            raise Unreachable(f"the API server at {self.server} cannot be reached: {error}") from None
        is_json = "json" in response.headers.get("content-type", "")
        answer: Object = response.json() if is_json else {"message": response.text}
        if response.is_error:
            raise ApiError(response.status_code, f"{method} {path}: {answer.get('message', response.status_code)}")
        return answer

    def get(self, path: str) -> Object | None:
        """None if there is no such object."""
        try:
            return self.request("GET", path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def items(self, path: str, **query: str) -> list[Object]:
        return self.request("GET", path, **query).get("items") or []

    def patch(self, path: str, body: Object) -> Object:
        return self.request("PATCH", path, body, content_type="application/merge-patch+json")

    def apply(self, path: str, body: Object) -> Object:
        """Server-side, and over any other manager's fields."""
        kind = "application/apply-patch+yaml"
        return self.request("PATCH", path, body, content_type=kind, fieldManager="kubestrata", force="true")

    def is_ready(self) -> bool:
        try:
            self.request("GET", "/readyz")
        except (Unreachable, ApiError):
            return False
        return True


def _tls(cluster: Object, user: Object) -> ssl.SSLContext:
    authority = cluster.get("certificate-authority-data")
    context = ssl.create_default_context(cadata=base64.b64decode(authority).decode() if authority else None)
    # Python 3.13 demands extensions that many clusters' certificates lack, and kubectl does not.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if "client-certificate-data" in user:
        with tempfile.TemporaryDirectory() as folder:  # ssl loads a key from a file only
            pair = Path(folder, "client.pem")
            pair.write_bytes(b"\n".join(base64.b64decode(user[f"client-{x}-data"]) for x in ("certificate", "key")))
            context.load_cert_chain(pair)
    return context
