"""What `status` shows, read from the API server and the store of backups."""

import datetime
from typing import Any

from kubestrata.backups.shelf import Shelf, spoken
from kubestrata.base.data import Object
from kubestrata.base.errors import KubestrataError
from kubestrata.drift.nodes import NODES, is_ready
from kubestrata.helm.revisions import content_of
from kubestrata.kube.certificates import certificates_of
from kubestrata.kube.client import Kube, authority_fingerprint
from kubestrata.spec.load import Spec

_ROLE = "node-role.kubernetes.io/"


def overview(kubeconfig: str) -> dict[str, Any]:
    with Kube(kubeconfig) as kube:
        return {
            "server": kube.server,
            "version": kube.request("GET", "/version")["gitVersion"].removeprefix("v"),
            "nodes": [_node(node) for node in kube.items(NODES)],
            "releases": _releases(kube),
            "certificates": _certificates(kubeconfig),
        }


def last_backup(spec: Spec, kubeconfig: str) -> dict[str, str | None]:
    shelf = Shelf.of(spec)
    try:
        last = shelf.last_good(authority_fingerprint(kubeconfig))
    except KubestrataError as error:
        return {"file": None, "taken": None, "summary": f"unknown, since {error}"}
    if not last:
        return {"file": None, "taken": None, "summary": f"none in {shelf.store.where()}"}
    file = shelf.store.where(last.name)
    return {"file": file, "taken": last.taken.isoformat(), "summary": f"{spoken(last.age)} ago, {file}"}


def _node(node: Object) -> dict[str, str]:
    roles = [label.removeprefix(_ROLE) for label in node["metadata"].get("labels", {}) if label.startswith(_ROLE)]
    return {
        "node": node["metadata"]["name"],
        "status": ("Ready" if is_ready(node) else "NotReady")
        + (",cordoned" if node["spec"].get("unschedulable") else ""),
        "roles": ",".join(roles) or "worker",
        "version": node["status"].get("nodeInfo", {}).get("kubeletVersion", "").removeprefix("v"),
    }


def _releases(kube: Kube) -> list[dict[str, Any]]:
    latest = {}
    secrets = kube.items("/api/v1/secrets", labelSelector="owner=helm,status!=superseded")
    for secret in sorted(secrets, key=lambda each: int(each["metadata"]["labels"]["version"])):
        release = content_of(secret)
        chart = release["chart"]["metadata"]
        latest[release["namespace"], release["name"]] = {
            "release": release["name"],
            "namespace": release["namespace"],
            "chart": f"{chart['name']} {chart['version']}",
            "revision": release["version"],
            "status": release["info"]["status"],
        }
    return [latest[key] for key in sorted(latest)]


def _certificates(kubeconfig: str) -> list[dict[str, Any]]:
    now = datetime.datetime.now(datetime.UTC)
    ends = {name: certificate.not_valid_after_utc for name, certificate in certificates_of(kubeconfig).items()}
    return [{"certificate": name, "expires": f"{end:%Y-%m-%d}", "days": (end - now).days} for name, end in ends.items()]
