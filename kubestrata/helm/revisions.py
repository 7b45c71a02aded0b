"""Helm's own record of a release: a Secret for each revision."""

import base64
import gzip
import hashlib
import json
from dataclasses import dataclass
from typing import Any

from kubestrata.base.data import Object
from kubestrata.kube.client import Kube
from kubestrata.kube.live import METADATA_ONLY

SIGNED = "kubestrata "
"""The prefix of the description of every revision that any kubestrata stack completes."""
MARK = "kubestrata-owner"
"""The label that says whose a release is. Unlike a description, it is there from the start and outlives a failure."""


@dataclass(frozen=True)
class Revision:
    secret: Object
    content: Object
    ever_deployed: bool
    """Whether any revision of the release was."""
    mark: str | None = None
    """The release's newest `MARK`."""

    @property
    def number(self) -> int:
        return int(self.content["version"])

    @property
    def short_uid(self) -> str:
        return str(self.secret["metadata"]["uid"][:8])

    @property
    def status(self) -> str:
        return str(self.content["info"]["status"])

    @property
    def description(self) -> str:
        return str(self.content["info"].get("description", ""))

    @property
    def manifest(self) -> str:
        return str(self.content.get("manifest") or "")

    @property
    def is_stuck(self) -> bool:
        return self.status.startswith("pending-") or self.status == "uninstalling"

    @property
    def is_a_failed_install(self) -> bool:
        return not self.ever_deployed and self.status in ("failed", "pending-install")

    def is_of(self, owner: str) -> bool | None:
        """Whether the release is this stack's, or None if it bears no stack's mark."""
        if self.mark:
            return self.mark == mark_of(owner)
        return self.description.startswith(signature(owner)) if self.description.startswith(SIGNED) else None


def content_of(secret: Object) -> Object:
    return dict(json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"])))))


def latest_revision(kube: Kube, address: str, status: str | None = None) -> Revision | None:
    """The release's last revision, or its last one with this status."""
    path, history = _history(kube, address)
    if not (found := [each for each in history if status in (None, each["labels"]["status"])]):
        return None
    secret = kube.request("GET", f"{path}/{found[0]['name']}")
    deployed = any(each["labels"]["status"] in ("deployed", "superseded") for each in history)
    mark = next((each["labels"][MARK] for each in history if MARK in each["labels"]), None)
    return Revision(secret, content_of(secret), deployed, mark)


def _history(kube: Kube, address: str) -> tuple[str, list[Object]]:
    """Where the records are, and the metadata of each, newest first."""
    _, namespace, name = address.split("/")
    path = f"/api/v1/namespaces/{namespace}/secrets"
    listed = (
        each["metadata"] for each in kube.items(path, accept=METADATA_ONLY, labelSelector=f"owner=helm,name={name}")
    )
    return path, sorted(listed, key=lambda metadata: -int(metadata["labels"]["version"]))


def marked_releases(kube: Kube, owner: str) -> set[str]:
    """The addresses of the releases of which some revision bears this stack's mark."""
    listed = kube.items("/api/v1/secrets", accept=METADATA_ONLY, labelSelector=f"owner=helm,{MARK}={mark_of(owner)}")
    return {f"release/{each['metadata']['namespace']}/{each['metadata']['labels']['name']}" for each in listed}


def set_mark(kube: Kube, address: str, owner: str | None) -> None:
    """Marks a release without making a revision. With no owner, the mark is taken off."""
    path, history = _history(kube, address)
    for each in history:
        if each["labels"].get(MARK) != (mark := owner and mark_of(owner)):
            kube.patch(f"{path}/{each['name']}", {"metadata": {"labels": {MARK: mark}}})


def mark_failed(kube: Kube, revision: Revision) -> None:
    """Marks a revision failed, as Helm would have if not killed. Unlike rollback or uninstall, it touches no object."""
    rewrite(kube, revision, info=revision.content["info"] | {"status": "failed", "description": "Interrupted"})


def rewrite(kube: Kube, revision: Revision, **parts: Any) -> None:
    content, metadata = revision.content | parts, revision.secret["metadata"]
    packed = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(content).encode()))).decode()
    kube.patch(
        f"/api/v1/namespaces/{metadata['namespace']}/secrets/{metadata['name']}",
        {
            "metadata": {
                "resourceVersion": metadata["resourceVersion"],
                "labels": {"status": content["info"]["status"]},
            },
            "data": {"release": packed},
        },
    )


def mark_of(owner: str) -> str:
    """A label's value is short, and may hold no slash."""
    return hashlib.sha256(owner.encode()).hexdigest()[:16]


def signature(owner: str) -> str:
    return f"{SIGNED}{owner}:"


def description(owner: str, digest: str, last: Revision | None) -> str:
    """The description of the next revision.

    It stays as it is while the last revision is our successful one from this chart, and otherwise names that revision.
    So the one that the state holds tells whether the chart or the release has changed since.
    """
    start = f"{signature(owner)} chart {digest}"
    if last is None:
        return start
    if last.status == "deployed" and last.description.startswith(start):
        return last.description
    return f"{start}, run {last.short_uid}"
