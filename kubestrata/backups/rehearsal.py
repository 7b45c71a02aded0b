"""Starts a backup on this machine, cut off from everything, and counts what it holds."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from kubestrata.backups.archive import Backup
from kubestrata.base import guardian
from kubestrata.base.data import Object
from kubestrata.base.errors import ApiError, KubestrataError
from kubestrata.kube.client import Kube
from kubestrata.sandbox import data
from kubestrata.sandbox.plane import ControlPlane


@dataclass(frozen=True)
class Holdings:
    identity: str
    objects: Counter[str]
    """How many there are of each resource."""
    namespaces: list[str]
    nodes: list[str]
    releases: list[str]
    secrets: int
    """How many were read through the API server, and so decrypted."""


def rehearse(backup: Backup, version: str) -> Holdings:
    """No controller runs, and the API server's only way to a webhook or an aggregated API is an absent socket."""
    with guardian.guarded_folder() as folder:
        plane = ControlPlane(folder / "plane", {guardian.RUN_VARIABLE: str(folder)})
        try:
            plane.prepare()
            data.replace(plane, backup.snapshot_in(folder))
            # Before the API server adds objects of its own.
            stored = data.etcdctl(plane, "get", "/registry/", "--prefix", "--keys-only").split()
            plane.start("kube-apiserver", version, _flags(plane, backup))
            with Kube(plane.kubeconfig, timeout=120) as kube:
                return _holdings(kube, stored)
        except ApiError as error:
            raise KubestrataError(f"the backup starts, but cannot be read: {error}") from None
        finally:
            plane.remove()


def _flags(plane: ControlPlane, backup: Backup) -> dict[str, object]:
    nowhere = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": "nowhere"}}}
    routes = [{"name": name, "connection": nowhere} for name in ("cluster", "controlplane")]
    egress = {
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": routes,
    }
    (plane.folder / "egress.json").write_text(json.dumps(egress), encoding="utf-8")
    flags: dict[str, object] = {
        "egress-selector-config-file": "egress.json",
        # A hook that fails, or a policy, could refuse what the API server writes as it starts.
        "disable-admission-plugins": "MutatingAdmissionWebhook,ValidatingAdmissionWebhook,ValidatingAdmissionPolicy",
        "watch-cache": "false",
    }
    if backup.about and (planes := [each for each in backup.about.state.members if each.is_control_plane]):
        services = backup.about.state.variables(planes[0]).get("kube_service_addresses")
        flags |= {"service-cluster-ip-range": services} if services else {}
    if encryption := backup.files.get("keys/kubernetes/secrets_encryption.yaml"):
        (plane.folder / "encryption.yaml").write_bytes(encryption)
        flags["encryption-provider-config"] = "encryption.yaml"
    return flags


def _paged(kube: Kube, path: str) -> Iterator[Object]:
    token = None
    while token != "":
        page = kube.request("GET", path, limit="100", **({"continue": token} if token else {}))
        yield from page["items"] or ()
        token = page["metadata"].get("continue", "")


def _resource(key: str) -> str:
    first, second, *_ = (*key.removeprefix("/registry/").split("/"), "")
    names = {"minions": "nodes", "services": "services" if second == "specs" else "endpoints"}
    return f"{second}.{first}" if "." in first else names.get(first, first)


def _holdings(kube: Kube, stored: list[str]) -> Holdings:
    secrets = [each["metadata"] for each in _paged(kube, "/api/v1/secrets")]
    helms = (each for each in secrets if each.get("labels", {}).get("owner") == "helm")

    def named(folder: str) -> list[str]:
        return [key.rpartition("/")[2] for key in stored if key.startswith(f"/registry/{folder}/")]

    return Holdings(
        identity=kube.request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"],
        objects=Counter(name for name in map(_resource, stored) if name not in ("ranges", "masterleases", "health")),
        namespaces=named("namespaces"),
        nodes=named("minions"),
        releases=sorted({f"{each['namespace']}/{each['labels'].get('name')}" for each in helms}),
        secrets=len(secrets),
    )
