"""Helm's own record of a release: a Secret for each revision."""

import base64
import gzip
import json
from dataclasses import dataclass

from kubestrata.base.data import Object
from kubestrata.kube.client import Kube
from kubestrata.kube.live import METADATA_ONLY
from kubestrata.spec.declare.model import HelmRelease

SIGNED = "kubestrata "
"""The prefix of the description of every revision that any kubestrata stack makes."""


@dataclass(frozen=True)
class Revision:
    """A release's latest revision."""

    secret: Object
    content: Object
    ever_deployed: bool

    @property
    def status(self) -> str:
        return str(self.content["info"]["status"])

    @property
    def description(self) -> str:
        return str(self.content["info"].get("description", ""))

    @property
    def was_left_by_pulumi(self) -> bool:
        """Whether Pulumi began this but never finished. A large stack's killed `up` leaves nothing in the state."""
        managers = (each["manager"] for each in self.secret["metadata"].get("managedFields", ()))
        return (self.is_stuck or not self.ever_deployed) and any(each.startswith("pulumi-") for each in managers)

    @property
    def is_stuck(self) -> bool:
        return self.status.startswith("pending-") or self.status == "uninstalling"


def content_of(secret: Object) -> Object:
    return dict(json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"])))))


def latest_revision(kube: Kube, release: HelmRelease) -> Revision | None:
    path = f"/api/v1/namespaces/{release.namespace}/secrets"
    listed = kube.items(path, accept=METADATA_ONLY, labelSelector=f"owner=helm,name={release.name}")
    if not listed:
        return None
    last = max((each["metadata"] for each in listed), key=lambda metadata: int(metadata["labels"]["version"]))
    secret = kube.request("GET", f"{path}/{last['name']}")
    deployed = any(each["metadata"]["labels"]["status"] in ("deployed", "superseded") for each in listed)
    return Revision(secret, content_of(secret), deployed)


def mark_failed(kube: Kube, revision: Revision) -> None:
    """Marks a revision failed, as Helm would have if not killed. Unlike rollback or uninstall, it touches no object."""
    content = revision.content | {"info": revision.content["info"] | {"status": "failed", "description": "Interrupted"}}
    packed = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(content).encode()))).decode()
    metadata = revision.secret["metadata"]
    kube.patch(
        f"/api/v1/namespaces/{metadata['namespace']}/secrets/{metadata['name']}",
        {
            "metadata": {"resourceVersion": metadata["resourceVersion"], "labels": {"status": "failed"}},
            "data": {"release": packed},
        },
    )


def signature(owner: str) -> str:
    return f"{SIGNED}{owner}:"


def description(owner: str, digest: str, last: Revision | None) -> str:
    """The description of the next revision, which is also the input that tells the provider to upgrade.

    The provider sees neither an edited chart nor a failed or rolled-back release. So this stays as it is while
    the last revision is our successful one from this chart, and differs from every earlier one otherwise.
    """
    start = f"{signature(owner)} chart {digest}"
    if last is None:
        return start
    if last.status == "deployed" and last.description.startswith(start):
        return last.description
    return f"{start}, run {last.secret['metadata']['uid'][:8]}"
