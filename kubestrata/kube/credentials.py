"""Turns the user of a kubeconfig into a token or a client certificate, running its exec plugin if it has one."""

import base64
import json
import os
import subprocess
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kubestrata.base.errors import KubestrataError

_PATIENCE = 300  # a plugin may open a browser and wait for a login
_EXTENSION = "client.authentication.k8s.io/exec"
_SHARED = ("server", "tls-server-name", "insecure-skip-tls-verify", "certificate-authority-data", "proxy-url")


@dataclass(frozen=True)
class Credentials:
    token: str | None = field(default=None, repr=False)
    certificate_and_key: bytes | None = field(default=None, repr=False)
    expires: datetime | None = None

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)


def credentials(cluster: dict[str, Any], user: dict[str, Any], directory: Path | None) -> Credentials:
    pair = None
    if user.get("client-certificate-data") and user.get("client-key-data"):
        pair = b"\n".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
    if user.get("exec") and not (pair or user.get("token")):
        return _from_plugin(user["exec"], cluster, directory)
    return Credentials(user.get("token"), pair)


def _from_plugin(plugin: dict[str, Any], cluster: dict[str, Any], directory: Path | None) -> Credentials:
    request: dict[str, Any] = {"interactive": False}
    if plugin.get("provideClusterInfo"):
        request["cluster"] = {key: cluster[key] for key in _SHARED if key in cluster}
        for extension in cluster.get("extensions") or ():
            if extension.get("name") == _EXTENSION:
                request["cluster"]["config"] = extension.get("extension")
    info = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": request}
    variables = {each["name"]: each["value"] for each in plugin.get("env") or ()}
    failure = f"the kubeconfig's login command {plugin['command']}"
    try:
        done = subprocess.run(
            [plugin["command"], *(plugin.get("args") or ())],
            cwd=directory,
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(info)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE,
        )
    except OSError as error:
        hint = plugin.get("installHint") or "Install it, and put it on PATH."
        raise KubestrataError(f"{failure} cannot be run: {error.strerror}. {hint}") from None
    except subprocess.TimeoutExpired:
        raise KubestrataError(f"{failure} did not end in {_PATIENCE} s. Log in with kubectl first.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rstrip(".")
        raise KubestrataError(f"{failure} failed: {said or done.returncode}. Log in again, then retry.")
    try:
        status = json.loads(done.stdout)["status"]
        until = status.get("expirationTimestamp")
        expires = datetime.fromisoformat(until).astimezone(UTC) if until else None
        if status.get("token"):
            return Credentials(status["token"], None, expires)
        return Credentials(None, f"{status['clientCertificateData']}\n{status['clientKeyData']}".encode(), expires)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise KubestrataError(f"{failure} printed no ExecCredential. Check that kubectl works with it.") from None
