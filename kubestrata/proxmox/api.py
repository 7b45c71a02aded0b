"""A client for the few calls that the provider does not make for us."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx

from kubestrata.base.errors import ApiError, KubestrataError, Unreachable
from kubestrata.base.proxies import Transport
from kubestrata.base.secrets import Secrets
from kubestrata.base.waiting import attempts
from kubestrata.proxmox.connection import ProxmoxConnection, token
from kubestrata.spec.load import Spec
from kubestrata.spec.vms.keys import UNKNOWN_ENDPOINT

TASK_SECONDS = 1800


class ProxmoxApi:
    def __init__(self, connection: ProxmoxConnection, secrets: Secrets, root: Path) -> None:
        if connection.endpoint == UNKNOWN_ENDPOINT:
            raise KubestrataError("cluster.proxmox.endpoint is still a placeholder. Write your Proxmox's URL there.")
        secret = token(secrets)
        self.endpoint = connection.endpoint
        self.token_id = secret.rpartition("=")[0]
        self._client = httpx.Client(
            base_url=f"{connection.endpoint}/api2/json",
            headers={"Authorization": f"PVEAPIToken={secret}"},
            timeout=httpx.Timeout(60, connect=10),
            # pveproxy drops idle connections soon after two seconds.
            transport=Transport(verify=connection.tls(root), limits=httpx.Limits(keepalive_expiry=2)),
        )

    @classmethod
    def of(cls, spec: Spec, secrets: Secrets) -> Self:
        assert spec.cluster.proxmox
        return cls(ProxmoxConnection.of(spec.cluster.proxmox), secrets, spec.root)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def certificate(self) -> bytes | None:
        """Returns the server's certificate in DER form, or None if the request fails."""
        with contextlib.suppress(httpx.HTTPError), self._client.stream("GET", "/version") as response:
            return bytes(response.extensions["network_stream"].get_extra_info("ssl_object").getpeercert(True))
        return None

    def get(self, path: str, /, **query: str | int) -> Any:
        return self._request("GET", path, params=query)

    def write(self, method: str, path: str, **form: str | int) -> None:
        """Returns once the task that this starts, if any, has succeeded."""
        upid = self._request(method, path, **{"params" if method == "DELETE" else "data": form})
        if not upid:
            return
        task = f"/nodes/{upid.split(':')[1]}/tasks/{quote(upid, safe='')}/status"
        wait(lambda: self.get(task)["status"] != "running", f"the task {upid}")
        outcome = self.get(task)["exitstatus"]
        if outcome != "OK" and not outcome.startswith("WARNINGS"):
            raise KubestrataError(f"Proxmox failed at {method} {path}: {outcome}. Its task log has more: {upid}")

    def _request(self, method: str, path: str, **content: Any) -> Any:
        try:
            response = self._client.request(method, path, **content)
        except httpx.HTTPError as error:
            raise Unreachable(self._unreachable(str(error) or type(error).__name__)) from None
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise ApiError(401, f"Proxmox does not accept the token {self.token_id}. Check its secret and expiry.")
        try:
            body = dict(response.json())
        except (ValueError, TypeError):
            body = {}
        if response.is_error:
            details = "".join(f" {key}: {text.strip()}" for key, text in (body.get("errors") or {}).items())
            hint = " `kubestrata doctor` says what to grant." if response.status_code == httpx.codes.FORBIDDEN else ""
            reason = f"{response.status_code} {response.reason_phrase.rstrip('.')}{details}"
            raise ApiError(response.status_code, f"Proxmox answered {method} {path} with {reason}.{hint}")
        if "data" not in body:
            raise Unreachable(f"{self.endpoint} does not answer as Proxmox does. Check proxmox.endpoint and its port.")
        return body["data"]

    def _unreachable(self, reason: str) -> str:
        if "CERTIFICATE_VERIFY_FAILED" in reason:
            why = reason.partition("verify failed: ")[2].partition(" (_ssl")[0].rstrip(".")
            return (
                f"the certificate of {self.endpoint} is not trusted: {why}. Copy /etc/pve/pve-root-ca.pem into the "
                "project as proxmox.ca_file, and use a name that the certificate holds; or set proxmox.insecure."
            )
        return f"Proxmox does not answer at {self.endpoint}: {reason}. Check proxmox.endpoint and the way there."


def wait(done: Callable[[], bool], what: str, seconds: int = TASK_SECONDS) -> None:
    if not any(done() for _ in attempts(seconds, 0.1, longest=2)):
        raise KubestrataError(f"gave up on {what} after {seconds} s. Look at Proxmox's task log, then run again.")
