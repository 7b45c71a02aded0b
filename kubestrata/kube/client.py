"""A small client of the Kubernetes API, made from a kubeconfig's text and nothing else."""

import base64
import hashlib
import ssl
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, Self

import httpx
import yaml

from kubestrata.base.data import Object
from kubestrata.base.errors import ApiError, KubestrataError, Unreachable
from kubestrata.base.proxies import Transport
from kubestrata.kube.credentials import Credentials, credentials
from kubestrata.kube.writers import REPAIR

_TRIES_WHEN_BUSY = 5


def active_entries(kubeconfig: str) -> tuple[Object, Object]:
    """The cluster and the user of the current context."""
    config = yaml.safe_load(kubeconfig)

    def named(kind: str, name: str) -> Object:
        return dict(next(entry[kind] for entry in config[f"{kind}s"] if entry["name"] == name))

    context = named("context", config["current-context"])
    return named("cluster", context["cluster"]), named("user", context["user"])


def write_kubeconfig(name: str, cluster: Object, user: Object, user_name: str = "admin", namespace: str = "") -> str:
    context = {"cluster": name, "user": f"{user_name}@{name}"} | ({"namespace": namespace} if namespace else {})
    return kubeconfig_text(name, context, cluster, user)


def kubeconfig_text(name: str, context: Object, cluster: Object, user: Object) -> str:
    entries = {
        "clusters": [{"name": context["cluster"], "cluster": cluster}],
        "users": [{"name": context["user"], "user": user}],
        "contexts": [{"name": name, "context": context}],
    }
    return yaml.safe_dump({"apiVersion": "v1", "kind": "Config", "current-context": name, **entries})


def authority_fingerprint(kubeconfig: str) -> str:
    """Returns a digest of the cluster's CA, which changes when one of our clusters is rebuilt and at no other time."""
    cluster, _ = active_entries(kubeconfig)
    return hashlib.sha256(base64.b64decode(cluster["certificate-authority-data"])).hexdigest()[:32]


class Kube:
    def __init__(self, kubeconfig: str, timeout: float = 20, *, directory: Path | None = None) -> None:
        """`directory` is where the user's exec plugin runs: the project's root, as under the engine."""
        self._cluster, self._user = active_entries(kubeconfig)
        self.kubeconfig, self.server = kubeconfig, str(self._cluster["server"])
        self._timeout, self._directory = timeout, directory
        self._lock = threading.Lock()
        self._log_in()

    def _log_in(self) -> None:
        try:
            self._credentials = credentials(self._cluster, self._user, self._directory)
            self._client = httpx.Client(
                base_url=self.server,
                transport=Transport(self._cluster.get("proxy-url"), verify=_tls(self._cluster, self._credentials)),
                headers=_headers(self._user, self._credentials),
                auth=(self._user["username"], self._user.get("password", "")) if self._user.get("username") else None,
                timeout=self._timeout,
            )
        except (ssl.SSLError, ValueError, httpx.InvalidURL) as error:
            raise KubestrataError(f"the kubeconfig of {self.server} is damaged: {error}. Fetch it again.") from None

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
        response = self._send(method, path, json=body, params=query or None, headers=headers)
        if response.status_code == 401:
            raise ApiError(401, f"the API server at {self.server} rejects the kubeconfig's credentials. Renew them.")
        is_json = "json" in response.headers.get("content-type", "")
        answer: Object = response.json() if is_json else {"message": response.text}
        if response.is_error:
            raise ApiError(response.status_code, f"{method} {path}: {answer.get('message', response.status_code)}")
        return answer

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        if name := self._cluster.get("tls-server-name"):
            options["extensions"] = {"sni_hostname": name}
        for attempt in range(_TRIES_WHEN_BUSY):
            time.sleep(attempt)
            with self._lock:
                if self._credentials.expired:
                    self._log_in()
            try:
                response = self._client.request(method, path, **options)
            except httpx.TransportError as error:
                raise Unreachable(f"the API server at {self.server} cannot be reached: {error}") from None
            if response.status_code != 429 or method != "GET":
                break
        return response

    def get(self, path: str) -> Object | None:
        """Returns the object at `path`, or None if there is no such object."""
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

    def apply(self, path: str, body: Object, manager: str = REPAIR, **query: str) -> Object:
        """Applies on the server, and takes the fields over from any other manager."""
        kind = "application/apply-patch+yaml"
        return self.request("PATCH", path, body, content_type=kind, fieldManager=manager, force="true", **query)

    def is_ready(self) -> bool:
        try:
            self.request("GET", "/readyz")
        except (Unreachable, ApiError):
            return False
        return True


def _headers(user: Object, login: Credentials) -> list[tuple[str, str]]:
    headers = [("Authorization", login.token and f"Bearer {login.token.strip()}")]
    headers += [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    return [(name, value) for name, value in headers if value]


def _tls(cluster: Object, login: Credentials) -> ssl.SSLContext:
    authority = cluster.get("certificate-authority-data")
    context = ssl.create_default_context(cadata=base64.b64decode(authority).decode() if authority else None)
    # Python 3.13 demands extensions that many clusters' certificates lack, and kubectl does not.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if cluster.get("insecure-skip-tls-verify"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if login.certificate_and_key:
        with tempfile.TemporaryDirectory() as folder:  # ssl loads a key from a file only
            pair = Path(folder, "client.pem")
            pair.write_bytes(login.certificate_and_key)
            context.load_cert_chain(pair)
    return context
